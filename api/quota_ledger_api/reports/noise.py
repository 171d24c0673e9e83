"""The addresses, accounts, operations, paths, plans and rules that turn up most among some refusals."""

from collections.abc import Sequence
from typing import NamedTuple

from quota_ledger.db.calls import Query, Row
from quota_ledger.gate.records.refusals import RefusalFilter

COLUMNS = ("address", "account", "rule", "operation", "path", "plan")
SAMPLE_ROWS = 25_000


class Noise(NamedTuple):
    refusals: int
    is_sample: bool
    """More rows match than were read, so the figures are those of the newest."""
    noisiest: dict[str, list[tuple[str, int]]]


def noisiest(wanted: RefusalFilter, top: int) -> Query[Noise]:
    sample, parameters = wanted.select(", ".join([*COLUMNS, "count"]), SAMPLE_ROWS)
    rankings = "".join(
        f", (SELECT json_agg(json_build_array(value, total)) FROM ("
        f"SELECT {column} AS value, sum(count) AS total FROM sample WHERE {column} IS NOT NULL"
        f" GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT :top) AS ranked) AS {column}"
        for column in COLUMNS
    )

    def parse(rows: Sequence[Row]) -> Noise:
        (row,) = rows
        ranked = {column: [(value, total) for value, total in row[column] or ()] for column in COLUMNS}
        return Noise(int(row["refusals"] or 0), row["read"] == SAMPLE_ROWS, ranked)

    return Query(
        f"WITH sample AS MATERIALIZED ({sample})"
        f" SELECT count(*) AS read, sum(count) AS refusals {rankings} FROM sample",
        {**parameters, "top": top},
        parse,
    )
