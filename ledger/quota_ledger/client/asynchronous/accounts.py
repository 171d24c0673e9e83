"""Accounts and their plans."""

from collections.abc import Mapping
from datetime import datetime
from types import EllipsisType
from typing import Any

from quota_ledger import commands
from quota_ledger.client.base import AsyncClient, TransactionT
from quota_ledger.db.pages import Page, Paging
from quota_ledger.ledger.account_models import Account, AccountChanges, Erasure, PlanChange
from quota_ledger.ledger.filters import AccountFilter
from quota_ledger.ledger.price_list import PriceList
from quota_ledger.values import EMPTY, validated


class AsyncAccountMethods(AsyncClient[TransactionT]):
    async def get_account(self, account: str, *, connection: TransactionT | None = None) -> Account:
        """The account as it stands.

        Raises:
            UnknownAccount: nothing has opened it yet.
        """
        return await self.execute(commands.GET_ACCOUNT.bind(EMPTY, account=account), connection=connection)

    async def set_account(
        self,
        account: str,
        *,
        plan: str | EllipsisType | None = ...,
        plan_expires_at: datetime | EllipsisType | None = ...,
        timezone: str | EllipsisType | None = ...,
        billing_anchor: datetime | EllipsisType | None = ...,
        stripe_customer: str | EllipsisType | None = ...,
        suspended: bool | EllipsisType | None = ...,
        overrides: Mapping[str, Mapping[str, Any] | None] | EllipsisType | None = ...,
        overrides_plan: str | EllipsisType | None = ...,
        addons: Mapping[str, int] | EllipsisType | None = ...,
        reopen: bool = False,
        connection: TransactionT | None = None,
    ) -> Account:
        """Open or change an account. An argument that is left out stays as it is; None clears it.

        Args:
            plan: It applies to the next call. If the account has also paid for a plan that the policy
                lists later, that one stays in force.
            plan_expires_at: When `plan` and `addons` end.
            timezone: Where its days and months start, such as `"Europe/Lisbon"`.
            billing_anchor: The moment from which its billing months are counted.
            suspended: It can then start no new work, but can finish what it has reserved.
            overrides: By resource, budget keys to use in place of the plan's, such as
                `{"credits": {"allowance": 5000}}`. It replaces all earlier ones.
            overrides_plan: The overrides then apply only while the account is on this plan.
            addons: Quantities such as `{"seat": 5}`. They add to those of its subscriptions.
            reopen: Opens an erased account again, as a new one.
        """
        given = {
            "plan": plan,
            "plan_expires_at": plan_expires_at,
            "timezone": timezone,
            "billing_anchor": billing_anchor,
            "stripe_customer": stripe_customer,
            "suspended": suspended,
            "overrides": overrides,
            "overrides_plan": overrides_plan,
            "addons": addons,
            "reopen": ... if reopen is False else reopen,
        }
        changes = validated(
            AccountChanges, **{name: value for name, value in given.items() if value is not ...}
        )
        return await self.execute(commands.SET_ACCOUNT.bind(changes, account=account), connection=connection)

    async def erase_account(self, account: str, *, connection: TransactionT | None = None) -> Erasure:
        """Close the account at once, and have all that is stored of it erased. This cannot be undone.

        Its calls raise `AccountErased` from now on. `serve` does the erasing, or else `finish_erasures`.
        A repeat says how far it has got.
        """
        return await self.execute(commands.ERASE_ACCOUNT.bind(EMPTY, account=account), connection=connection)

    async def list_accounts(
        self,
        *,
        plan: str | None = None,
        suspended: bool | None = None,
        stripe_customer: str | None = None,
        search: str | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> Page[Account]:
        """A page of accounts, by id. `search` is part of an id, in any letter case."""
        wanted = validated(
            AccountFilter,
            plan=plan,
            suspended=suspended,
            stripe_customer=stripe_customer,
            search=search,
            cursor=cursor,
            limit=limit,
        )
        return await self.execute(commands.LIST_ACCOUNTS.bind(wanted))

    async def list_plan_changes(
        self, account: str, *, cursor: str | None = None, limit: int = 100
    ) -> Page[PlanChange]:
        """A page of the account's plans over time, oldest first, with the cause of each change."""
        paging = validated(Paging, cursor=cursor, limit=limit)
        return await self.execute(commands.LIST_PLAN_CHANGES.bind(paging, account=account))

    async def features(self, account: str, *, connection: TransactionT | None = None) -> list[str]:
        """The features of the account's plan and add-ons, sorted. A new account has the default plan's."""
        found = await self.execute(commands.GET_FEATURES.bind(EMPTY, account=account), connection=connection)
        return found.features

    async def plans(self) -> PriceList:
        """The plans, add-ons and packs of the policy in force, for a pricing page."""
        return await self.execute(commands.LIST_PLANS.bind(EMPTY))
