"""An account's own caps, and what it keeps in stock."""

from collections.abc import Mapping
from typing import Any

from quota_ledger import commands
from quota_ledger.client.base import AsyncClient, TransactionT
from quota_ledger.db.pages import Page, Paging
from quota_ledger.ledger.filters import ResourceFilter
from quota_ledger.ledger.models import AccountCap, Item
from quota_ledger.ledger.requests import CapRequest, ItemRequest
from quota_ledger.values import EMPTY, validated


class AsyncLimitMethods(AsyncClient[TransactionT]):
    async def set_cap(
        self,
        account: str,
        id: str,
        resource: str,
        limit: int,
        *,
        per: str,
        by: str = "account",
        value: str | None = None,
        connection: TransactionT | None = None,
    ) -> AccountCap:
        """Give the account a cap of its own, or replace the one with this id. Safe to repeat.

        A call must pass it as well as the plan's. `by` may be `member`, `rate` or a tag, which gives each
        of its values a counter; with `value`, the cap applies to that one alone.

        Raises:
            InvalidRequest: another of its caps has the same resource, `per`, `by` and `value`.
        """
        request = validated(CapRequest, resource=resource, limit=limit, per=per, by=by, value=value)
        return await self.execute(
            commands.SET_CAP.bind(request, account=account, id=id), connection=connection
        )

    async def delete_cap(self, account: str, id: str, *, connection: TransactionT | None = None) -> None:
        """Remove one of the account's own caps. Safe to repeat."""
        await self.execute(commands.DELETE_CAP.bind(EMPTY, account=account, id=id), connection=connection)

    async def list_caps(
        self, account: str, *, resource: str | None = None, cursor: str | None = None, limit: int = 100
    ) -> Page[AccountCap]:
        """A page of the account's own caps, by id. A balance shows how full they are."""
        wanted = validated(ResourceFilter, resource=resource, cursor=cursor, limit=limit)
        return await self.execute(commands.LIST_CAPS.bind(wanted, account=account))

    async def set_item(
        self,
        account: str,
        resource: str,
        id: str,
        amount: int = 1,
        *,
        metadata: Mapping[str, Any] | None = None,
        force: bool = False,
        connection: TransactionT | None = None,
    ) -> Item:
        """Record something that the account keeps, such as a project or a file, and its size.

        The resource must be `stock`. Safe to repeat. Shrinking always passes.
        `force` records growth even if it does not fit.

        Raises:
            BudgetExhausted: the growth does not fit.
        """
        request = validated(ItemRequest, amount=amount, metadata=metadata, force=force)
        command = commands.SET_ITEM.bind(request, account=account, resource=resource, id=id)
        return await self.execute(command, connection=connection)

    async def delete_item(
        self, account: str, resource: str, id: str, *, connection: TransactionT | None = None
    ) -> None:
        """Remove an item, which frees its room. Safe to repeat."""
        command = commands.DELETE_ITEM.bind(EMPTY, account=account, resource=resource, id=id)
        await self.execute(command, connection=connection)

    async def list_items(
        self, account: str, resource: str, *, cursor: str | None = None, limit: int = 100
    ) -> Page[Item]:
        """A page of what the account keeps of a stock resource, by id."""
        paging = validated(Paging, cursor=cursor, limit=limit)
        return await self.execute(commands.LIST_ITEMS.bind(paging, account=account, resource=resource))
