"""Standard Webhooks, for any biller that can be made to send the ledger's own three events."""

from contextlib import AsyncExitStack

from pydantic import BaseModel, SecretStr

from quota_ledger.billing.biller import Biller, Provider


class Settings(BaseModel):
    standard_webhook_secret: SecretStr | None = None


def _connect(secret: str, _settings: Settings, _clients: AsyncExitStack) -> Provider:
    from quota_ledger.billing.standard.provider import Standard
    from quota_ledger.ledger.receivers import signer

    return Standard(signer("QUOTA_LEDGER_STANDARD_WEBHOOK_SECRET", secret))


BILLER = Biller(
    name="standard",
    summary="`plan.changed`, `pack.purchased` and `pack.refunded` from any biller, as Standard Webhooks.",
    signed_with=("webhook-id", "webhook-timestamp", "webhook-signature"),
    settings=Settings,
    connect=_connect,
)
