"""Billers' objects and events, and signed deliveries of them."""

import hmac
import json
import time
from datetime import UTC, datetime
from uuid import uuid4

import stripe
from standardwebhooks import Webhook

STRIPE_SECRET = "whsec_made_up_for_the_tests"
STANDARD_SECRET = "whsec_bWFkZS11cC1mb3ItdGhlLXRlc3RzLW9ubHk="
PADDLE_SECRET = "pdl_ntfset_made_up_for_the_tests"
MERCADO_PAGO_SECRET = "made-up-for-the-tests"
SECRETS = {
    "stripe_webhook_secret": STRIPE_SECRET,
    "standard_webhook_secret": STANDARD_SECRET,
    "paddle_webhook_secret": PADDLE_SECRET,
}

DAY = 86400
NOON = int(datetime(2026, 6, 15, 12, tzinfo=UTC).timestamp())  # where the `clock` fixture starts


def item(price, start=NOON, days=30, **fields):
    period = {"current_period_start": start, "current_period_end": start + days * DAY}
    return {"object": "subscription_item", "price": {"id": price, "lookup_key": None}, **period, **fields}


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
        "created": NOON,
        "status": "complete",
        "client_reference_id": account,
        "customer": "cus_1",
        "metadata": {"quota_pack": pack} if pack else {},
        "payment_intent": payment,
        "payment_status": "paid",
        "amount_total": 1000,
        **fields,
    }


def invoice(status, reason="subscription_create", *, id="in_1", subscription="sub_1", **fields):
    return {
        "id": id,
        "object": "invoice",
        "status": status,
        "billing_reason": reason,
        "amount_paid": 1000 if status == "paid" else 0,
        "parent": {"subscription_details": {"subscription": subscription}},
        **fields,
    }


def invoice_payment(invoice="in_1", payment="pi_1"):
    paid_with = {"type": "payment_intent", "payment_intent": payment}
    return {"id": f"inpay_{payment}", "object": "invoice_payment", "invoice": invoice, "payment": paid_with}


def payment_intent(pack=None, *, account="acme", id="pi_1", **fields):
    metadata = {
        name: value for name, value in {"quota_pack": pack, "quota_account": account}.items() if value
    }
    terms = {"created": NOON, "status": "succeeded", "customer": "cus_1", "amount": 1000}
    return {"id": id, "object": "payment_intent", "metadata": metadata, **terms, **fields}


def movement(kind, status, amount=1000, *, id=None, payment="pi_1", **fields):
    """A refund or a dispute."""
    terms = {"created": NOON, "status": status, "amount": amount, "payment_intent": payment}
    return {"id": id or f"{kind}_1", "object": kind, **terms, **fields}


def stripe_event(type, object, at=NOON, previous=None):
    data = {"object": object, **({"previous_attributes": previous} if previous else {})}
    return {"id": f"evt_{uuid4().hex}", "object": "event", "type": type, "created": at, "data": data}


def subscription_event(change, subscription, at=NOON, previous=None):
    return stripe_event(f"customer.subscription.{change}", subscription, at, previous)


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def paddle_subscription(
    status="active", items=None, *, id="sub_1", account="acme", start=NOON, end=NOON + 30 * DAY, **fields
):
    """`items` are quantities by price."""
    is_live = status not in ("paused", "canceled")
    return {
        "id": id,
        "status": status,
        "customer_id": "ctm_1",
        "custom_data": {"quota_account": account} if account else None,
        "started_at": iso(start),
        "first_billed_at": None if status == "trialing" else iso(start),
        "billing_cycle": {"interval": "month", "frequency": 1},
        "current_billing_period": {"starts_at": iso(start), "ends_at": iso(end)} if is_live else None,
        "scheduled_change": None,
        "items": [
            {"price": {"id": price}, "quantity": quantity, "status": "active", "recurring": True}
            for price, quantity in (items or {"pri_pro": 1}).items()
        ],
        **fields,
    }


def paddle_transaction(one_time, recurring=(), *, id="txn_1", account="acme", **fields):
    """`one_time` are quantities by price. Each line costs 1,000, and has the id `item_PRICE`."""
    quantities = dict.fromkeys(recurring, 1) | one_time
    monthly = {"interval": "month", "frequency": 1}
    lines = [
        {"id": f"item_{price}", "price_id": price, "quantity": quantity, "totals": {"total": "1000"}}
        for price, quantity in quantities.items()
    ]
    return {
        "id": id,
        "status": "completed",
        "origin": "web",
        "customer_id": "ctm_1",
        "custom_data": {"quota_account": account} if account else None,
        "items": [
            {"price": {"id": price, "billing_cycle": None if price in one_time else monthly}}
            for price in quantities
        ],
        "details": {"line_items": lines},
        **fields,
    }


def paddle_adjustment(action, amounts, status="approved", *, id="adj_1", transaction="txn_1", **fields):
    """`amounts` are by price."""
    return {
        "id": id,
        "action": action,
        "status": status,
        "transaction_id": transaction,
        "items": [{"item_id": f"item_{price}", "totals": {"total": str(n)}} for price, n in amounts.items()],
        "totals": {"total": str(sum(amounts.values()))},
        **fields,
    }


def paddle_event(type, data, at=NOON):
    return {"event_id": f"evt_{uuid4().hex}", "event_type": type, "occurred_at": iso(at), "data": data}


def mercado_pago_notification(id, type="payment"):
    return {"action": f"{type}.updated", "type": type, "request": uuid4().hex, "data": {"id": str(id)}}


def standard_event(type, at=NOON, **data):
    timestamp = datetime.fromtimestamp(at, UTC).isoformat()
    return {"id": f"msg_{uuid4().hex}", "type": type, "timestamp": timestamp, "data": data}


def retold(events, number):
    """The same story about another account, with ids of its own."""
    text = json.dumps(events)
    for prefix in ("acme", "evt_", "msg_", "sub_", "cus_", "pi_", "cs_", "in_", "dp_"):
        text = text.replace(f'"{prefix}', f'"{prefix}{number}')
    return json.loads(text)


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


def _hex_signature(secret, text):
    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()


def from_paddle(event, secret=PADDLE_SECRET, signed_at=None):
    body, moment = event if isinstance(event, str) else json.dumps(event), signed_at or int(time.time())
    signature = f"ts={moment};h1={_hex_signature(secret, f'{moment}:{body}')}"
    return {"url": "/v1/webhooks/paddle", "content": body, "headers": {"paddle-signature": signature}}


def from_mercado_pago(notification, secret=MERCADO_PAGO_SECRET):
    id, request, moment = notification["data"]["id"], notification["request"], NOON * 1000
    signature = _hex_signature(secret, f"id:{id};request-id:{request};ts:{moment};")
    return {
        "url": "/v1/webhooks/mercado-pago",
        "params": {"data.id": id, "type": notification["type"]},
        "content": json.dumps(notification),
        "headers": {"x-signature": f"ts={moment},v1={signature}", "x-request-id": request},
    }


_SIGNERS_BY_OWN_KEY = {
    "created": from_stripe,
    "occurred_at": from_paddle,
    "action": from_mercado_pago,
    "timestamp": from_standard,
}


async def deliver(api, *events):
    """Posts each event to its biller's route, and gives the last receipt."""
    for event in events:
        (sign,) = (sign for key, sign in _SIGNERS_BY_OWN_KEY.items() if key in event)
        response = await api.post(**sign(event))
        assert response.status_code == 200, response.text
    return response.json()
