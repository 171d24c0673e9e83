"""Connection pools that give up in time, and that keep no state in the session (for PgBouncer)."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.types.json import set_json_loads
from pydantic_core import from_json
from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from quota_ledger.db.revision import REVISION_QUERY, check_revision
from quota_ledger.errors import InvalidRequest


def sqlalchemy_url(url: str | URL) -> URL:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None  # the parser's message could quote the password
    if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise InvalidRequest("the database URL must look like postgresql://user:password@host/database")
    return parsed.set(drivername="postgresql+psycopg")


class _BoundedConnection(psycopg.Connection[Any]):
    """Hangs up on a server that keeps the socket open but does not answer."""

    timeout: float

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.timeout)
        finally:
            if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                self.pgconn.finish()


class _BoundedAsyncConnection(psycopg.AsyncConnection[Any]):
    timeout: float

    async def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:  # noqa: ASYNC109
        try:
            return await super().wait(gen, interval, timeout or self.timeout)
        finally:
            if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                self.pgconn.finish()


@dataclass(frozen=True, repr=False)
class Pool:
    """How to connect. Its engines connect on first use and run in autocommit."""

    url: URL
    size: int
    timeout: float
    prepared_statements: bool

    def engine(self) -> Engine:
        engine = create_engine(self.url, creator=self._connect, **self._options())
        event.listen(engine, "connect", _prepare)
        return engine

    def async_engine(self) -> AsyncEngine:
        engine = create_async_engine(self.url, async_creator=self._connect_async, **self._options())
        event.listen(engine.sync_engine, "connect", _prepare)
        return engine

    def _connect(self) -> _BoundedConnection:
        return self._configure(_BoundedConnection.connect(**self._arguments()))  # type: ignore[no-any-return]

    async def _connect_async(self) -> _BoundedAsyncConnection:
        return self._configure(await _BoundedAsyncConnection.connect(**self._arguments()))  # type: ignore[no-any-return]

    def _configure(self, connection: _BoundedConnection | _BoundedAsyncConnection) -> Any:
        connection.timeout = self.timeout
        set_json_loads(from_json, connection)
        return connection

    def _arguments(self) -> dict[str, Any]:
        _, from_url = self.url.get_dialect()().create_connect_args(self.url)
        return {
            "application_name": "quota-ledger",
            "connect_timeout": ceil(min(self.timeout, 10)),
            # A batch's statement is the same every time, so it is worth preparing at once.
            "prepare_threshold": 1 if self.prepared_statements else None,
            **from_url,
        }

    def _options(self) -> dict[str, Any]:
        return {
            "isolation_level": "AUTOCOMMIT",
            "pool_size": self.size,
            "max_overflow": 0,
            "pool_timeout": self.timeout,
            "pool_use_lifo": True,  # keeps the work on the connections whose plans are warm
            "skip_autocommit_rollback": True,
            "use_native_hstore": False,
            "hide_parameters": True,
        }


def _prepare(connection: Any, _record: Any) -> None:
    try:
        cursor = connection.cursor()
        cursor.execute(REVISION_QUERY)
        check_revision(*cursor.fetchone())
        cursor.execute("SHOW default_transaction_isolation")
        if cursor.fetchone()[0] != "read committed":
            cursor.execute("SET default_transaction_isolation = 'read committed'")
    except BaseException:
        connection.close()
        raise
