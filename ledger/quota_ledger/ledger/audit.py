"""Checks, on a live system, that every stored figure equals the sum of the journal."""

from pydantic import Field

from quota_ledger.db.database import Database
from quota_ledger.ledger.walk import Progress, Setbacks, SkippedAccount, pages_of_accounts
from quota_ledger.values import Output

MAX_DIFFERENCES_LISTED = 10_000
_ACCOUNTS_PER_QUERY = 50
_AUDIT = "SELECT quota.audit(account) AS differences FROM unnest(CAST(:accounts AS text[])) account"
_OWNED_TABLES = (
    *("account_details", "plan_sources", "addon_sources", "plan_changes"),
    *("counters", "reservations", "entries", "grants", "keys", "caps", "items", "imports"),
)
_STRAYS = """
SELECT account, NULL AS resource, 'account' AS subject, '{table}' AS field, NULL AS stored, rows AS journal
  FROM (SELECT account, count(*) AS rows FROM quota.{table} WHERE {between} GROUP BY account) owners
 WHERE NOT EXISTS (SELECT FROM quota.accounts a WHERE a.account = owners.account)
   AND NOT EXISTS (SELECT FROM quota.erasures e WHERE e.account = owners.account)
"""
_ERASED = "SELECT quota.erasure_of(:account) IS NOT NULL AS is_erased"


class Difference(Output):
    """A stored figure that is not what the journal adds up to."""

    account: str
    resource: str | None
    subject: str
    field: str
    stored: int | None = Field(description="Null if the row is missing.")
    journal: int | None = Field(description="Null if the journal has no entry for it.")


class AuditReport(Output):
    """It is `ok` if every account was checked, and none had a difference."""

    ok: bool
    accounts: int
    differences: list[Difference]
    skipped: list[SkippedAccount] = Field(description="Could not be read, and are not among `accounts`.")


async def audit(database: Database, on_progress: Progress | None = None) -> AuditReport:
    differences: list[Difference] = []
    audited, after, setbacks = 0, "", Setbacks("the audit")
    async for accounts in pages_of_accounts(database, _ACCOUNTS_PER_QUERY, on_progress):
        try:
            differences += await _differences(database, accounts)
        except Exception:
            for account in accounts:  # finds the one that is to blame
                with setbacks.of(account):
                    differences += await _differences(database, [account])
        differences += await _without_account(database, after, until=accounts[-1])
        after = accounts[-1]
        del differences[MAX_DIFFERENCES_LISTED:]
        audited += len(accounts)
    differences += await _without_account(database, after, until=None)
    skipped = setbacks.skipped
    return AuditReport(
        ok=not differences and not skipped,
        accounts=audited - len(skipped),
        differences=differences,
        skipped=skipped,
    )


async def _differences(database: Database, accounts: list[str]) -> list[Difference]:
    rows = await database.rows(_AUDIT, accounts=accounts)
    differences: list[Difference] = []
    for found in filter(None, (row["differences"] for row in rows)):
        (account,) = await database.rows(_ERASED, account=found[0]["account"])
        if not account["is_erased"]:  # since it was listed, so that some of its rows are gone
            differences += map(Difference.model_validate, found)
    return differences


async def _without_account(database: Database, after: str, until: str | None) -> list[Difference]:
    """How many rows each table has of accounts, in that stretch of ids, whose own row is missing."""
    between = "account > :after" if until is None else "account > :after AND account <= :until"
    strays = " UNION ALL ".join(_STRAYS.format(table=table, between=between) for table in _OWNED_TABLES)
    rows = await database.rows(f"{strays} LIMIT {MAX_DIFFERENCES_LISTED}", after=after, until=until)
    return [Difference.model_validate(dict(row)) for row in rows]
