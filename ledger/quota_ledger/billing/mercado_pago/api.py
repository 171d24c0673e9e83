"""Fetches from Mercado Pago. Its own library blocks, and cannot be pointed at another address."""

import asyncio
from typing import TypeVar

import httpx
from pydantic import BaseModel

from quota_ledger.db.retries import RetryLater, retry_after

Model = TypeVar("Model", bound=BaseModel)

TIMEOUT_SECONDS = 8  # twice this, for a chargeback and its payment, is inside the 22 that the sender waits


class Api:
    def __init__(self, token: str, base: httpx.URL) -> None:
        self.is_live = {"APP_USR": True, "TEST": False}.get(token.partition("-")[0])
        """None if the token does not say."""
        self._client = httpx.AsyncClient(
            base_url=base, headers={"authorization": f"Bearer {token}"}, timeout=TIMEOUT_SECONDS
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def fetch(self, model: type[Model], collection: str, id: str) -> Model:
        """Even a 404 is worth another try: a notification can come before its payment can be read."""
        failure = f"Could not fetch {id!r} from Mercado Pago"
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                response = await self._client.get(f"/v1/{collection}/{id}")
        except (httpx.HTTPError, TimeoutError):
            raise RetryLater(f"{failure}: it did not answer.") from None
        if not response.is_success:
            pause = retry_after(response.headers.get("retry-after"))
            raise RetryLater(f"{failure}: it answered {response.status_code}.", after_seconds=pause)
        return model.model_validate_json(response.content)
