"""Joins concurrent calls into one statement, and so one flush to disk, without ever waiting for more."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from statistics import median
from typing import Any, NamedTuple, TypeVar

from quota_ledger.client.unanswered import Unanswered
from quota_ledger.db.calls import LOCK_WAIT_MS, Call, attempt, attempt_batch, attempt_on_shard, shards_of
from quota_ledger.db.database import Database, in_background
from quota_ledger.errors import Unavailable
from quota_ledger.ledger.recovery import catch_up

T = TypeVar("T")

MAX_BATCH = 256
MIN_SPLIT = 16  # below this, a second flush to disk costs more than the overlap saves
MAX_QUEUED = 20_000
MAX_QUEUED_PER_ACCOUNT = 10_000
PAUSE_SECONDS = 0.025  # for a busy account, when no connection can be spared to wait on its lock

# A statement is slow once it has taken the sum of these. The last allows for a distant or loaded server.
SLOW_SECONDS = 0.1
SLOW_SECONDS_PER_CALL = 0.002  # about ten times the usual
SLOW_TIMES_USUAL, LONGEST_USUAL_SECONDS = 3, 0.2
MAX_SUSPECTS = 1000


class _Waiter(NamedTuple):
    call: Call[Any]
    answer: asyncio.Future[Any]


Group = list[_Waiter]
"""Calls of one account, in order."""


class Batcher:
    """One shared batch is in flight at a time, and it only tries each account's lock.

    An account that would hold up the others steps aside, is served alone, and then rejoins:

    - one that is locked waits for its lock, on at most a third of the pool;
    - a batch that is slow is overtaken, on at most a fifth;
    - one that was slow by itself, or in two batches running, is sent alone until it is quick again, on
      at most another third.

    Each account's calls stay in order. One whose caller has gone is dropped unless already sent.
    """

    def __init__(self, database: Database) -> None:
        self.on_batch: Callable[[int], None] = lambda size: None
        self._database = database
        self._queues: dict[str, Group] = {}
        self._aside: dict[str, Group] = {}
        self._unanswered = Unanswered()
        self._spare_for_locks = database.pool.size // 3
        self._spare_for_overtaking = (database.pool.size + 3) // 5
        self._slow_lanes = asyncio.Semaphore(max(database.pool.size // 3, 1))
        self._suspects: dict[str, bool] = {}
        """Accounts whose last statement was slow, oldest first, and whether they are the likely cause."""
        self._recent_seconds: deque[float] = deque(maxlen=16)
        self._sharded = False
        self._draining: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self, call: Call[T]) -> T:
        deadline = asyncio.get_running_loop().time() + self._database.pool.timeout
        if not call.reads:
            return call.parse(await self._enqueue(call, deadline))
        # A read flushes nothing, so it is not batched. It needs the lock only if its account is behind.
        while (answers := await self._database.run(attempt([call], wait_ms=0))) is None:
            await self._enqueue(catch_up(call.account), deadline)
        return call.parse(answers[0])

    async def finish(self) -> None:
        """Returns once no call is queued or in flight."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _enqueue(self, call: Call[Any], deadline: float) -> Any:
        queue = (self._aside if call.account in self._aside else self._queues).setdefault(call.account, [])
        if len(self._unanswered) >= MAX_QUEUED or len(queue) >= MAX_QUEUED_PER_ACCOUNT:
            raise Unavailable("Too many calls are waiting for PostgreSQL. Retry later with the same key.")
        answer = self._unanswered.add(deadline)
        queue.append(_Waiter(call, answer))
        self._wake()
        try:
            return await answer
        finally:
            self._unanswered.remove(answer)

    def _wake(self) -> None:
        if self._queues and (self._draining is None or self._draining.done()):
            self._draining = in_background(self._drain(), self._tasks)

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._queues:
            if not (groups := self._next_batch()):
                continue
            timer = loop.call_later(self._patience(groups), self._overtake, groups)
            busy = await self._send(groups, wait_ms=0)
            timer.cancel()
            self._acquit_if_before(timer.when(), groups)
            overtaken = self._draining is not asyncio.current_task()
            if overtaken:
                self._spare_for_overtaking += 1
                for group in groups:
                    self._rejoin(_account_of(group))
            for group in busy:
                self._step_aside(_account_of(group), self._wait_for_the_lock, group)
            if overtaken:
                return

    def _next_batch(self) -> list[Group]:
        groups: list[Group] = []
        room = self._room()
        while self._queues and room:
            account, queue = next(iter(self._queues.items()))
            if self._suspects.get(account):
                self._step_aside(account, self._send_slowly, [])
                continue
            # A burst is worth a flush of its own, and then nobody else waits for its work.
            is_burst = len(queue) >= MIN_SPLIT
            if is_burst and groups:
                break
            del self._queues[account]
            if group := _take(queue, room):
                groups.append(group)
                room = 0 if is_burst else room - len(group)
            if queue:
                self._queues[account] = queue  # the rest waits behind the other accounts
        return groups

    def _room(self) -> int:
        """Half at a time: PostgreSQL works on one half while this process answers the other."""
        if self._sharded:  # the batch is split anyway, and each part pays for its own plans
            return MAX_BATCH
        return min(max(len(self._unanswered) // 2, MIN_SPLIT), MAX_BATCH)

    def _patience(self, groups: list[Group]) -> float:
        usual = min(median(self._recent_seconds or [0]), LONGEST_USUAL_SECONDS)
        return SLOW_SECONDS + SLOW_SECONDS_PER_CALL * sum(map(len, groups)) + SLOW_TIMES_USUAL * usual

    def _acquit_if_before(self, deadline: float, groups: list[Group]) -> None:
        if self._suspects and asyncio.get_running_loop().time() < deadline:
            for group in groups:
                self._suspects.pop(_account_of(group), None)

    def _overtake(self, groups: list[Group]) -> None:
        """Lets the next batch go without waiting for this one."""
        accounts = [_account_of(group) for group in groups]
        for account in accounts if self._recent_seconds else ():  # the very first also has to connect
            self._suspects[account] = len(accounts) == 1 or account in self._suspects
        while len(self._suspects) > MAX_SUSPECTS:
            del self._suspects[next(iter(self._suspects))]
        if self._spare_for_overtaking:
            self._spare_for_overtaking -= 1
            for account in accounts:
                self._aside[account] = self._queues.pop(account, [])
            self._draining = None
            self._wake()

    def _step_aside(self, account: str, serve: Callable[[str], Awaitable[None]], first: Group) -> None:
        async def serve_and_rejoin() -> None:
            try:
                await serve(account)
            finally:
                self._rejoin(account)

        self._aside[account] = first + self._queues.pop(account, [])
        in_background(serve_and_rejoin(), self._tasks)

    def _rejoin(self, account: str) -> None:
        if queue := self._aside.pop(account):
            self._queues[account] = queue
            self._wake()

    async def _wait_for_the_lock(self, account: str) -> None:
        if not self._spare_for_locks:
            return await asyncio.sleep(PAUSE_SECONDS)
        self._spare_for_locks -= 1
        try:
            if group := _take(self._aside[account], MAX_BATCH):
                for busy in await self._send([group], LOCK_WAIT_MS):
                    self._aside[account][:0] = busy
        finally:
            self._spare_for_locks += 1

    async def _send_slowly(self, account: str) -> None:
        loop = asyncio.get_running_loop()
        async with self._slow_lanes:
            if not (group := _take(self._aside[account], self._room())):
                return
            quick_until = loop.time() + self._patience([group])
            busy = await self._send([group], wait_ms=0)
        self._acquit_if_before(quick_until, [group])
        for group in busy:
            self._aside[account][:0] = group

    async def _send(self, groups: list[Group], wait_ms: int, *, on_one_shard: bool = False) -> list[Group]:
        """Answers the waiters, a group per account, and returns the groups whose account was busy."""
        if len(groups) > 1 and self._sharded and not on_one_shard:
            return await self._send_by_shard(groups)
        loop = asyncio.get_running_loop()
        started = loop.time()
        calls = [[waiter.call for waiter in group] for group in groups]
        try:
            if len(groups) == 1:
                answers = [await self._database.run(attempt(calls[0], wait_ms))]
            elif on_one_shard:
                answers = await self._database.run(attempt_on_shard(calls))
            elif (together := await self._database.run(attempt_batch(calls))) is None:
                self._sharded = True
                return await self._send_by_shard(groups)
            else:
                answers = together
        except Exception as error:
            return await self._recover(groups, wait_ms, error)

        self._recent_seconds.append(loop.time() - started)
        self.on_batch(sum(map(len, groups)))
        outcomes = list(zip(groups, answers, strict=True))
        # A turn later, so that the next batch is on its way before the callers wake.
        loop.call_soon(_deliver, outcomes)
        return [group for group, group_answers in outcomes if group_answers is None]

    async def _send_by_shard(self, groups: list[Group]) -> list[Group]:
        """The shards are asked for each time, since Citus may split them."""
        try:
            shards = await self._database.run(shards_of([_account_of(group) for group in groups]))
        except Exception as error:
            return await self._recover(groups, 0, error)
        parts: dict[int, list[Group]] = {}
        for shard, group in zip(shards, groups, strict=True):
            parts.setdefault(shard, []).append(group)
        sending = (self._send(part, wait_ms=0, on_one_shard=True) for part in parts.values())
        return [group for busy in await asyncio.gather(*sending) for group in busy]

    async def _send_apart(self, groups: list[Group]) -> list[Group]:
        results = await asyncio.gather(*(self._send([group], wait_ms=0) for group in groups))
        return [group for busy in results for group in busy]

    async def _recover(self, groups: list[Group], wait_ms: int, error: Exception) -> list[Group]:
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


def _account_of(group: Group) -> str:
    return group[0].call.account


def _take(queue: Group, most: int) -> Group:
    """Leaves calls behind only if it has taken `most`, so a batch has no room to take the account again."""
    taken: Group = []
    while queue and (room := most - len(taken)):
        taken += [waiter for waiter in queue[:room] if not waiter.answer.done()]
        del queue[:room]
    return taken


def _deliver(outcomes: list[tuple[Group, list[Any] | None]]) -> None:
    for group, answers in outcomes:
        for waiter, answer in zip(group, answers or (), strict=False):
            if not waiter.answer.done():
                waiter.answer.set_result(answer)
