"""Runs a call inside the caller's own transaction."""

from typing import TypeVar

from sqlalchemy import Connection
from sqlalchemy.orm import Session, scoped_session

from quota_ledger.db.calls import Call, Query, run_until_free
from quota_ledger.db.database import execute
from quota_ledger.db.failures import explained
from quota_ledger.errors import InvalidRequest

T = TypeVar("T")


def run_in_transaction(holder: object, work: Call[T] | Query[T], timeout: float) -> T:
    """A savepoint undoes a refusal or failure, which frees the account and keeps the transaction usable."""
    connection = holder.connection() if isinstance(holder, Session | scoped_session) else holder
    if not isinstance(connection, Connection):
        raise InvalidRequest(
            f"connection: got {type(holder).__name__}, but Ledger takes a SQLAlchemy Session or Connection, "
            "and AsyncLedger an AsyncSession or AsyncConnection"
        )
    with explained(), connection.begin_nested() as savepoint:
        if isinstance(work, Query):
            return execute(connection, work)
        result = run_until_free(lambda query: execute(connection, query), work, timeout)
        if work.reads:
            savepoint.rollback()  # it may have locked the account to catch up
        return result
