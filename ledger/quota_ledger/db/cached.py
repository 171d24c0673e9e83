"""A value from the database that many requests need and few should have to fetch."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from quota_ledger.db.database import in_background

T = TypeVar("T")


class Cached(Generic[T]):
    """Callers that find it too old share one fetch."""

    def __init__(self, fetch: Callable[[], Awaitable[T]]) -> None:
        self.last_known: T | None = None
        self._fetch = fetch
        self._fetched_at = self._asked_at = float("-inf")
        self._fetching: set[asyncio.Task[Any]] = set()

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
        if now - self._asked_at >= max_age_seconds or self._fetching:
            task = self._shared_fetch()
            if (seconds_left := self._asked_at + patience_seconds - now) > 0:
                await asyncio.wait([task], timeout=seconds_left)
        return self.last_known

    def forget(self) -> None:
        self._fetched_at = self._asked_at = float("-inf")
        self._fetching = set()  # a fetch under way may have read the old value

    def _shared_fetch(self) -> asyncio.Task[None]:
        for task in self._fetching:
            if not task.done():
                return task
        self._asked_at = time.monotonic()
        return in_background(self._refresh(self._asked_at), self._fetching)

    async def _refresh(self, asked_at: float) -> None:
        value = await self._fetch()
        if asked_at == self._asked_at:
            self.last_known, self._fetched_at = value, asked_at
