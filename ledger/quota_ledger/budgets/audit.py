"""Checks, on a live system, that every stored figure equals the sum of the journal."""

from collections.abc import Callable

from pydantic import Field

from quota_ledger.db.database import Database
from quota_ledger.values import Output

MAX_DIFFERENCES_LISTED = 10_000
_ACCOUNTS_PER_QUERY = 50
_NEXT_ACCOUNTS = "SELECT account FROM quota.accounts WHERE account > :after ORDER BY account LIMIT :limit"
_AUDIT = "SELECT quota.audit(account) AS differences FROM unnest(CAST(:accounts AS text[])) account"


class Difference(Output):
    account: str
    resource: str | None
    subject: str
    field: str
    stored: int | None = Field(description="Null if the row is missing.")
    journal: int | None = Field(description="Null if the journal has no entry for it.")


class AuditReport(Output):
    ok: bool
    accounts: int
    differences: list[Difference]


async def audit(database: Database, on_progress: Callable[[int, int], None] | None = None) -> AuditReport:
    """`on_progress` is given how many accounts are done, and how many there are."""
    total = (await database.rows("SELECT count(*) FROM quota.accounts"))[0]["count"]
    differences: list[Difference] = []
    done, after = 0, ""
    while rows := await database.rows(_NEXT_ACCOUNTS, after=after, limit=_ACCOUNTS_PER_QUERY):
        accounts = [row["account"] for row in rows]
        for row in await database.rows(_AUDIT, accounts=accounts):
            differences += map(Difference.model_validate, row["differences"] or ())
        del differences[MAX_DIFFERENCES_LISTED:]
        done, after = done + len(accounts), accounts[-1]
        if on_progress:
            on_progress(done, max(done, total))
    return AuditReport(ok=not differences, accounts=done, differences=differences)
