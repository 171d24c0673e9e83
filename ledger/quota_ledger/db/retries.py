"""The leased retry loop, which serves both the outbox and the webhook inbox.

A row is found by its state, never by a cursor, which would skip a transaction that commits late.
Claiming it is one conditional UPDATE that moves `due_at` past the lease, so any number of instances
may drain a queue, no connection is held while a handler works, and a crash only delays the row.
"""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from quota_ledger.db import clock
from quota_ledger.db.calls import CallersConnection, Query, Row
from quota_ledger.db.database import Database
from quota_ledger.errors import QuotaError
from quota_ledger.values import MAX_REASON_CHARACTERS

log = logging.getLogger("quota_ledger.retries")

State = Literal["waiting", "done", "failed", "dismissed"]
Handler = Callable[[Row], Awaitable[None]]
"""Takes the claimed row. Returning means done; `RetryLater` and `GiveUp` say otherwise."""

LEASE_SECONDS = 60
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 3600
_HANDLER_SECONDS = 45  # inside the lease, so that two instances never work on one row
_PAGE = 100
_LANES_AT_ONCE = 4


class RetryLater(Exception):
    """The message may get through another time: after the backoff, and at least `after_seconds`."""

    def __init__(self, reason: str, *, after_seconds: float = 0) -> None:
        super().__init__(reason)
        self.after_seconds = after_seconds


class GiveUp(Exception):
    """Trying again would not help. The message is kept, as failed."""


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

    def update(
        self, row: Row, changes: str, condition: str, connection: CallersConnection = None, **values: Any
    ) -> Query[Row | None]:
        """Changes one row if it meets the condition, and gives it as it then is."""
        is_row = " AND ".join(f"{column} = :{column}" for column in self.key)
        return Query(
            f"UPDATE quota.{self.table} SET {changes} WHERE {is_row} AND {condition} RETURNING *",
            {**{column: row[column] for column in self.key}, **values},
            lambda rows: rows[0] if rows else None,
            connection,
        )

    def finish(self, row: Row, now: datetime, connection: CallersConnection = None) -> Query[Row | None]:
        """Marks the row done, or gives None if it already was. A handler may run it in its transaction."""
        changes = "state = 'done', reason = NULL, finished_at = :now"
        return self.update(row, changes, "state <> 'done'", connection, now=now)


OUTBOX = Queue("outbox", ("account", "id"), kind="type", lane="account", max_attempts=84)  # three days


async def drain(database: Database, queue: Queue, handlers: Mapping[str, Handler]) -> int:
    """Tries every due row whose kind has a handler, and returns how many it tried."""
    turns = asyncio.Semaphore(_LANES_AT_ONCE)

    async def work_through(lane: list[Row]) -> int:
        async with turns:
            return sum([await try_once(database, queue, row, handlers[row[queue.kind]]) for row in lane])

    tried = 0
    while rows := await database.run(_due(queue, handlers)):
        lanes = defaultdict(list)
        for row in rows:
            lanes[row[queue.lane]].append(row)
        for outcome in await asyncio.gather(*map(work_through, lanes.values()), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            tried += outcome
        if len(rows) < _PAGE:
            break
    return tried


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
            "state = 'waiting', attempts = attempts + 1, due_at = now() + make_interval(secs => :lease), "
            "first_tried_at = coalesce(first_tried_at, :now), finished_at = NULL",
            "state <> 'done'" if insist else "state = 'waiting' AND due_at <= now()",
            lease=LEASE_SECONDS,
            now=now,
        )
    )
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


def _due(queue: Queue, kinds: Collection[str]) -> Query[list[Row]]:
    return Query(
        f"SELECT {', '.join(dict.fromkeys((*queue.key, queue.kind)))} FROM quota.{queue.table} "
        f"WHERE state = 'waiting' AND due_at <= now() AND {queue.kind} = ANY(:kinds) "
        "ORDER BY due_at LIMIT :page",
        {"kinds": list(kinds), "page": _PAGE},
        list,
    )


def _setback(queue: Queue, row: Row, error: Exception, now: datetime) -> Query[Row | None]:
    failed = isinstance(error, GiveUp) or row["attempts"] >= queue.max_attempts
    backoff = min(FIRST_PAUSE_SECONDS * 2 ** (row["attempts"] - 1), LONGEST_PAUSE_SECONDS)
    asked_for = min(error.after_seconds, LONGEST_PAUSE_SECONDS) if isinstance(error, RetryLater) else 0
    return queue.update(
        row,
        "state = :state, reason = :reason, finished_at = :finished_at, "
        "due_at = now() + make_interval(secs => :pause)",
        "state = 'waiting' AND attempts = :attempts",  # a later claim has the last word
        state="failed" if failed else "waiting",
        reason=str(error)[:MAX_REASON_CHARACTERS].replace("\0", ""),
        finished_at=now if failed else None,
        pause=max(backoff * random.uniform(1, 1.2), asked_for),
        attempts=row["attempts"],
    )
