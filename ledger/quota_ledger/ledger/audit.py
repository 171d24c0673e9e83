"""Checks, on a live system, that every stored figure equals the sum of the journal."""

from pydantic import Field

from quota_ledger.db.database import Database
from quota_ledger.ledger.walk import Progress, Setbacks, SkippedAccount, pages_of_accounts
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
    skipped: list[SkippedAccount] = Field(description="Could not be read, and are not among `accounts`.")


async def audit(database: Database, on_progress: Progress | None = None) -> AuditReport:
    differences: list[Difference] = []
    audited, setbacks = 0, Setbacks("the audit")
    async for accounts in pages_of_accounts(database, _ACCOUNTS_PER_QUERY, on_progress):
        try:
            differences += await _differences(database, accounts)
        except Exception:
            for account in accounts:  # finds the one that is to blame
                with setbacks.of(account):
                    differences += await _differences(database, [account])
        del differences[MAX_DIFFERENCES_LISTED:]
        audited += len(accounts)
    skipped = setbacks.skipped
    return AuditReport(
        ok=not differences and not skipped,
        accounts=audited - len(skipped),
        differences=differences,
        skipped=skipped,
    )


async def _differences(database: Database, accounts: list[str]) -> list[Difference]:
    rows = await database.rows(_AUDIT, accounts=accounts)
    return [Difference.model_validate(each) for row in rows for each in row["differences"] or ()]
