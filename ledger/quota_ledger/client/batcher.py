"""Joins concurrent calls into one statement, and so one flush to disk, without ever waiting for more."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from quota_ledger.db.calls import LOCK_WAIT_MS, Call, attempt, attempt_batch
from quota_ledger.db.database import Database, in_background
from quota_ledger.db.failures import no_answer
from quota_ledger.errors import Unavailable

T = TypeVar("T")

MAX_BATCH = 256
MIN_SPLIT = 16  # below this, a second flush to disk costs more than the overlap saves
MAX_QUEUED = 20_000
MAX_QUEUED_PER_ACCOUNT = 10_000
PAUSE_SECONDS = 0.025  # for a busy account, when no connection can be spared to wait on its lock


class _Waiter(NamedTuple):
    call: Call[Any]
    answer: asyncio.Future[Any]


class Batcher:
    """One shared batch is in flight at a time, and it only tries each account's lock.

    A busy account steps aside to wait by itself, on at most a third of the pool, and then rejoins.
    Each account's calls stay in order. One whose caller has gone is dropped unless already sent.
    """

    def __init__(self, database: Database) -> None:
        self.on_batch: Callable[[int], None] = lambda size: None
        self._database = database
        self._queues: dict[str, list[_Waiter]] = {}
        self._aside: dict[str, list[_Waiter]] = {}
        self._unanswered = 0
        self._spare_connections = database.pool.size // 3
        self._sharded = False
        self._draining: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self, call: Call[T]) -> T:
        loop = asyncio.get_running_loop()
        if call.reads:
            return call.parse(await self._read(call, loop.time() + self._database.pool.timeout))

        queue = (self._aside if call.account in self._aside else self._queues).setdefault(call.account, [])
        if self._unanswered >= MAX_QUEUED or len(queue) >= MAX_QUEUED_PER_ACCOUNT:
            raise Unavailable("Too many calls are waiting for PostgreSQL. Retry later with the same key.")
        answer = loop.create_future()
        queue.append(_Waiter(call, answer))
        self._wake()
        deadline = loop.call_later(self._database.pool.timeout, _time_out, answer)
        self._unanswered += 1
        try:
            return call.parse(await answer)
        finally:
            self._unanswered -= 1
            deadline.cancel()

    async def finish(self) -> None:
        """Returns once no call is queued or in flight."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _read(self, call: Call[Any], deadline: float) -> Any:
        """Reads are not batched: they flush nothing, and should not wait behind a locked account."""
        answers = await self._database.run(attempt([call], wait_ms=0))
        while answers is None:
            if asyncio.get_running_loop().time() > deadline:
                raise no_answer()
            with self._lock_wait() as wait_ms:
                await asyncio.sleep(0 if wait_ms else PAUSE_SECONDS)
                answers = await self._database.run(attempt([call], wait_ms))
        return answers[0]

    def _wake(self) -> None:
        if self._queues and (self._draining is None or self._draining.done()):
            self._draining = in_background(self._drain(), self._tasks)

    async def _drain(self) -> None:
        while self._queues:
            groups: list[list[_Waiter]] = []
            # Half at a time: PostgreSQL works on one half while this process answers the other.
            room = min(max(self._unanswered // 2, MIN_SPLIT), MAX_BATCH)
            while self._queues and room:
                account = next(iter(self._queues))
                queue = self._queues.pop(account)
                if group := _take(queue, room):
                    groups.append(group)
                    room -= len(group)
                if queue:
                    self._queues[account] = queue  # the rest waits behind the other accounts
            if groups:
                for group in await self._send(groups, wait_ms=0):
                    account = group[0].call.account
                    self._aside[account] = group + self._queues.pop(account, [])
                    in_background(self._wait_alone(account), self._tasks)

    async def _wait_alone(self, account: str) -> None:
        queue = self._aside[account]
        try:
            with self._lock_wait() as wait_ms:
                if not wait_ms:
                    await asyncio.sleep(PAUSE_SECONDS)
                elif (group := _take(queue, MAX_BATCH)) and (busy := await self._send([group], wait_ms)):
                    queue[:0] = busy[0]
        finally:
            self._queues[account] = self._aside.pop(account)
            self._wake()

    @contextmanager
    def _lock_wait(self) -> Iterator[int]:
        """How many milliseconds a call may wait for a lock: none, if too many are doing so."""
        self._spare_connections -= (spared := self._spare_connections > 0)
        try:
            yield LOCK_WAIT_MS if spared else 0
        finally:
            self._spare_connections += spared

    async def _send(self, groups: list[list[_Waiter]], wait_ms: int) -> list[list[_Waiter]]:
        """Answers the waiters, a group per account, and returns the groups whose account was busy."""
        if len(groups) > 1 and self._sharded:
            return await self._send_apart(groups)
        calls = [[waiter.call for waiter in group] for group in groups]
        try:
            if len(groups) == 1:
                answers = [await self._database.run(attempt(calls[0], wait_ms))]
            elif (together := await self._database.run(attempt_batch(calls))) is None:
                self._sharded = True
                return await self._send_apart(groups)
            else:
                answers = together
        except Exception as error:
            return await self._recover(groups, wait_ms, error)

        self.on_batch(sum(map(len, groups)))
        outcomes = list(zip(groups, answers, strict=True))
        # A turn later, so that the next batch is on its way before the callers wake.
        asyncio.get_running_loop().call_soon(_deliver, outcomes)
        return [group for group, group_answers in outcomes if group_answers is None]

    async def _send_apart(self, groups: list[list[_Waiter]]) -> list[list[_Waiter]]:
        results = await asyncio.gather(*(self._send([group], wait_ms=0) for group in groups))
        return [group for busy in results for group in busy]

    async def _recover(
        self, groups: list[list[_Waiter]], wait_ms: int, error: Exception
    ) -> list[list[_Waiter]]:
        """The statement failed whole. Unless the server is to blame, find the one call that is."""
        if isinstance(error, Unavailable) or sum(map(len, groups)) == 1:
            for group in groups:
                for waiter in group:
                    if not waiter.answer.done():
                        waiter.answer.set_exception(error)
            return []
        if len(groups) > 1:
            return await self._send_apart(groups)
        for index, waiter in enumerate(groups[0]):
            if await self._send([[waiter]], wait_ms):
                return [groups[0][index:]]
        return []


def _take(queue: list[_Waiter], most: int) -> list[_Waiter]:
    taken = [waiter for waiter in queue[:most] if not waiter.answer.done()]
    del queue[:most]
    return taken


def _deliver(outcomes: list[tuple[list[_Waiter], list[Any] | None]]) -> None:
    for group, answers in outcomes:
        for waiter, answer in zip(group, answers or (), strict=False):
            if not waiter.answer.done():
                waiter.answer.set_result(answer)


def _time_out(answer: asyncio.Future[Any]) -> None:
    if not answer.done():
        answer.set_exception(no_answer())
