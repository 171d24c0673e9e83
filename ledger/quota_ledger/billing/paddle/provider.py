"""Checks and sorts Paddle's events."""

import re
import time
from datetime import datetime

from quota_ledger.billing import facts
from quota_ledger.billing.biller import Delivery, Incoming
from quota_ledger.billing.customers import Customers
from quota_ledger.billing.paddle.entities import Adjustment, Envelope, Event, Subscription, Transaction
from quota_ledger.billing.signatures import TOLERANCE_SECONDS, is_signed, mismatch, out_of_date, parts_of
from quota_ledger.policy import Policy

_PAYMENTS = ("transaction.paid", "transaction.completed")


class Paddle:
    customers = Customers("paddle")

    def __init__(self, secret: str) -> None:
        self._secret = secret

    def verify(self, delivery: Delivery) -> None:
        parts = parts_of(given := delivery.headers.get("paddle-signature", ""), ";")
        sent_at = ",".join(parts["ts"])
        is_a_time = re.fullmatch("[0-9]{1,12}", sent_at)
        if not (is_a_time and is_signed(f"{sent_at}:".encode() + delivery.body, self._secret, parts["h1"])):
            raise mismatch("Paddle-Signature", given)
        if abs(time.time() - int(sent_at)) >= TOLERANCE_SECONDS:
            raise out_of_date("Paddle-Signature")

    def identify(self, delivery: Delivery) -> Incoming | None:
        event = Envelope.model_validate_json(delivery.body)
        is_used = (
            event.event_type.startswith(("subscription.", "adjustment.")) or event.event_type in _PAYMENTS
        )
        return Incoming(event.event_id, event.event_type, delivery.body) if is_used else None

    async def read(self, body: bytes, policy: Policy, started_at: datetime) -> list[facts.Fact]:
        type = Envelope.model_validate_json(body).event_type
        if type in _PAYMENTS:
            return Event[Transaction].model_validate_json(body).data.as_facts(policy)
        if type.startswith("adjustment."):
            adjusted = Event[Adjustment].model_validate_json(body)
            return adjusted.data.as_facts(adjusted.occurred_at)
        changed = Event[Subscription].model_validate_json(body)
        return [facts.SubscriptionSeen(subscription=changed.data.as_fact(policy), as_of=changed.occurred_at)]
