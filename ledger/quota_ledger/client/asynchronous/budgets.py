"""Balances, grants, the journal and statements."""

from collections.abc import Sequence
from datetime import datetime

from quota_ledger import commands
from quota_ledger.client.base import AsyncClient, TransactionT
from quota_ledger.db.pages import Page
from quota_ledger.ledger.filters import BalanceFilter, EntryFilter, Order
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
        connection: TransactionT | None = None,
    ) -> Balance:
        """What the account has of a resource now. An account not yet opened shows the default plan's."""
        wanted = validated(BalanceFilter, member=member)
        command = commands.GET_BALANCE.bind(wanted, account=account, resource=resource)
        return await self.execute(command, connection=connection)

    async def balances(
        self, account: str, *, member: str | None = None, connection: TransactionT | None = None
    ) -> list[Balance]:
        """`balance` for each resource that the account has a budget or a grant for."""
        wanted = validated(BalanceFilter, member=member)
        page = await self.execute(commands.LIST_BALANCES.bind(wanted, account=account), connection=connection)
        return page.items

    async def grant(
        self,
        account: str,
        resource: str,
        amount: int,
        *,
        key: str,
        expires_at: datetime | None = None,
        reason: str | None = None,
        connection: TransactionT | None = None,
    ) -> Grant:
        """Give credits that are spent after the allowance and outlive any plan. `key` becomes their id."""
        request = validated(
            GrantRequest, resource=resource, amount=amount, expires_at=expires_at, reason=reason
        )
        return await self.execute(
            commands.GRANT.bind(request, key=key, account=account), connection=connection
        )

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
        """Add to, or take from, the running allowance's usage, as far as its limit or zero. Never billed."""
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
        """A page of the account's journal."""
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
        self, account: str, from_: datetime, to: datetime, *, by: str | Sequence[str] = "resource"
    ) -> Statement:
        """What the account was charged from `from_` up to, but not including, `to`.

        Usage is dated by its commit and a refund by its own time, so a past range never changes.

        Raises:
            InvalidRequest: the range starts or ends inside a day that has been pruned.
        """
        wanted = validated(StatementQuery, **{"from": from_}, to=to, by=by)
        return await self.execute(commands.GET_STATEMENT.bind(wanted, account=account))
