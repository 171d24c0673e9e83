"""Removes what is past the policy's retention, in short transactions that are safe under traffic."""

from collections import Counter
from datetime import datetime
from functools import partial

from sqlalchemy import Connection

from quota_ledger.db import clock
from quota_ledger.db.calls import AccountBusy, Query, Row, only_value, run_until_free
from quota_ledger.db.database import Database, execute
from quota_ledger.ledger.outbox import METER_EVENT
from quota_ledger.ledger.recovery import catch_up
from quota_ledger.ledger.walk import Progress, Setbacks, SkippedAccount, pages_of_accounts
from quota_ledger.policy import versions
from quota_ledger.values import Output, UtcTime

ROWS_PER_STEP = 1000

_ACCOUNTS_PER_QUERY = 1000
_LOCK_PATIENCE_SECONDS = 1.0
# Usage that has yet to be summed for a Stripe meter stays.
_DUE = f"""
SELECT account, before FROM (
    SELECT account, coalesce(pruned_before, '-infinity') AS pruned_before,
           CASE WHEN NOT :has_meters OR stripe_customer IS NULL THEN :before
                WHEN m.ends_at IS NOT NULL THEN least(m.ends_at, :before) END AS before
      FROM quota.accounts LEFT JOIN quota.metered m USING (account)
     WHERE account = ANY (:accounts)) a
 WHERE (SELECT true FROM quota.entries e
         WHERE e.account = a.account AND at >= a.pruned_before AND at < a.before LIMIT 1)
    OR (SELECT true FROM quota.reservations r
         WHERE r.account = a.account AND resource IS NULL AND created_at < a.before LIMIT 1)
    OR (SELECT true FROM quota.outbox o
         WHERE o.account = a.account AND occurred_at < a.before
           AND (state = 'done' OR type <> '{METER_EVENT}') LIMIT 1)
 ORDER BY account
"""
# One that is waiting or has failed stays until someone has dealt with it.
_OLD_WEBHOOK_EVENTS = """
DELETE FROM quota.webhook_events WHERE (provider, id) IN (
    SELECT provider, id FROM quota.webhook_events
     WHERE received_at < :before AND state IN ('done', 'dismissed') LIMIT :limit FOR UPDATE SKIP LOCKED)
RETURNING id
"""
_STEP = "SELECT * FROM quota.prune(:account, :before, :limit)"
_GATE_RECORDS = "SELECT quota.prune_gate_records(:keep)"


class PruneReport(Output):
    """How many rows of each kind were pruned."""

    before: UtcTime
    """Of the ledger. Refusals and webhook events have ages of their own."""
    entries: int = 0
    reservations: int = 0
    refusals: int = 0
    webhook_events: int = 0
    busy_accounts: int = 0
    """Locked by a slow transaction, and left for the next run."""
    skipped: list[SkippedAccount]


async def prune(
    database: Database, on_progress: Progress | None = None, *, rows_per_step: int = ROWS_PER_STEP
) -> PruneReport:
    """Any number of instances may prune at once, and a run that is cut short loses nothing."""
    policy = await database.run(versions.policy_in_force())
    now = await database.run(clock.now())
    # Whole days, so that an account is visited once a day however often this runs.
    before = (now - policy.retention.ledger).replace(hour=0, minute=0, second=0, microsecond=0)
    has_meters = any(resource.stripe_meter for resource in policy.resources.values())

    removed: Counter[str] = Counter()
    setbacks = Setbacks("pruning")
    async for accounts in pages_of_accounts(database, _ACCOUNTS_PER_QUERY, on_progress):
        for due in await database.rows(_DUE, accounts=accounts, before=before, has_meters=has_meters):
            with setbacks.of(due["account"]):
                removed += await _prune_account(database, due["account"], due["before"], rows_per_step)
    keep = {"keep": policy.retention.refusals}
    removed["refusals"] = await _until_none_left(database, Query(_GATE_RECORDS, keep, only_value))
    old = {"before": now - policy.retention.webhooks, "limit": rows_per_step}
    removed["webhook_events"] = await _until_none_left(database, Query(_OLD_WEBHOOK_EVENTS, old, len))
    return PruneReport(before=before, skipped=setbacks.skipped, **removed)


async def _prune_account(database: Database, account: str, before: datetime, limit: int) -> Counter[str]:
    removed: Counter[str] = Counter()
    step = Query(_STEP, {"account": account, "before": before, "limit": limit}, lambda rows: rows[0])

    def take_a_step(connection: Connection) -> Row:
        run_until_free(partial(execute, connection), catch_up(account), _LOCK_PATIENCE_SECONDS)
        return execute(connection, step)

    while True:
        try:
            async with database.transaction() as connection:
                taken = await connection.run_sync(take_a_step)
        except AccountBusy:
            return removed + Counter(busy_accounts=1)
        removed.update(entries=taken["entries"], reservations=taken["reservations"])
        if taken["done"]:
            return removed


async def _until_none_left(database: Database, step: Query[int]) -> int:
    total = 0
    while count := await database.run(step):
        total += count
    return total
