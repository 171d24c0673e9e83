"""An event loop on a thread, so that blocking code can use what is written for asyncio."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Coroutine, Generator
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread, current_thread
from typing import Any, TypeVar

from quota_ledger.db.local import PerProcess

T = TypeVar("T")


class _LoopThread(Thread):
    def __init__(self) -> None:
        super().__init__(name="quota-ledger", daemon=True)
        self.loop = asyncio.SelectorEventLoop()  # psycopg cannot use the default of Windows
        self._stopping = asyncio.Event()
        self.start()

    def run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._stopping.wait())

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self._stopping.set)


class BackgroundLoop:
    """The thread starts on first use in each process, and ends with `close` or with this object."""

    def __init__(self) -> None:
        self._thread = PerProcess(_LoopThread)
        weakref.finalize(self, _stop, self._thread).atexit = False  # too late to close anything gently

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._thread.get().loop

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        thread = self._thread.get()
        if current_thread() is thread:
            work.close()
            raise RuntimeError("on_progress runs on the ledger's background thread, so it cannot wait for it")
        future = asyncio.run_coroutine_threadsafe(work, thread.loop)
        try:
            return future.result()
        finally:
            future.cancel()  # if the wait was interrupted

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._thread.get().loop)

    def iterate(self, items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
        """If it is dropped half read, the loop closes `items`, as it does any generator that it has begun."""
        with suppress(StopAsyncIteration):
            while True:
                yield self.run(_next(items))

    def close(self) -> None:
        """Cancels what is running, and waits for the loop to close its connections."""
        if thread := _stop(self._thread):
            thread.join()


async def _next(items: AsyncGenerator[T, None]) -> T:
    """A generator belongs to the loop on which it is first asked for an item."""
    return await anext(items)


def _stop(threads: PerProcess[_LoopThread]) -> _LoopThread | None:
    if thread := threads.pop():
        thread.stop()
    return thread
