# Written by scripts/generate_blocking.py: edit ../asynchronous/holding.py instead.
"""A reservation that lasts for a `with` block."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from quota_ledger import commands
from quota_ledger.client.base import TransactionT
from quota_ledger.client.blocking.reservations import ReservationMethods
from quota_ledger.client.hold import (
    Hold,
    keeping_the_first_error,
    passing_over_a_bad_report,
    warn_of_dropped_usage,
)
from quota_ledger.errors import InvalidRequest, ReservationClosed
from quota_ledger.ledger.models import Reservation


class HoldMethods(ReservationMethods[TransactionT]):
    @contextmanager
    def hold(
        self,
        account: str,
        resource: str,
        amount: int | None = None,
        *,
        key: str,
        rate: str | None = None,
        usage: Mapping[str, int] | None = None,
        also: Mapping[str, int] | None = None,
        member: str | None = None,
        tags: Mapping[str, str] | None = None,
        hold_seconds: int | None = None,
        metadata: Mapping[str, Any] | None = None,
        keep_alive: bool = False,
        connection: TransactionT | None = None,
    ) -> Iterator[Hold]:
        """Reserve for the length of a `with` block, and commit `hold.used` or `.usage` however it ends.

        If neither was set, a clean exit commits the whole amount, and an exception releases it or commits
        what `extend` last reported. With `keep_alive`, the hold is extended while the block runs, for up
        to 24 hours. A key is charged once, so give each attempt of a retried job its own.
        """
        if keep_alive and connection is not None:
            raise InvalidRequest("keep_alive: cannot reach a hold inside your transaction; omit `connection`")
        hold = Hold(
            self.reserve(
                account,
                resource,
                amount,
                key=key,
                rate=rate,
                usage=usage,
                also=also,
                member=member,
                tags=tags,
                hold_seconds=hold_seconds,
                metadata=metadata,
                connection=connection,
            )
        )
        try:
            renew = partial(self._renew, hold)
            with self._kept_alive(hold.reservation, renew) if keep_alive else nullcontext():
                yield hold
        except BaseException:
            with keeping_the_first_error(hold):
                hold.reservation = self._uninterrupted(
                    self._settle(hold, connection, failed=True), connection
                )
            raise
        hold.reservation = self._uninterrupted(self._settle(hold, connection, failed=False), connection)

    def _renew(self, hold: Hold, seconds: int) -> Reservation:
        account, id = hold.reservation.account, hold.reservation.id
        with passing_over_a_bad_report(hold.reservation, instead="it is extended without it"):
            return self.execute(commands.EXTEND.bind(hold._extend_request(seconds), account=account, id=id))
        return self.extend(account, id, seconds)

    def _settle(self, hold: Hold, connection: TransactionT | None, *, failed: bool) -> Reservation:
        account, id = hold.reservation.account, hold.reservation.id
        try:
            if hold.reservation.state == "held":
                if failed and not hold._cost():
                    return self._abandon(hold.reservation, connection)
                with passing_over_a_bad_report(hold.reservation, instead="the reserved amount is committed"):
                    command = commands.COMMIT.bind(hold._commit_request(), account=account, id=id)
                    return self.execute(command, connection=connection)
                return self.commit(account, id, connection=connection)
        except ReservationClosed:
            if (closed := self.get_reservation(account, id, connection=connection)).state != "committed":
                warn_of_dropped_usage(hold, closed)
                raise
        # Another block with this key has paid for the work, whatever this one used.
        warn_of_dropped_usage(hold, paid := self.get_reservation(account, id, connection=connection))
        return paid

    def _abandon(self, reserved: Reservation, connection: TransactionT | None) -> Reservation:
        """For a block that failed before it reported any cost."""
        account, id = reserved.account, reserved.id
        if reserved.replayed:
            return reserved  # the block that made the hold may still be at work
        current = self.get_reservation(account, id, connection=connection)
        if current.used_so_far is None:
            return self.release(account, id, connection=connection)
        # As a crash would be charged. The quantities are `extend`'s only if they are not the reserve's.
        if current.usage != reserved.usage:
            return self.commit(account, id, usage=current.usage, connection=connection)
        return self.commit(account, id, current.used_so_far, connection=connection)
