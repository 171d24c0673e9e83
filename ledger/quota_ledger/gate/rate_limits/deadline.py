"""A timeout that counts ticks of the event loop, so that a busy process is not taken for an outage."""

import asyncio
from math import ceil
from typing import Any, Self

TICK_SECONDS = 0.008


class Deadline:
    """`async with`, it raises `TimeoutError` once the time that was last allowed has run out."""

    __slots__ = ("_loop", "_ticks_left", "_timeout", "_timer")

    def __init__(self, seconds: float) -> None:
        self._loop, self._timeout = asyncio.get_running_loop(), asyncio.timeout(None)
        self.allow(seconds)

    def allow(self, seconds: float) -> None:
        """From now."""
        self._ticks_left = ceil(seconds / TICK_SECONDS)

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._timer = self._loop.call_later(TICK_SECONDS, self._tick)
        return self

    async def __aexit__(self, *failure: Any) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(*failure)

    def _tick(self) -> None:
        self._ticks_left -= 1
        if self._ticks_left > 0:
            self._timer = self._loop.call_later(TICK_SECONDS, self._tick)
        else:
            self._timeout.reschedule(self._loop.time())
