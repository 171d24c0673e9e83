"""The parts of Stripe's objects that the ledger reads, in old and new API versions, and their facts."""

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
_PRICES = "stripe_prices"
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
    livemode: bool | None = None
    account: Id | None = None
    """The connected account that it comes from."""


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


class Owned(Identified):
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
    quantity: Amount | None = None
    """A metered price has none."""

    def as_fact(self, policy: Policy) -> facts.Item:
        names = list(filter(None, (self.price.id, self.price.lookup_key)))
        return facts.Item.sold(names, 1 if self.quantity is None else self.quantity, policy, _PRICES)


class Items(BaseModel):
    data: list[Item] = []
    has_more: bool = False


class _Cancellation(BaseModel):
    reason: str | None = None


class Subscription(Owned, _Periodic):
    status: Id
    items: Items = Items()
    start_date: UnixTime | None = None
    billing_cycle_anchor: UnixTime | None = None
    cancel_at: UnixTime | None = None
    cancel_at_period_end: bool | None = None
    ended_at: UnixTime | None = None
    cancellation_details: _Cancellation | None = None
    pause_collection: dict[str, Any] | None = None
    latest_invoice: Reference | None = None

    def as_fact(self, policy: Policy) -> facts.Subscription:
        """Raises `GiveUp` rather than guess at a status, a period or a quantity."""
        if (standing := _STANDINGS.get(self.status)) is None:
            raise GiveUp(f"The subscription's status {self.status!r} is not one that this release knows.")
        items = [item.as_fact(policy) for item in self.items.data]
        plan = facts.best_plan(items, policy)
        main = next(
            (item for item, sold in zip(self.items.data, items, strict=True) if sold.plan == plan), None
        )
        period = main if main and main.current_period_start else self
        start, end = period.current_period_start, period.current_period_end
        if standing in facts.LIVE:
            if not (main and start and end):
                raise GiveUp(f"Malformed: the subscription has no {'current period' if main else 'items'}.")
            if self.items.has_more and policy.addons:
                raise GiveUp(
                    "The event leaves out some of the items. They are fetched if there is an API key."
                )
        return facts.Subscription(
            id=self.id,
            payer=facts.Payer(account=self.metadata.quota_account, customer=self.customer),
            status=self.status,
            standing=standing,
            prices=sorted(item.price for item in items),
            plan=plan,
            items=items,
            started_at=self.start_date,
            period_start=start,
            period_end=end,
            cancel_at=self.cancel_at or (end if self.cancel_at_period_end else None),
            ended_at=self.ended_at,
            # A new anchor opens a new allowance, which a checkout that is never paid must not do.
            anchor=self.billing_cycle_anchor if start and self.status not in _NEVER_PAID else None,
            on_trial=self.status == "trialing",
            collection_paused=self.pause_collection is not None,
            written_off=self.status == "unpaid" or self._cancellation_reason() == "payment_failed",
            invoice=self.latest_invoice,
        )

    def _cancellation_reason(self) -> str | None:
        return self.cancellation_details.reason if self.cancellation_details else None


class _OfASubscription(BaseModel):
    subscription: Reference | None = None


class _Parent(BaseModel):
    subscription_details: _OfASubscription | None = None


class _Transitions(BaseModel):
    paid_at: UnixTime | None = None
    voided_at: UnixTime | None = None


class Invoice(Identified, _OfASubscription):
    """Before API version 2025-03-31 it names its subscription and its payment itself."""

    parent: _Parent | None = None
    payment_intent: Reference | None = None
    status: Id | None = None
    status_transitions: _Transitions = _Transitions()
    billing_reason: Id | None = None
    amount_paid: int | None = None

    def link(self) -> facts.Invoiced:
        subscription = ((self.parent and self.parent.subscription_details) or self).subscription
        return facts.Invoiced(invoice=self.id, subscription=subscription, payment=self.payment_intent)

    def collection(
        self, subscription: str, at: datetime
    ) -> list[facts.InvoicePaid | facts.FirstPaymentBounced]:
        """What it shows of the subscription's payments that the subscription's status may not."""
        times = self.status_transitions
        # A later one is also voided by a pause, by a change that expires, or to forgive it.
        if self.status == "void" and self.billing_reason in (None, "subscription_create"):
            return [facts.FirstPaymentBounced(subscription=subscription, as_of=times.voided_at or at)]
        # A change that costs nothing makes a paid invoice too.
        if self.status == "paid" and (self.amount_paid != 0 or self.billing_reason == "subscription_cycle"):
            return [facts.InvoicePaid(subscription=subscription, invoice=self.id, as_of=times.paid_at or at)]
        return []


class _PaidWith(BaseModel):
    payment_intent: Reference | None = None


class InvoicePayment(BaseModel):
    invoice: Reference
    payment: _PaidWith


class Checkout(Owned):
    client_reference_id: Id | None = None
    payment_status: Id
    payment_intent: Reference | None = None
    subscription: Reference | None = None
    invoice: Reference | None = None
    amount_total: Amount | None = None

    def as_facts(self) -> list[facts.Fact]:
        account, pack = self.metadata.quota_account or self.client_reference_id, self.metadata.quota_pack
        news: list[facts.Fact] = []
        if pack and self.payment_status in ("paid", "no_payment_required"):
            bought = facts.PackBought(
                # Refunds name the payment intent. A subscription's checkout has only an invoice.
                payment=self.payment_intent or self.id,
                invoice=None if self.payment_intent else self.invoice,
                payer=facts.Payer(account=account, customer=self.customer),
                pack=pack,
                price=self.amount_total,
            )
            news.append(bought)
        if account:
            is_ours = bool(pack or self.metadata.quota_account)
            news.append(
                facts.CheckedOut(
                    account=account, customer=self.customer, subscription=self.subscription, opens=is_ours
                )
            )
        return news


class PaymentIntent(Owned):
    amount: Amount | None = None
    amount_received: Amount | None = None

    def as_facts(self) -> list[facts.Fact]:
        if (pack := self.metadata.quota_pack) is None:
            return []
        payer = facts.Payer(account=self.metadata.quota_account, customer=self.customer)
        return [
            facts.PackBought(
                payment=self.id, payer=payer, pack=pack, price=self.amount_received or self.amount
            )
        ]


class Movement(Identified):
    """A refund or a dispute."""

    payment_intent: Reference | None = None
    amount: Amount
    status: Id

    @property
    def is_a_failed_refund(self) -> bool:
        return self.status in ("failed", "canceled")

    def as_failed_refund(self, payment: str, at: datetime) -> list[facts.Fact]:
        return [self._reversal(payment, "failed_refund", self.amount, at)]

    def as_closed_dispute(self, payment: str, at: datetime) -> list[facts.Fact]:
        lost = self.status == "lost"
        return [
            self._reversal(payment, "dispute", self.amount if lost else 0, at),
            facts.DisputeClosed(id=self.id, payment=payment, lost=lost, amount=self.amount, as_of=at),
        ]

    def _reversal(self, payment: str, kind: facts.ReversalKind, amount: int, at: datetime) -> facts.Fact:
        return facts.PaymentReversed(
            payment=payment, kind=kind, id=self.id, amount=amount, out_of=None, as_of=at
        )


class Charge(BaseModel):
    payment_intent: Reference | None = None
    invoice: Reference | None = None
    amount: Annotated[Amount, Field(ge=1)]
    amount_refunded: Amount
