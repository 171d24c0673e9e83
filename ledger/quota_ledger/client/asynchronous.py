"""The client for asyncio."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from os import PathLike
from typing import Any, Self, TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session

from quota_ledger.client.batcher import Batcher
from quota_ledger.client.hold import Hold, keeping_the_first_error, settlement
from quota_ledger.client.methods import awaitable
from quota_ledger.client.stale_plans import StalePlans, tolerating_an_outage
from quota_ledger.client.transactions import run_in_transaction
from quota_ledger.db import clock
from quota_ledger.db.cached import Cached
from quota_ledger.db.calls import Call, CallersConnection, Query
from quota_ledger.db.database import Database, in_background
from quota_ledger.db.engines import Pool, sqlalchemy_url
from quota_ledger.db.migrate import migrate
from quota_ledger.errors import InvalidRequest
from quota_ledger.ledger import accounts
from quota_ledger.ledger import calls as budgets
from quota_ledger.policy import Policy, versions

T = TypeVar("T")

POLICY_MAX_AGE_SECONDS = 1.0


class AsyncLedger:
    """`Ledger` for asyncio, with the same arguments and methods. Concurrent calls share round trips."""

    def __init__(
        self,
        database_url: str,
        *,
        redis_url: str | None = None,
        pool_size: int = 10,
        timeout: float = 4.0,
        prepared_statements: bool = True,
    ) -> None:
        self.redis_url = redis_url
        self.database = Database(Pool(sqlalchemy_url(database_url), pool_size, timeout, prepared_statements))
        self.batcher = Batcher(self.database)
        self._stale_plans = StalePlans(redis_url, asynchronous=True) if redis_url else None
        self._policy: Cached[Policy] = Cached(
            lambda: self.database.run(versions.policy_in_force(self._policy.last_known))
        )
        self._uncancellable: set[asyncio.Task[Any]] = set()

    reserve = awaitable(budgets.reserve)
    charge = awaitable(budgets.charge)
    commit = awaitable(budgets.commit)
    release = awaitable(budgets.release)
    extend = awaitable(budgets.extend)
    refund = awaitable(budgets.refund)
    grant = awaitable(budgets.grant)
    revoke = awaitable(budgets.revoke)
    adjust = awaitable(budgets.adjust)
    balance = awaitable(budgets.balance)
    balances = awaitable(budgets.balances)
    get_reservation = awaitable(budgets.get_reservation)
    get_account = awaitable(accounts.get_account)
    set_account = awaitable(accounts.set_account)

    async def apply_policy(
        self, policy: Policy | str | PathLike[str], *, connection: CallersConnection = None
    ) -> int:
        """As `Ledger.apply_policy`. This ledger's gates follow at once, and others within a second."""
        version = await self.run(versions.apply_policy(policy, connection=connection))
        self._policy.forget()
        return version

    @asynccontextmanager
    async def hold(
        self,
        account: str,
        resource: str,
        amount: int,
        *,
        key: str,
        member: str | None = None,
        hold_seconds: int | None = None,
        metadata: Mapping[str, Any] | None = None,
        connection: CallersConnection = None,
    ) -> AsyncIterator[Hold]:
        """As `Ledger.hold`. Cancellation is an exit like any other, and does not stop the settlement."""
        terms: dict[str, Any] = {"member": member, "hold_seconds": hold_seconds, "metadata": metadata}
        hold = Hold(await self.reserve(account, resource, amount, key=key, connection=connection, **terms))
        try:
            yield hold
        except BaseException:
            with keeping_the_first_error(hold):
                hold.reservation = await self.run_shielded(settlement(hold, connection, failed=True))
            raise
        hold.reservation = await self.run_shielded(settlement(hold, connection, failed=False))

    async def migrate(self) -> None:
        """As `Ledger.migrate`."""
        await asyncio.to_thread(migrate, self.database.pool.url)

    async def close(self) -> None:
        """Finish the calls under way, then close the connections."""
        await asyncio.gather(*self._uncancellable, return_exceptions=True)
        await self.batcher.finish()
        await self.database.close()
        if self._stale_plans is not None and self._stale_plans.client is not None:
            await self._stale_plans.client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(self, work: Call[T] | Query[T]) -> T:
        """Internal: runs what a builder in this package made."""
        if isinstance(work, Call) and work.changes_plan and self._stale_plans is not None:
            return await self._change_plan(work, self._stale_plans)
        return await self._run(work)

    async def run_shielded(self, call: Call[T]) -> T:
        """Internal: `run`, which goes on even if the waiting task is cancelled."""
        if call.connection is not None:
            return await self.run(call)  # the caller's connection cannot outlive the caller
        return await asyncio.shield(in_background(self.run(call), self._uncancellable))

    async def policy(self) -> Policy:
        """Internal: the policy in force, at most a second old unless PostgreSQL is down."""
        return await self._policy.get_or_last_known(POLICY_MAX_AGE_SECONDS, patience_seconds=0.1)

    async def frozen_time(self) -> datetime | None:
        """Internal: the test clock, if it is set."""
        return await self.run(clock.frozen_time())

    async def _run(self, work: Call[T] | Query[T]) -> T:
        if (holder := work.connection) is None:
            return await (self.database.run(work) if isinstance(work, Query) else self.batcher.run(work))
        if isinstance(holder, async_scoped_session):
            holder = holder()
        if not isinstance(holder, AsyncSession | AsyncConnection):
            raise InvalidRequest("connection: AsyncLedger takes a SQLAlchemy AsyncSession or AsyncConnection")
        return await holder.run_sync(run_in_transaction, work, self.database.pool.timeout)

    async def _change_plan(self, call: Call[T], stale_plans: StalePlans) -> T:
        # Inside a caller's transaction this forgets before the commit, which is enough: no plan is
        # cached while its account is locked.
        try:
            return await self._run(call)
        finally:
            with tolerating_an_outage(call.account):
                await stale_plans.forget(call.account)
