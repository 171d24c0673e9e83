"""Extends a hold for as long as its work runs. `hold` and the middleware both use it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from math import ceil

from quota_ledger.errors import QuotaError, ReservationClosed, Unavailable
from quota_ledger.ledger.models import Reservation
from quota_ledger.values import MAX_HOLD_SECONDS

log = logging.getLogger("quota_ledger.hold")

LONGEST_SECONDS = 24 * 3600  # work that hangs must not keep its hold for ever
RENEWALS_PER_LENGTH = 3  # so that one may fail
LONGEST_RETRY_SECONDS = 5.0


class KeepAlive:
    """Make it on a running loop. Until the first renewal it costs one timer.

    Args:
        renew: Extends the hold by that many seconds from now, with the usage so far.
    """

    def __init__(self, reservation: Reservation, renew: Callable[[int], Awaitable[Reservation]]) -> None:
        self._reservation = reservation
        self._renew = renew
        self._pending: asyncio.TimerHandle | asyncio.Task[None] | None = None
        if reservation.state != "held" or reservation.expires_at is None:
            return
        length = (reservation.expires_at - reservation.created_at).total_seconds()
        self._length = min(max(length, 1), MAX_HOLD_SECONDS)
        self._loop = asyncio.get_running_loop()
        self._last_expiry = self._loop.time() + LONGEST_SECONDS
        if reservation.replayed:  # an earlier call made it, so it may be about to expire
            self._start()
        elif self._length < LONGEST_SECONDS:
            self._pending = self._loop.call_later(self._length / RENEWALS_PER_LENGTH, self._start)

    def stop(self) -> None:
        if self._pending is not None:
            self._pending.cancel()

    def _start(self) -> None:
        self._pending = self._loop.create_task(self._keep_renewing())

    async def _keep_renewing(self) -> None:
        account, id = self._reservation.account, self._reservation.id
        while (seconds_left := self._last_expiry - self._loop.time()) > 0:
            pause = self._length / RENEWALS_PER_LENGTH
            try:
                await self._renew(ceil(min(self._length, seconds_left)))
            except ReservationClosed:
                return  # the work has settled it, or will find out when it tries to
            except QuotaError as error:
                log.warning("could not keep reservation %r of %r alive: %s", id, account, error.detail)
                if isinstance(error, Unavailable):
                    pause = min(pause / 2, LONGEST_RETRY_SECONDS)
            await asyncio.sleep(pause)
        log.warning("reservation %r of %r has been kept alive for 24 hours, and now expires", id, account)
