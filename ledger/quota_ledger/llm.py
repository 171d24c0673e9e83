"""From a model's answer to the `usage` that a rate prices.

OpenAI counts cached tokens inside the input, and Anthropic beside it. Here no unit includes another.
Neither SDK is imported: their objects and the same JSON as plain dicts are read alike.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from quota_ledger.errors import InvalidRequest

__all__ = ["StreamUsage", "usage_of"]

_ALWAYS_REPORTED = ("input", "cached_input", "cache_write", "output")
_TOKEN_COUNTS = ("prompt_tokens", "input_tokens", "output_tokens")
_MARKS_OF_AN_ANSWER = ("usage", "object", "type", "choices", "error", *_TOKEN_COUNTS)


def usage_of(answer: object) -> dict[str, int] | None:
    """The usage of an OpenAI chat, OpenAI Responses or Anthropic answer, or of all the events of its stream.

    It has `input` (the uncached part), `cached_input`, `cache_write` and `output`, and where they are above
    zero `cache_write_1h`, `web_search`, `audio_input` and `audio_output`.

    None if the answer reports no usage, as when an OpenAI stream was cut or did not ask for
    `include_usage`. A commit with no usage charges what was reserved.

    Raises:
        InvalidRequest: it is no such answer, or its counts contradict each other.
    """
    stream = StreamUsage()
    if isinstance(answer, Iterable) and not isinstance(answer, Mapping | BaseModel | str | bytes):
        for event in answer:
            stream.add(event)
    else:
        stream.add(answer)
    return stream.usage


class StreamUsage:
    """Follows a stream without keeping it: `add` each event as it passes, and read `usage` at any time."""

    def __init__(self) -> None:
        self._reported: dict[str, Any] = {}
        self._web_searches = 0

    def add(self, event: object) -> None:
        """Take note of a chunk or an event. One that says nothing of usage is passed over."""
        fields = _fields(event)
        if not any(mark in fields for mark in _MARKS_OF_AN_ANSWER):
            raise InvalidRequest(
                f"usage: this {type(event).__name__} is not an OpenAI or Anthropic answer or event; "
                "pass the SDK's object or its decoded JSON, or each event of an async stream to StreamUsage"
            )
        wrapped = (_fields(fields.get(key)) for key in ("response", "message", "chunk"))
        answer = next((inner for inner in wrapped if "usage" in inner), fields)
        is_bare_usage = any(count in answer for count in _TOKEN_COUNTS)
        reported = answer if is_bare_usage else _fields(answer.get("usage"))
        # Counts in a stream are running totals, and a null keeps the earlier one.
        self._reported |= {key: value for key, value in reported.items() if value is not None}
        if isinstance(output := answer.get("output"), list):
            self._web_searches = sum(map(_is_web_search, output))

    @property
    def usage(self) -> dict[str, int] | None:
        """As `usage_of` gives it, for the events so far."""
        reported = self._reported
        if not reported:
            return None
        if "prompt_tokens" in reported:
            units = _openai(reported, "prompt_tokens", "completion_tokens")
        elif "input_tokens_details" in reported:
            units = _openai(reported, "input_tokens", "output_tokens")
        elif "input_tokens" in reported:
            units = _anthropic(reported)
        else:
            raise InvalidRequest("usage: has no count of input tokens; pass a stream from its first event")
        units["web_search"] += self._web_searches
        return {unit: units[unit] for unit in (*_ALWAYS_REPORTED, *+units)}


def _openai(usage: Mapping[str, Any], input_key: str, output_key: str) -> Counter[str]:
    details = f"{input_key}_details"
    cached = _count(usage, details, "cached_tokens")
    # Proxies that put Anthropic's answers in OpenAI's form keep Anthropic's name for the writes.
    written = _count(usage, details, "cache_write_tokens") or _count(usage, "cache_creation_input_tokens")
    uncached = _less(usage, input_key, cached + written)
    audio_input = min(_count(usage, details, "audio_tokens"), uncached)  # the rest of it was cached
    audio_output = _count(usage, f"{output_key}_details", "audio_tokens")
    return Counter(
        input=uncached - audio_input,
        cached_input=cached,
        cache_write=written,
        output=_less(usage, output_key, audio_output),
        audio_input=audio_input,
        audio_output=audio_output,
    )


def _anthropic(usage: Mapping[str, Any]) -> Counter[str]:
    for_an_hour = _count(usage, "cache_creation", "ephemeral_1h_input_tokens")
    units = Counter(
        input=_count(usage, "input_tokens"),
        cached_input=_count(usage, "cache_read_input_tokens"),
        cache_write=_less(usage, "cache_creation_input_tokens", for_an_hour),
        cache_write_1h=for_an_hour,
        output=_count(usage, "output_tokens"),
        web_search=_count(usage, "server_tool_use", "web_search_requests"),
    )
    for iteration in map(_fields, usage.get("iterations") or ()):
        if iteration.get("type") == "compaction":  # billed, but left out of the totals
            units.update(_anthropic(iteration))
    return units


def _is_web_search(item: object) -> bool:
    """Responses has no count of searches: each is an item of the output. Opening a page is not one."""
    fields = _fields(item)
    action = _fields(fields.get("action")).get("type", "search")
    return (fields.get("type"), fields.get("status"), action) == ("web_search_call", "completed", "search")


def _fields(thing: object) -> Mapping[str, Any]:
    if isinstance(thing, Mapping):
        return thing
    return dict(thing) if isinstance(thing, BaseModel) else getattr(thing, "__dict__", {})


def _count(usage: Mapping[str, Any], *path: str) -> int:
    value: Any = usage
    for key in path:
        value = _fields(value).get(key)
    if value is None:
        return 0
    if type(value) is not int or value < 0:
        raise InvalidRequest(f"usage.{'.'.join(path)}: must be a whole number, 0 or more")
    return value


def _less(usage: Mapping[str, Any], key: str, parts: int) -> int:
    if parts > (total := _count(usage, key)):
        raise InvalidRequest(f"usage.{key}: is {total}, but its parts add up to {parts}")
    return total - parts
