"""A subscription as the ledger holds it, and what all of an account's give it together."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

from quota_ledger.billing.facts import Subscription, SubscriptionSeen
from quota_ledger.billing.subscriptions import first_release
from quota_ledger.billing.subscriptions.history import (
    Entitlement,
    History,
    Sighting,
    entitlement,
    still_paid_for,
)
from quota_ledger.db.calls import Row
from quota_ledger.ledger.accounts import AddonClaim
from quota_ledger.policy import Policy

WITH_HISTORY = """
SELECT s.*, h.history, h.seen_at
  FROM quota.subscriptions s LEFT JOIN quota.subscription_histories h USING (provider, id)
"""


@dataclass(frozen=True)
class Known:
    provider: str
    latest: SubscriptionSeen
    seen_at: datetime
    """When `latest` was so, on the same clock as the history."""
    history: History
    policy: Policy

    @classmethod
    def from_row(cls, row: Row, policy: Policy) -> Self:
        """Takes a row of `WITH_HISTORY` that has a `latest`."""
        latest, history = first_release.read(row["latest"]), History(**row["history"] or {})
        if latest.subscription.items is not None:
            return cls(row["provider"], latest, row["seen_at"], history, policy)
        history = history.including(first_release.sightings(latest, row["arrears"]))
        return cls(row["provider"], latest, latest.as_of, history, policy)

    @property
    def subscription(self) -> Subscription:
        return self.latest.subscription

    @property
    def key(self) -> tuple[str, str]:
        return self.provider, self.subscription.id

    @cached_property
    def sighting(self) -> Sighting:
        return Sighting.of(self.subscription, self.seen_at)

    @cached_property
    def entitlement(self) -> Entitlement:
        if not self.subscription.is_live:
            terms = still_paid_for(self.history) if self.subscription.written_off else []
            return Entitlement(terms, self.sighting, is_unpaid=self.subscription.written_off)
        return entitlement(self.sighting, self.subscription.cancel_at, self.history, self.policy)

    @property
    def ends_at(self) -> datetime | None:
        """When it stopped giving anything, or will."""
        if self.entitlement.terms:
            return self.entitlement.terms[0].ends_at
        return min(filter(None, (self.subscription.ended_at, self.subscription.cancel_at, self.seen_at)))


class Claims(NamedTuple):
    ends_by_plan: dict[str, datetime | None]
    addons: list[AddonClaim]


def claims_of(subscriptions: Iterable[Known]) -> Claims:
    """Plans compete, and add-ons add up."""
    claims = Claims({}, [])
    for known in subscriptions:
        for plan, addons, ends_at in known.entitlement.terms:
            claims.addons.extend(AddonClaim(addon, quantity, ends_at) for addon, quantity in addons.items())
            if plan:
                other = claims.ends_by_plan.get(plan, ends_at)
                claims.ends_by_plan[plan] = max(ends_at, other) if ends_at and other else None
    return claims
