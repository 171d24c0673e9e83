"""Checks, on a live system, that every stored figure equals the sum of the journal."""

from pydantic import Field

from quota_ledger.db.database import Database
from quota_ledger.ledger.walk import Progress, pages_of_accounts
from quota_ledger.values import Output

MAX_DIFFERENCES_LISTED = 10_000
_ACCOUNTS_PER_QUERY = 50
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


async def audit(database: Database, on_progress: Progress | None = None) -> AuditReport:
    differences: list[Difference] = []
    audited = 0
    async for accounts in pages_of_accounts(database, _ACCOUNTS_PER_QUERY, on_progress):
        for row in await database.rows(_AUDIT, accounts=accounts):
            differences += map(Difference.model_validate, row["differences"] or ())
        del differences[MAX_DIFFERENCES_LISTED:]
        audited += len(accounts)
    return AuditReport(ok=not differences, accounts=audited, differences=differences)
