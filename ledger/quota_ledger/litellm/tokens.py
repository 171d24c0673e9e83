"""How many tokens a request to LiteLLM may use, and how many its answer did."""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any

from litellm import token_counter
from pydantic import BaseModel

from quota_ledger.errors import InvalidRequest
from quota_ledger.llm import StreamUsage

log = logging.getLogger("quota_ledger.litellm")

CEILINGS = {
    "acompletion": "max_tokens",
    "atext_completion": "max_tokens",
    "anthropic_messages": "max_tokens",
    "aresponses": "max_output_tokens",
    "aembedding": None,
}
"""The call types that are metered, and the field that limits each one's output."""

TOKENS_PER_ATTACHMENT = 1600  # about a large image
_INPUT_FIELDS = ("messages", "system", "tools", "input", "instructions", "prompt", "response_format")
_CEILING_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_CHOICE_FIELDS = ("n", "best_of")
_ATTACHMENT = re.compile(r'(?:;base64,|"data": ")[A-Za-z0-9+/=]{100,}')
_OUTPUT_FIELDS = {"delta", "content", "text", "arguments", "partial_json", "thinking", "reasoning_content"}


def units(**counts: int) -> dict[str, int]:
    """A rate need not price what is not used, such as an embedding's output."""
    return {unit: count for unit, count in counts.items() if count or unit == "input"}


def cap_output(request: dict[str, Any], call_type: str, default: int) -> int:
    """The most output that the request can have. One with no ceiling is given the default."""
    if (field := CEILINGS[call_type]) is None:
        return 0
    if not (request.get(field) or (call_type == "acompletion" and request.get("max_completion_tokens"))):
        request[field] = default
    prompt = request.get("prompt")
    prompts = len(prompt) if isinstance(prompt, list) and prompt and not isinstance(prompt[0], int) else 1
    return _largest(request, _CEILING_FIELDS) * _largest(request, _CHOICE_FIELDS) * prompts


def _largest(request: dict[str, Any], fields: tuple[str, ...]) -> int:
    given = {field: request[field] for field in fields if request.get(field) is not None}
    for field, value in given.items():
        if type(value) is not int or value < 1:
            raise InvalidRequest(f"{field}: must be a whole number, 1 or more")
    return max(given.values(), default=1)


def estimate_input(request: dict[str, Any]) -> int:
    """Counted as JSON, whose punctuation errs on the high side."""
    given = [request[field] for field in _INPUT_FIELDS if field in request]
    text, attachments = _ATTACHMENT.subn("", json.dumps(given, ensure_ascii=False, default=str))
    return _count(text) + attachments * TOKENS_PER_ATTACHMENT


def _count(text: str) -> int:
    return int(token_counter(text=text, count_response_tokens=True))  # with no model, nothing is downloaded


class Answer:
    """Follows an answer, whole or streamed. It never raises, since the client must still be served."""

    def __init__(self) -> None:
        self.has_begun = False
        self._usage = StreamUsage()
        self._output: list[str] = []
        self._unfinished_line = b""

    def add(self, piece: object) -> None:
        self.has_begun = True
        for event in self._events(piece):
            if isinstance(event, dict) and not event.keys().isdisjoint(("usage", "message", "response")):
                try:
                    self._usage.add(event)
                except InvalidRequest:
                    continue
            self._output += _output_of(event)

    @property
    def reported(self) -> dict[str, int] | None:
        try:
            return self._usage.usage
        except InvalidRequest as error:
            log.warning("an answer's usage could not be read: %s", error.detail)
            return None

    def estimate(self, estimated_input: int) -> dict[str, int]:
        """For a stream that was cut before its last count."""
        so_far = self.reported or {}
        if not any(so_far.values()):
            so_far = {"input": estimated_input}
        return so_far | {"output": max(so_far.get("output", 0), _count("".join(self._output)))}

    def _events(self, piece: object) -> Iterator[object]:
        """Anthropic's streams pass as server-sent events, split anywhere."""
        if not isinstance(piece, str | bytes):
            yield piece.model_dump(warnings=False) if isinstance(piece, BaseModel) else piece
            return
        received = self._unfinished_line + (piece.encode() if isinstance(piece, str) else piece)
        *lines, self._unfinished_line = received.split(b"\n")
        for line in lines:
            try:
                yield json.loads(line.removeprefix(b"data:"))
            except ValueError:
                continue


def _output_of(event: object) -> list[str]:
    """The text that one event of a stream adds."""
    if not isinstance(event, dict):
        return []
    return [*_texts(event.get("delta")), *_texts(event.get("choices"), "choices")]


def _texts(value: object, field: str = "delta") -> Iterator[str]:
    if isinstance(value, str) and field in _OUTPUT_FIELDS:
        yield value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _texts(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, field)
