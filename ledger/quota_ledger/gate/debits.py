"""The gate's calls on the budget: the debit before a request, and the settlement after it."""

import asyncio
import logging
import secrets
import time
from typing import Any

from quota_ledger.budgets import calls as budgets
from quota_ledger.budgets.models import Reservation
from quota_ledger.budgets.requests import ReserveRequest
from quota_ledger.client import AsyncLedger
from quota_ledger.db.calls import Call
from quota_ledger.db.database import in_background
from quota_ledger.errors import QuotaError, Unavailable
from quota_ledger.gate.identity import Identity
from quota_ledger.values import validated

SETTLEMENT_PATIENCE_SECONDS = 1.0
SETTLEMENT_RETRY_SECONDS = (0.5, 2.0, 5.0)

logger = logging.getLogger("quota_ledger.gate")


def _new_key() -> str:
    # Short, since it is stored several times. The time comes first, so that new keys share index pages.
    return f"{int(time.time()):08x}{secrets.token_urlsafe(8)}"


class Debits:
    def __init__(self, ledger: AsyncLedger) -> None:
        self._ledger = ledger
        self._settling: set[asyncio.Task[Any]] = set()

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
        call = budgets.debit(
            "reserve" if hold else "charge", account, _new_key() if key is None else key, request
        )
        return await self._ledger.run(budgets.with_figures(call))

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
            [in_background(self._insist(call), self._settling)], timeout=SETTLEMENT_PATIENCE_SECONDS
        )

    async def finish(self) -> None:
        await asyncio.gather(*self._settling, return_exceptions=True)

    async def _insist(self, call: Call[Reservation]) -> None:
        for pause in (*SETTLEMENT_RETRY_SECONDS, None):
            try:
                await self._ledger.run(call)
                return
            except QuotaError as error:
                if pause is None or not isinstance(error, Unavailable):
                    logger.error(
                        "Could not %s %r of %r: %s", call.body["op"], call.body["id"], call.account, error
                    )
                    return
                await asyncio.sleep(pause)
