"""Sees each call through: repeats it with the same key, and takes back a debit that is left in doubt."""

import asyncio
import logging
import random
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any

from quota_ledger import commands
from quota_ledger.client.giving_up import KEY_IS_TAKEN, take_back
from quota_ledger.client.remote.batches import Batches
from quota_ledger.client.remote.wire import NoAnswer, Wire, as_call
from quota_ledger.commands import IN_BATCHES, BoundCommand
from quota_ledger.errors import QuotaError, Unavailable

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 1.0

log = logging.getLogger("quota_ledger.remote")

_DEBITS = (commands.RESERVE, commands.CHARGE)
_SETTLEMENTS = (commands.COMMIT, commands.RELEASE, commands.REFUND)


@dataclass(slots=True)
class _Call:
    bound: BoundCommand[Any]
    deadline: float
    in_doubt: bool = False
    """An attempt got no answer, and may have taken effect or be about to."""


class Retrying:
    """Belongs to the running event loop. A call runs in its caller's task, unless it must outlive that."""

    def __init__(self, wire: Wire, timeout: float, give_up: bool) -> None:
        self._wire, self._timeout, self._gives_up = wire, timeout, give_up
        self._batches, self._now = Batches(wire), asyncio.get_running_loop().time
        self._under_way, self._one_ended = 0, asyncio.Event()
        self._unattended: set[asyncio.Task[Any]] = set()

    async def execute(self, bound: BoundCommand[Any]) -> Any:
        call = _Call(bound, self._now() + self._timeout)
        self._under_way += 1
        try:
            return await self._until_answered(call)
        except asyncio.CancelledError:
            if bound.command in _SETTLEMENTS:  # each is safe to repeat, wherever it had got to
                again = _Call(bound, self._now() + self._timeout)
                self._carry_on(self._until_answered(again), partial(_log_a_lost_settlement, bound))
            raise
        except QuotaError as error:
            if bound.command in _SETTLEMENTS and isinstance(error, Unavailable):
                _log_a_lost_settlement(bound, error.detail)
            may_have_landed = call.in_doubt and not isinstance(error, KEY_IS_TAKEN)
            if bound.command in _DEBITS and may_have_landed and self._gives_up:
                await asyncio.wait(
                    [self._carry_on(self._take_back(bound), partial(_log_a_left_debit, bound))]
                )
            raise
        finally:
            self._end_one()

    async def close(self) -> None:
        while self._under_way:
            self._one_ended.clear()
            await self._one_ended.wait()
        await self._batches.finish()
        await self._wire.close()

    def _end_one(self) -> None:
        self._under_way -= 1
        self._one_ended.set()

    def _carry_on(self, work: Coroutine[Any, Any, Any], report: Callable[[str], None]) -> asyncio.Task[Any]:
        """Nobody will hear of its failure, so `report` is given the cause."""

        def end(task: asyncio.Task[Any]) -> None:
            self._unattended.remove(task)
            self._end_one()
            if failure := "The event loop ended." if task.cancelled() else task.exception():
                report(str(failure))

        self._under_way += 1
        self._unattended.add(task := asyncio.create_task(work))
        task.add_done_callback(end)
        return task

    async def _take_back(self, debit: BoundCommand[Any]) -> None:
        deadline = self._now() + self._timeout
        await take_back(debit, lambda step: self._until_answered(_Call(step, deadline)))

    async def _until_answered(self, call: _Call) -> Any:
        bound, pause = call.bound, FIRST_PAUSE_SECONDS
        while True:
            try:
                if bound.command in IN_BATCHES:
                    result = await self._batches.send(as_call(bound), call.deadline)
                else:
                    result = await self._wire.send(bound, call.deadline)
                return _as_first_answer(bound, result) if call.in_doubt else result
            except NoAnswer as failure:
                call.in_doubt |= failure.was_sent
                wait = max(random.uniform(pause / 2, pause), failure.retry_after)
                if self._now() + wait >= call.deadline:
                    raise Unavailable(f"The ledger gave no answer ({failure}).") from None
            await asyncio.sleep(wait)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def _as_first_answer(bound: BoundCommand[Any], result: Any) -> Any:
    """Repeating our own lost attempt is no replay to the caller, who might skip the work if told so."""
    was_settled_by_another = bound.command is commands.RESERVE and result.state != "held"
    if vars(result).get("replayed") and not was_settled_by_another:
        return result.model_copy(update={"replayed": False})
    return result


def _log_a_lost_settlement(bound: BoundCommand[Any], cause: str) -> None:
    """With what it takes to make it by hand."""
    figures = bound.request.model_dump(exclude_none=True, exclude={"metadata", "reason"})
    ids = bound.ids | ({"key": bound.key} if bound.key else {})
    log.error("the %s of %s with %s may not have been made: %s", bound.command.name, ids, figures, cause)


def _log_a_left_debit(debit: BoundCommand[Any], cause: str) -> None:
    log.error(
        "the %s %r of %r may have landed, and was not taken back: %s",
        *(debit.command.name, debit.key, debit.ids["account"], cause),
    )
