"""Sees each call through: repeats it with the same key, and takes back a debit that is left in doubt."""

import asyncio
import logging
import random
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from quota_ledger import commands
from quota_ledger.client.remote.wire import NoAnswer, Wire
from quota_ledger.commands import BoundCommand
from quota_ledger.errors import IdempotencyConflict, QuotaError, ReservationClosed, Unavailable
from quota_ledger.ledger.requests import RefundRequest
from quota_ledger.values import EMPTY

ATTEMPTS_PER_TIMEOUT = 3  # so that an answer that never comes leaves time to ask again
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 1.0

log = logging.getLogger("quota_ledger.remote")

_DEBITS = (commands.RESERVE, commands.CHARGE)
_SETTLEMENTS = (commands.COMMIT, commands.RELEASE, commands.REFUND)


@dataclass(slots=True)
class _Call:
    bound: BoundCommand[Any]
    in_doubt: bool = False
    """An attempt got no answer, and may have taken effect or be about to."""


class Retrying:
    """Belongs to one event loop."""

    def __init__(self, wire: Wire, timeout: float, give_up: bool) -> None:
        self._wire, self._timeout, self._gives_up = wire, timeout, give_up
        self._under_way: set[asyncio.Task[Any]] = set()

    async def execute(self, bound: BoundCommand[Any]) -> Any:
        is_settlement = bound.command in _SETTLEMENTS
        task = asyncio.create_task(self._settle(bound) if is_settlement else self._ask(bound))
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        return await (asyncio.shield(task) if is_settlement else task)

    async def close(self) -> None:
        while self._under_way:
            await asyncio.wait(self._under_way)
        await self._wire.close()

    async def _settle(self, bound: BoundCommand[Any]) -> Any:
        """A loss is logged as well as raised, since its caller may have gone."""
        try:
            return await self._until_answered(_Call(bound))
        except (Unavailable, asyncio.CancelledError):
            figures = bound.request.model_dump(exclude_none=True, exclude={"metadata", "reason"})
            log.error(
                "no answer to the %s of %s with %s: send it again", bound.command.name, bound.ids, figures
            )
            raise

    async def _ask(self, bound: BoundCommand[Any]) -> Any:
        call = _Call(bound)
        try:
            return await self._until_answered(call)
        except (IdempotencyConflict, ReservationClosed):
            raise  # the key is taken, so no attempt of ours can land
        except QuotaError:
            if call.in_doubt and self._gives_up and bound.command in _DEBITS:
                await self._give_up(bound)
            raise

    async def _give_up(self, debit: BoundCommand[Any]) -> None:
        account, key = debit.ids["account"], debit.key or ""
        try:
            async with asyncio.timeout(self._timeout):
                await self._take_back(debit, account, key)
        except (QuotaError, TimeoutError):
            log.error(
                "the %s %r of %r may have landed, and was not taken back", debit.command.name, key, account
            )

    async def _take_back(self, debit: BoundCommand[Any], account: str, key: str) -> None:
        with suppress(ReservationClosed):
            await self._until_answered(_Call(commands.RELEASE.bind(EMPTY, account=account, id=key)))
            return
        if debit.command is commands.CHARGE:
            refund_key = f"give-up:{sha256(key.encode()).hexdigest()}"
            refund = commands.REFUND.bind(RefundRequest(), key=refund_key, account=account, id=key)
            with suppress(IdempotencyConflict, ReservationClosed):
                await self._until_answered(_Call(debit))  # is replayed only if what landed is this charge
                await self._until_answered(_Call(refund))

    async def _until_answered(self, call: _Call) -> Any:
        clock = asyncio.get_running_loop().time
        deadline, pause = clock() + self._timeout, FIRST_PAUSE_SECONDS
        while True:
            try:
                async with asyncio.timeout_at(min(deadline, clock() + self._timeout / ATTEMPTS_PER_TIMEOUT)):
                    result = await self._wire.attempt(call.bound)
                return _as_first_answer(call.bound, result) if call.in_doubt else result
            except TimeoutError:
                failure = NoAnswer("timed out")
            except NoAnswer as error:
                failure = error
            call.in_doubt |= failure.connected
            wait = max(random.uniform(pause / 2, pause), failure.retry_after)
            if clock() + wait >= deadline:
                raise Unavailable(f"The ledger gave no answer ({failure}).")
            await asyncio.sleep(wait)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def _as_first_answer(bound: BoundCommand[Any], result: Any) -> Any:
    """Repeating our own lost attempt is no replay to the caller, who might skip the work if told so."""
    was_settled_by_another = bound.command is commands.RESERVE and result.state != "held"
    if vars(result).get("replayed") and not was_settled_by_another:
        return result.model_copy(update={"replayed": False})
    return result
