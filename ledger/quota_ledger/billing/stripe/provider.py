"""Checks Stripe's events, and turns each into facts."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import stripe
from pydantic import ValidationError

from quota_ledger.billing import facts
from quota_ledger.billing.applying import mend, starting_point
from quota_ledger.billing.biller import Delivery, Incoming
from quota_ledger.billing.signatures import TOLERANCE_SECONDS, mismatch, out_of_date
from quota_ledger.billing.stripe import objects
from quota_ledger.billing.stripe.api import Json, fetch_invoice_id, fetch_subscription, or_later, patiently
from quota_ledger.billing.stripe.customers import CUSTOMERS
from quota_ledger.billing.stripe.objects import Event
from quota_ledger.client import AsyncLedger
from quota_ledger.db.retries import GiveUp
from quota_ledger.policy import Policy
from quota_ledger.values import invalid_request

Object = TypeVar("Object")

_THIN = "v1."


class Stripe:
    customers = CUSTOMERS

    def __init__(self, secret: str, api: stripe.StripeClient | None, *, is_live: bool | None) -> None:
        """`is_live` is the API key's mode."""
        self._secret = secret
        self._api = api
        self._is_live = is_live

    def verify(self, delivery: Delivery) -> None:
        given = delivery.headers.get("stripe-signature")
        if not self._is_signed(delivery.body, given, within_seconds=TOLERANCE_SECONDS):
            is_late = self._is_signed(delivery.body, given, within_seconds=None)
            raise out_of_date("Stripe-Signature") if is_late else mismatch("Stripe-Signature", given)

    def _is_signed(self, body: bytes, header: str | None, within_seconds: int | None) -> bool:
        # The library's own message may describe the secret. The last two are for what is not text.
        with suppress(stripe.SignatureVerificationError, ValueError, TypeError):
            return bool(stripe.WebhookSignature.verify_header(body, header, self._secret, within_seconds))
        return False

    def identify(self, delivery: Delivery) -> Incoming | None:
        event = objects.Envelope.model_validate_json(delivery.body)
        if _reader_of(event.type.removeprefix(_THIN)) is None or _says_nothing(event.type, delivery.body):
            return None
        return Incoming(event.id, event.type, delivery.body)

    async def read(self, body: bytes, policy: Policy, started_at: datetime) -> list[facts.Fact]:
        event = objects.Envelope.model_validate_json(body)
        if event.account:
            raise GiveUp(f"It comes from the connected account {event.account!r}, and not from your own.")
        if None not in (self._is_live, event.livemode) and self._is_live != event.livemode:
            modes = ("live", "test") if event.livemode else ("test", "live")
            raise GiveUp(f"The event is in {modes[0]} mode, and the API key in {modes[1]} mode.")
        if (reader := _reader_of(event.type)) is None:
            raise GiveUp("It is a thin event, with no object in it. Have Stripe send snapshot events.")
        return await reader(_Reading(body, policy, started_at, self._api))


class _Reading(NamedTuple):
    body: bytes
    policy: Policy
    started_at: datetime
    api: stripe.StripeClient | None

    def parsed(self, model: type[Object]) -> tuple[Object, datetime]:
        """The event's object, and its time."""
        event = Event[model].model_validate_json(self.body)  # type: ignore[valid-type]
        return event.data.object, event.created


async def refresh_subscription(
    ledger: AsyncLedger, api: stripe.StripeClient, id: str, *, cause: str
) -> str | None:
    """Fetches a subscription and applies it as its webhook would have. Returns its account.

    Raises:
        RetryLater, GiveUp: with the reason for which that webhook would have waited or failed.
    """
    policy, started_at = await starting_point(ledger)
    with or_later(id):
        fetched = await patiently(lambda: fetch_subscription(api, id))
    seen, collection = as_fetched(fetched, policy, started_at)
    return await mend(ledger, policy, CUSTOMERS, [*collection, seen], cause=cause)


def as_fetched(
    fetched: Json, policy: Policy, started_at: datetime
) -> tuple[facts.SubscriptionSeen, list[facts.InvoicePaid | facts.FirstPaymentBounced]]:
    """The subscription, and what its latest invoice adds."""
    try:
        subscription = objects.Subscription.model_validate(fetched).as_fact(policy)
        expanded = fetched.get("latest_invoice")
        invoice = objects.Invoice.model_validate(expanded) if isinstance(expanded, dict) else None
    except ValidationError as error:
        raise GiveUp(f"Malformed, as fetched: {invalid_request(error.errors())}") from None
    seen = facts.SubscriptionSeen(subscription=subscription, as_of=started_at, fetched=True)
    return seen, invoice.collection(subscription.id, started_at) if invoice else []


async def invoice_behind(api: stripe.StripeClient, payment: str) -> list[facts.Invoiced]:
    """Leads from a payment intent to the subscription or the pack that its invoice was for."""
    if (id := await fetch_invoice_id(api, payment)) is None:
        return []
    invoice = objects.Invoice.model_validate((await api.v1.invoices.retrieve_async(id)).to_dict())
    return [invoice.link().model_copy(update={"payment": payment})]


