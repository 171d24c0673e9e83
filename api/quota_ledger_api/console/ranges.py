"""The range of time that a page is asked for."""

from datetime import date, timedelta
from typing import Annotated, Literal

from pydantic import Field

from quota_ledger.errors import InvalidRequest
from quota_ledger.values import EARLIEST_YEAR, LATEST_YEAR, Input
from quota_ledger_api.console.pages import Visit
from quota_ledger_api.reports.spans import Span

_Day = Annotated[date, Field(gt=date(EARLIEST_YEAR, 1, 1), lt=date(LATEST_YEAR, 1, 1))]
_HOURS = {"1h": 1, "24h": 24, "7d": 7 * 24, "30d": 30 * 24}


class _Range(Input):
    range: Literal["1h", "24h", "7d", "30d"] = "24h"
    first: _Day | None = None
    last: _Day | None = None


def chosen_span(visit: Visit) -> Span:
    """Whole days from `first` to `last`, or else the latest `range`."""
    asked = visit.read(_Range)
    if (first := asked.first or asked.last) is None:
        return Span.latest(timedelta(hours=_HOURS[asked.range]), visit.now, visit.zone)
    if (last := asked.last or first) < first:
        raise InvalidRequest("The last day of the range is before its first.")
    return Span.of_days(first, last, visit.zone)
