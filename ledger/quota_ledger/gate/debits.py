"""The gate's calls on the budget: the debit before a request, and the settlement after it."""

import asyncio
import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from quota_ledger.client import AsyncLedger
from quota_ledger.db.calls import Call
from quota_ledger.db.database import in_background
from quota_ledger.errors import QuotaError, ReservationClosed, Unavailable
from quota_ledger.gate.identity import Identity
from quota_ledger.ledger import calls as budgets
from quota_ledger.ledger.models import Reservation
from quota_ledger.ledger.requests import ReserveRequest
from quota_ledger.values import validated

SETTLEMENT_PATIENCE_SECONDS = 1.0
CLOSING_PATIENCE_SECONDS = 10.0
RETRY_SECONDS = (0.5, 2, 5, 10, 15, *[30] * 9)  # five minutes, to outlast a restart or a failover
MAX_UNDOING = 1000

logger = logging.getLogger("quota_ledger.gate")


def _new_key() -> str:
    # Short, since it is stored several times. The time comes first, so that new keys share index pages.
    return f"{int(time.time()):08x}{secrets.token_urlsafe(8)}"


class Debits:
    def __init__(self, ledger: AsyncLedger) -> None:
        self._ledger = ledger
        self._settling: set[asyncio.Task[Any]] = set()
        self._undoing: set[asyncio.Task[Any]] = set()
        self._overflowing = False

    async def debit(
        self, account: str, identity: Identity, resource: str, amount: int, *, key: str | None, hold: bool
    ) -> budgets.Debit:
        request = validated(
            ReserveRequest,
            resource=resource,
            amount=amount,
            member=identity.member,
            metadata=identity.metadata,
        )
        id = _new_key() if key is None else key
        call = budgets.debit("reserve" if hold else "charge", account, id, request)
        try:
            return await self._ledger.run(budgets.with_figures(call))
        except (Unavailable, asyncio.CancelledError):
            if key is None:  # the debit may land, and nobody else knows its key
                self._start_undoing(account, id)
            raise

    async def settle(self, reservation: Reservation, used: int | None, failed: bool) -> None:
        """Waits only so long. The settlement goes on after that, and if the waiting task is cancelled."""
        account, id = reservation.account, reservation.id
        if reservation.state == "held" and (used is not None or not failed):
            call = budgets.commit(account, id, used)
        elif failed:
            call = budgets.refund(account, id, key=id, reason="The request failed.")
        else:
            return
        await asyncio.wait(
            [in_background(self._settle(call), self._settling)], timeout=SETTLEMENT_PATIENCE_SECONDS
        )

    async def finish(self) -> None:
        if unfinished := self._settling | self._undoing:
            _, unfinished = await asyncio.wait(unfinished, timeout=CLOSING_PATIENCE_SECONDS)
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)

    def _start_undoing(self, account: str, id: str) -> None:
        # The debits that were under way when PostgreSQL went fail first, so they find room.
        if len(self._undoing) < MAX_UNDOING:
            self._overflowing = self._overflowing and bool(self._undoing)
            in_background(self._undo(account, id), self._undoing)
        elif not self._overflowing:
            self._overflowing = True
            logger.error(
                "Over %d debits have had no answer. Any more that land are not given back.", MAX_UNDOING
            )

    async def _undo(self, account: str, id: str) -> None:
        """A release ends a hold, or shuts out a debit that has yet to land. Only a charge refuses it."""
        with _logging_failure(release := budgets.release(account, id)):
            try:
                await self._insist(release)
            except ReservationClosed:
                await self._settle(budgets.refund(account, id, key=id, reason="The request was not let in."))

    async def _settle(self, call: Call[Reservation]) -> None:
        with _logging_failure(call):
            await self._insist(call)

    async def _insist(self, call: Call[Reservation]) -> Reservation:
        for pause in RETRY_SECONDS:
            with suppress(Unavailable):
                return await self._ledger.run(call)
            await asyncio.sleep(pause)
        return await self._ledger.run(call)


@contextmanager
def _logging_failure(call: Call[Reservation]) -> Iterator[None]:
    """Nobody awaits these calls, so the log must have what it takes to make them by hand."""
    try:
        yield
    except (QuotaError, asyncio.CancelledError) as error:
        cause = str(error) or "the gate was closed"
        logger.error("Could not %s %r of %r: %s", call.body["op"], call.body["id"], call.account, cause)