async def _subscription(reading: _Reading) -> list[facts.Fact]:
    if reading.api is None:
        return [_as_sent(reading)]
    as_sent = None
    with suppress(ValidationError, GiveUp):  # it only dates what the fetch finds
        as_sent = _as_sent(reading)
    return await _fetched(reading, reading.parsed(objects.Identified)[0].id, as_sent)


def _as_sent(reading: _Reading) -> facts.SubscriptionSeen:
    subscription, at = reading.parsed(objects.Subscription)
    data, before = Event[dict[str, Any]].model_validate_json(reading.body).data, None
    if data.previous_attributes:
        with suppress(ValidationError, GiveUp):  # the event means the same without it
            before = objects.Subscription.model_validate(data.object | data.previous_attributes).as_fact(
                reading.policy
            )
    return facts.SubscriptionSeen(subscription=subscription.as_fact(reading.policy), as_of=at, before=before)


async def _fetched(
    reading: _Reading, id: str | None, as_sent: facts.SubscriptionSeen | None = None
) -> list[facts.Fact]:
    if reading.api is None or id is None:
        return []
    with or_later(id):
        fetched = await fetch_subscription(reading.api, id)
    seen, collection = as_fetched(fetched, reading.policy, reading.started_at)
    return [*collection, seen.model_copy(update={"as_sent": as_sent})]


async def _checkout(reading: _Reading) -> list[facts.Fact]:
    checkout, _ = reading.parsed(objects.Checkout)
    return [*checkout.as_facts(), *await _fetched(reading, checkout.subscription)]


async def _failed_checkout(reading: _Reading) -> list[facts.Fact]:
    checkout, at = reading.parsed(objects.Checkout)
    return (
        [facts.FirstPaymentBounced(subscription=checkout.subscription, as_of=at)]
        if checkout.subscription
        else []
    )


async def _payment(reading: _Reading) -> list[facts.Fact]:
    return reading.parsed(objects.PaymentIntent)[0].as_facts()


async def _invoice(reading: _Reading) -> list[facts.Fact]:
    invoice, at = reading.parsed(objects.Invoice)
    link = invoice.link()
    return [link, *invoice.collection(link.subscription, at)] if link.subscription else []


async def _invoice_payment(reading: _Reading) -> list[facts.Fact]:
    paid, _ = reading.parsed(objects.InvoicePayment)
    return [facts.Invoiced(invoice=paid.invoice, payment=paid.payment.payment_intent)]


async def _refunds(reading: _Reading) -> list[facts.Fact]:
    charge, at = reading.parsed(objects.Charge)
    if (payment := charge.payment_intent) is None:
        return []
    links = (
        [facts.Invoiced(invoice=charge.invoice, payment=payment)]
        if charge.invoice
        else await _links(reading, payment)
    )
    return [
        *links,
        facts.PaymentReversed(payment=payment, amount=charge.amount_refunded, out_of=charge.amount, as_of=at),
    ]


async def _failed_refund(reading: _Reading) -> list[facts.Fact]:
    refund, at = reading.parsed(objects.Movement)
    return refund.as_failed_refund(refund.payment_intent, at) if refund.payment_intent else []


async def _closed_dispute(reading: _Reading) -> list[facts.Fact]:
    dispute, at = reading.parsed(objects.Movement)
    if (payment := dispute.payment_intent) is None:
        return []
    return [*await _links(reading, payment), *dispute.as_closed_dispute(payment, at)]


async def _links(reading: _Reading, payment: str) -> list[facts.Invoiced]:
    with or_later(payment):
        return await invoice_behind(reading.api, payment) if reading.api else []


_Reader = Callable[[_Reading], Awaitable[list[facts.Fact]]]
_READERS: dict[str, _Reader] = {
    "checkout.session.completed": _checkout,
    "checkout.session.async_payment_succeeded": _checkout,
    "checkout.session.async_payment_failed": _failed_checkout,
    "payment_intent.succeeded": _payment,
    "invoice.paid": _invoice,
    "invoice.payment_succeeded": _invoice,
    "invoice.voided": _invoice,
    "invoice_payment.paid": _invoice_payment,
    "charge.refunded": _refunds,
    "refund.failed": _failed_refund,
    "refund.updated": _failed_refund,
    "charge.refund.updated": _failed_refund,
    "charge.dispute.closed": _closed_dispute,
}


def _reader_of(type: str) -> _Reader | None:
    return _subscription if type.startswith("customer.subscription.") else _READERS.get(type)


def _says_nothing(type: str, body: bytes) -> bool:
    """Most payments buy no pack, and most news of a refund is that it went well. Neither is worth storing."""
    with suppress(ValidationError):  # it is stored, and then reported as malformed
        if type == "payment_intent.succeeded":
            return not Event[objects.Owned].model_validate_json(body).data.object.metadata.quota_pack
        if type.endswith("refund.updated") and not type.startswith(_THIN):
            return not Event[objects.Movement].model_validate_json(body).data.object.is_a_failed_refund
    return False
