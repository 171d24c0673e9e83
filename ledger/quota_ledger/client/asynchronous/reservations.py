"""A reservation's life."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from quota_ledger import commands
from quota_ledger.client.base import AsyncClient, TransactionT
from quota_ledger.db.pages import Page
from quota_ledger.ledger.filters import Order, ReservationFilter
from quota_ledger.ledger.models import Reservation, State
from quota_ledger.ledger.requests import CommitRequest, ExtendRequest, RefundRequest, ReserveRequest
from quota_ledger.values import EMPTY, validated


class AsyncReservationMethods(AsyncClient[TransactionT]):
    async def reserve(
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
        connection: TransactionT | None = None,
    ) -> Reservation:
        """Set `amount` of a resource aside, all or none, until it is committed, released or expires.

        Args:
            key: Your name for this piece of work, which becomes the reservation's id. After `Unavailable`,
                call again with the same key: the amount is held once.
            rate: One of the resource's rates, such as a model. It prices `usage`, or only labels `amount`.
            usage: In place of `amount`, quantities such as `{"input": 1200, "output": 4000}`.
            also: Amounts of other resources that must fit too, such as `{"requests": 1}`.
            member: Who in the account is spending, for caps and statements.
            tags: Labels such as `{"team": "search"}`, for caps and statements.
            hold_seconds: How long until it expires. By default the resource's `hold_for`.
            metadata: Your own notes, which are kept with it.
            connection: The hold then commits or rolls back with your transaction, and other writers of
                this account wait until then.

        Raises:
            BudgetExhausted, ConcurrencyExceeded: it does not fit now; the key stays free.
            IdempotencyConflict: the key was used with other arguments.
            ReservationClosed: the key's reservation was released, has expired or was wholly refunded.
        """
        request = validated(
            ReserveRequest,
            resource=resource,
            amount=amount,
            rate=rate,
            usage=usage,
            also=also,
            member=member,
            tags=tags,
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
        amount: int | None = None,
        *,
        key: str,
        rate: str | None = None,
        usage: Mapping[str, int] | None = None,
        also: Mapping[str, int] | None = None,
        member: str | None = None,
        tags: Mapping[str, str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        connection: TransactionT | None = None,
    ) -> Reservation:
        """Reserve and commit in one step, for work whose cost is known. The arguments are `reserve`'s.

        Nothing is held, so it does not count towards the budget's `concurrency`.
        """
        request = validated(
            ReserveRequest,
            resource=resource,
            amount=amount,
            rate=rate,
            usage=usage,
            also=also,
            member=member,
            tags=tags,
            metadata=metadata,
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
        rate: str | None = None,
        usage: Mapping[str, int] | None = None,
        also: Mapping[str, int] | None = None,
        metadata: Mapping[str, Any] | None = None,
        connection: TransactionT | None = None,
    ) -> Reservation:
        """Report the real cost (default: all that was reserved), and give back the rest. Safe to repeat.

        A cost over the hold, or after its expiry, is charged as far as it fits now, and the rest is
        reported as `uncovered`.

        Args:
            id: The `key` that made the reservation.
            usage: In place of `amount`, the real quantities. They cost what they did at the reserve.
            rate: The rate that prices them, if another model than the reserved one did the work.
            also: The real amounts of the other resources, if they are not as reserved.

        Raises:
            ReservationClosed: it was released, or committed at another amount.
            UnknownRate: the rate, or one of the units, has no price. The hold stays open.
        """
        request = validated(
            CommitRequest, amount=amount, rate=rate, usage=usage, also=also, metadata=metadata
        )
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
        usage: Mapping[str, int] | None = None,
        connection: TransactionT | None = None,
    ) -> Reservation:
        """Keep a hold for `hold_seconds` from now. If it expires, the last `used` or `usage` is charged.

        Raises:
            ReservationClosed: it is no longer held.
        """
        request = validated(ExtendRequest, hold_seconds=hold_seconds, used=used, usage=usage)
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
