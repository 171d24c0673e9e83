"""What `ledger.hold(...)` yields, and how it ends."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from quota_ledger.ledger.models import Reservation
from quota_ledger.ledger.requests import CommitRequest
from quota_ledger.values import validated

log = logging.getLogger("quota_ledger.hold")


class Hold:
    """A reservation that is settled when its `with` block ends."""

    def __init__(self, reservation: Reservation) -> None:
        self.reservation = reservation
        """As reserved, and after the block as settled."""
        self._used: int | None = None

    @property
    def used(self) -> int:
        """The real cost so far. Once it has been set, any exit commits it."""
        return self._used or 0

    @used.setter
    def used(self, amount: int) -> None:
        self._used = validated(CommitRequest, amount=amount).amount


@contextmanager
def keeping_the_first_error(hold: Hold) -> Iterator[None]:
    """A settlement that fails must not hide why the work failed. The hold will expire."""
    try:
        yield
    except Exception:
        log.exception("could not settle reservation %r of %r", hold.reservation.id, hold.reservation.account)
