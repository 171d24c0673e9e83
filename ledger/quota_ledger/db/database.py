"""Runs queries, with a deadline, on the ledger's own connections."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.util import greenlet_spawn

from quota_ledger.db.calls import Query, Row
from quota_ledger.db.engines import Pool
from quota_ledger.db.failures import ConnectionLost, explained, no_answer

T = TypeVar("T")

_STALE_WITHIN_SECONDS = 0.5


def execute(connection: Connection, query: Query[T]) -> T:
    with explained():
        result = connection.execute(query.statement, query.parameters)
        rows: Sequence[Any] = result.mappings().all() if result.returns_rows else []
    return query.parse(rows)


def execute_pooled(engine: Engine, query: Query[T]) -> T:
    started = time.monotonic()
    try:
        with explained(), engine.connect() as connection:
            return execute(connection, query)
    except ConnectionLost:
        # A quick failure is most likely a pooled connection that predates a restart.
        if time.monotonic() - started > _STALE_WITHIN_SECONDS:
            raise
    with explained(), engine.connect() as connection:
        return execute(connection, query)


def in_background(work: Coroutine[Any, Any, T], tasks: set[asyncio.Task[Any]]) -> asyncio.Task[T]:
    """Starts work that outlives whoever waits for it. `tasks` keeps it from being collected."""

    def forget(task: asyncio.Task[T]) -> None:
        tasks.discard(task)
        if not task.cancelled():
            task.exception()  # a waiter, if one is left, raises it

    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(forget)
    return task


class Database:
    """The async side of a pool. Every method raises `Unavailable` rather than wait past the timeout."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.engine = pool.async_engine()
        self._running: set[asyncio.Task[Any]] = set()

    async def run(self, query: Query[T]) -> T:
        """Runs one statement in a transaction of its own. Cancelling the wait leaves it running."""
        task: asyncio.Task[T] = in_background(
            greenlet_spawn(execute_pooled, self.engine.sync_engine, query), self._running
        )
        await asyncio.wait([task], timeout=self.pool.timeout)
        if not task.done():
            raise no_answer()
        return task.result()

    async def rows(self, sql: str, /, **parameters: Any) -> Sequence[Row]:
        """`run` for plain SQL with `:named` parameters. It may be repeated on a lost connection."""
        return await self.run(Query(sql, parameters, lambda rows: rows))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncConnection]:
        """A READ COMMITTED transaction, which ledger calls can join through `connection=`."""
        with explained():
            async with self.engine.connect() as connection:
                await connection.execution_options(isolation_level="READ COMMITTED")
                async with connection.begin():
                    yield connection

    async def close(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)
        await self.engine.dispose()
