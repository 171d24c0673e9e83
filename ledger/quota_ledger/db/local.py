"""Connections, tasks and threads belong to the process, and often the event loop, that made them.

An object that keeps its own in one of these can be made anywhere, and used after a fork or on any loop.
"""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from threading import Lock
from types import AsyncGeneratorType
from typing import Generic, NamedTuple, TypeVar, cast

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value that each process makes on first use.

    A parent's value stays in its children, unused: closing it there would close the parent's sockets.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}
        self._locks: dict[int, Lock] = {}  # a fork may copy a lock while it is held

    def get(self) -> T:
        process = os.getpid()
        if (value := self._values.get(process)) is not None:
            return value
        with self._locks.setdefault(process, Lock()):
            if process not in self._values:
                self._values[process] = self._make()
            return self._values[process]

    def pop(self) -> T | None:
        """This process's value, if it has made one, for the caller to close. `get` then makes another."""
        return self._values.pop(os.getpid(), None)


class _Kept(NamedTuple, Generic[T]):
    value: T
    closer: AsyncGenerator[None, None]


class PerLoop(Generic[T]):
    """A value that each event loop makes on first use, and closes when `asyncio.run` ends."""

    def __init__(self, make: Callable[[], T], close: Callable[[T], Awaitable[object]] | None = None) -> None:
        self._make = make
        self._close = close
        self._kept: PerProcess[dict[asyncio.AbstractEventLoop, _Kept[T]]] = PerProcess(dict)

    def get(self) -> T:
        loop, kept = asyncio.get_running_loop(), self._kept.get()
        if (found := kept.get(loop)) is not None:
            return found.value
        for other in list(kept):
            if other.is_closed():  # by hand, with no chance to close its value
                kept.pop(other, None)
        value = self._make()
        # A loop has no hook for its end, but it does close the asynchronous generators that it has begun.
        closer = self._close_at_the_end(loop, value)
        with suppress(StopIteration):
            closer.asend(None).send(None)
        kept[loop] = _Kept(value, closer)
        return value

    def values(self) -> list[T]:
        """Those of every loop in this process."""
        return [each.value for each in list(self._kept.get().values())]

    async def close(self) -> None:
        """Closes the running loop's value, if it has one. `get` then makes another."""
        found = self._kept.get().get(asyncio.get_running_loop())
        if found and not cast("AsyncGeneratorType[None, None]", found.closer).ag_running:
            await found.closer.aclose()

    async def _close_at_the_end(
        self, loop: asyncio.AbstractEventLoop, value: T
    ) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            try:
                if self._close is not None and not loop.is_closed():
                    await self._close(value)
            finally:
                self._kept.get().pop(loop, None)
