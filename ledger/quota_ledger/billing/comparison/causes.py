"""Looks in the journal for something of exactly the size of a difference."""

from collections.abc import Iterator, Sequence
from datetime import UTC, timedelta
from itertools import accumulate
from typing import Literal

from quota_ledger.db.calls import Row
from quota_ledger.db.database import Database
from quota_ledger.ledger.ranges import Range, shown

Figure = Literal["net", "from_overage"]

NEAR_A_BOUNDARY = timedelta(hours=1)
LATE_REFUNDS_WITHIN = timedelta(days=35)

_MOST_ENTRIES = 1000
_OF_THE_LINE = "account = ANY (:accounts) AND resource = :resource"
_TOTALS = f"""
SELECT coalesce(sum(uncovered), 0) AS uncovered, coalesce(-sum(least({{figure}}, 0)), 0) AS refunded,
       coalesce(sum(net), 0) AS net, coalesce(sum(from_overage), 0) AS from_overage
  FROM quota.journal WHERE {_OF_THE_LINE} AND at >= :from_ AND at < :to
"""
_ENTRIES = f"""
SELECT at, kind, reservation, {{figure}} AS units FROM quota.journal j
 WHERE {_OF_THE_LINE} AND at >= :from_ AND at < :to AND {{figure}} <> 0 AND kind <> 'checkpoint' AND {{more}}
 ORDER BY at {{order}}, id {{order}} LIMIT {_MOST_ENTRIES}
"""
_GIVES_BACK_EARLIER_WORK = """
net < 0 AND EXISTS (
    SELECT FROM quota.reservations r
     WHERE r.account = j.account AND r.id = j.reservation AND created_at < :from_)
"""


async def likely_cause(
    database: Database, accounts: list[str], resource: str, period: Range, figure: Figure, billed: int
) -> str | None:
    """Why `billed` is not what the ledger has for these accounts; None if the journal does not show."""
    line = {"accounts": accounts, "resource": resource}

    async def entries(more: str = "true", order: str = "ASC", **window: object) -> Sequence[Row]:
        return await database.rows(_ENTRIES.format(figure=figure, more=more, order=order), **line, **window)

    (totals,) = await database.rows(_TOTALS.format(figure=figure), **line, **period.parameters())
    excess = billed - int(totals[figure])
    if excess == totals["uncovered"]:
        return f"billed for {excess:,} of uncovered usage, which the ledger does not charge"
    if excess == totals["refunded"]:
        return f"the bill leaves out {excess:,} refunded in the period"

    late = await entries(_GIVES_BACK_EARLIER_WORK, from_=period.to, to=period.to + LATE_REFUNDS_WITHIN)
    for found in _adding_up_to(excess, late):
        return f"the bill takes off a refund made after the period: {_described(found)}"

    for edge, bound, inward in (("end", period.to, -1), ("start", period.from_, 1)):
        for side, direction in (("after", 1), ("before", -1)):
            from_, to = sorted((bound, bound + direction * NEAR_A_BOUNDARY))
            near = await entries(order="ASC" if direction > 0 else "DESC", from_=from_, to=to)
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
