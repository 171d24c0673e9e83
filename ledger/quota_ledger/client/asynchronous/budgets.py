"""Balances, grants, the journal and statements."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from quota_ledger import commands
from quota_ledger.client.base import AsyncClient, TransactionT
from quota_ledger.db.pages import Page, Paging
from quota_ledger.ledger.filters import EntryFilter, Labels, Order
from quota_ledger.ledger.models import Balance, Entry, EntryKind, Grant
from quota_ledger.ledger.requests import AdjustRequest, GrantRequest
from quota_ledger.ledger.statement_models import Statement, StatementQuery
from quota_ledger.values import EMPTY, validated


class AsyncBudgetMethods(AsyncClient[TransactionT]):
    async def balance(
        self,
        account: str,
        resource: str,
        *,
        member: str | None = None,
        rate: str | None = None,
        tags: Mapping[str, str] | None = None,
        connection: TransactionT | None = None,
    ) -> Balance:
        """What the account has of a resource now. An account not yet opened shows the default plan's.

        `available` is what a call with this `member`, `rate` and `tags` could spend, within its caps. With no
        `member`, a cap for each member still bounds it, because the calls that name nobody share one.
        """
        wanted = validated(Labels, member=member, rate=rate, tags=tags).as_filter()
        command = commands.GET_BALANCE.bind(wanted, account=account, resource=resource)
        return await self.execute(command, connection=connection)

    async def balances(
        self,
        account: str,
        *,
        member: str | None = None,
        rate: str | None = None,
        tags: Mapping[str, str] | None = None,
        connection: TransactionT | None = None,
    ) -> list[Balance]:
        """`balance` for each resource that the account has a budget or a grant for."""
        wanted = validated(Labels, member=member, rate=rate, tags=tags).as_filter()
        page = await self.execute(commands.LIST_BALANCES.bind(wanted, account=account), connection=connection)
        return page.items

    async def grant(
        self,
        account: str,
        resource: str,
        amount: int,
        *,
        key: str,
        priority: int | None = None,
        expires_at: datetime | None = None,
        reason: str | None = None,
        connection: TransactionT | None = None,
    ) -> Grant:
        """Give credits that outlive any plan. `key` becomes the grant's id.

        A `priority` under 50 is spent before the plan's allowance, and the lowest first. It runs from 0 to
        100, and is 50 by default, which is spent after the allowance.
        """
        request = validated(
            GrantRequest,
            resource=resource,
            amount=amount,
            priority=priority,
            expires_at=expires_at,
            reason=reason,
        )
        return await self.execute(
            commands.GRANT.bind(request, key=key, account=account), connection=connection
        )

    async def list_grants(self, account: str, *, cursor: str | None = None, limit: int = 100) -> Page[Grant]:
        """A page of the account's grants, live, spent or expired, oldest first."""
        paging = validated(Paging, cursor=cursor, limit=limit)
        return await self.execute(commands.LIST_GRANTS.bind(paging, account=account))

    async def revoke(self, account: str, id: str, *, connection: TransactionT | None = None) -> Grant:
        """Take back what is unspent of a grant, and whatever returns to it later. Safe to repeat."""
        return await self.execute(commands.REVOKE.bind(EMPTY, account=account, id=id), connection=connection)

    async def adjust(
        self,
        account: str,
        resource: str,
        used: int,
        *,
        key: str,
        reason: str,
        connection: TransactionT | None = None,
    ) -> Balance:
        """Correct how much of this period's allowance is used: `used=-100` gives 100 back.

        It stops at zero and at the limit, and is never billed.
        """
        request = validated(AdjustRequest, resource=resource, used=used, reason=reason)
        return await self.execute(
            commands.ADJUST.bind(request, key=key, account=account), connection=connection
        )

    async def list_entries(
        self,
        account: str,
        *,
        kind: EntryKind | None = None,
        reservation: str | None = None,
        resource: str | None = None,
        member: str | None = None,
        from_: datetime | None = None,
        to: datetime | None = None,
        order: Order = "oldest",
        cursor: str | None = None,
        limit: int = 100,
    ) -> Page[Entry]:
        """A page of the account's journal, which has an entry for each reserve, commit, refund or grant."""
        wanted = validated(
            EntryFilter,
            kind=kind,
            reservation=reservation,
            resource=resource,
            member=member,
            **{"from": from_},
            to=to,
            order=order,
            cursor=cursor,
            limit=limit,
        )
        return await self.execute(commands.LIST_ENTRIES.bind(wanted, account=account))

    async def statement(
        self,
        account: str,
        from_: datetime,
        to: datetime,
        *,
        by: str | Sequence[str] = "resource",
        timezone: str | None = None,
    ) -> Statement:
        """What the account was charged from `from_` up to, but not including, `to`.

        Usage is dated by its commit and a refund by its own time, so a past range never changes.
        `by` splits each resource's line by any of `day`, `member`, `rate` and the policy's tags. Days
        start at midnight in `timezone`, which is the policy's by default.

        Raises:
            InvalidRequest: the range reaches history that is kept only as sums, and asks for more detail.
        """
        wanted = validated(StatementQuery, **{"from": from_}, to=to, by=by, timezone=timezone)
        return await self.execute(commands.GET_STATEMENT.bind(wanted, account=account))
