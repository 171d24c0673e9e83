"""The billers and the receiver of events that the settings switch on.

Their libraries are imported only when they are, because Stripe's alone takes a second to load.
"""

import logging
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Self

from pydantic import SecretStr

from quota_ledger import AsyncLedger
from quota_ledger.billing.facts import Provider
from quota_ledger.billing.inbox import Inbox
from quota_ledger.errors import InvalidRequest
from quota_ledger_api.settings import Settings, revealed

if TYPE_CHECKING:
    from standardwebhooks import Webhook
    from stripe import StripeClient

    from quota_ledger.ledger.events import EventSender

STRIPE_TIMEOUT_SECONDS = 10


class Payments:
    """Raises `InvalidRequest` for a setting that could never work."""

    def __init__(self, settings: Settings, ledger: AsyncLedger) -> None:
        self._clients = AsyncExitStack()
        self.stripe = self._stripe_client(settings)
        """None without an API key. It has only the `_async` methods, and never retries by itself."""
        self.events = self._event_sender(settings, ledger)
        self.inbox = Inbox(ledger, self._providers(settings))

    async def close(self) -> None:
        await self._clients.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _providers(self, settings: Settings) -> list[Provider]:
        providers: list[Provider] = []
        if secret := _trimmed(settings.stripe_webhook_secret):
            from quota_ledger.billing.stripe.provider import Stripe

            providers.append(Stripe(secret, self.stripe))
        if secret := _trimmed(settings.standard_webhook_secret):
            from quota_ledger.billing.standard import Standard

            providers.append(Standard(_signer("STANDARD_WEBHOOK_SECRET", secret)))
        return providers

    def _stripe_client(self, settings: Settings) -> "StripeClient | None":
        if not (key := _trimmed(settings.stripe_api_key)):
            return None
        import stripe

        # At INFO it logs Stripe's errors, which quote part of a wrong key.
        logging.getLogger("stripe").setLevel(logging.WARNING)
        http = stripe.HTTPXClient(timeout=STRIPE_TIMEOUT_SECONDS)
        self._clients.push_async_callback(http.close_async)
        base = (settings.stripe_api_base or stripe.DEFAULT_API_BASE).rstrip("/")
        return stripe.StripeClient(key, base_addresses={"api": base}, http_client=http, max_network_retries=0)

    def _event_sender(self, settings: Settings, ledger: AsyncLedger) -> "EventSender | None":
        if not (text := _trimmed(settings.events_url)):
            return None
        import httpx

        from quota_ledger.ledger.events import EventSender

        try:
            url = httpx.URL(text)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InvalidRequest("QUOTA_LEDGER_EVENTS_URL: must be an http:// or https:// URL")
        sender = EventSender(ledger.database, url, _signer("EVENTS_SECRET", _trimmed(settings.events_secret)))
        self._clients.push_async_callback(sender.close)
        return sender


def _trimmed(secret: SecretStr | None) -> str:
    """A secret that was read from a file often ends in a line break."""
    return (revealed(secret) or "").strip()


def _signer(setting: str, secret: str) -> "Webhook":
    from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

    try:
        return Webhook(secret)
    except (ValueError, EmptyWebhookSecretError):
        raise InvalidRequest(
            f"QUOTA_LEDGER_{setting}: must be base64, such as whsec_$(openssl rand -base64 32)"
        ) from None
