"""Subscriptions as the first release stores them. Its instances share these rows during an upgrade.

It calls the customer `stripe_customer`, drops the fields that it does not know, and keeps `arrears` in
place of a history.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic_core import to_json

from quota_ledger.billing.facts import SubscriptionSeen
from quota_ledger.billing.subscriptions.history import Sighting


def read(stored: Mapping[str, Any]) -> SubscriptionSeen:
    return SubscriptionSeen(**_with_payers_key_copied(stored, "stripe_customer", "customer"))


def written(seen: SubscriptionSeen) -> str:
    return to_json(_with_payers_key_copied(seen.model_dump(), "customer", "stripe_customer")).decode()


def arrears(unpaid_since: datetime | None) -> str:
    """It counts the grace from the earliest key."""
    return to_json({"seen_unpaid_at": {unpaid_since: unpaid_since} if unpaid_since else {}}).decode()


def sightings(latest: SubscriptionSeen, arrears: Mapping[str, Any]) -> list[Sighting]:
    """As much of a history as a row that it wrote can give."""
    if not latest.subscription.is_live:
        return []
    unpaid_at = (
        arrears.get("seen_unpaid_at", {}).values() if latest.subscription.standing == "past_due" else ()
    )
    times = [latest.as_of, *map(datetime.fromisoformat, unpaid_at)]
    return [Sighting.of(latest.subscription, at) for at in times]


def _with_payers_key_copied(seen: Mapping[str, Any], source: str, target: str) -> dict[str, Any]:
    return dict(seen) | {
        name: part | {"payer": part["payer"] | {target: part["payer"].get(source)}}
        for name in ("subscription", "before")
        if (part := seen.get(name))
    }
