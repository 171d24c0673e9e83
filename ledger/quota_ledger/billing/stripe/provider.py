"""Stripe: subscriptions, checkouts, refunds and disputes."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import stripe
from pydantic import ValidationError

from quota_ledger.billing import facts
from quota_ledger.billing.applying import apply, applying, starting_point
from quota_ledger.billing.stripe import objects
from quota_ledger.billing.stripe.objects import Event
from quota_ledger.client import AsyncLedger
from quota_ledger.db.retries import GiveUp, RetryLater
from quota_ledger.errors import BadSignature
from quota_ledger.policy import Policy
from quota_ledger.values import invalid_request

_SUBSCRIPTION = "customer.subscription."
_CHECKOUTS = ("checkout.session.completed", "checkout.session.async_payment_succeeded")
_REVERSALS = ("charge.refunded", "refund.failed", "charge.dispute.closed")


class Stripe:
    name = "stripe"

    def __init__(self, secret: str, api: stripe.StripeClient | None) -> None:
        self._secret = secret
        self._api = api

    def verify(self, body: bytes, headers: Mapping[str, str]) -> None:
        signature = headers.get("stripe-signature")
        try:
            stripe.WebhookSignature.verify_header(
                body, signature, self._secret, stripe.Webhook.DEFAULT_TOLERANCE
            )
        except (
            stripe.SignatureVerificationError,
            ValueError,
            TypeError,
        ):  # the last two: bytes that are not text
            # The library's own message may describe the secret.
            raise BadSignature(
                "Stripe-Signature: is missing, is over 5 minutes old, or does not match this body and secret."
            ) from None

    def identify(self, body: bytes, headers: Mapping[str, str]) -> tuple[str, str] | None:
        event = objects.Envelope.model_validate_json(body)
        is_used = event.type.startswith(_SUBSCRIPTION) or event.type in (*_CHECKOUTS, *_REVERSALS)
        return (event.id, event.type) if is_used else None

    async def read(self, body: bytes, policy: Policy, started_at: datetime) -> list[facts.Fact]:
        type = objects.Envelope.model_validate_json(body).type
        if type in _REVERSALS:
            return _reversals(type, body)
        if type in _CHECKOUTS:
            checkout = Event[objects.Checkout].model_validate_json(body).data.object
            news = _purchases(checkout)
            if self._api and checkout.subscription:
                news.append(await _fetch(self._api, checkout.subscription, policy, started_at))
            return news
        if self._api:
            id = Event[objects.Identified].model_validate_json(body).data.object.id
            return [await _fetch(self._api, id, policy, started_at)]
        return [_as_sent(body, policy)]


async def refresh_subscription(
    ledger: AsyncLedger, api: stripe.StripeClient, id: str, *, cause: str
) -> str | None:
    """Fetches a subscription and applies it as its webhook would have. Returns its account.

    Raises:
        RetryLater, GiveUp: with the reason for which that webhook would have waited or failed.
    """
    policy, started_at = await starting_point(ledger)
    seen = await _fetch(api, id, policy, started_at)
    async with applying(ledger, policy, Stripe.name, cause) as transaction:
        return await apply(transaction, [seen])


async def _fetch(api: stripe.StripeClient, id: str, policy: Policy, started_at: datetime) -> facts.Fact:
    try:
        answer = await api.v1.subscriptions.retrieve_async(id)
    except stripe.StripeError as error:
        # Not Stripe's message, which quotes part of a wrong key.
        outcome = f"it answered {error.http_status}" if error.http_status else "it did not answer"
        raise RetryLater(f"Could not fetch {id!r} from Stripe: {outcome}.") from None
    try:
        subscription = objects.Subscription.model_validate(answer.to_dict()).as_fact(policy)
    except ValidationError as error:
        raise GiveUp(f"Malformed, as fetched: {invalid_request(error.errors())}") from None
    return facts.SubscriptionSeen(subscription=subscription, as_of=started_at, fetched=True)


def _as_sent(body: bytes, policy: Policy) -> facts.Fact:
    event = Event[objects.Subscription].model_validate_json(body)
    before = None
    if previous := event.data.previous_attributes:
        current = Event[dict[str, Any]].model_validate_json(body).data.object
        with suppress(ValidationError, GiveUp):  # it only breaks ties
            before = objects.Subscription.model_validate(current | previous).as_fact(policy)
    subscription = event.data.object.as_fact(policy)
    return facts.SubscriptionSeen(subscription=subscription, as_of=event.created, before=before)


def _purchases(checkout: objects.Checkout) -> list[facts.Fact]:
    account = checkout.metadata.quota_account or checkout.client_reference_id
    customer, pack = checkout.customer, checkout.metadata.quota_pack
    news: list[facts.Fact] = []
    if pack and checkout.payment_status in ("paid", "no_payment_required"):
        payer = facts.Payer(account=account, stripe_customer=customer)
        payment = checkout.payment_intent or checkout.id  # refunds and disputes name only the first
        news.append(facts.PackBought(payment=payment, payer=payer, pack=pack, price=checkout.amount_total))
    if account:
        news.append(
            facts.CheckedOut(account=account, stripe_customer=customer, subscription=checkout.subscription)
        )
    return news


def _reversals(type: str, body: bytes) -> list[facts.Fact]:
    terms: dict[str, Any]
    if type == "charge.refunded":
        refunded = Event[objects.Charge].model_validate_json(body)
        charge, as_of = refunded.data.object, refunded.created
        payment, terms = charge.payment_intent, {"amount": charge.amount_refunded, "out_of": charge.amount}
    else:
        moved = Event[objects.Movement].model_validate_json(body)
        movement, as_of = moved.data.object, moved.created
        payment, terms = movement.payment_intent, {"id": movement.id, "out_of": None}
        if type == "refund.failed":
            terms.update(kind="failed_refund", amount=movement.amount)
        else:
            terms.update(kind="dispute", amount=movement.amount if movement.status == "lost" else 0)
    return [facts.PaymentReversed(payment=payment, as_of=as_of, **terms)] if payment else []
