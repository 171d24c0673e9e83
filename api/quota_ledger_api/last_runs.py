"""How the latest audit and reconciliations came out, for the console."""

from quota_ledger.values import Output, UtcTime
from quota_ledger_api.database import Database, Query

_RECORD = """
INSERT INTO quota.last_runs VALUES (:name, (SELECT quota.now()), :findings, :summary)
    ON CONFLICT (name) DO UPDATE
   SET finished_at = excluded.finished_at, findings = excluded.findings, summary = excluded.summary
"""


class Run(Output):
    name: str
    finished_at: UtcTime
    findings: int
    summary: str


async def record_run(database: Database, name: str, findings: int, summary: str) -> None:
    await database.rows(_RECORD, name=name, findings=findings, summary=summary)


def last_runs() -> Query[list[Run]]:
    """The latest run under each name, newest first."""
    sql = "SELECT * FROM quota.last_runs ORDER BY finished_at DESC, name"
    return Query(sql, {}, lambda rows: [Run.model_validate(row) for row in rows])
