"""The addresses, accounts, operations, paths, plans and rules that turn up most among some refusals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import CTE, Label, func, select

from quota_ledger.gate.records.refusals import RefusalFilter
from quota_ledger_api.database import Query, Row

COLUMNS = ("address", "account", "rule", "operation", "path", "plan")
SAMPLE_ROWS = 25_000


class Noise(NamedTuple):
    refusals: int
    is_sample: bool
    """More rows match than were read, so the figures are those of the newest."""
    noisiest: dict[str, list[tuple[str, int]]]


def noisiest(wanted: RefusalFilter, top: int) -> Query[Noise]:
    sample = wanted.newest(SAMPLE_ROWS, *COLUMNS, "count").cte("sample").prefix_with("MATERIALIZED")
    statement = select(
        func.count().label("read"),
        func.sum(sample.c["count"]).label("refusals"),
        *(_ranking(sample, name, top) for name in COLUMNS),
    )

    def parse(rows: Sequence[Row]) -> Noise:
        (row,) = rows
        ranked = {name: list((row[name] or {}).items()) for name in COLUMNS}
        return Noise(int(row["refusals"] or 0), row["read"] == SAMPLE_ROWS, ranked)

    return Query(statement, {}, parse)


def _ranking(sample: CTE, name: str, top: int) -> Label[Any]:
    """A JSON object of the column's `top` values and their refusals, the noisiest first."""
    value, total = sample.c[name].label("value"), func.sum(sample.c["count"]).label("total")
    ranked = select(value, total).where(value.is_not(None)).group_by(value).order_by(total.desc(), value)
    best = ranked.limit(top).subquery()
    return select(func.json_object_agg(best.c.value, best.c.total)).scalar_subquery().label(name)
