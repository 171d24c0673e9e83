"""Dates and times in a spreadsheet's cells."""

import re
from calendar import month_abbr, month_name
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from typing import Literal

DateOrder = Literal["dmy", "mdy"]

_MONTHS = {name.lower(): number for names in (month_name, month_abbr) for number, name in enumerate(names)}
_MONTHS["sept"] = 9
_UNIX_TIME = re.compile(r"[0-9]{10}")
_DAY_NUMBER = re.compile(r"[0-9]{5}([.,][0-9]+)?")
_DATE_AND_TIME = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.+?)"
    r"(?:(?:t|,? (?:at )?)(?P<hour>\d{1,2})(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap])?(?:\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)? ?(?P<offset>[-+]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_NOT_A_DATE = "is not a date that can be read: write it as 2026-07-31 or 2026-07-31T09:00:00Z"
_SAY_THE_ORDER = "say what comes first, with --dates dmy or --dates mdy"


def read_time(cell: str, order: DateOrder | None = None) -> datetime:
    """Naive, unless the cell has an offset. A date alone is its first moment.

    Raises:
        ValueError: with the end of a sentence that starts with the cell's text.
    """
    text = " ".join(cell.removeprefix("'").split())
    if _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(text), UTC)
    if _DAY_NUMBER.fullmatch(text):
        raise ValueError("is a spreadsheet's number for a day: format the column as a date")
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if (parts := _DATE_AND_TIME.fullmatch(text.lower())) is None:
        raise ValueError(_NOT_A_DATE)
    day = _read_date(parts["date"], order)
    if parts["hour"] is None:
        return datetime.combine(day, time())
    hour = int(parts["hour"])
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    offset = parts["offset"] or ("Z" if parts["utc"] else "")
    try:
        return datetime.combine(day, time.fromisoformat(f"{hour:02}{parts['rest']}{offset}"))
    except ValueError:
        raise ValueError("has no such time of day") from None


def in_utc(moment: datetime, zone: tzinfo) -> datetime:
    """`zone` is for a moment that has none."""
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)


def _read_date(text: str, order: DateOrder | None) -> date:
    words = [re.sub(r"(?<=\d)(st|nd|rd|th)$", "", word) for word in re.findall(r"[^-/., ]+", text)]
    if len(words) != 3 or not all(word in _MONTHS or re.fullmatch("[0-9]{1,4}", word) for word in words):
        raise ValueError(_NOT_A_DATE)
    first, second, third = words
    if len(first) == 4 and first.isdigit():
        spellings = [(first, second, third)]
    else:
        by_order = {"dmy": (third, second, first), "mdy": (third, first, second)}
        has_a_name = first in _MONTHS or second in _MONTHS
        if len(third) == 2 and not (order or has_a_name):
            raise ValueError(f"is ambiguous, with a year of two digits: {_SAY_THE_ORDER}")
        spellings = [by_order[order]] if order and not has_a_name else [*by_order.values()]

    readings = set()
    for year, month, day in spellings:
        with suppress(ValueError):
            century = 2000 if len(year) == 2 else 0
            readings.add(date(century + int(year), _MONTHS.get(month) or int(month), int(day)))
    if len(readings) > 1:
        raise ValueError(f"is ambiguous: {_SAY_THE_ORDER}")
    if not readings:
        raise ValueError("is no day of the calendar" + (f" in the order {order}" if order else ""))
    return readings.pop()
