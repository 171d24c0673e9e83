"""The leased retry loop, which serves both the outbox and the webhook inbox.

A row is found by its state, never by a cursor, which would skip a transaction that commits late.
Claiming it is one conditional UPDATE that moves `due_at` past the lease, so any number of instances
may drain a queue, no connection is held while a handler works, and a crash only delays the row.
"""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, Literal, get_args

from sqlalchemy import (
    ColumnElement,
    Enum,
    Executable,
    Select,
    TableClause,
    Text,
    column,
    func,
    literal_column,
    select,
    table,
)

from quota_ledger.db import clock
from quota_ledger.db.calls import CallersConnection, Query, Row
from quota_ledger.db.database import Database
from quota_ledger.errors import QuotaError, Unavailable
from quota_ledger.values import MAX_REASON_CHARACTERS, storable

log = logging.getLogger("quota_ledger.retries")

State = Literal["waiting", "done", "failed", "dismissed"]
Handler = Callable[[Row], Awaitable[None]]
"""Takes the claimed row. Returning means done; `RetryLater` and `GiveUp` say otherwise."""

LEASE_SECONDS = 60
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 3600
_HANDLER_SECONDS = 45  # inside the lease, so that two instances never work on one row
_ROWS_PER_LANE = 100
_TURNS = 4
_TURN_SECONDS = 0.25  # a handler that takes longer goes on, and the next starts beside it
_LOOK_AGAIN_SECONDS = 0.25
_REST_SECONDS = 5  # for a lane whose rows could not be claimed or updated

_STATE = column("state", Enum(*get_args(State), name="message_state", schema="quota"))
# Written out, or a prepared statement could not use the partial indexes.
_WAITING = literal_column("'waiting'") == _STATE
_DUE = _WAITING & (column("due_at") <= func.now())


class RetryLater(Exception):
    """The message may get through another time: after the backoff, and at least `after_seconds`."""

    def __init__(self, reason: str, *, after_seconds: float = 0) -> None:
        super().__init__(reason)
        self.after_seconds = after_seconds


class GiveUp(Exception):
    """Trying again would not help. The message is kept, as failed."""


def retry_after(header: str | None) -> float:
    """The seconds that a `Retry-After` header asks for, as a number or as a date. 0 if it is neither."""
    if header and header.isdecimal():
        return float(header)
    try:
        moment = parsedate_to_datetime(header or "")
    except (ValueError, OverflowError):
        return 0
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)


@dataclass(frozen=True)
class Queue:
    """A table that has the retry loop's columns."""

    table: str
    key: tuple[str, ...]
    kind: str
    """The column that picks the handler."""
    lane: str
    """An instance handles rows that share this column's value one at a time."""
    max_attempts: int
    lanes_at_once: int = _TURNS
    """Keep it below the pool's size if a handler holds a connection while it waits."""

    @property
    def patience(self) -> timedelta:
        """About how long the attempts last. No receiver can have a message kept waiting for longer."""
        return timedelta(seconds=self.max_attempts * LONGEST_PAUSE_SECONDS)

    def update(
        self, key: Row, *conditions: ColumnElement[bool], connection: CallersConnection = None, **values: Any
    ) -> Query[Row | None]:
        """Changes one row if it meets the conditions, and gives it as it then is."""
        statement: Executable = (
            self._with_columns(*values)
            .update()
            .where(*(column(name) == key[name] for name in self.key), *conditions)
            .values(values)
            .returning(literal_column("*"))
        )
        return Query(statement, {}, lambda rows: rows[0] if rows else None, connection)

    def finish(self, row: Row, now: datetime, connection: CallersConnection = None) -> Query[Row | None]:
        """Marks the row done, or gives None if it already was. A handler may run it in its transaction."""
        return self.update(
            row, _STATE != "done", connection=connection, state="done", reason=None, finished_at=now
        )

    def due_lanes(self, kinds: Collection[str], *, besides: Collection[str], most: int) -> Query[list[str]]:
        """Those that have waited longest come first."""
        lane = column(self.lane, Text)
        lanes = self._due(kinds, self.lane).where(lane.not_in(besides)).group_by(lane)
        statement = lanes.order_by(func.min(column("due_at"))).limit(most)
        return Query(statement, {}, lambda rows: [row[self.lane] for row in rows])

    def due_in(self, lane: str, kinds: Collection[str]) -> Query[list[Row]]:
        rows = self._due(kinds, *dict.fromkeys((*self.key, self.kind))).where(column(self.lane) == lane)
        return Query(rows.order_by(column("due_at")).limit(_ROWS_PER_LANE), {}, list)

    def _due(self, kinds: Collection[str], *columns: str) -> Select[Any]:
        return select(self._with_columns(*columns)).where(_DUE, column(self.kind).in_(kinds))

    def _with_columns(self, *names: str) -> TableClause:
        types = {"state": _STATE.type}
        return table(self.table, *(column(name, types.get(name)) for name in names), schema="quota")


# Its attempts last for three days.
OUTBOX = Queue("outbox", ("account", "id"), kind="type", lane="account", max_attempts=84, lanes_at_once=100)


