"""The gate's calls on the budget: the debit before a request, and the settlement after it."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from quota_ledger import commands
from quota_ledger.client.giving_up import take_back
from quota_ledger.client.hold import Report, passing_over_a_bad_report
from quota_ledger.client.postgres import AsyncPostgres
from quota_ledger.commands import BoundCommand
from quota_ledger.db.database import in_background
from quota_ledger.errors import QuotaError, Unavailable
from quota_ledger.ledger import calls as budgets
from quota_ledger.ledger.answers import Debit
from quota_ledger.ledger.models import Reservation
from quota_ledger.ledger.requests import CommitRequest, ExtendRequest, RefundRequest, ReserveRequest

SETTLEMENT_PATIENCE_SECONDS = 1.0
CLOSING_PATIENCE_SECONDS = 10.0
RETRY_SECONDS = (0.5, 2, 5, 10, 15, *[30] * 9)  # five minutes, to outlast a restart or a failover
MAX_UNDOING = 1000

logger = logging.getLogger("quota_ledger.gate")


def _new_key() -> str:
    # Short, since it is stored several times. The time comes first, so that new keys share index pages.
    return f"{int(time.time()):08x}{secrets.token_urlsafe(8)}"


class Debits:
    """Belongs to one event loop."""

    def __init__(self, postgres: AsyncPostgres) -> None:
        self._postgres = postgres
        self._settling: set[asyncio.Task[Any]] = set()
        self._undoing: set[asyncio.Task[Any]] = set()
        self._overflowing = False

    async def debit(self, account: str, request: ReserveRequest, *, key: str | None, hold: bool) -> Debit:
        id = _new_key() if key is None else key
        call = budgets.debit("reserve" if hold else "charge", account, id, request)
        try:
            return await self._postgres.run(budgets.with_figures(call))
        except (Unavailable, asyncio.CancelledError):
            if key is None:  # the debit may land, and nobody else knows its key
                command = commands.RESERVE if hold else commands.CHARGE
                self._start_undoing(command.bind(request, key=id, account=account))
            raise

    async def extend(self, hold: Reservation, seconds: int, report: Report) -> Reservation:
        with passing_over_a_bad_report(hold, instead="it is extended without it"):
            so_far = report._extend_request(seconds)
            return await self._postgres.run(budgets.extend(hold.account, hold.id, so_far))
        return await self._postgres.run(
            budgets.extend(hold.account, hold.id, ExtendRequest(hold_seconds=seconds))
        )

    async def commit(self, hold: Reservation, report: Report) -> None:
        await self._wait_a_little(self._commit(hold, report))

    async def give_back(self, debit: Reservation, reason: str) -> None:
        await self._wait_a_little(self._refund(debit, reason))

    async def finish(self) -> None:
        if unfinished := self._settling | self._undoing:
            _, unfinished = await asyncio.wait(unfinished, timeout=CLOSING_PATIENCE_SECONDS)
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)

    async def _wait_a_little(self, settlement: Coroutine[Any, Any, None]) -> None:
        """The settlement goes on after that, and if the waiting task is cancelled."""
        await asyncio.wait([in_background(settlement, self._settling)], timeout=SETTLEMENT_PATIENCE_SECONDS)

    def _start_undoing(self, debit: BoundCommand[Reservation]) -> None:
        # The debits that were under way when PostgreSQL went fail first, so they find room.
        if len(self._undoing) < MAX_UNDOING:
            self._overflowing = self._overflowing and bool(self._undoing)
            in_background(self._undo(debit), self._undoing)
        elif not self._overflowing:
            self._overflowing = True
            logger.error(
                "Over %d debits have had no answer. Any more that land are not given back.", MAX_UNDOING
            )

    async def _undo(self, debit: BoundCommand[Reservation]) -> None:
        with _logging_failure("take back", debit.ids["account"], debit.key):
            await take_back(
                debit,
                lambda step: _insist(self._postgres.execute, step, None),
                reason="The request was not let in.",
            )

    async def _commit(self, hold: Reservation, report: Report) -> None:
        account, id = hold.account, hold.id
        with _logging_failure("commit", account, id):
            with passing_over_a_bad_report(hold, instead="the reserved amount is committed"):
                await _insist(self._postgres.run, budgets.commit(account, id, report._commit_request()))
                return
            await _insist(self._postgres.run, budgets.commit(account, id, CommitRequest()))

    async def _refund(self, debit: Reservation, reason: str) -> None:
        account, id = debit.account, debit.id
        with _logging_failure("refund", account, id):
            await _insist(self._postgres.run, budgets.refund(account, id, id, RefundRequest(reason=reason)))


async def _insist(attempt: Callable[..., Awaitable[object]], *arguments: object) -> object:
    for pause in RETRY_SECONDS:
        with suppress(Unavailable):
            return await attempt(*arguments)
        await asyncio.sleep(pause)
    return await attempt(*arguments)


@contextmanager
def _logging_failure(verb: str, account: str, id: str | None) -> Iterator[None]:
    """Nobody awaits these calls, so the log must have what it takes to make them by hand."""
    try:
        yield
    except (QuotaError, asyncio.CancelledError) as error:
        logger.error("Could not %s %r of %r: %s", verb, id, account, str(error) or "the gate was closed")
