"""Each closed account's steps: the tombstone, its meter's last report, its rows, and Redis."""

from contextlib import suppress
from datetime import timedelta
from typing import Protocol, TypeVar

from quota_ledger.db import clock
from quota_ledger.db.calls import Query, only_value
from quota_ledger.db.database import execute
from quota_ledger.errors import Unavailable
from quota_ledger.ledger.erasure import tables, webhook_bodies
from quota_ledger.ledger.outbox import METER_EVENT
from quota_ledger.ledger.walk import Runner, Setbacks

T = TypeVar("T")

ROWS_PER_STEP = 5000
METER_PATIENCE = timedelta(hours=24)  # by then, a meter that is running has given up by itself

_ACCOUNTS_PER_QUERY = 200
_NEXT = f"SELECT account FROM quota.erasures WHERE account > :after ORDER BY 1 LIMIT {_ACCOUNTS_PER_QUERY}"
_TAKE = "SELECT true FROM quota.erasures WHERE account = :account FOR UPDATE SKIP LOCKED"
_FINISH = "DELETE FROM quota.erasures WHERE account = :account"
_HAS_EVER_METERED = "SELECT EXISTS (SELECT 1 FROM quota.metered)"  # Citus needs a column
_OWES_A_REPORT = f"""
SELECT :now < closed_at + :patience AND (
           EXISTS (SELECT FROM quota.outbox
                    WHERE account = :account AND state = 'waiting' AND type = '{METER_EVENT}')
           OR :is_metered AND stripe_customer IS NOT NULL
              AND coalesce(first_month_from, billing_anchor) <= closed_at
              AND EXISTS (SELECT FROM quota.entries
                           WHERE account = :account AND at >= coalesce(m.ends_at, '-infinity')))
  FROM quota.erasures LEFT JOIN quota.metered m USING (account) WHERE account = :account
"""


class Stores(Runner, Protocol):
    async def forget_in_redis(self, account: str) -> None: ...


class _NotOurs(Exception):
    """Another instance is at work on the account, or has finished, and it may even be open again."""


async def finish_erasures(
    stores: Stores, *, reports_usage: bool = False, rows_per_step: int = ROWS_PER_STEP
) -> int:
    """Returns how many it finished. Any number may run at once, and one that is cut short loses nothing.

    Args:
        reports_usage: This instance runs Stripe's meters. Otherwise they are waited for if any ever has.

    Raises:
        Unavailable: after the accounts' rows are gone, if Redis is away.
    """
    finished, after, setbacks = 0, "", Setbacks("erasure")
    redis_outage: Unavailable | None = None
    while rows := await stores.database.rows(_NEXT, after=after):
        is_metered = await _is_metered(stores, reports_usage)
        for row in rows:
            with setbacks.of(after := row["account"]), suppress(_NotOurs):
                erasure = _Erasure(stores, after, rows_per_step)
                if await erasure.delete_rows(is_metered) and not redis_outage:
                    try:
                        await stores.forget_in_redis(after)
                    except Unavailable as error:
                        redis_outage = error
                    else:
                        await erasure.finish()
                        finished += 1
    if redis_outage:
        raise redis_outage
    return finished


async def _is_metered(stores: Stores, reports_usage: bool) -> bool:
    has_meters = any(each.stripe_meter for each in (await stores.fresh_policy()).resources.values())
    return has_meters and (reports_usage or await stores.run(Query(_HAS_EVER_METERED, {}, only_value)))


class _Erasure:
    def __init__(self, stores: Stores, account: str, rows_per_step: int) -> None:
        self._stores, self._account, self._rows_per_step = stores, account, rows_per_step

    async def delete_rows(self, is_metered: bool) -> bool:
        """False while its meter has something left to report."""
        database, account = self._stores.database, {"account": self._account}
        await self._step(Query("SELECT quota.write_tombstone(:account)", account, len))
        meter = {"is_metered": is_metered, "patience": METER_PATIENCE, "now": await database.run(clock.now())}
        if await self._step(Query(_OWES_A_REPORT, account | meter, only_value)):
            return False

        # The events first, since billing's rows say which they are.
        async for deletion in webhook_bodies.deletions(database, self._account):
            await self._step(deletion)
        await self._step(Query("SELECT quota.erase_billing(:account)", account, len))
        for table in await database.run(tables.with_an_account_column()):
            some = table.delete_some(self._account, self._rows_per_step)
            while await self._step(some) == self._rows_per_step:
                pass
        return True

    async def finish(self) -> None:
        await self._step(Query(_FINISH, {"account": self._account}, len))

    async def _step(self, query: Query[T]) -> T:
        """Runs it in a transaction of its own, during which the account stays closed."""
        async with self._stores.database.transaction() as connection:
            if not await connection.run_sync(execute, Query(_TAKE, {"account": self._account}, len)):
                raise _NotOurs
            return await connection.run_sync(execute, query)
