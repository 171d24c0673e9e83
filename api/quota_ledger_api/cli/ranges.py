"""The range that a report's options name."""

import re
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from quota_ledger.errors import InvalidRequest
from quota_ledger.ledger.ranges import Range, between
from quota_ledger.values import Input, Timezone, validated

__all__ = ["Range", "between", "midnight_if_a_date", "read_range", "read_zone"]


class _Zone(Input):
    timezone: Timezone


def read_zone(timezone: str) -> ZoneInfo:
    return ZoneInfo(validated(_Zone, timezone=timezone).timezone)


def read_range(*, month: str | None, from_: str | None, to: str | None, timezone: str) -> Range:
    """From what a person typed. A month, or a date with no time, starts at midnight in `timezone`."""
    zone = read_zone(timezone)
    if month is None and from_ is not None and to is not None:
        return between(midnight_if_a_date(from_, zone), midnight_if_a_date(to, zone))
    if month is None or from_ is not None or to is not None:
        raise InvalidRequest("Give either --month, or both --from and --to.")
    if not (match := re.fullmatch(r"([1-8]\d{3})-(0[1-9]|1[0-2])", month)):
        raise InvalidRequest(f"month: {month[:80]!r} is not a year and a month, such as 2026-11")
    year, number = map(int, match.groups())
    return between(
        datetime(year, number, 1, tzinfo=zone), datetime(year + number // 12, number % 12 + 1, 1, tzinfo=zone)
    )


def midnight_if_a_date(text: str, zone: ZoneInfo) -> datetime | str:
    try:
        return datetime.combine(date.fromisoformat(text), time(), zone)
    except ValueError:
        return text
