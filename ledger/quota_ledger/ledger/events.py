"""Sends the ledger's events to one URL, as Standard Webhooks. Needs the `service` extra."""

import asyncio
import logging
from datetime import UTC, datetime

import httpx
from pydantic_core import to_json
from standardwebhooks import Webhook

from quota_ledger.db.calls import Row
from quota_ledger.db.database import Database
from quota_ledger.db.retries import OUTBOX, GiveUp, RetryLater, drain, retry_after
from quota_ledger.ledger.outbox import EVENT_TYPES

TIMEOUT_SECONDS = 15


class EventSender:
    def __init__(self, database: Database, url: httpx.URL, signer: Webhook) -> None:
        self._database = database
        self._url = url
        self._signer = signer
        self._client = httpx.AsyncClient(timeout=None, headers={"user-agent": "quota-ledger"})
        # At INFO it logs each request's URL, which may hold a token.
        logging.getLogger("httpx").setLevel(logging.WARNING)

    async def send_due(self) -> int:
        return await drain(self._database, OUTBOX, dict.fromkeys(EVENT_TYPES, self._send))

    async def close(self) -> None:
        await self._client.aclose()

    async def _send(self, event: Row) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):  # in all: httpx's own starts anew with each byte
                response = await self._client.send(self._signed_request(event), stream=True)
        except (httpx.HTTPError, TimeoutError) as error:
            raise RetryLater(f"The receiver did not answer ({type(error).__name__}).") from None
        await response.aclose()  # only the status matters, so a body of any size is left unread
        if response.status_code == httpx.codes.GONE:
            raise GiveUp("The receiver answered 410, which asks us to stop.")
        if not response.is_success:
            raise RetryLater(
                f"The receiver answered {response.status_code}.",
                after_seconds=retry_after(response.headers.get("retry-after")),
            )

    def _signed_request(self, event: Row) -> httpx.Request:
        id, now = f"msg_{event['id'].hex}", datetime.now(UTC)
        occurred_at = event["occurred_at"].astimezone(UTC)
        body = to_json({"type": event["type"], "timestamp": occurred_at, "data": event["data"]})
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(id, now, body),
        }
        return self._client.build_request("POST", self._url, content=body, headers=headers)
