"""The kinds of value that the policy's tables share: durations, names and references to names."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationInfo

from quota_ledger.values import did_you_mean

MAX_DURATION = timedelta(days=36_500)

_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_DURATION = re.compile(r"([0-9]{1,12})([dhms])")
# Names travel in HTTP headers, Redis keys and metric labels, unescaped.
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")


def parse_duration(text: object) -> timedelta:
    if not (isinstance(text, str) and (match := _DURATION.fullmatch(text))):
        raise ValueError('must be a duration such as "90s", "10m", "1h" or "30d"')
    seconds = int(match[1]) * _UNIT_SECONDS[match[2]]
    if seconds > MAX_DURATION.total_seconds():
        raise ValueError(f"must be at most {format_duration(MAX_DURATION)}")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """The duration in the largest unit that divides it."""
    seconds = int(duration.total_seconds())
    unit = next(unit for unit, size in _UNIT_SECONDS.items() if seconds % size == 0) if seconds else "s"
    return f"{seconds // _UNIT_SECONDS[unit]}{unit}"


def between(shortest: timedelta, longest: timedelta = MAX_DURATION) -> AfterValidator:
    def check(duration: timedelta) -> timedelta:
        if duration < shortest:
            raise ValueError(f"must be at least {format_duration(shortest)}")
        if duration > longest:
            raise ValueError(f"must be at most {format_duration(longest)}")
        return duration

    return AfterValidator(check)


def at_most(limit: int, things: str) -> BeforeValidator:
    """Bound an array or a table, before any of its items is looked at."""

    def check(items: object) -> object:
        if isinstance(items, list | dict) and len(items) > limit:
            raise ValueError(f"has {len(items)} {things}; the limit is {limit}")
        return items

    return BeforeValidator(check)


def not_one_of(*reserved: str, because: str) -> AfterValidator:
    def check(name: str) -> str:
        if name in reserved:
            raise ValueError(f"the name {name!r} is taken: {because}")
        return name

    return AfterValidator(check)


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("a name is 1 to 64 ASCII letters, digits, '_', '-' or '.', not starting with - or .")
    return name


def defined_in(table: str, *also: str) -> AfterValidator:
    """Check a name against a table of the file being read, which is the validation's context."""

    def check(name: str, info: ValidationInfo) -> str:
        defined = (info.context or {}).get(table)
        valid = [*(defined if isinstance(defined, dict) else ()), *also]
        if info.context is not None and name not in valid:
            raise ValueError(f"{name[:80]!r} is not defined under [{table}]{did_you_mean(name, valid)}")
        return name

    return AfterValidator(check)


SECOND = timedelta(seconds=1)

Duration = Annotated[
    timedelta, PlainValidator(parse_duration), PlainSerializer(format_duration, when_used="json")
]
PositiveDuration = Annotated[Duration, between(SECOND)]
Name = Annotated[str, Field(strict=True), AfterValidator(check_name)]
ResourceName = Annotated[str, defined_in("resources")]
PlanName = Annotated[str, defined_in("plans")]
