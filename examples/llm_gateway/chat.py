"""A chat request: which rate prices it, and the most that it can use."""

import json
from typing import Any

from pydantic import BaseModel, Field, PositiveInt

DEFAULT_OUTPUT_TOKENS = 4_096
TOKENS_PER_ATTACHMENT = 4_000  # a guess: an image, a sound or a file has no bound that is cheap to find
USUAL_BYTES_PER_TOKEN = 4


class Chat(BaseModel, extra="allow"):
    """The fields that decide the cost. The others go upstream as they came."""

    model: str
    messages: list[dict[str, Any]] = Field(min_length=1)
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    n: PositiveInt | None = None
    service_tier: str | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None

    @property
    def rate(self) -> str:
        """A dearer tier is refused unless the policy has a rate for it, such as `gpt-4o:priority`."""
        is_standard = self.service_tier in (None, "auto", "default")
        return self.model if is_standard else f"{self.model}:{self.service_tier}"

    def most_usage(self) -> dict[str, int]:
        """A token is at least a byte, so the text's size bounds its tokens with no tokenizer."""
        attachments = [part for message in self.messages for part in _attachments(message)]
        text = size_of([self.messages, self.model_extra]) - sum(map(size_of, attachments))
        ceiling = max(self.max_tokens or 0, self.max_completion_tokens or 0) or DEFAULT_OUTPUT_TOKENS
        return {"input": text + TOKENS_PER_ATTACHMENT * len(attachments), "output": ceiling * (self.n or 1)}

    def upstream_fields(self) -> dict[str, Any]:
        """Always with a ceiling, or the answer could cost more than was reserved."""
        fields = self.model_dump(exclude_unset=True, exclude={"model", "messages", "stream"})
        if not (self.max_tokens or self.max_completion_tokens):
            fields["max_completion_tokens"] = DEFAULT_OUTPUT_TOKENS
        if self.stream:
            fields["stream_options"] = (self.stream_options or {}) | {"include_usage": True}
        return fields


def size_of(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())


def _attachments(message: dict[str, Any]) -> list[dict[str, Any]]:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    kinds = ("image_url", "input_audio", "file")
    return [part for part in parts if isinstance(part, dict) and part.get("type") in kinds]
