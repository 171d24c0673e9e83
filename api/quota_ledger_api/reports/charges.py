"""What all accounts were charged, by resource, plan and rate.

The journal is indexed by account, and an index by time would cost every call. So `serve` sums it into
`charge_totals` as it ages, and whatever has not been summed is read from the journal itself.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import Field

from quota_ledger.values import Output
from quota_ledger_api.database import Database, Row, clock
from quota_ledger_api.reports.spans import GRAIN, LONGEST, Span, start_of

MOST_ENTRIES = 200_000  # that one answer reads from the journal
SETTLED_AFTER = timedelta(minutes=10)  # by then, a hold's expiry and a slow transaction have been written
FIRST_SUMMED = timedelta(days=31)  # how far back a ledger that has no totals yet is summed

_MOST_SUMMED_AT_ONCE = timedelta(days=1)
_QUICK_SECONDS = 1.0
_FROM_THE_JOURNAL = """
SELECT date_bin(:step, e.at, :origin) AS at, resource,
       coalesce((SELECT coalesce(previous_plan, '') FROM quota.plan_changes c
                  WHERE c.account = e.account AND c.at > e.at
                  ORDER BY c.at, c.id LIMIT 1), a.plan, '') AS plan,
       coalesce(rate, '') AS rate, net, from_overage
  FROM quota.entry e JOIN quota.accounts a USING (account)
 WHERE e.account = ANY (ARRAY(SELECT account FROM quota.accounts))
   AND e.at >= :start AND e.at < :end AND net <> 0
"""
_SUMS = "sum(net) AS net, -sum(least(net, 0)) AS refunded, sum(from_overage) AS from_overage"
_READ_JOURNAL = f"""
SELECT at, resource, plan, rate, {_SUMS}, count(*) AS entries
  FROM ({_FROM_THE_JOURNAL} LIMIT :most) charges GROUP BY 1, 2, 3, 4
"""
_READ_TOTALS = """
SELECT date_bin(:step, at, :origin) AS at, resource, plan, rate,
       sum(net) AS net, sum(refunded) AS refunded, sum(from_overage) AS from_overage
  FROM quota.charge_totals WHERE at >= :start AND at < :end AND resource <> '' GROUP BY 1, 2, 3, 4
"""
# Instances that sum the same minutes at once come to the same rows.
_ADD_TOTALS = f"""
INSERT INTO quota.charge_totals
SELECT at, resource, plan, rate, {_SUMS} FROM ({_FROM_THE_JOURNAL}) charges GROUP BY 1, 2, 3, 4
 UNION ALL
SELECT at, '', '', '', 0, 0, 0 FROM unnest(CAST(:summed AS timestamptz[])) at
 ORDER BY 1, 2, 3, 4 ON CONFLICT DO NOTHING
"""
_SUMMED = 'SELECT min(at) AS start, max(at) + :grain AS "end" FROM quota.charge_totals'


class Charge(Output):
    resource: str = Field(description="What was charged.", examples=["credits"])
    plan: str | None = Field(description="The accounts' plan at the time.", examples=["pro"])
    rate: str | None = Field(description="The one that priced the work, if any.", examples=["large"])
    net: int = Field(description="What was charged, less `refunded`.", examples=[1200])
    refunded: int = Field(description="As on a statement.", examples=[40])
    from_overage: int = Field(description="The part of `net` that was overage.", examples=[0])
    series: list[int] = Field(description="`net` for each step of the range.", examples=[[310, 475, 415]])


class Charges(NamedTuple):
    lines: list[Charge]
    are_complete: bool


async def charges(database: Database, span: Span) -> Charges:
    (summed,) = await database.rows(_SUMMED, grain=GRAIN)
    first, last = (min(max(summed[edge] or span.start, span.start), span.end) for edge in ("start", "end"))

    async def read(sql: str, start: datetime, end: datetime) -> Sequence[Row]:
        if start == end:
            return []
        return await database.rows(
            sql, start=start, end=end, step=span.step, origin=span.start, most=MOST_ENTRIES
        )

    totals = await read(_READ_TOTALS, first, last)
    before, after = await read(_READ_JOURNAL, span.start, first), await read(_READ_JOURNAL, last, span.end)
    return Charges(
        _lines([*before, *totals, *after], span),
        are_complete=all(sum(row["entries"] for row in rows) < MOST_ENTRIES for rows in (before, after)),
    )


async def sum_settled_charges(database: Database) -> None:
    """Brings the totals up to date, in short statements. Any number of instances may do so at once."""
    now = await database.run(clock.now())
    (summed,) = await database.rows(_SUMMED, grain=GRAIN)
    start, settled = summed["end"], start_of(now - SETTLED_AFTER)
    if start is None:
        (oldest,) = await database.rows("SELECT min(created_at) AS at FROM quota.accounts")
        start = start_of(max(oldest["at"] or now, now - FIRST_SUMMED))
    grains = 1
    while start < settled:
        end, began = min(start + grains * GRAIN, settled), time.monotonic()
        steps = [start + GRAIN * step for step in range((end - start) // GRAIN)]
        await database.rows(_ADD_TOTALS, start=start, end=end, step=GRAIN, origin=start, summed=steps)
        # Each statement visits every account, so a quiet journal is better read in few of them.
        was_quick = time.monotonic() - began < _QUICK_SECONDS
        grains = min(2 * grains, _MOST_SUMMED_AT_ONCE // GRAIN) if was_quick else max(grains // 2, 1)
        start = end
    await database.rows("DELETE FROM quota.charge_totals WHERE at < :oldest", oldest=now - LONGEST)


def _lines(rows: Sequence[Row], span: Span) -> list[Charge]:
    """By resource, and then the largest first."""
    groups: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row["resource"], row["plan"], row["rate"]].append(row)
    lines = []
    for (resource, plan, rate), group in sorted(groups.items()):
        series = [0] * span.steps
        for row in group:
            series[span.step_of(row["at"])] += int(row["net"])
        sums = {name: int(sum(row[name] for row in group)) for name in ("net", "refunded", "from_overage")}
        lines.append(Charge(resource=resource, plan=plan or None, rate=rate or None, series=series, **sums))
    return sorted(lines, key=lambda line: (line.resource, -line.net))
