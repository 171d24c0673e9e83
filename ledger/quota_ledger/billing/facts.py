"""The ledger's own billing events, and the provider that makes them out of a biller's.

Applying a fact twice, or facts in any order, ends in the same state, so a provider keeps no memory.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, Protocol

from quota_ledger.policy import Policy
from quota_ledger.values import Output, UtcTime


class Payer(Output):
    """The account if the event names it, else the customer that an account may be linked to."""

    account: str | None = None
    stripe_customer: str | None = None


class PlanSet(Output):
    """Sets the account's direct plan, unless a later event already has."""

    account: str
    plan: str | None
    plan_expires_at: UtcTime | None = None
    billing_anchor: UtcTime | None = None
    as_of: UtcTime


Standing = Literal["unstarted", "paid", "past_due", "stopped", "ended"]
"""A subscription never returns to `unstarted`, and never leaves `ended`."""


class Subscription(Output):
    id: str
    payer: Payer
    status: str
    """In the biller's own word."""
    standing: Standing
    prices: list[str]
    plan: str | None
    """None if the policy has none of the prices."""
    period_start: UtcTime | None
    cancel_at: UtcTime | None
    anchor: UtcTime | None

    @property
    def gives_plan(self) -> bool:
        return self.standing in ("paid", "past_due")

    def keeping_the_plan_of(self, earlier: "Subscription") -> "Subscription":
        """Those whose price has left the policy stay on their plan."""
        if self.plan is None and self.prices == earlier.prices:
            return self.model_copy(update={"plan": earlier.plan})
        return self

    def ends_at(self, grace: timedelta, unpaid_since: datetime | None = None) -> datetime | None:
        """When its plan ends. The end of a paid period is not such a time: news of a renewal may be late."""
        ends = [self.cancel_at]
        if self.standing == "past_due" and (since := unpaid_since or self.period_start):
            ends.append(since + grace)
        return min(filter(None, ends), default=None)


class SubscriptionSeen(Output):
    subscription: Subscription
    as_of: UtcTime
    fetched: bool = False
    """Read from the biller's API by a request that began at `as_of`."""
    before: Subscription | None = None
    """What the event says that it replaced, which orders events that share a time."""


class CheckedOut(Output):
    """Ties a customer, and the subscription if one was started, to an account."""

    account: str
    stripe_customer: str | None = None
    subscription: str | None = None


class PackBought(Output):
    payment: str
    payer: Payer
    pack: str
    price: int | None = None


class PaymentReversed(Output):
    """Money went back to the payer. Of facts with the same `kind` and `id`, the latest counts."""

    payment: str
    kind: Literal["refunds", "failed_refund", "dispute"] = "refunds"
    """`refunds` gives the total so far. A `failed_refund` comes off a total that is not newer than it."""
    id: str = ""
    amount: int = 1
    out_of: int | None = 1
    """None: the purchase's price."""
    as_of: UtcTime


Fact = PlanSet | SubscriptionSeen | CheckedOut | PackBought | PaymentReversed


class Provider(Protocol):
    name: str

    def verify(self, body: bytes, headers: Mapping[str, str]) -> None:
        """Raises `BadSignature` unless the biller signed these bytes just now."""

    def identify(self, body: bytes, headers: Mapping[str, str]) -> tuple[str, str] | None:
        """The event's id and type, or None if we have no use for it. May raise `ValidationError`."""

    async def read(self, body: bytes, policy: Policy, started_at: datetime) -> Sequence[Fact]:
        """What the event means. `started_at` is the `as_of` for anything that this fetches.

        Raises:
            ValidationError, GiveUp: the event is malformed.
            RetryLater: it cannot be read yet.
        """
