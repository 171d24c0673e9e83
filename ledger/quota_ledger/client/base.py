"""What a ledger's methods stand on. A way to reach the ledger supplies `execute` and `close`."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

from quota_ledger.client.background import BackgroundLoop
from quota_ledger.client.keep_alive import KeepAlive
from quota_ledger.commands import BoundCommand, Result
from quota_ledger.db.local import PerLoop
from quota_ledger.ledger.models import Reservation

T = TypeVar("T")
TransactionT = TypeVar("TransactionT")
"""What `connection=` takes: `Never` for a ledger that cannot join a transaction."""


class AsyncClient(ABC, Generic[TransactionT]):
    def __init__(self) -> None:
        self._settling: PerLoop[set[asyncio.Task[Any]]] = PerLoop(set)

    @abstractmethod
    async def execute(
        self, command: BoundCommand[Result], *, connection: TransactionT | None = None
    ) -> Result:
        """Run one of `quota_ledger.commands`."""

    async def close(self) -> None:
        """Finish the calls under way, then close the connections."""
        await asyncio.gather(*self._settling.get(), return_exceptions=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _uninterrupted(self, work: Coroutine[Any, Any, T], connection: TransactionT | None) -> T:
        """The work goes on even if the waiting task is cancelled."""
        if connection is not None:
            return await work  # the caller's connection cannot outlive the caller
        task, settling = asyncio.create_task(work), self._settling.get()
        settling.add(task)
        task.add_done_callback(settling.discard)
        return await asyncio.shield(task)

    @contextmanager
    def _kept_alive(
        self, reservation: Reservation, renew: Callable[[int], Awaitable[Reservation]]
    ) -> Iterator[None]:
        keep_alive = KeepAlive(reservation, renew)
        try:
            yield
        finally:
            keep_alive.stop()


class Client(ABC, Generic[TransactionT]):
    def __init__(self) -> None:
        self._background = BackgroundLoop()

    @abstractmethod
    def execute(self, command: BoundCommand[Result], *, connection: TransactionT | None = None) -> Result:
        """Run one of `quota_ledger.commands`."""

    def close(self) -> None:
        """Finish the calls under way, then close the connections."""
        self._background.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _uninterrupted(self, result: T, connection: TransactionT | None) -> T:
        """Nothing cancels a thread, so the work is already done."""
        return result

    @contextmanager
    def _kept_alive(self, reservation: Reservation, renew: Callable[[int], Reservation]) -> Iterator[None]:
        async def start() -> KeepAlive:
            return KeepAlive(reservation, lambda seconds: asyncio.to_thread(renew, seconds))

        async def stop() -> None:
            keep_alive.stop()

        keep_alive = self._background.run(start())
        try:
            yield
        finally:
            self._background.run(stop())
