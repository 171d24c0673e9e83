"""Runs queries, with a deadline, on the ledger's own connections."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, TypeVar

from psycopg.errors import DiskFull
from sqlalchemy import Connection, Engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine
from sqlalchemy.util import greenlet_spawn

from quota_ledger.db.calls import Query, Row
from quota_ledger.db.engines import Pool
from quota_ledger.db.failures import ConnectionLost, disk_full, explained, no_answer, no_standby, read_only
from quota_ledger.db.local import PerLoop
from quota_ledger.db.revision import REVISION_QUERY, check_revision
from quota_ledger.errors import Unavailable

T = TypeVar("T")

FULL_DISK_SECONDS = 10  # for how long one write that found no room makes the database not ready
_STALE_WITHIN_SECONDS = 0.5
_WRITABILITY = """
SELECT current_setting('transaction_read_only') = 'on' AS is_read_only,
       current_setting('synchronous_standby_names') <> '' AS has_standby
"""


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


class _OnLoop(NamedTuple):
    engine: AsyncEngine
    running: set[asyncio.Task[Any]]

    async def close(self) -> None:
        await asyncio.gather(*self.running, return_exceptions=True)
        await self.engine.dispose()


class Database:
    """The async side of a pool, for any event loop and any fork.

    Every method raises `Unavailable` rather than wait past the timeout.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._local = PerLoop(self._open, close=_OnLoop.close)
        self._disk_full_at = float("-inf")

    @property
    def engine(self) -> AsyncEngine:
        return self._local.get().engine

    async def run(self, query: Query[T]) -> T:
        """Runs one statement in a transaction of its own. Cancelling the wait leaves it running."""
        local = self._local.get()
        task: asyncio.Task[T] = in_background(
            greenlet_spawn(execute_pooled, local.engine.sync_engine, query), local.running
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

    async def make_durable(self) -> None:
        """Returns once all that has been read or written so far would outlive a crash or a failover."""
        await self.rows("SELECT quota.make_durable()")

    async def check_ready(self) -> None:
        """Raises `Unavailable`, with the cause, unless a call could be acknowledged now."""
        (schema,) = await self.rows(REVISION_QUERY)
        check_revision(schema["version_num"], schema["oldest_served_revision"])
        (server,) = await self.rows(_WRITABILITY)
        if server["is_read_only"]:
            raise read_only()
        if time.monotonic() - self._disk_full_at < FULL_DISK_SECONDS:
            raise disk_full()
        if server["has_standby"]:
            try:
                await self.make_durable()
            except Unavailable as error:
                raise no_standby() from error

    async def close(self) -> None:
        await self._local.close()

    def _open(self) -> _OnLoop:
        engine = self.pool.async_engine()
        event.listen(engine.sync_engine, "handle_error", self._note_a_full_disk)
        return _OnLoop(engine, running=set())

    def _note_a_full_disk(self, context: ExceptionContext) -> None:
        if isinstance(context.original_exception, DiskFull):
            self._disk_full_at = time.monotonic()
