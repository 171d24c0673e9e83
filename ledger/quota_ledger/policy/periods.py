"""`per`: a period by its name, or a window by its length."""

from datetime import timedelta
from typing import Annotated

from pydantic import PlainValidator, WithJsonSchema

from quota_ledger.policy.fields import format_duration, parse_duration
from quota_ledger.values import did_you_mean

NAMED_PERIODS = ("hour", "day", "week", "month", "year", "billing_month", "billing_year", "lifetime")
SHORTEST_WINDOW, LONGEST_WINDOW = timedelta(minutes=1), timedelta(days=366)


def window_length(per: str) -> timedelta | None:
    """None for a named period."""
    return None if per in NAMED_PERIODS else parse_duration(per)


def _parse_per(value: object) -> object:
    if value in NAMED_PERIODS:
        return value
    try:
        if SHORTEST_WINDOW <= (window := parse_duration(value)) <= LONGEST_WINDOW:
            return format_duration(window)
    except ValueError:
        pass
    raise ValueError(
        f"must be {', '.join(NAMED_PERIODS)}, or a window from "
        f'"{format_duration(SHORTEST_WINDOW)}" to "{format_duration(LONGEST_WINDOW)}"'
        + did_you_mean(str(value), NAMED_PERIODS)
    )


_SCHEMA = {
    "type": "string",
    "anyOf": [
        {"type": "string", "enum": list(NAMED_PERIODS)},
        {"type": "string", "pattern": "^[0-9]+[dhms]$", "description": "A window, such as 5h."},
    ],
}

Per = Annotated[str, PlainValidator(_parse_per), WithJsonSchema(_SCHEMA)]
"""A window has one spelling, in the largest unit that divides it: "24h" becomes "1d"."""
