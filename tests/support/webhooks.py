"""Billers' objects and events, and signed deliveries of them."""

import json
from datetime import UTC, datetime
from uuid import uuid4

import stripe
from standardwebhooks import Webhook

STRIPE_SECRET = "whsec_made_up_for_the_tests"
STANDARD_SECRET = "whsec_bWFkZS11cC1mb3ItdGhlLXRlc3RzLW9ubHk="
SECRETS = {"stripe_webhook_secret": STRIPE_SECRET, "standard_webhook_secret": STANDARD_SECRET}

DAY = 86400
NOON = int(datetime(2026, 6, 15, 12, tzinfo=UTC).timestamp())  # where the `clock` fixture starts


def item(price, start=NOON, days=30):
    period = {"current_period_start": start, "current_period_end": start + days * DAY}
    return {"object": "subscription_item", "price": {"id": price, "lookup_key": None}, **period}


def subscription(
    status="active", price="price_pro", *, id="sub_1", account="acme", customer="cus_1", start=NOON, **fields
):
    return {
        "id": id,
        "object": "subscription",
        "status": status,
        "customer": customer,
        "metadata": {"quota_account": account} if account else {},
        "billing_cycle_anchor": NOON,
        "cancel_at": None,
        "cancel_at_period_end": False,
        "items": {"object": "list", "data": [item(price, start)], "has_more": False},
        **fields,
    }


def checkout(pack=None, *, account="acme", payment="pi_1", **fields):
    return {
        "id": f"cs_for_{payment}",
        "object": "checkout.session",
        "client_reference_id": account,
        "customer": "cus_1",
        "metadata": {"quota_pack": pack} if pack else {},
        "payment_intent": payment,
        "payment_status": "paid",
        "amount_total": 1000,
        **fields,
    }


def stripe_event(type, object, at=NOON, previous=None):
    data = {"object": object, **({"previous_attributes": previous} if previous else {})}
    return {"id": f"evt_{uuid4().hex}", "object": "event", "type": type, "created": at, "data": data}


def subscription_event(change, subscription, at=NOON, previous=None):
    return stripe_event(f"customer.subscription.{change}", subscription, at, previous)


def standard_event(type, at=NOON, **data):
    timestamp = datetime.fromtimestamp(at, UTC).isoformat()
    return {"id": f"msg_{uuid4().hex}", "type": type, "timestamp": timestamp, "data": data}


def from_stripe(event, secret=STRIPE_SECRET, signed_at=None):
    """Keyword arguments for an httpx client's `post`. The event may be text."""
    body = event if isinstance(event, str) else json.dumps(event)
    signature = stripe.WebhookSignature.generate_signature_header(body, secret, signed_at)
    return {"url": "/v1/webhooks/stripe", "content": body, "headers": {"stripe-signature": signature}}


def from_standard(event, secret=STANDARD_SECRET, signed_at=None):
    body, id = (event, "msg_text") if isinstance(event, str) else (json.dumps(event), event["id"])
    moment = datetime.fromtimestamp(signed_at, UTC) if signed_at else datetime.now(UTC)
    headers = {
        "webhook-id": id,
        "webhook-timestamp": str(int(moment.timestamp())),
        "webhook-signature": Webhook(secret).sign(id, moment, body),
    }
    return {"url": "/v1/webhooks/standard", "content": body, "headers": headers}


async def deliver(api, *events):
    """Posts each event to its biller's route, and gives the last receipt."""
    for event in events:
        response = await api.post(**(from_stripe if "created" in event else from_standard)(event))
        assert response.status_code == 200, response.text
    return response.json()
