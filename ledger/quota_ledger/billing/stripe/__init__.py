"""Stripe: subscriptions, payments, meters, and comparing them with the ledger."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, SecretStr

from quota_ledger.billing.biller import Biller, Provider, trimmed

if TYPE_CHECKING:
    from stripe import StripeClient


class Settings(BaseModel):
    stripe_webhook_secret: SecretStr | None = None
    stripe_api_key: SecretStr | None = None
    stripe_api_base: str | None = None


def api_client(settings: Any, clients: AsyncExitStack) -> "StripeClient | None":
    """None without an API key. Stripe's library takes a second to load, so it waits for one."""
    if not (key := trimmed(settings.stripe_api_key)):
        return None
    from quota_ledger.billing.stripe.api import connect

    return connect(key, settings.stripe_api_base, clients)


def _connect(secret: str, settings: Settings, clients: AsyncExitStack) -> Provider:
    from quota_ledger.billing.stripe.provider import Stripe

    mode = trimmed(settings.stripe_api_key).partition("_")[2].partition("_")[0]
    return Stripe(secret, api_client(settings, clients), is_live={"live": True, "test": False}.get(mode))


BILLER = Biller(
    name="stripe",
    summary="Stripe's subscriptions, checkouts, payments, invoices, refunds and disputes.",
    signed_with=("Stripe-Signature",),
    settings=Settings,
    connect=_connect,
)