async def drain(database: Database, queue: Queue, handlers: Mapping[str, Handler]) -> int:
    """Tries rows whose kind has a handler until none is due, and returns how many it tried."""
    return await _Drain(database, queue, handlers).run()


class _Drain:
    """Lanes take turns, a row each, and new ones join as they fall due. So none waits for another to end."""

    def __init__(self, database: Database, queue: Queue, handlers: Mapping[str, Handler]) -> None:
        self._database, self._queue, self._handlers = database, queue, handlers
        self._turns = asyncio.Semaphore(_TURNS)
        self._working: dict[str, asyncio.Task[None]] = {}
        self._resting_until: dict[str, float] = {}
        self._outage: Unavailable | None = None
        self._tried = 0

    async def run(self) -> int:
        async with asyncio.TaskGroup() as group:
            while True:
                for lane in await self._new_lanes():
                    self._working[lane] = group.create_task(self._work_through(lane))
                if not self._working:
                    break
                await asyncio.wait(self._working.values(), timeout=_LOOK_AGAIN_SECONDS)
                self._working = {lane: task for lane, task in self._working.items() if not task.done()}
        if self._outage is not None:
            raise self._outage
        return self._tried

    async def _new_lanes(self) -> list[str]:
        now = time.monotonic()
        self._resting_until = {lane: until for lane, until in self._resting_until.items() if until > now}
        if not (room := self._queue.lanes_at_once - len(self._working)):
            return []
        busy = [*self._working, *self._resting_until]
        try:
            return await self._database.run(self._queue.due_lanes(self._handlers, besides=busy, most=room))
        except Unavailable as error:
            self._outage = error  # raised once the handlers that are at work have finished
            return []

    async def _work_through(self, lane: str) -> None:
        try:
            async with self._turns:
                rows = await self._database.run(self._queue.due_in(lane, self._handlers))
            for row in rows:
                tried = await self._in_turn(row)
                self._tried += tried
        except Exception as error:
            self._resting_until[lane] = time.monotonic() + _REST_SECONDS
            if isinstance(error, Unavailable):
                self._outage = error
            else:
                log.exception("could not work on %r in quota.%s", lane, self._queue.table)

    async def _in_turn(self, row: Row) -> bool:
        handler = self._handlers[row[self._queue.kind]]
        with ExitStack() as turn:
            await self._turns.acquire()
            turn.callback(self._turns.release)

            async def handle(claimed: Row) -> None:
                turn.callback(asyncio.get_running_loop().call_later(_TURN_SECONDS, turn.close).cancel)
                await handler(claimed)

            return await try_once(self._database, self._queue, row, handle)


async def try_once(
    database: Database, queue: Queue, key: Row, handler: Handler, *, insist: bool = False
) -> bool:
    """Claims one row, runs the handler and records how it went. False if there was nothing to claim.

    With `insist`, any row that is not done is tried now, even under another's lease. That is only for
    a handler that runs `Queue.finish` in the transaction that does its work.
    """
    now = await database.run(clock.now())
    row = await database.run(
        queue.update(
            key,
            _STATE != "done" if insist else _DUE,
            state="waiting",
            attempts=column("attempts") + 1,
            due_at=func.now() + timedelta(seconds=LEASE_SECONDS),
            first_tried_at=func.coalesce(column("first_tried_at"), now),
            finished_at=None,
        )
    )
    # Nobody may hear of a row that a crash or a failover could still take back, even one that is done.
    await database.make_durable()
    if row is None:
        return False
    try:
        async with asyncio.timeout(_HANDLER_SECONDS):
            await handler(row)
    except (RetryLater, GiveUp, QuotaError) as error:
        await database.run(_setback(queue, row, error, now))
    except Exception as error:
        log.exception("could not handle %r in quota.%s", str(row["id"]), queue.table)
        fault = RetryLater(f"{type(error).__name__}: the service's log has the cause.")
        await database.run(_setback(queue, row, fault, now))
    else:
        await database.run(queue.finish(row, now))
    return True


def _setback(queue: Queue, row: Row, error: Exception, now: datetime) -> Query[Row | None]:
    asked_for = error.after_seconds if isinstance(error, RetryLater) else 0
    seconds_left = (row["first_tried_at"] + queue.patience - now).total_seconds()
    failed = (
        isinstance(error, GiveUp)
        or row["attempts"] >= queue.max_attempts
        or asked_for > max(seconds_left, LONGEST_PAUSE_SECONDS)
    )
    backoff = min(FIRST_PAUSE_SECONDS * 2 ** (row["attempts"] - 1), LONGEST_PAUSE_SECONDS)
    pause = 0 if failed else max(backoff * random.uniform(1, 1.2), asked_for)
    return queue.update(
        row,
        _WAITING,
        column("attempts") == row["attempts"],  # a later claim has the last word
        state="failed" if failed else "waiting",
        reason=storable(str(error)[:MAX_REASON_CHARACTERS]),
        finished_at=now if failed else None,
        due_at=func.now() + timedelta(seconds=pause),
    )
