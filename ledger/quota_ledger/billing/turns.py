"""Rations the inbox's use of the pool, so that no number of webhooks can hold up the ledger's calls."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from quota_ledger.errors import Unavailable


class NoTurn(Unavailable):
    pass


class Turn:
    def __init__(self, places: asyncio.Semaphore, line: asyncio.Lock) -> None:
        self._places, self._line = places, line
        self._is_held = False

    async def take(self) -> None:
        async with self._line:  # only the first of each line waits for a place
            self._is_held = await self._places.acquire()

    def give_up(self) -> None:
        if self._is_held:
            self._is_held = False
            self._places.release()

    @asynccontextmanager
    async def aside(self) -> AsyncIterator[None]:
        """Lets others go ahead while this one waits for something other than PostgreSQL."""
        self.give_up()
        try:
            yield
        except Exception:
            await self.take()  # the failure has yet to be recorded
            raise
        await self.take()


class Turns:
    """Each payer has a line, and the lines are served in rotation, so one's burst holds up no other.

    Whoever has a turn uses one connection at a time.
    """

    def __init__(self, at_once: int, patience_seconds: float) -> None:
        self._places = asyncio.Semaphore(at_once)
        self._patience_seconds = patience_seconds
        self._lines: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def one(self, payer: str | None = None) -> AsyncIterator[Turn]:
        turn = Turn(self._places, self._lines.setdefault(payer, asyncio.Lock()))
        try:
            async with asyncio.timeout(self._patience_seconds):
                await turn.take()
        except TimeoutError:
            raise NoTurn("Too many webhook events are under way. Retry later.") from None
        try:
            yield turn
        finally:
            turn.give_up()
