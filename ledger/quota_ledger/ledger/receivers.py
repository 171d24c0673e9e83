"""Where events go, read from text. Needs the `service` extra."""

from contextlib import suppress

import httpx
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from quota_ledger.db.database import Database
from quota_ledger.errors import InvalidRequest
from quota_ledger.ledger.events import EventSender


def receiver_url(field: str, text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(text)).scheme in ("http", "https") and url.host:
            return url
    raise InvalidRequest(f"{field}: must be an http:// or https:// URL")


def signer(field: str, secret: str) -> Webhook:
    try:
        return Webhook(secret)
    except (ValueError, EmptyWebhookSecretError):
        raise InvalidRequest(f"{field}: must be base64, such as whsec_$(openssl rand -base64 32)") from None


async def send_due(database: Database, url: str, secret: str) -> int:
    sender = EventSender(database, receiver_url("url", url.strip()), signer("secret", secret.strip()))
    try:
        return await sender.send_due()
    finally:
        await sender.close()
