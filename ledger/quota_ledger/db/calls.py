"""A request to the database as a value. Building one and reading its answer are pure, so the sync
and async clients share them and differ only in how they wait."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, Protocol, TypeVar

import psycopg
from pydantic_core import to_json
from sqlalchemy import Connection, Executable, text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session
from sqlalchemy.orm import Session, scoped_session

from quota_ledger.db.failures import no_answer
from quota_ledger.db.signing import acting_api_key
from quota_ledger.errors import QuotaError, Unavailable

T = TypeVar("T")
Row = Mapping[str, Any]


class DjangoConnection(Protocol):
    in_atomic_block: bool


Transaction = Session | scoped_session[Session] | Connection | psycopg.Connection[Any] | DjangoConnection
AsyncTransaction = (
    AsyncSession | async_scoped_session[AsyncSession] | AsyncConnection | psycopg.AsyncConnection[Any]
)
CallersConnection = Transaction | AsyncTransaction | None

LOCK_WAIT_MS = 200  # one attempt; far below deadlock_timeout, and repeated until the call's deadline

_text = lru_cache(maxsize=512)(text)


class AccountBusy(Unavailable):
    """PostgreSQL answers, but the account has stayed locked or behind."""


@dataclass(slots=True)
class Query(Generic[T]):
    """One statement that is safe to repeat, and how to read its rows."""

    sql: str | Executable
    """Text with `:named` parameters, or SQLAlchemy Core where the statement's shape varies."""
    parameters: Mapping[str, Any]
    parse: Callable[[Sequence[Row]], T]
    connection: CallersConnection = None

    @property
    def statement(self) -> Executable:
        return _text(self.sql) if isinstance(self.sql, str) else self.sql


@dataclass(slots=True)
class Call(Generic[T]):
    """One call on one account, for `quota.call` or, if it only `reads`, for `quota.ask`."""

    account: str
    body: dict[str, Any]
    parse: Callable[[Any], T]
    connection: CallersConnection = None
    reads: bool = False
    changes_plan: bool = False

    def __post_init__(self) -> None:
        if api_key := acting_api_key.get():
            self.body["api_key"] = api_key


def accepted(answer: Any) -> Any:
    """The answer itself, unless it is a refusal, which is raised."""
    if isinstance(answer, dict) and "refused" in answer:
        raise QuotaError.from_problem({**answer, "code": answer["refused"]})
    return answer


def only_value(rows: Sequence[Row]) -> Any:
    (value,) = rows[0].values()
    return value


# Citus sends a function to the account's node only when it is called bare, as here.
_CALL = "SELECT quota.call(:account, CAST(:calls AS jsonb), CAST(:wait_ms AS integer))"
_ASK = _CALL.replace("quota.call", "quota.ask")


def attempt(calls: Sequence[Call[Any]], wait_ms: int) -> Query[list[Any] | None]:
    """Runs calls that share an account. Gives their answers, or None if the account was busy."""
    bodies = to_json([call.body for call in calls]).decode()
    parameters = {"account": calls[0].account, "calls": bodies, "wait_ms": wait_ms}
    return Query(_ASK if calls[0].reads else _CALL, parameters, only_value)


def attempt_batch(groups: Sequence[Sequence[Call[Any]]]) -> Query[list[list[Any] | None] | None]:
    """`attempt` for several accounts at once, waiting for none. None if the ledger is sharded."""
    return Query("SELECT quota.call_batch(CAST(:batch AS jsonb))", {"batch": _as_batch(groups)}, only_value)


def attempt_on_shard(groups: Sequence[Sequence[Call[Any]]]) -> Query[list[list[Any] | None]]:
    """`attempt_batch` on a sharded ledger, for accounts that share a shard."""
    parameters = {"account": groups[0][0].account, "batch": _as_batch(groups)}
    return Query("SELECT quota.call_shard(:account, CAST(:batch AS jsonb))", parameters, only_value)


def shards_of(accounts: Sequence[str]) -> Query[list[int]]:
    return Query("SELECT quota.shards_of(CAST(:accounts AS text[]))", {"accounts": accounts}, only_value)


def _as_batch(groups: Sequence[Sequence[Call[Any]]]) -> str:
    batch = [{"account": calls[0].account, "calls": [call.body for call in calls]} for calls in groups]
    return to_json(batch).decode()


def run_until_free(run: Callable[[Query[Any]], Any], call: Call[T], timeout: float) -> T:
    """Runs a call on one blocking connection, waiting for as long as its account is busy."""
    deadline = time.monotonic() + timeout
    while (answers := run(attempt([call], LOCK_WAIT_MS))) is None:
        if time.monotonic() > deadline:
            raise AccountBusy(no_answer().detail)
    return call.parse(answers[0])
