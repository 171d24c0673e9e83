"""A value from the database that many requests need and few should have to fetch."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from quota_ledger.db.database import in_background
from quota_ledger.db.local import PerLoop

T = TypeVar("T")


class Cached(Generic[T]):
    """Callers that find it too old share one fetch, if they are on one event loop."""

    def __init__(self, fetch: Callable[[], Awaitable[T]]) -> None:
        self.last_known: T | None = None
        self._fetch = fetch
        self._fetched_at = self._asked_at = self._forgotten_at = float("-inf")
        self._fetching: PerLoop[set[asyncio.Task[Any]]] = PerLoop(set)

    async def get(self, max_age_seconds: float) -> T:
        oldest = time.monotonic() - max_age_seconds
        # A loop, because the fetch under way may have begun too early to count.
        while self.last_known is None or self._fetched_at < oldest:
            await asyncio.shield(self._shared_fetch())
        return self.last_known

    async def get_or_last_known(self, max_age_seconds: float, patience_seconds: float) -> T:
        """Like `get`, but once there is a value, a slow or failing database only makes it older."""
        if self.last_known is None:
            return await self.get(max_age_seconds)
        now = time.monotonic()
        is_due, is_answered = now - self._asked_at >= max_age_seconds, self._fetched_at >= self._asked_at
        if is_due or (not is_answered and self._fetching.get()):
            task = self._shared_fetch()
            if (seconds_left := self._asked_at + patience_seconds - now) > 0:
                await asyncio.wait([task], timeout=seconds_left)
        return self.last_known

    def forget(self) -> None:
        self._fetched_at = self._asked_at = float("-inf")
        self._forgotten_at = time.monotonic()
        for tasks in self._fetching.values():
            tasks.clear()  # a fetch under way may have read the old value

    def _shared_fetch(self) -> asyncio.Task[None]:
        for task in list(fetching := self._fetching.get()):
            if not task.done():
                return task
        self._asked_at = time.monotonic()
        return in_background(self._refresh(self._asked_at), fetching)

    async def _refresh(self, asked_at: float) -> None:
        value = await self._fetch()
        if asked_at >= max(self._fetched_at, self._forgotten_at):
            self.last_known, self._fetched_at = value, asked_at
