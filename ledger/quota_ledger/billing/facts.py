"""The ledger's own billing events, which a provider makes out of a biller's.

Applying a fact twice, or facts in any order, ends in the same state, so a provider keeps no memory.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from quota_ledger.policy import Policy
from quota_ledger.values import MAX_AMOUNT, Id, Output, UtcTime

Name = Annotated[Id, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
"""An id in a biller's JSON, where it may be a number."""


class Payer(Output):
    """The account if the event names it, else the biller's customer, which may be linked to one."""

    account: str | None = None
    customer: str | None = None


class PlanSet(Output):
    """Sets the account's direct plan, unless a later event already has."""

    account: str
    plan: str | None
    plan_expires_at: UtcTime | None = None
    billing_anchor: UtcTime | None = None
    addons: dict[str, int] | None = None
    as_of: UtcTime


Standing = Literal["unstarted", "paid", "past_due", "stopped", "ended"]
"""A subscription never returns to `unstarted`, and never leaves `ended`."""

LIVE: tuple[Standing, ...] = ("paid", "past_due")


class Item(Output):
    """One price on a subscription, and what the policy sells at it."""

    price: str
    quantity: int
    plan: str | None = None
    addon: str | None = None

    @classmethod
    def sold(cls, names: Sequence[str], quantity: int, policy: Policy, key: str) -> Self:
        """`names` are the price's id and then any others, and `key` is the biller's list in the policy."""
        plan, addon = sold_at(names, policy.plans, key), sold_at(names, policy.addons, key)
        return cls(price=names[0], quantity=quantity, plan=plan, addon=addon)


def sold_at(names: Iterable[str], offers: Mapping[str, object], key: str) -> str | None:
    """The last of the policy's plans, add-ons or packs whose list `key` has one of a price's names."""
    wanted = set(names)
    return next((name for name in reversed(list(offers)) if wanted & set(getattr(offers[name], key))), None)


def best_plan(items: Iterable[Item], policy: Policy) -> str | None:
    bought = {item.plan for item in items}
    return next((plan for plan in reversed(policy.plans) if plan in bought), None)


class Subscription(Output):
    id: str
    payer: Payer
    status: str
    """In the biller's own word."""
    standing: Standing
    prices: list[str]
    plan: str | None
    """None if the policy has none of the prices."""
    items: list[Item] | None = None
    """None if it was stored without them."""
    started_at: UtcTime | None = None
    period_start: UtcTime | None
    period_end: UtcTime | None = None
    cancel_at: UtcTime | None
    ended_at: UtcTime | None = None
    anchor: UtcTime | None
    cycle_months: int | None = None
    """Set if the anchor is inferred, so that one a whole number of cycles away would do as well."""
    on_trial: bool = False
    collection_paused: bool = False
    written_off: bool = False
    """It has stopped or ended because the biller gave up collecting."""
    invoice: str | None = None
    """Its latest."""

    @property
    def is_live(self) -> bool:
        return self.standing in LIVE

    @property
    def addons(self) -> dict[str, int] | None:
        if self.items is None:
            return None
        quantities: Counter[str] = Counter()
        for item in self.items:
            if item.addon and item.quantity:
                quantities[item.addon] += item.quantity
        return {addon: min(quantity, MAX_AMOUNT) for addon, quantity in sorted(quantities.items())}

    @property
    def is_in_policy(self) -> bool:
        """It has a plan, or nothing but add-ons."""
        return bool(self.plan or (self.items and all(item.addon for item in self.items)))

    def keeping_the_terms_of(self, earlier: "Subscription") -> "Subscription":
        """A price that has left the policy goes on buying what it did."""
        known = {item.price: item for item in earlier.items or ()}
        items = self.items and [
            known[item.price].model_copy(update={"quantity": item.quantity})
            if item.price in known and not (item.plan or item.addon)
            else item
            for item in self.items
        ]
        keeps_plan = self.prices == earlier.prices or any(item.plan == earlier.plan for item in items or ())
        plan = self.plan or (earlier.plan if keeps_plan else None)
        return self.model_copy(update={"plan": plan, "items": items})


class SubscriptionSeen(Output):
    subscription: Subscription
    as_of: UtcTime
    fetched: bool = False
    """Read from the biller's API by a request that began at `as_of`."""
    before: Subscription | None = None
    """What the event says that it replaced, which orders events that share a time."""
    as_sent: "SubscriptionSeen | None" = Field(default=None, exclude=True)
    """What the event that led to the fetch said, which dates a change as the fetch cannot."""


class CheckedOut(Output):
    """Ties a customer, and the subscription if one was started, to an account."""

    account: str
    customer: str | None = None
    subscription: str | None = None
    opens: bool = True
    """False if the name might be another sale's reference, and so must not open an account by itself."""


class Invoiced(Output):
    """What an invoice is for and what paid it, since refunds and disputes name only the payment."""

    invoice: str
    subscription: str | None = None
    payment: str | None = None


class InvoicePaid(Output):
    subscription: str
    invoice: str
    as_of: UtcTime


class FirstPaymentBounced(Output):
    """The biller goes on calling the subscription active. It is past due until an invoice is paid."""

    subscription: str
    as_of: UtcTime


class PackBought(Output):
    payment: str
    payer: Payer
    pack: str
    quantity: int = 1
    price: int | None = None
    invoice: str | None = None
    """Money that goes back on any payment of this invoice counts against the pack too."""


class UnknownPurchase(Output):
    """A price that no pack has. The event's other facts are applied, and it waits for the policy."""

    price: str


ReversalKind = Literal["refunds", "failed_refund", "dispute", "adjustment", "annulled", "recovered"]


class PaymentReversed(Output):
    """Money went back to the payer. Of facts with the same `kind` and `id`, the latest counts.

    refunds        the total so far
    failed_refund  comes off a total that is not newer than it
    dispute        an amount of its own, which is 0 once the dispute is won
    adjustment     an amount of its own, of any other sort
    annulled       an adjustment that no longer stands
    recovered      money that came back to the seller; it may be the same money as an `annulled`
    """

    payment: str
    kind: ReversalKind = "refunds"
    id: str = ""
    amount: int = 1
    out_of: int | None = 1
    """None: the purchase's price."""
    as_of: UtcTime


class DisputeClosed(Output):
    """Only tells the seller. What a dispute takes back of a pack is a `PaymentReversed`."""

    id: str
    payment: str
    lost: bool
    amount: int
    as_of: UtcTime


Fact = (
    PlanSet
    | SubscriptionSeen
    | CheckedOut
    | Invoiced
    | InvoicePaid
    | FirstPaymentBounced
    | PackBought
    | UnknownPurchase
    | PaymentReversed
    | DisputeClosed
)
