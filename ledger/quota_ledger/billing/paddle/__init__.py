"""Paddle Billing. Its events carry the whole entity, so its API is never called."""

from contextlib import AsyncExitStack

from pydantic import BaseModel, SecretStr

from quota_ledger.billing.biller import Biller, Provider


class Settings(BaseModel):
    paddle_webhook_secret: SecretStr | None = None


def _connect(secret: str, _settings: Settings, _clients: AsyncExitStack) -> Provider:
    from quota_ledger.billing.paddle.provider import Paddle

    return Paddle(secret)


BILLER = Biller(
    name="paddle",
    summary="Paddle Billing's subscriptions, transactions and adjustments.",
    signed_with=("Paddle-Signature",),
    settings=Settings,
    connect=_connect,
)
