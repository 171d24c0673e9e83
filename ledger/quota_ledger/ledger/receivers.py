"""Where events go, read from text. Needs the `service` extra."""

import logging
from base64 import b64decode
from contextlib import suppress

import httpx
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from quota_ledger.db.database import Database
from quota_ledger.errors import InvalidRequest
from quota_ledger.ledger.events import EventSender

log = logging.getLogger("quota_ledger.events")

SHORTEST_SECRET_BYTES = 24  # the standard's own
_EXAMPLE = "whsec_$(openssl rand -base64 32)"


def receiver_url(field: str, text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(text)).scheme in ("http", "https") and url.host:
            return url
    raise InvalidRequest(f"{field}: must be an http:// or https:// URL")


def signer(field: str, secret: str) -> Webhook:
    """For Standard Webhooks, going out or coming in."""
    if secret.startswith(("whpk_", "whsk_")):
        raise InvalidRequest(
            f"{field}: is half of a key pair, and must be a shared secret, such as {_EXAMPLE}"
        )
    try:
        key = b64decode(secret.removeprefix("whsec_") + "==")  # the padding is optional
        webhook = Webhook(key)
    except (ValueError, EmptyWebhookSecretError):
        raise InvalidRequest(f"{field}: must be base64, such as {_EXAMPLE}") from None
    if len(key) < SHORTEST_SECRET_BYTES:
        log.warning("%s is under %d bytes long, so it may be guessed", field, SHORTEST_SECRET_BYTES)
    return webhook


async def send_due(database: Database, url: str, secret: str) -> int:
    sender = EventSender(database, receiver_url("url", url.strip()), signer("secret", secret.strip()))
    try:
        return await sender.send_due()
    finally:
        await sender.close()
