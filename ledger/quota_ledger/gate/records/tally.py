"""Counts requests in memory and writes them in bulk, so that counting costs a request no round trip.

Counts by plan are exact. Addresses are too many to keep: the quiet ones wait their turn, and under a flood
they are forgotten, so an address's count is never too high.
"""

import asyncio
import heapq
import logging
import time
from collections.abc import Callable
from datetime import timedelta
from uuid import uuid4

from quota_ledger.db.calls import Query
from quota_ledger.db.database import Database
from quota_ledger.errors import QuotaError
from quota_ledger.gate.records import traffic as queries

FLUSH_SECONDS = 1.0
PRUNE_SECONDS = 60
MAX_PLAN_ROWS = 10_000  # reached only after days without PostgreSQL
MAX_ADDRESSES = 4_000
ADDRESSES_PER_WRITE = 200

logger = logging.getLogger("quota_ledger.traffic")

_Counts = dict[tuple[int, str], list[int]]


class Tally:
    def __init__(self, database: Database, retention: Callable[[], timedelta]) -> None:
        self._database, self._retention = database, retention
        self._plans: _Counts = {}
        self._addresses: _Counts = {}
        self._batches = 0
        self._unconfirmed: Query[None] | None = None
        self._prune_at = time.monotonic() + PRUNE_SECONDS
        self._writer: asyncio.Task[None] | None = None
        self._failing = False

    def count(self, plan: str | None, address: str | None, refused: bool, now: int | None = None) -> None:
        """`now` is a test's time, in Unix milliseconds."""
        second = int(time.time()) if now is None else now // 1000
        if len(self._plans) >= MAX_PLAN_ROWS:
            del self._plans[next(iter(self._plans))]
        _add(self._plans, (second - second % 300, plan or ""), refused)
        if address:
            if len(self._addresses) >= MAX_ADDRESSES:
                self._addresses = _busiest(self._addresses, MAX_ADDRESSES // 4)
            _add(self._addresses, (second - second % 3600, address), refused)

        loop = asyncio.get_running_loop()
        if self._writer is None or self._writer.done() or self._writer.get_loop() is not loop:
            self._writer = loop.create_task(self._keep_writing())

    async def flush(self) -> None:
        """Writes all that has been counted, unless PostgreSQL is away."""
        while self._has_unsaved() and await self._write():
            pass

    async def close(self) -> None:
        if self._writer and self._writer.get_loop() is asyncio.get_running_loop():
            self._writer.cancel()
            await asyncio.wait([self._writer])
        await self.flush()

    def _has_unsaved(self) -> bool:
        return bool(self._plans or self._addresses or self._unconfirmed)

    async def _keep_writing(self) -> None:
        while self._has_unsaved():
            await asyncio.sleep(FLUSH_SECONDS)
            await self._write()

    async def _write(self) -> bool:
        """One batch. If its outcome is unknown, the next call sends the same one again."""
        batch = self._unconfirmed = self._unconfirmed or self._next_batch()
        try:
            await self._database.run(batch)
            if self._unconfirmed is batch:
                self._unconfirmed = None
            # Whoever writes also prunes, so the tally is bounded where no service runs.
            if time.monotonic() >= self._prune_at:
                self._prune_at = time.monotonic() + PRUNE_SECONDS
                await self._database.run(queries.prune(self._retention()))
        except QuotaError as error:
            if not self._failing:
                logger.warning("The traffic tally waits for PostgreSQL: %s", error)
            self._failing = True
        else:
            self._failing = False
        return not self._failing

    def _next_batch(self) -> Query[None]:
        if not self._batches:
            self._id = uuid4()  # only now, because workers forked from one process must not share it
        self._batches += 1
        plans, self._plans = self._plans, {}
        addresses = _busiest(self._addresses, ADDRESSES_PER_WRITE)
        for key in addresses:
            del self._addresses[key]
        return queries.add(self._id, self._batches, plans, addresses)


def _add(counts: _Counts, key: tuple[int, str], refused: bool) -> None:
    if figures := counts.get(key):
        figures[0] += 1
        figures[1] += refused
    else:
        counts[key] = [1, int(refused)]


def _busiest(counts: _Counts, most: int) -> _Counts:
    return dict(heapq.nlargest(most, counts.items(), key=lambda item: item[1][0]))
