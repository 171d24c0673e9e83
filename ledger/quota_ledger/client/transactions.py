"""Runs a call inside the caller's own transaction: SQLAlchemy's, psycopg's or Django's.

A savepoint undoes a refusal or failure, which frees the account and keeps the transaction usable.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.rows import dict_row
from psycopg.types.json import JsonbLoader, JsonLoader
from sqlalchemy import ClauseElement, Connection
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session
from sqlalchemy.orm import Session, scoped_session
from sqlalchemy.util import await_, greenlet_spawn

from quota_ledger.db.calls import Call, Query, run_until_free
from quota_ledger.db.database import execute
from quota_ledger.db.failures import explained
from quota_ledger.errors import InvalidRequest

T = TypeVar("T")
_Cursor = psycopg.Cursor[Any] | psycopg.AsyncCursor[Any]

_DIALECT = PGDialect_psycopg(paramstyle="pyformat")  # type: ignore[no-untyped-call]
_in_use: dict[object, _Cursor] = {}


def run_in_transaction(holder: object, work: Call[T] | Query[T], patience: float) -> T:
    if isinstance(holder, Session | scoped_session):
        holder = holder.connection()
    elif hasattr(holder, "in_atomic_block"):
        holder = _beneath_django(holder)
    if isinstance(holder, psycopg.Connection):
        with explained():
            return _run_on_cursor(psycopg.Cursor(holder, row_factory=dict_row), work, patience)
    if not isinstance(holder, Connection):
        raise _wrong_kind(holder)
    with explained(), holder.begin_nested() as savepoint:
        return _run(partial(execute, holder), savepoint.rollback, work, patience)


async def run_in_async_transaction(holder: object, work: Call[T] | Query[T], patience: float) -> T:
    if isinstance(holder, async_scoped_session):
        holder = holder()
    if isinstance(holder, psycopg.AsyncConnection):
        with explained():
            cursor = psycopg.AsyncCursor(holder, row_factory=dict_row)
            return await greenlet_spawn(_run_on_cursor, cursor, work, patience)
    if not isinstance(holder, AsyncSession | AsyncConnection):
        raise _wrong_kind(holder)
    return await holder.run_sync(run_in_transaction, work, patience)


def _run(
    run: Callable[[Query[Any]], Any], undo: Callable[[], object], work: Call[T] | Query[T], patience: float
) -> T:
    result: T = run(work) if isinstance(work, Query) else run_until_free(run, work, patience)
    if isinstance(work, Call) and work.reads:
        undo()  # it may have locked the account to catch up
    return result


def _run_on_cursor(cursor: _Cursor, work: Call[T] | Query[T], patience: float) -> T:
    """For an async cursor, call it through `greenlet_spawn`."""
    finish: Callable[[Any], Any] = await_ if isinstance(cursor, psycopg.AsyncCursor) else lambda done: done
    # For this cursor only. Django leaves JSON undecoded.
    cursor.adapters.register_loader("json", JsonLoader)
    cursor.adapters.register_loader("jsonb", JsonbLoader)

    def run(query: Query[Any]) -> Any:
        statement = query.statement
        assert isinstance(statement, ClauseElement)
        compiled = statement.compile(dialect=_DIALECT)
        finish(cursor.execute(str(compiled), compiled.construct_params(query.parameters)))
        return query.parse(finish(cursor.fetchall()) if cursor.description is not None else [])

    def savepoint(verb: str) -> None:
        finish(cursor.execute(f"{verb} quota_ledger"))

    # Not psycopg's `transaction()`, which commits if it finds that none had begun.
    with _alone(cursor):
        savepoint("SAVEPOINT")
        try:
            result = _run(run, partial(savepoint, "ROLLBACK TO"), work, patience)
        except BaseException:
            with suppress(psycopg.Error):  # a lost connection must not hide why it was lost
                savepoint("ROLLBACK TO")
                savepoint("RELEASE")
            raise
        savepoint("RELEASE")
        return result


@contextmanager
def _alone(cursor: _Cursor) -> Iterator[None]:
    """psycopg lets tasks and threads share a connection, where one call's refusal would undo another."""
    if _in_use.setdefault(cursor.connection, cursor) is not cursor:
        raise InvalidRequest("connection: another call is using it; make a transaction's calls one by one")
    try:
        yield
    finally:
        del _in_use[cursor.connection]


def _beneath_django(wrapper: Any) -> psycopg.Connection[Any]:
    wrapper.validate_thread_sharing()
    wrapper.validate_no_broken_transaction()
    wrapper.ensure_connection()
    if not isinstance(connection := wrapper.connection, psycopg.Connection):
        driver = type(connection).__module__.partition(".")[0]
        raise InvalidRequest(f"connection: Django must reach PostgreSQL through psycopg 3, not {driver}")
    if wrapper.get_autocommit():
        raise InvalidRequest("connection: Django is in autocommit; call the ledger in `transaction.atomic()`")
    return connection


def _wrong_kind(holder: object) -> InvalidRequest:
    return InvalidRequest(
        f"connection: got {type(holder).__name__}, but Ledger takes a SQLAlchemy Session or Connection, a "
        "psycopg 3 Connection or Django's connection, and AsyncLedger a SQLAlchemy AsyncSession or "
        "AsyncConnection, or a psycopg AsyncConnection"
    )
