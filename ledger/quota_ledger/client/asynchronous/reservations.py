"""A reservation's life."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from datetime import datetime
from typing import Any

from quota_ledger import commands
from quota_ledger.client.base import AsyncClient, TransactionT
from quota_ledger.client.hold import Hold, keeping_the_first_error, warn_of_dropped_usage
from quota_ledger.db.pages import Page
from quota_ledger.errors import InvalidRequest, ReservationClosed
from quota_ledger.ledger.filters import Order, ReservationFilter
from quota_ledger.ledger.models import Reservation, State
from quota_ledger.ledger.requests import CommitRequest, ExtendRequest, RefundRequest, ReserveRequest
from quota_ledger.values import EMPTY, validated


class AsyncReservationMethods(AsyncClient[TransactionT]):
    async def reserve(
        self,
        account: str,
        resource: str,
        amount: int,
        *,
        key: str,
        member: str | None = None,
        hold_seconds: int | None = None,
        metadata: Mapping[str, Any] | None = None,
        connection: TransactionT | None = None,
    ) -> Reservation:
        """Hold `amount` of a resource, all or none, until it is committed, released or expires.

        `key` becomes the reservation's id. After `Unavailable`, call again with the same key: the
        amount is held once. With `connection`, the hold commits or rolls back with your transaction,
        and other writers of this account wait until then.

        Raises:
            BudgetExhausted, ConcurrencyExceeded: it does not fit now; the key stays free.
            IdempotencyConflict: the key was used with other arguments.
            ReservationClosed: the key's reservation was released, has expired or was wholly refunded.
        """
        request = validated(
            ReserveRequest,
            resource=resource,
            amount=amount,
            member=member,
            hold_seconds=hold_seconds,
            metadata=metadata,
        )
        return await self.execute(
            commands.RESERVE.bind(request, key=key, account=account), connection=connection
        )

    async def charge(
        self,
        account: str,
        resource: str,
        amount: int,
        *,
        key: str,
        member: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        connection: TransactionT | None = None,
    ) -> Reservation:
        """Reserve and commit in one step, taking no concurrency slot. Otherwise as `reserve`."""
        request = validated(
            ReserveRequest, resource=resource, amount=amount, member=member, metadata=metadata
        )
        return await self.execute(
            commands.CHARGE.bind(request, key=key, account=account), connection=connection
        )

    async def commit(
        self,
        account: str,
        id: str,
        amount: int | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        connection: TransactionT | None = None,
    ) -> Reservation:
        """Report the real cost (default: all that was reserved), and give back the rest. Safe to repeat.

        A cost over the hold, or after its expiry, is charged as far as it fits now, and the rest is
        reported as `uncovered`.

        Raises:
            ReservationClosed: it was released, or committed at another amount.
        """
        request = validated(CommitRequest, amount=amount, metadata=metadata)
        return await self.execute(
            commands.COMMIT.bind(request, account=account, id=id), connection=connection
        )

    async def release(self, account: str, id: str, *, connection: TransactionT | None = None) -> Reservation:
        """Give a hold back whole. Safe to repeat, and safe before a reserve that timed out has arrived.

        Raises:
            ReservationClosed: it was committed; refund it instead.
        """
        return await self.execute(commands.RELEASE.bind(EMPTY, account=account, id=id), connection=connection)

    async def extend(
        self,
        account: str,
        id: str,
        hold_seconds: int,
        *,
        used: int | None = None,
        connection: TransactionT | None = None,
    ) -> Reservation:
        """Keep a hold for `hold_seconds` from now. If it expires after all, the last `used` is charged.

        Raises:
            ReservationClosed: it is no longer held.
        """
        request = validated(ExtendRequest, hold_seconds=hold_seconds, used=used)
        return await self.execute(
            commands.EXTEND.bind(request, account=account, id=id), connection=connection
        )

    async def refund(
        self,
        account: str,
        id: str,
        amount: int | None = None,
        *,
        key: str,
        reason: str | None = None,
        connection: TransactionT | None = None,
    ) -> Reservation:
        """Give back `amount` (default: all that is still charged) to the period and grants that paid it.

        The same `key` refunds once. A whole refund of a hold releases it.

        Raises:
            NotCommitted: an amount was given, but the reservation is not committed.
            RefundExceedsCharge: the amount is more than is still charged.
        """
        request = validated(RefundRequest, amount=amount, reason=reason)
        command = commands.REFUND.bind(request, key=key, account=account, id=id)
        return await self.execute(command, connection=connection)

    async def get_reservation(
        self, account: str, id: str, *, connection: TransactionT | None = None
    ) -> Reservation:
        """The reservation as it stands."""
        command = commands.GET_RESERVATION.bind(EMPTY, account=account, id=id)
        return await self.execute(command, connection=connection)

    async def list_reservations(
        self,
        account: str,
        *,
        state: State | None = None,
        resource: str | None = None,
        member: str | None = None,
        from_: datetime | None = None,
        to: datetime | None = None,
        order: Order = "oldest",
        cursor: str | None = None,
        limit: int = 100,
    ) -> Page[Reservation]:
        """A page of the account's reservations and charges, by the time at which they were made."""
        wanted = validated(
            ReservationFilter,
            state=state,
            resource=resource,
            member=member,
            **{"from": from_},
            to=to,
            order=order,
            cursor=cursor,
            limit=limit,
        )
        return await self.execute(commands.LIST_RESERVATIONS.bind(wanted, account=account))

    @asynccontextmanager
    async def hold(
        self,
        account: str,
        resource: str,
        amount: int,
        *,
        key: str,
        member: str | None = None,
        hold_seconds: int | None = None,
        metadata: Mapping[str, Any] | None = None,
        keep_alive: bool = False,
        connection: TransactionT | None = None,
    ) -> AsyncIterator[Hold]:
        """Reserve for the length of a `with` block, and commit `hold.used` however it ends.

        If `used` was never set, a clean exit commits the whole amount and an exception releases it.
        With `keep_alive`, the hold is extended while the block runs, for up to 24 hours.
        """
        if keep_alive and connection is not None:
            raise InvalidRequest("keep_alive: cannot reach a hold inside your transaction; omit `connection`")
        terms: dict[str, Any] = {"member": member, "hold_seconds": hold_seconds, "metadata": metadata}
        hold = Hold(await self.reserve(account, resource, amount, key=key, connection=connection, **terms))

        async def renew(seconds: int) -> Reservation:
            return await self.execute(
                commands.EXTEND.bind(hold._extend_request(seconds), account=account, id=key)
            )

        try:
            with self._kept_alive(hold.reservation, renew) if keep_alive else nullcontext():
                yield hold
        except BaseException:
            with keeping_the_first_error(hold):
                hold.reservation = await self._uninterrupted(
                    self._settle(hold, connection, failed=True), connection
                )
            raise
        hold.reservation = await self._uninterrupted(self._settle(hold, connection, failed=False), connection)

    async def _settle(self, hold: Hold, connection: TransactionT | None, *, failed: bool) -> Reservation:
        account, id = hold.reservation.account, hold.reservation.id
        try:
            if hold.reservation.state == "held":
                if failed and not hold._cost():
                    return await self._abandon(hold.reservation, connection)
                command = commands.COMMIT.bind(hold._commit_request(), account=account, id=id)
                return await self.execute(command, connection=connection)
        except ReservationClosed:
            if (
                closed := await self.get_reservation(account, id, connection=connection)
            ).state != "committed":
                warn_of_dropped_usage(hold, closed)
                raise
        # Another block with this key has paid for the work, whatever this one used.
        warn_of_dropped_usage(hold, paid := await self.get_reservation(account, id, connection=connection))
        return paid

    async def _abandon(self, reserved: Reservation, connection: TransactionT | None) -> Reservation:
        """For a block that failed before it reported any cost."""
        account, id = reserved.account, reserved.id
        if reserved.replayed:
            return reserved  # the block that made the hold may still be at work
        return await self.release(account, id, connection=connection)
