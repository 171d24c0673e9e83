"""Runs a call outside a batch: on a blocking connection, or inside the caller's own transaction."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.orm import Session, scoped_session

from quota_ledger.db.calls import LOCK_WAIT_MS, Call, Query, attempt
from quota_ledger.db.database import execute
from quota_ledger.db.failures import explained, no_answer
from quota_ledger.errors import InvalidRequest

T = TypeVar("T")


def run_until_free(run: Callable[[Query[Any]], Any], call: Call[T], timeout: float) -> T:
    deadline = time.monotonic() + timeout
    while (answers := run(attempt([call], LOCK_WAIT_MS))) is None:
        if time.monotonic() > deadline:
            raise no_answer()
    return call.parse(answers[0])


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
