"""The one transaction in which an event's facts are applied."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from quota_ledger.billing.facts import Payer
from quota_ledger.client import AsyncLedger
from quota_ledger.db.calls import Row
from quota_ledger.db.retries import RetryLater
from quota_ledger.ledger.account_models import Account, AccountChanges
from quota_ledger.ledger.accounts import change_account, claim_plans
from quota_ledger.policy import Policy


class NotLinked(RetryLater):
    """No account, or more than one, has the event's customer."""

    def __init__(self, reason: str, customer: str | None, subscription: str | None) -> None:
        super().__init__(reason)
        self.customer = customer
        self.subscription = subscription


class NotInPolicy(RetryLater):
    """The event names a price, plan or pack that a later policy may have."""


@dataclass
class Transaction:
    """Locks are taken in this order: the event, its subscription or payment, the account."""

    ledger: AsyncLedger
    connection: AsyncConnection
    policy: Policy
    now: datetime
    provider: str
    cause: str

    async def rows(self, sql: str, /, **parameters: Any) -> Sequence[Row]:
        """`:provider` is always given."""
        result = await self.connection.execute(text(sql), {"provider": self.provider, **parameters})
        rows: Sequence[Any] = result.mappings().all() if result.returns_rows else []
        return rows

    async def locked_row(self, table: str, id: str) -> Row:
        """The provider's row with that id, which is made if need be."""
        (row,) = await self.rows(
            f"INSERT INTO quota.{table} (provider, id) VALUES (:provider, :id) "
            "ON CONFLICT (provider, id) DO UPDATE SET id = excluded.id RETURNING *",
            id=id,
        )
        return row

    async def change(self, account: str, **fields: Any) -> Account:
        """Opens and locks the account, and changes the given fields."""
        changes = AccountChanges(**fields)
        return await self.ledger.run(
            change_account(account, changes, cause=self.cause, connection=self.connection)
        )

    async def claim(self, account: str, origin: str, ends_by_plan: dict[str, datetime | None]) -> None:
        await self.ledger.run(
            claim_plans(account, origin, ends_by_plan, cause=self.cause, connection=self.connection)
        )

    async def account_of(self, payer: Payer, subscription: Row | None = None) -> str:
        if payer.account:
            return payer.account
        customer = payer.stripe_customer
        rows = await self.rows(
            "SELECT account FROM quota.accounts WHERE stripe_customer = :customer ORDER BY account",
            customer=customer,
        )
        linked: list[str] = [row["account"] for row in rows]
        last_known: str | None = subscription["account"] if subscription else None
        if last_known and (last_known in linked or not linked):
            return last_known
        if len(linked) == 1:
            return linked[0]
        if linked:
            reason = f"{linked[0]!r} and {linked[1]!r} both have the stripe_customer {customer!r}. Keep one."
        elif customer:
            reason = f"The event names no account, and none has the stripe_customer {customer!r}."
        else:
            reason = "The event names neither an account nor a customer."
        raise NotLinked(reason, customer, subscription["id"] if subscription else None)
