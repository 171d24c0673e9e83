"""The range of time that a page is asked for."""

from datetime import UTC, date, timedelta
from typing import Annotated

from pydantic import Field

from quota_ledger.errors import InvalidRequest
from quota_ledger.values import EARLIEST_YEAR, LATEST_YEAR, Input, Time, validated
from quota_ledger_api.console.pages import Visit
from quota_ledger_api.reports.spans import Span

_Day = Annotated[date, Field(gt=date(EARLIEST_YEAR, 1, 1), lt=date(LATEST_YEAR, 1, 1))]
_HOURS = {"1h": 1, "24h": 24, "7d": 7 * 24, "30d": 30 * 24}


class _Range(Input):
    range: str = "24h"
    first: _Day | None = None
    last: _Day | None = None


class _Interval(Input):
    range: tuple[Time, Time]


def chosen_span(visit: Visit) -> Span:
    """Whole days from `first` to `last`, or else the `range`: the latest hours or days, or an interval."""
    asked = visit.read(_Range)
    if first := asked.first or asked.last:
        if (last := asked.last or first) < first:
            raise InvalidRequest("The last day of the range is before its first.")
        return Span.of_days(first, last, visit.zone)
    if asked.range in _HOURS:
        return Span.latest(timedelta(hours=_HOURS[asked.range]), visit.now, visit.zone)
    if "/" not in asked.range:
        raise InvalidRequest(f"range: must be {', '.join(_HOURS)}, or two times with a / between them")
    return Span.between(*validated(_Interval, range=tuple(asked.range.split("/"))).range)


def as_range(span: Span) -> str:
    """For a link to the rows behind a figure, which must cover the same time whenever it is followed."""
    return "/".join(f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M}Z" for moment in span)
