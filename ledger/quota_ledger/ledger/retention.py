"""Removes what is past the policy's retention, in short transactions that are safe under traffic."""

from collections import Counter
from datetime import datetime

from sqlalchemy import text

from quota_ledger.db import clock
from quota_ledger.db.calls import LOCK_WAIT_MS, Query, attempt
from quota_ledger.db.database import Database, execute
from quota_ledger.ledger.recovery import catch_up
from quota_ledger.ledger.walk import Progress, pages_of_accounts
from quota_ledger.policy import versions
from quota_ledger.values import Output, UtcTime

ROWS_PER_STEP = 1000

_ACCOUNTS_PER_QUERY = 1000
_LOCK_ATTEMPTS = 5
# Usage that has yet to be summed for a Stripe meter stays.
_DUE = """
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
           AND (state = 'done' OR type <> 'stripe.meter_event') LIMIT 1)
 ORDER BY account
"""
# One that is waiting or has failed stays until someone has dealt with it.
_OLD_WEBHOOK_EVENTS = """
DELETE FROM quota.webhook_events WHERE (provider, id) IN (
    SELECT provider, id FROM quota.webhook_events
     WHERE received_at < :before AND state IN ('done', 'dismissed') LIMIT :limit FOR UPDATE SKIP LOCKED)
RETURNING id
"""
_STEP = text("SELECT * FROM quota.prune(:account, :before, :limit)")


class PruneReport(Output):
    before: UtcTime
    """Of the ledger. Refusals and webhook events have ages of their own."""
    entries: int = 0
    reservations: int = 0
    refusals: int = 0
    webhook_events: int = 0
    busy_accounts: int = 0
    """Locked by a slow transaction, and left for the next run."""


async def prune(
    database: Database, on_progress: Progress | None = None, *, rows_per_step: int = ROWS_PER_STEP
) -> PruneReport:
    """Any number of instances may prune at once, and a run that is cut short loses nothing."""
    from quota_ledger.gate.records import refusals, traffic

    policy = await database.run(versions.policy_in_force())
    now = await database.run(clock.now())
    # Whole days, so that an account is visited once a day however often this runs.
    before = (now - policy.retention.ledger).replace(hour=0, minute=0, second=0, microsecond=0)
    has_meters = any(resource.stripe_meter for resource in policy.resources.values())

    removed: Counter[str] = Counter()
    async for accounts in pages_of_accounts(database, _ACCOUNTS_PER_QUERY, on_progress):
        for due in await database.rows(_DUE, accounts=accounts, before=before, has_meters=has_meters):
            removed += await _prune_account(database, due["account"], due["before"], rows_per_step)
    removed["refusals"] = await _until_none_left(database, refusals.prune(policy.retention.refusals))
    old = {"before": now - policy.retention.webhooks, "limit": rows_per_step}
    removed["webhook_events"] = await _until_none_left(database, Query(_OLD_WEBHOOK_EVENTS, old, len))
    await database.run(traffic.prune(policy.retention.refusals))
    return PruneReport(before=before, **removed)


async def _prune_account(database: Database, account: str, before: datetime, limit: int) -> Counter[str]:
    removed: Counter[str] = Counter()
    lock = attempt([catch_up(account)], LOCK_WAIT_MS)
    attempts_left = _LOCK_ATTEMPTS
    while attempts_left:
        async with database.transaction() as connection:
            if await connection.run_sync(execute, lock) is None:
                attempts_left -= 1
                continue
            step = (
                await connection.execute(_STEP, {"account": account, "before": before, "limit": limit})
            ).one()
        removed.update(entries=step.entries, reservations=step.reservations)
        if step.done:
            return removed
        attempts_left = _LOCK_ATTEMPTS
    removed["busy_accounts"] = 1
    return removed


async def _until_none_left(database: Database, step: Query[int]) -> int:
    total = 0
    while count := await database.run(step):
        total += count
    return total
