"""The values that callers hand us, with their limits, and how a bad one is reported."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, TypeVar
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
)
from pydantic_core import to_json

from quota_ledger.errors import InvalidRequest

MAX_AMOUNT = 2**53 - 1  # the largest integer that every JSON reader keeps exact
MAX_ID_BYTES = 255
MAX_METADATA_BYTES = 4096
MAX_METADATA_DEPTH = 16
MAX_REASON_CHARACTERS = 1000
MAX_HOLD_SECONDS = 30 * 86400  # under the shortest retention
EARLIEST_YEAR, LATEST_YEAR = 1970, 8999  # leaves room to add a period without overflow

_PLAIN_ID = re.compile(rf"[ -.0-~]{{1,{MAX_ID_BYTES}}}")  # nearly every id: printable ASCII but for "/"
_FORBIDDEN_IN_ID = re.compile(r"[/\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_FORBIDDEN_IN_TEXT = re.compile(r"[\x00\ud800-\udfff]")  # PostgreSQL can store neither
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d")


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name; empty if no valid one is near."""
    nearest = get_close_matches(name[:MAX_ID_BYTES], list(valid), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def check_id(text: str) -> str:
    if _PLAIN_ID.fullmatch(text):
        return text
    if _FORBIDDEN_IN_ID.search(text):
        raise ValueError("must be valid Unicode with no '/' or control characters")
    if not 0 < len(text.encode()) <= MAX_ID_BYTES:
        raise ValueError(f"must be 1 to {MAX_ID_BYTES} bytes long")
    return text


def check_text(text: str) -> str:
    if _FORBIDDEN_IN_TEXT.search(text):
        raise ValueError("must be valid Unicode with no NUL")
    return text


def storable(text: str) -> str:
    """For text that is ours to record, and not a caller's to correct."""
    return _FORBIDDEN_IN_TEXT.sub("?", text)


def _check_json(value: JsonValue, depth: int) -> None:
    if isinstance(value, str):
        check_text(value)
    elif isinstance(value, dict | list):
        if depth > MAX_METADATA_DEPTH:
            raise ValueError(f"must not nest deeper than {MAX_METADATA_DEPTH} levels")
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_json(part, depth + 1)
    elif isinstance(value, float) and not (value == 0 or 1e-20 <= abs(value) <= 1e20):
        # PostgreSQL writes every digit out, so 1e308 would take far more room than it seems to.
        raise ValueError("must hold only numbers between 1e-20 and 1e20 in size; send others as strings")


def _check_metadata(metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
    _check_json(metadata, 1)
    if (size := len(to_json(metadata))) > MAX_METADATA_BYTES:
        raise ValueError(f"is {size} bytes as JSON; the limit is {MAX_METADATA_BYTES}")
    return metadata


def _refuse_numbers(value: Any) -> Any:
    # pydantic would read a number as Unix time, and guess its unit.
    if isinstance(value, datetime) or (isinstance(value, str) and _RFC_3339.match(value)):
        return value
    raise ValueError("must be an RFC 3339 time, such as 2026-11-01T00:00:00Z")


def _to_utc(moment: datetime) -> datetime:
    if not EARLIEST_YEAR <= moment.year <= LATEST_YEAR:
        raise ValueError(f"must be in the years {EARLIEST_YEAR} to {LATEST_YEAR}")
    return moment.astimezone(UTC)


@cache
def zone_names() -> set[str]:
    return available_timezones() - {"localtime", "Factory"}


def _check_timezone(name: str) -> str:
    if name not in zone_names():
        raise ValueError(f"{name[:80]!r} is not an IANA time zone{did_you_mean(name, zone_names())}")
    return name


Amount = Annotated[int, Field(strict=True, ge=0, le=MAX_AMOUNT)]
SignedAmount = Annotated[int, Field(strict=True, ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
HoldSeconds = Annotated[int, Field(strict=True, ge=1, le=MAX_HOLD_SECONDS)]
Flag = Annotated[bool, Field(strict=True)]
Id = Annotated[
    str,
    Field(strict=True, json_schema_extra={"minLength": 1, "maxLength": MAX_ID_BYTES}),
    AfterValidator(check_id),
]
Reason = Annotated[str, Field(strict=True, max_length=MAX_REASON_CHARACTERS), AfterValidator(check_text)]
Metadata = Annotated[dict[str, JsonValue], AfterValidator(_check_metadata)]
Time = Annotated[AwareDatetime, BeforeValidator(_refuse_numbers), AfterValidator(_to_utc)]
Timezone = Annotated[str, Field(strict=True), AfterValidator(_check_timezone)]
UtcTime = Annotated[datetime, AfterValidator(lambda moment: moment.astimezone(UTC))]


class Output(BaseModel):
    """Something that we answer with."""

    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)


class Input(BaseModel):
    """Something that a caller sends: an unknown field is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Empty(Input):
    """No fields. The body may be left out."""


EMPTY = Empty()


class Done(Output):
    """No fields. What was asked for is now so."""


def invalid_request(errors: Iterable[Mapping[str, Any]]) -> InvalidRequest:
    """One refusal that names each bad field and its cause, from pydantic's list of errors."""
    causes = []
    for error in list(errors)[:10]:
        place = ".".join(str(part)[:80] for part in error["loc"]) or "body"
        message = "unknown field" if error["type"] == "extra_forbidden" else error["msg"]
        names_its_fields = not error["loc"] and error["type"] == "value_error"  # a rule across fields
        causes.append(("" if names_its_fields else f"{place}: ") + message.removeprefix("Value error, "))
    return InvalidRequest("; ".join(causes))


Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], /, **fields: object) -> Model:
    """Build `model`, or raise `InvalidRequest`."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid_request(error.errors()) from None


def checked_id(field: str, value: object) -> str:
    """`value` if it is a valid id; else `InvalidRequest`, naming `field`."""
    if not isinstance(value, str):
        raise InvalidRequest(f"{field}: must be a string, not {type(value).__name__}")
    try:
        return check_id(value)
    except ValueError as error:
        raise InvalidRequest(f"{field}: {error}") from None


def checked_amount(field: str, value: object) -> int:
    """`value` if it is a valid amount; else `InvalidRequest`, naming `field`."""
    if type(value) is not int or not 0 <= value <= MAX_AMOUNT:
        raise InvalidRequest(f"{field}: must be a whole number from 0 to {MAX_AMOUNT}")
    return value
