"""The parts of Stripe's objects that the ledger reads, in the shapes of old and new API versions."""

from datetime import UTC, datetime
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, Field

from quota_ledger.billing import facts
from quota_ledger.db.retries import GiveUp
from quota_ledger.policy import Policy
from quota_ledger.values import Amount, Id

Object = TypeVar("Object")

_STANDINGS: dict[str, facts.Standing] = {
    "incomplete": "unstarted",
    "trialing": "paid",
    "active": "paid",
    "past_due": "past_due",
    "unpaid": "stopped",
    "paused": "stopped",
    "canceled": "ended",
    "incomplete_expired": "ended",
}
_NEVER_PAID = ("incomplete", "incomplete_expired")


def _from_unix_time(seconds: Any) -> datetime:
    # The range refuses a zero that stands for "none", and milliseconds.
    if type(seconds) is not int or not 10**8 < seconds < 10**11:
        raise ValueError("must be a time, in Unix seconds")
    return datetime.fromtimestamp(seconds, UTC)


UnixTime = Annotated[datetime, BeforeValidator(_from_unix_time)]
Reference = Annotated[
    Id, BeforeValidator(lambda value: value.get("id") if isinstance(value, dict) else value)
]
"""An id, which Stripe may have expanded into the object."""


class Envelope(BaseModel):
    id: Id
    type: Id


class Data(BaseModel, Generic[Object]):
    object: Object
    previous_attributes: dict[str, Any] | None = None


class Event(Envelope, Generic[Object]):
    created: UnixTime
    data: Data[Object]


class Identified(BaseModel):
    id: Id


class Metadata(BaseModel):
    quota_account: Id | None = None
    quota_pack: Id | None = None


class _Owned(Identified):
    customer: Reference | None = None
    metadata: Annotated[Metadata, BeforeValidator(lambda value: value or {})] = Metadata()


class _Periodic(BaseModel):
    """The period is on the subscription before API version 2025-03-31, and on its items from then."""

    current_period_start: UnixTime | None = None
    current_period_end: UnixTime | None = None


class Price(Identified):
    lookup_key: str | None = None


class Item(_Periodic):
    price: Price


class Items(BaseModel):
    data: list[Item] = []


class Subscription(_Owned, _Periodic):
    status: Id
    items: Items = Items()
    billing_cycle_anchor: UnixTime | None = None
    cancel_at: UnixTime | None = None
    cancel_at_period_end: bool | None = None

    def as_fact(self, policy: Policy) -> facts.Subscription:
        """Raises `GiveUp` rather than guess at a status or a period."""
        if (standing := _STANDINGS.get(self.status)) is None:
            raise GiveUp(f"The subscription's status {self.status!r} is not one that this release knows.")
        plan, item = self._best_plan(policy)
        period = item if item and item.current_period_start else self
        start, end = period.current_period_start, period.current_period_end
        if standing in ("paid", "past_due") and not (item and start and end):
            raise GiveUp(f"Malformed: the subscription has no {'current period' if item else 'items'}.")
        return facts.Subscription(
            id=self.id,
            payer=facts.Payer(account=self.metadata.quota_account, stripe_customer=self.customer),
            status=self.status,
            standing=standing,
            prices=sorted(each.price.id for each in self.items.data),
            plan=plan,
            period_start=start,
            cancel_at=self.cancel_at or (end if self.cancel_at_period_end else None),
            # A new anchor opens a new allowance, which a checkout that is never paid must not do.
            anchor=self.billing_cycle_anchor if start and self.status not in _NEVER_PAID else None,
        )

    def _best_plan(self, policy: Policy) -> tuple[str | None, Item | None]:
        """The highest plan that any item buys, and that item. The others are add-ons."""
        for name, plan in reversed(policy.plans.items()):
            for item in self.items.data:
                if item.price.id in plan.stripe_prices or item.price.lookup_key in plan.stripe_prices:
                    return name, item
        return None, next(iter(self.items.data), None)


class Checkout(_Owned):
    client_reference_id: Id | None = None
    payment_status: Id
    payment_intent: Reference | None = None
    subscription: Reference | None = None
    amount_total: Amount | None = None


class Movement(Identified):
    """A refund or a dispute."""

    payment_intent: Reference | None = None
    amount: Amount
    status: Id


class Charge(BaseModel):
    payment_intent: Reference | None = None
    amount: Annotated[Amount, Field(ge=1)]
    amount_refunded: Amount
