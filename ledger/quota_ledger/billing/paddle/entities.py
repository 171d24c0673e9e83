"""The parts of Paddle's entities that the ledger reads, and the facts that they make."""

from datetime import datetime, timedelta
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, Field

from quota_ledger.billing import facts
from quota_ledger.billing.months import is_a_renewal, months_later
from quota_ledger.db.retries import GiveUp
from quota_ledger.policy import Policy
from quota_ledger.values import MAX_AMOUNT, Amount, Id, SignedAmount, Time

Entity = TypeVar("Entity")

_PRICES = "paddle_prices"
_STANDINGS: dict[str, facts.Standing] = {
    "trialing": "paid",
    "active": "paid",
    "past_due": "past_due",
    "paused": "stopped",
    "inactive": "stopped",
    "canceled": "ended",
}
_MONTHS_IN = {"month": 1, "year": 12}
_SHORT_MONTH = timedelta(days=4)  # a cycle from 28 February may end on 31 March
_TAKING_BACK = ("refund", "credit", "chargeback", "chargeback_warning")

Money = Annotated[int, Field(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
"""In the currency's smallest unit, which Paddle sends as text."""


class Envelope(BaseModel):
    event_id: Id
    event_type: Id


class Event(Envelope, Generic[Entity]):
    occurred_at: Time
    data: Entity


class CustomData(BaseModel):
    quota_account: facts.Name | None = None


class _Owned(BaseModel):
    id: Id
    customer_id: Id | None = None
    custom_data: Annotated[CustomData, BeforeValidator(lambda value: value or {})] = CustomData()

    @property
    def payer(self) -> facts.Payer:
        return facts.Payer(account=self.custom_data.quota_account, customer=self.customer_id)


class Cycle(BaseModel):
    interval: Id
    frequency: Annotated[int, Field(ge=1, le=1000)]


class Price(BaseModel):
    id: Id
    billing_cycle: Cycle | None = None


class Period(BaseModel):
    starts_at: Time
    ends_at: Time


class ScheduledChange(BaseModel):
    action: Id
    effective_at: Time


class SubscriptionItem(BaseModel):
    price: Price
    quantity: Amount
    status: str | None = None
    recurring: bool = True


class Subscription(_Owned):
    status: Id
    items: list[SubscriptionItem]
    billing_cycle: Cycle | None = None
    current_billing_period: Period | None = None
    scheduled_change: ScheduledChange | None = None
    started_at: Time | None = None
    first_billed_at: Time | None = None
    paused_at: Time | None = None
    canceled_at: Time | None = None

    def as_fact(self, policy: Policy) -> facts.Subscription:
        """Raises `GiveUp` rather than guess at a status or a period."""
        if (standing := _STANDINGS.get(self.status)) is None:
            raise GiveUp(f"The subscription's status {self.status!r} is not one that this release knows.")
        is_live = standing in facts.LIVE
        period, change = self.current_billing_period, self.scheduled_change
        items = [
            facts.Item.sold([each.price.id], each.quantity, policy, _PRICES)
            for each in self.items
            if each.recurring and not (is_live and each.status == "inactive")
        ]
        if is_live and not (items and period):
            raise GiveUp(f"Malformed: the subscription has no {'current period' if items else 'items'}.")
        return facts.Subscription(
            id=self.id,
            payer=self.payer,
            status=self.status,
            standing=standing,
            prices=sorted(item.price for item in items),
            plan=facts.best_plan(items, policy),
            items=items,
            started_at=self.started_at,
            period_start=period.starts_at if period else None,
            period_end=period.ends_at if period else None,
            cancel_at=change.effective_at if change and change.action in ("cancel", "pause") else None,
            ended_at=None if is_live else self.canceled_at or self.paused_at,
            anchor=self._anchor(),
            cycle_months=self._cycle_months(),
            on_trial=self.status == "trialing",
        )

    def _cycle_months(self) -> int | None:
        cycle = self.billing_cycle or Cycle(interval="month", frequency=1)
        return _MONTHS_IN[cycle.interval] * cycle.frequency if cycle.interval in _MONTHS_IN else None

    def _anchor(self) -> datetime | None:
        """Paddle has none. Renewals follow the first bill, until a resumption or a new date moves them."""
        period, months, first = self.current_billing_period, self._cycle_months(), self.first_billed_at
        if period is None:
            return first or self.started_at
        if self.status == "trialing":
            return period.ends_at
        if months is None:  # days or weeks, which no month can follow
            return first or self.started_at or period.starts_at
        if abs(months_later(period.starts_at, months) - period.ends_at) >= _SHORT_MONTH:
            return period.ends_at
        follows_the_first = first and is_a_renewal(
            period.starts_at, first, months, within=timedelta(minutes=1)
        )
        return first if first and follows_the_first and first <= period.starts_at else period.starts_at


class Totals(BaseModel):
    total: Money


class TransactionItem(BaseModel):
    price: Price


class Line(BaseModel):
    id: Id
    price_id: Id
    quantity: SignedAmount
    totals: Totals
    proration: object = None


class Details(BaseModel):
    line_items: list[Line]


class Transaction(_Owned):
    origin: str | None = None
    subscription_id: Id | None = None
    items: list[TransactionItem]
    details: Details

    def as_facts(self, policy: Policy) -> list[facts.Fact]:
        """Each line is a purchase of its own, since a refund names the lines that it is for."""
        if self.origin == "subscription_payment_method_change":  # it lists the items, and buys nothing
            return []
        one_time = {item.price.id for item in self.items if item.price.billing_cycle is None}
        news: list[facts.Fact] = []
        for line in self.details.line_items:
            if line.quantity <= 0 or line.proration:
                continue
            if pack := facts.sold_at([line.price_id], policy.packs, _PRICES):
                bought = facts.PackBought(
                    payment=f"{self.id}/{line.id}",
                    payer=self.payer,
                    pack=pack,
                    quantity=line.quantity,
                    price=line.totals.total,
                    invoice=self.id,
                )
                news.append(bought)
            elif line.price_id in one_time:
                news.append(facts.UnknownPurchase(price=line.price_id))
        if account := self.payer.account:
            news.append(
                facts.CheckedOut(account=account, customer=self.customer_id, subscription=self._started())
            )
        return news

    def _started(self) -> str | None:
        """Later transactions only copy the subscription's own `custom_data`, as it was."""
        return None if (self.origin or "").startswith("subscription_") else self.subscription_id


class AdjustedLine(BaseModel):
    item_id: Id
    totals: Totals


class Adjustment(BaseModel):
    id: Id
    action: Id
    status: Id
    transaction_id: Id
    subscription_id: Id | None = None
    items: list[AdjustedLine] = []
    totals: Totals

    def as_facts(self, as_of: datetime) -> list[facts.Fact]:
        if self.status in ("pending_approval", "rejected"):
            return []
        if (
            self.status not in ("approved", "reversed")
            or self.action.removesuffix("_reverse") not in _TAKING_BACK
        ):
            raise GiveUp(f"An adjustment that is {self.action!r} and {self.status!r} is new to this release.")
        payment = self.transaction_id
        news: list[facts.Fact] = [
            facts.Invoiced(invoice=payment, payment=payment, subscription=self.subscription_id)
        ]
        for kind in self._kinds():
            whole = facts.PaymentReversed(payment=payment, kind=kind, id=self.id, as_of=as_of)
            lines = [
                whole.model_copy(
                    update={
                        "payment": f"{payment}/{line.item_id}",
                        "amount": abs(line.totals.total),
                        "out_of": None,
                    }
                )
                for line in self.items
            ]
            news += lines or [whole]
        if self.action in ("chargeback", "chargeback_warning"):
            lost, amount = self.status == "approved", abs(self.totals.total)
            news.append(
                facts.DisputeClosed(id=self.id, payment=payment, lost=lost, amount=amount, as_of=as_of)
            )
        return news

    def _kinds(self) -> list[facts.ReversalKind]:
        if self.action.endswith("_reverse"):
            return ["recovered"]
        return ["annulled", "adjustment"] if self.status == "reversed" else ["adjustment"]
