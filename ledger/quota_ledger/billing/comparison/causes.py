"""Looks in the journal for something of exactly the size of a difference."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Text, asc, cast, desc, exists, func, select

from quota_ledger.db.calls import Query, Row
from quota_ledger.db.database import Database
from quota_ledger.db.listing import quota_table
from quota_ledger.ledger.ranges import Range, shown

Figure = Literal["net", "from_overage"]

NEAR_A_BOUNDARY = timedelta(hours=1)
LATE_REFUNDS_WITHIN = timedelta(days=35)

_MOST_ENTRIES = 1000
_COLUMNS = ("account", "id", "at", "kind", "resource", "reservation", "net", "from_overage", "uncovered")
_JOURNAL = quota_table("entry", *_COLUMNS).c
_RESERVATIONS = quota_table("reservations", "account", "id", "created_at").c


class _Line(NamedTuple):
    """What one line of a bill is made from."""

    accounts: list[str]
    resource: str
    figure: Figure

    def totals(self, period: Range) -> Query[Row]:
        figures = {name: _JOURNAL[name] for name in ("uncovered", "net", "from_overage")}
        sums = {**figures, "refunded": -func.least(_JOURNAL[self.figure], 0)}
        totals = select(*(func.coalesce(func.sum(units), 0).label(name) for name, units in sums.items()))
        return Query(totals.where(*self._between(period.from_, period.to)), {}, lambda rows: rows[0])

    def entries(self, start: datetime, end: datetime, *conditions: ColumnElement[bool]) -> Query[list[Row]]:
        """Those nearest to `start` come first, also if it is the later time."""
        units, order = _JOURNAL[self.figure], asc if start < end else desc
        entries = (
            select(_JOURNAL.at, _JOURNAL.kind, _JOURNAL.reservation, units.label("units"))
            .where(*self._between(*sorted((start, end))), *conditions)
            .where(units != 0, cast(_JOURNAL.kind, Text) != "checkpoint")
            .order_by(order(_JOURNAL.at), order(_JOURNAL.id))
        )
        return Query(entries.limit(_MOST_ENTRIES), {}, list)

    def _between(self, from_: datetime, to: datetime) -> list[ColumnElement[bool]]:
        is_of_the_line = _JOURNAL.account.in_(self.accounts) & (_JOURNAL.resource == self.resource)
        return [is_of_the_line, _JOURNAL.at >= from_, _JOURNAL.at < to]


def _gives_back_work_begun_before(moment: datetime) -> ColumnElement[bool]:
    is_its_reservation = (_RESERVATIONS.account == _JOURNAL.account) & (
        _RESERVATIONS.id == _JOURNAL.reservation
    )
    return (_JOURNAL.net < 0) & exists().where(is_its_reservation, _RESERVATIONS.created_at < moment)


async def likely_cause(
    database: Database, accounts: list[str], resource: str, period: Range, figure: Figure, billed: int
) -> str | None:
    """Why `billed` is not what the ledger has for these accounts; None if the journal does not show."""
    line = _Line(accounts, resource, figure)
    totals = await database.run(line.totals(period))
    excess = billed - int(totals[figure])
    if excess == totals["uncovered"]:
        return f"billed for {excess:,} of uncovered usage, which the ledger does not charge"
    if excess == totals["refunded"]:
        return f"the bill leaves out {excess:,} refunded in the period"

    late = await database.run(
        line.entries(period.to, period.to + LATE_REFUNDS_WITHIN, _gives_back_work_begun_before(period.to))
    )
    for found in _adding_up_to(excess, late):
        return f"the bill takes off a refund made after the period: {_described(found)}"

    for edge, bound, inward in (("end", period.to, -1), ("start", period.from_, 1)):
        for side, direction in (("after", 1), ("before", -1)):
            near = await database.run(line.entries(bound, bound + direction * NEAR_A_BOUNDARY))
            is_inside = direction == inward
            for found in _adding_up_to(-excess if is_inside else excess, near):
                verb = "leaves out" if is_inside else "includes"
                return f"the bill {verb} usage just {side} the period's {edge}: {_described(found)}"

    if billed and billed == totals["net"]:
        return "billed for all usage, not only for overage"
    if billed and billed == totals["from_overage"]:
        return "billed for overage only; compare with --overage"
    if billed == 2 * totals[figure]:
        return "billed twice"
    return None


def _adding_up_to(units: int, entries: Sequence[Row]) -> Iterator[Sequence[Row]]:
    """The first few entries, or any one alone."""
    for count, total in enumerate(accumulate(entry["units"] for entry in entries), start=1):
        if total == units:
            yield entries[:count]
    yield from ([entry] for entry in entries if entry["units"] == units)


def _described(entries: Sequence[Row]) -> str:
    first = entries[0]
    at = shown(first["at"].astimezone(UTC).replace(microsecond=0))
    more = f", and {len(entries) - 1:,} more" if len(entries) > 1 else ""
    return f"{first['kind']} of {first['reservation']!r} at {at}{more}"
