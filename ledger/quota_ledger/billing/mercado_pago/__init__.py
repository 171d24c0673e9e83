"""Mercado Pago's one-off payments, by Pix or card. A notification only names one, which is then fetched."""

import re
from contextlib import AsyncExitStack

from pydantic import BaseModel, SecretStr

from quota_ledger.billing.biller import Biller, Provider, trimmed
from quota_ledger.errors import InvalidRequest


class Settings(BaseModel):
    mercado_pago_webhook_secret: SecretStr | None = None
    mercado_pago_access_token: SecretStr | None = None
    mercado_pago_api_base: str | None = None


def _connect(secret: str, settings: Settings, clients: AsyncExitStack) -> Provider:
    from quota_ledger.billing.mercado_pago.api import Api
    from quota_ledger.billing.mercado_pago.provider import MercadoPago
    from quota_ledger.ledger.receivers import receiver_url

    token = trimmed(settings.mercado_pago_access_token)
    if not re.fullmatch(r"[!-~]+", token):
        raise InvalidRequest(
            "QUOTA_LEDGER_MERCADO_PAGO_ACCESS_TOKEN: must be set, to the token alone, to fetch each payment"
        )
    base = settings.mercado_pago_api_base or "https://api.mercadopago.com"
    api = Api(token, receiver_url("QUOTA_LEDGER_MERCADO_PAGO_API_BASE", base))
    clients.push_async_callback(api.close)
    return MercadoPago(secret, api)


BILLER = Biller(
    name="mercado_pago",
    summary="Mercado Pago's payments and chargebacks, named by `data.id` in the query.",
    signed_with=("x-signature",),
    settings=Settings,
    connect=_connect,
)
