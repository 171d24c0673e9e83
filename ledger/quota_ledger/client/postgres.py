"""How commands reach PostgreSQL, awaited or blocking."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Coroutine, Generator
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from quota_ledger.client import direct_refusals
from quota_ledger.client.background import BackgroundLoop
from quota_ledger.client.batcher import Batcher
from quota_ledger.client.handlers import CALLS, REPORTS
from quota_ledger.client.refusal_log import RefusalLog
from quota_ledger.client.transactions import run_in_async_transaction, run_in_transaction
from quota_ledger.commands import BoundCommand, Result
from quota_ledger.db import clock, plan_cache, redis_keys
from quota_ledger.db.cached import Cached
from quota_ledger.db.calls import Call, CallersConnection, Query, run_until_free
from quota_ledger.db.database import Database, execute_pooled
from quota_ledger.db.engines import Pool
from quota_ledger.db.local import PerLoop, PerProcess
from quota_ledger.db.migrate import migrate
from quota_ledger.db.redis_clients import FAILURES, RedisUrl
from quota_ledger.errors import InvalidRequest, Unavailable
from quota_ledger.policy import Policy, versions

T = TypeVar("T")

POLICY_MAX_AGE_SECONDS = 1.0

log = logging.getLogger("quota_ledger.plan_cache")


class AsyncPostgres:
    def __init__(self, pool: Pool, redis_url: str | None) -> None:
        if redis_url:
            RedisUrl.parse(redis_url)  # refuses a bad URL now, rather than at the first upgrade
        self.redis_url = redis_url
        self.database = Database(pool)
        self.refusal_log = PerProcess(partial(RefusalLog, self.database))
        self._batcher = PerLoop(partial(Batcher, self.database), Batcher.finish)
        self._redis = PerLoop(
            lambda: RedisUrl.parse(redis_url or "").client(asynchronous=True), lambda client: client.aclose()
        )
        self._policy: Cached[Policy] = Cached(
            lambda: self.database.run(versions.policy_in_force(self._policy.last_known))
        )

    @property
    def batcher(self) -> Batcher:
        """The running loop's."""
        return self._batcher.get()

    async def execute(self, bound: BoundCommand[Result], connection: CallersConnection) -> Result:
        result: Result
        if build := CALLS.get(bound.command):
            try:
                result = await self.run(build(bound, connection))
            except direct_refusals.TURNED_DOWN as error:
                if direct_refusals.record(refusals := self.refusal_log.get(), bound, error):
                    refusals.write_soon()
                raise
        elif connection is None:
            result = await REPORTS[bound.command](self, bound.request, **bound.ids)
        else:
            raise InvalidRequest(f"connection: {bound.command.name} cannot join a transaction")
        return result

    async def run(self, work: Call[T] | Query[T]) -> T:
        try:
            if (holder := work.connection) is None:
                return await (self.database.run(work) if isinstance(work, Query) else self.batcher.run(work))
            return await run_in_async_transaction(holder, work, self.database.pool.timeout)
        finally:
            if account := self.outdated_plan(work):
                await self.forget_plans([account])

    async def job(self, work: Callable[["AsyncPostgres"], Awaitable[T]]) -> T:
        """Runs work of many statements. Written so, it reads the same for `Postgres`."""
        return await work(self)

    def stream(self, items: Callable[["AsyncPostgres"], AsyncGenerator[T, None]]) -> AsyncGenerator[T, None]:
        return items(self)

    def outdated_plan(self, work: Call[Any] | Query[Any]) -> str | None:
        """The account whose cached plan the work may outdate, even if it seems to fail."""
        return work.account if self.redis_url and isinstance(work, Call) and work.changes_plan else None

    async def forget_plans(self, accounts: Collection[str]) -> None:
        """Before a caller's commit is soon enough, since no plan is cached while its account is locked."""
        try:
            if self.redis_url and accounts:
                await self._redis.get().delete(*map(plan_cache.key, accounts))
        except FAILURES as error:
            # The change stands. Only the rate-limit tier can lag, until the cached plan expires.
            log.warning("could not drop the cached plans of %.300r: %s", accounts, type(error).__name__)

    async def forget_in_redis(self, account: str) -> None:
        try:
            if self.redis_url:
                await redis_keys.forget_account(self._redis.get(), account)
        except FAILURES as error:
            raise Unavailable(f"Redis does not answer: {type(error).__name__}.") from None

    async def policy(self) -> Policy:
        """The policy in force, at most a second old unless PostgreSQL is down."""
        return await self._policy.get_or_last_known(POLICY_MAX_AGE_SECONDS, patience_seconds=0.1)

    async def fresh_policy(self) -> Policy:
        """As it is now. Its text is parsed only if it has changed."""
        return await self._policy.get(max_age_seconds=0)

    def forget_policy(self) -> None:
        self._policy.forget()

    async def frozen_time(self) -> datetime | None:
        """The test clock, if it is set."""
        return await self.run(clock.frozen_time())

    async def migrate(self) -> None:
        await asyncio.to_thread(migrate, self.database.pool.url)

    async def close(self) -> None:
        await self._batcher.close()
        await self.refusal_log.get().close()
        await self.database.close()
        await self._redis.close()


class Postgres:
    """One statement runs on the caller's thread. Whatever takes more is `AsyncPostgres`'s, on a loop."""

    def __init__(self, pool: Pool, redis_url: str | None) -> None:
        self._pool = pool
        self._engine = PerProcess(pool.engine)
        self._awaited = AsyncPostgres(pool, redis_url)
        self._background = BackgroundLoop()

    def execute(self, bound: BoundCommand[Result], connection: CallersConnection) -> Result:
        if build := CALLS.get(bound.command):
            try:
                result: Result = self.run(build(bound, connection))
            except direct_refusals.TURNED_DOWN as error:
                if direct_refusals.record(refusals := self._awaited.refusal_log.get(), bound, error):
                    refusals.write_soon_on(self._background.loop)
                raise
            return result
        return self._background.run(self._awaited.execute(bound, connection))

    def run(self, work: Call[T] | Query[T]) -> T:
        try:
            if work.connection is not None:
                return run_in_transaction(work.connection, work, self._pool.timeout)
            run = partial(execute_pooled, self._engine.get())
            return run(work) if isinstance(work, Query) else run_until_free(run, work, self._pool.timeout)
        finally:
            if account := self._awaited.outdated_plan(work):
                self._background.run(self._awaited.forget_plans([account]))

    def job(self, work: Callable[[AsyncPostgres], Coroutine[Any, Any, T]]) -> T:
        return self._background.run(work(self._awaited))

    def stream(self, items: Callable[[AsyncPostgres], AsyncGenerator[T, None]]) -> Generator[T, None, None]:
        return self._background.iterate(items(self._awaited))

    def forget_policy(self) -> None:
        self._awaited.forget_policy()

    def migrate(self) -> None:
        migrate(self._pool.url)

    def close(self) -> None:
        self._background.close()
        if engine := self._engine.pop():
            engine.dispose()
