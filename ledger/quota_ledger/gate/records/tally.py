"""Counts requests in memory and writes them in bulk, so that counting costs a request no round trip.

Counts by plan are exact. Addresses are too many to keep: the quiet ones wait their turn, and under a flood
they are forgotten, so an address's count is never too high.
"""

import heapq
import logging
from collections.abc import Callable
from datetime import timedelta

from quota_ledger import milliseconds
from quota_ledger.db.buffer import Buffer
from quota_ledger.db.calls import Query
from quota_ledger.db.database import Database
from quota_ledger.gate.records import traffic as queries
from quota_ledger.gate.records.traffic import Count, Counts

FLUSH_SECONDS = 1.0
PRUNE_SECONDS = 60
MAX_PLAN_ROWS = 10_000  # reached only after days without PostgreSQL
MAX_ADDRESSES = 4_000
ADDRESSES_PER_WRITE = 200

logger = logging.getLogger("quota_ledger.traffic")


class Tally(Buffer):
    def __init__(self, database: Database, retention: Callable[[], timedelta]) -> None:
        super().__init__(database, logger, flush_seconds=FLUSH_SECONDS, prune_seconds=PRUNE_SECONDS)
        self._retention = retention
        self._plans: Counts = {}
        self._addresses: Counts = {}
        self._batches = 0

    def count(self, plan: str | None, address: str | None, refused: bool, now: int | None = None) -> None:
        """`now` is a test's time, in Unix milliseconds."""
        second = milliseconds.now_unless(now) // 1000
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


def _add(counts: Counts, key: tuple[int, str], refused: bool) -> None:
    count = counts.get(key) or counts.setdefault(key, Count())
    count.requests += 1
    count.refused += refused


def _busiest(counts: Counts, most: int) -> Counts:
    return {key: counts[key] for key in heapq.nlargest(most, counts, key=lambda key: counts[key].requests)}
