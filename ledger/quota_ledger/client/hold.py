"""What `ledger.hold(...)` yields, and how it ends."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from quota_ledger.db.calls import Call, CallersConnection
from quota_ledger.ledger import calls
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


def settlement(hold: Hold, connection: CallersConnection, *, failed: bool) -> Call[Reservation]:
    account, id = hold.reservation.account, hold.reservation.id
    if hold.reservation.state == "committed":
        # The key's work was paid for by an earlier run, whatever this one used.
        return calls.get_reservation(account, id, connection=connection)
    if failed and hold._used is None:
        return calls.release(account, id, connection=connection)
    return calls.commit(account, id, hold._used, connection=connection)


@contextmanager
def keeping_the_first_error(hold: Hold) -> Iterator[None]:
    """A settlement that fails must not hide why the work failed. The hold will expire."""
    try:
        yield
    except Exception:
        log.exception("could not settle reservation %r of %r", hold.reservation.id, hold.reservation.account)
