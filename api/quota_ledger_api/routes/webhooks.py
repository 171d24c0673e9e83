"""Events from billers. They carry a signature, and no API key."""

from typing import Any

from starlette.requests import Request

from quota_ledger import errors
from quota_ledger.billing.inbox import Receipt
from quota_ledger_api.http.problems import documented
from quota_ledger_api.http.routing import Open, RawBody, api_router
from quota_ledger_api.service import Service

router = api_router("Webhooks", "/v1/webhooks")

_RESPONSES = documented(errors.BadSignature, errors.NotFound, errors.BodyTooLarge, errors.Unavailable)


def _signed_with(*headers: str) -> dict[str, Any]:
    return {
        "parameters": [
            {"name": name, "in": "header", "required": True, "schema": {"type": "string"}} for name in headers
        ],
        "requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}},
    }


@router.post("/stripe", responses=_RESPONSES, openapi_extra=_signed_with("Stripe-Signature"))
async def receive_stripe_event(service: Open, request: Request, raw_body: RawBody) -> Receipt:
    """Subscriptions, checkouts, refunds and disputes. On once QUOTA_LEDGER_STRIPE_WEBHOOK_SECRET is set."""
    return await _receive(service, "stripe", request, raw_body)


@router.post(
    "/standard",
    responses=_RESPONSES,
    openapi_extra=_signed_with("webhook-id", "webhook-timestamp", "webhook-signature"),
)
async def receive_standard_event(service: Open, request: Request, raw_body: RawBody) -> Receipt:
    """`plan.changed`, `pack.purchased` and `pack.refunded` from any other biller, as Standard Webhooks.

    On once QUOTA_LEDGER_STANDARD_WEBHOOK_SECRET is set.
    """
    return await _receive(service, "standard", request, raw_body)


async def _receive(service: Service, name: str, request: Request, body: bytes) -> Receipt:
    inbox = service.payments.inbox
    if (provider := inbox.providers.get(name)) is None:
        raise errors.NotFound(f"This route is off: QUOTA_LEDGER_{name.upper()}_WEBHOOK_SECRET is not set.")
    return await inbox.receive(provider, body, request.headers)
