"""Counts requests in memory and writes them in bulk, so that counting costs a request no round trip.

Counts by plan are exact. Addresses are too many to keep: the quiet ones wait their turn, and under a flood
they are forgotten, so an address's count is never too high.
"""

import heapq
import logging
import time
from collections.abc import Callable
from datetime import timedelta

from quota_ledger.db.buffer import Buffer
from quota_ledger.db.calls import Query
from quota_ledger.db.database import Database
from quota_ledger.gate.records import traffic as queries

FLUSH_SECONDS = 1.0
PRUNE_SECONDS = 60
MAX_PLAN_ROWS = 10_000  # reached only after days without PostgreSQL
MAX_ADDRESSES = 4_000
ADDRESSES_PER_WRITE = 200

logger = logging.getLogger("quota_ledger.traffic")

_Counts = dict[tuple[int, str], list[int]]


class Tally(Buffer):
    def __init__(self, database: Database, retention: Callable[[], timedelta]) -> None:
        super().__init__(database, logger, flush_seconds=FLUSH_SECONDS, prune_seconds=PRUNE_SECONDS)
        self._retention = retention
        self._plans: _Counts = {}
        self._addresses: _Counts = {}
        self._batches = 0

    def count(self, plan: str | None, address: str | None, refused: bool, now: int | None = None) -> None:
        """`now` is a test's time, in Unix milliseconds."""
        second = int(time.time()) if now is None else now // 1000
        with self._lock:
            if len(self._plans) >= MAX_PLAN_ROWS:
                del self._plans[next(iter(self._plans))]
            _add(self._plans, (second - second % 300, plan or ""), refused)
            if address:
                if len(self._addresses) >= MAX_ADDRESSES:
                    self._addresses = _busiest(self._addresses, MAX_ADDRESSES // 4)
                _add(self._addresses, (second - second % 3600, address), refused)
        self.write_soon()

    def _has_unsaved(self) -> bool:
        return bool(self._plans or self._addresses)

    def _take_batch(self) -> Query[None]:
        self._batches += 1
        plans, self._plans = self._plans, {}
        addresses = _busiest(self._addresses, ADDRESSES_PER_WRITE)
        for key in addresses:
            del self._addresses[key]
        return queries.add(self._id, self._batches, plans, addresses)

    async def _prune(self, database: Database) -> None:
        await database.run(queries.prune(self._retention()))


def _add(counts: _Counts, key: tuple[int, str], refused: bool) -> None:
    if figures := counts.get(key):
        figures[0] += 1
        figures[1] += refused
    else:
        counts[key] = [1, int(refused)]


def _busiest(counts: _Counts, most: int) -> _Counts:
    return dict(heapq.nlargest(most, counts.items(), key=lambda item: item[1][0]))
