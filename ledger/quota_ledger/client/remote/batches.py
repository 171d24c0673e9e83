"""Joins concurrent attempts into `POST /v1/batch`. Each waits for a free lane, and never for more."""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from quota_ledger.client.remote.wire import NoAnswer, Wire
from quota_ledger.ledger.models import Reservation

LANES = 4
SLOW_SECONDS = 0.25  # then a batch gives up its lane, so that a locked account cannot take them all
MIN_SPLIT, MAX_BATCH = 32, 256
FULL_BATCH_BYTES = 512 * 1024  # well under the 1 MiB that proxies often allow
MAX_CALLS_IN_FLIGHT = 4096  # well under what the service will queue for one account


@dataclass(slots=True)
class _Attempt:
    call: bytes
    deadline: float
    outcome: asyncio.Future[Reservation]


_Request = asyncio.Task[list[Reservation | Exception]]


class Batches:
    """Belongs to the running event loop. An attempt whose caller has gone is dropped unless already sent."""

    def __init__(self, wire: Wire) -> None:
        self._wire, self._loop = wire, asyncio.get_running_loop()
        self._queue: deque[_Attempt] = deque()
        self._requests: set[_Request] = set()
        self._lanes: dict[_Request, asyncio.TimerHandle] = {}
        self._calls_in_flight = 0

    def send(self, call: bytes, deadline: float) -> asyncio.Future[Reservation]:
        if not self._queue:
            self._loop.call_soon(self._dispatch)
        self._queue.append(attempt := _Attempt(call, deadline, self._loop.create_future()))
        return attempt.outcome

    async def finish(self) -> None:
        """Returns once no request is in flight."""
        while self._requests:
            await asyncio.wait(self._requests)

    def _dispatch(self) -> None:
        # Half at a time: the service works on one half while this process hands out the other.
        room = min(max((len(self._queue) + self._calls_in_flight + 1) // 2, MIN_SPLIT), MAX_BATCH)
        while self._queue and len(self._lanes) < LANES and self._calls_in_flight < MAX_CALLS_IN_FLIGHT:
            if batch := self._take(room):
                calls, deadline = [each.call for each in batch], max(each.deadline for each in batch)
                request = self._loop.create_task(self._wire.send_batch(calls, deadline))
                request.add_done_callback(partial(self._deliver, batch))
                self._requests.add(request)
                self._lanes[request] = self._loop.call_later(SLOW_SECONDS, self._free_the_lane, request)
                self._calls_in_flight += len(batch)

    def _take(self, room: int) -> list[_Attempt]:
        batch: list[_Attempt] = []
        size, now = 0, self._loop.time()
        while self._queue and len(batch) < room and size < FULL_BATCH_BYTES:
            if (attempt := self._queue.popleft()).outcome.done():
                continue
            if attempt.deadline <= now:
                attempt.outcome.set_exception(NoAnswer("too many calls were waiting", was_sent=False))
            else:
                batch.append(attempt)
                size += len(attempt.call)
        return batch

    def _deliver(self, batch: list[_Attempt], request: _Request) -> None:
        failure = NoAnswer("cancelled") if request.cancelled() else request.exception()
        outcomes: Sequence[Reservation | BaseException]
        outcomes = [failure] * len(batch) if failure else request.result()
        for attempt, outcome in zip(batch, outcomes, strict=True):
            if attempt.outcome.done():
                continue
            if isinstance(outcome, BaseException):
                attempt.outcome.set_exception(outcome)
            else:
                attempt.outcome.set_result(outcome)
        self._calls_in_flight -= len(batch)
        self._requests.remove(request)
        self._free_the_lane(request)

    def _free_the_lane(self, request: _Request) -> None:
        if timer := self._lanes.pop(request, None):
            timer.cancel()
        self._loop.call_soon(self._dispatch)  # after the callers that have just woken, who may add to it
