"""The one transaction in which an event's facts are applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection

from quota_ledger.billing.customers import Customers
from quota_ledger.billing.facts import Payer
from quota_ledger.client import AsyncLedger, internals
from quota_ledger.db.calls import Call, Query, Row, attempt
from quota_ledger.db.retries import RetryLater
from quota_ledger.ledger.account_models import Account, AccountChanges
from quota_ledger.ledger.accounts import change_account, claim_plans
from quota_ledger.policy import Policy

T = TypeVar("T")

_LOCK_WAIT_MS = 50  # enough for a turn at a busy account, and not enough to be missed by other events


class NotLinked(RetryLater):
    """The event's account is not known yet. News of the customer, or of `awaited`, may name it."""

    def __init__(self, reason: str, *, customer: str | None = None, awaited: str | None = None) -> None:
        super().__init__(reason)
        self.customer = customer
        self.awaited = awaited
        """A subscription or a payment."""


class NotInPolicy(RetryLater):
    """The event names a price, plan or pack that a later policy may have."""


class AccountLocked(RetryLater):
    def __init__(self, account: str) -> None:
        super().__init__(f"The account {account!r} is locked by a slow transaction.")
        self.account = account


@dataclass
class Transaction:
    """Locks are taken in this order: the event, a payment, its invoice, a purchase or a subscription.

    Accounts come last. None is waited for, so that no connection is held idle: see `AccountLocked`.
    """

    ledger: AsyncLedger
    connection: AsyncConnection
    policy: Policy
    now: datetime
    customers: Customers
    cause: str
    left_over: RetryLater | None = None
    """Why the event must be tried again, although what has been done of it is kept."""
    _locked: set[str] = field(default_factory=set)

    @property
    def provider(self) -> str:
        return self.customers.provider

    async def run(self, work: Call[T] | Query[T]) -> T:
        """Runs what a builder made, inside this transaction."""
        if isinstance(work, Call):
            await self.lock(work.account)
        return await internals(self.ledger).run(replace(work, connection=self.connection))

    async def rows(self, sql: str, /, **parameters: Any) -> Sequence[Row]:
        """`:provider` is always given."""
        return await self.run(Query(sql, {"provider": self.provider, **parameters}, list))

    async def locked_row(self, table: str, id: str) -> Row:
        """The provider's row with that id, which is made if need be."""
        (row,) = await self.rows(
            f"INSERT INTO quota.{table} (provider, id) VALUES (:provider, :id) "
            "ON CONFLICT (provider, id) DO UPDATE SET id = excluded.id RETURNING *",
            id=id,
        )
        return row

    async def lock(self, account: str) -> None:
        """Opens the account if need be.

        Raises:
            AccountLocked: roll back, and try again.
        """
        if account not in self._locked:
            call = change_account(account, AccountChanges(), cause=self.cause)
            if (answers := await self.run(attempt([call], _LOCK_WAIT_MS))) is None:
                raise AccountLocked(account)
            call.parse(answers[0])
            self._locked.add(account)

    async def change(self, account: str, **fields: Any) -> Account:
        return await self.run(change_account(account, AccountChanges(**fields), cause=self.cause))

    async def claim(self, account: str, origin: str, ends_by_plan: dict[str, datetime | None]) -> None:
        await self.run(claim_plans(account, origin, ends_by_plan, cause=self.cause))

    async def account_of(self, payer: Payer, *, awaited: str, last_known: str | None = None) -> str:
        """The account of the subscription or payment `awaited`, or else `NotLinked`."""
        if payer.account:
            return payer.account
        customer, noun = payer.customer, self.customers.noun
        linked = (
            (await self.run(self.customers.accounts_of([customer]))).get(customer, []) if customer else []
        )
        if last_known and (last_known in linked or not linked):
            return last_known
        if len(linked) == 1:
            return linked[0]
        if linked:
            reason = f"{linked[0]!r} and {linked[1]!r} both have the {noun} {customer!r}. Keep one."
        elif customer:
            reason = f"The event names no account, and none has the {noun} {customer!r}."
        else:
            reason = "The event names neither an account nor a customer."
        raise NotLinked(reason, customer=customer, awaited=awaited)
