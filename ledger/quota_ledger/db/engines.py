"""Connection pools that follow the primary, and that need nothing of a session (for PgBouncer)."""

import asyncio
from math import ceil
from typing import Any

import psycopg
from sqlalchemy import URL, Engine, NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from quota_ledger.db.connections import BoundedAsyncConnection, BoundedConnection
from quota_ledger.db.failures import Misconfigured
from quota_ledger.db.hosts import Hosts
from quota_ledger.db.revision import REVISION_QUERY, check_revision
from quota_ledger.db.urls import libpq_options

# Each is set only where the server's own default differs.
_SESSION = {
    "default_transaction_isolation": "read committed",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
}
_SET_UP_SESSION = """
SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) wanted (name, value)
 WHERE current_setting(name) <> value
"""


class Pool:
    """How to connect. Its engines connect on first use and run in autocommit."""

    def __init__(self, url: URL, size: int, timeout: float, prepared_statements: bool) -> None:
        self.url = url
        self.size = size
        self.timeout = timeout
        self.prepared_statements = prepared_statements
        self._options = {
            "application_name": "quota-ledger",
            "connect_timeout": ceil(min(timeout, 10)),
            **libpq_options(url),
            "client_encoding": "UTF8",
        }
        self._hosts = Hosts(self._options) if Hosts.are_listed_in(self._options) else None
        self._must_be_writable = bool(self._hosts and self._hosts.must_be_writable)

    def engine(self) -> Engine:
        engine = create_engine(self.url, creator=self._connect, **self._engine_options())
        self._watch(engine)
        return engine

    def async_engine(self) -> AsyncEngine:
        engine = create_async_engine(self.url, async_creator=self._connect_async, **self._engine_options())
        self._watch(engine.sync_engine)
        return engine

    def migration_engine(self) -> Engine:
        """Has transactions, keeps no connection, and takes the schema as it finds it."""
        engine = create_engine(
            self.url, creator=self._connect, poolclass=NullPool, isolation_level="READ COMMITTED"
        )
        event.listen(engine, "connect", _check_encoding)
        return engine

    def _connect(self) -> BoundedConnection:
        options = self._hosts.find_primary() if self._hosts else self._options
        connection = BoundedConnection.connect(**options, prepare_threshold=None)
        connection.bound(self.timeout, must_be_writable=self._must_be_writable)
        return connection

    async def _connect_async(self) -> BoundedAsyncConnection:
        options = await asyncio.to_thread(self._hosts.find_primary) if self._hosts else self._options
        connection = await BoundedAsyncConnection.connect(**options, prepare_threshold=None)
        connection.bound(self.timeout, must_be_writable=self._must_be_writable)
        return connection

    def _engine_options(self) -> dict[str, Any]:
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

    def _watch(self, engine: Engine) -> None:
        event.listen(engine, "connect", _check_encoding)
        event.listen(engine, "connect", self._set_up)
        event.listen(engine, "handle_error", _reconnect_if_outdated)

    def _set_up(self, connection: Any, record: Any) -> None:
        try:
            cursor = connection.cursor()
            cursor.execute(REVISION_QUERY)
            check_revision(*cursor.fetchone())
            cursor.execute(_SET_UP_SESSION, [list(_SESSION), list(_SESSION.values())])
            cursor.execute("SELECT pg_backend_pid()")
            # A pooler makes up the id that it greets us with. Its backends serve other clients too,
            # whose prepared statements have the same names as ours.
            is_direct = cursor.fetchone()[0] == record.driver_connection.info.backend_pid
        except BaseException:
            connection.close()
            raise
        if self.prepared_statements and is_direct:
            # A batch's statement is the same every time, so it is worth preparing at once.
            record.driver_connection.prepare_threshold = 1


def _check_encoding(connection: Any, record: Any) -> None:
    if (encoding := record.driver_connection.info.parameter_status("server_encoding")) != "UTF8":
        connection.close()
        raise Misconfigured(
            f"The database's encoding is {encoding}, and the ledger needs UTF8, since ids may be any text. "
            "Make one with `createdb --encoding=UTF8 --template=template0`."
        )


def _reconnect_if_outdated(context: ExceptionContext) -> None:
    """Drops the pool's connections if they reach a former primary, or were prepared for an earlier schema."""
    error = context.original_exception
    if isinstance(error, psycopg.errors.ReadOnlySqlTransaction) or (
        isinstance(error, psycopg.Error) and error.diag.source_function == "RevalidateCachedQuery"
    ):
        context.is_disconnect = True
