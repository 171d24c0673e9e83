"""Checks a notification, and reads what it points to. Its body is unsigned, so nothing in it is trusted."""

from contextlib import suppress
from datetime import datetime
from hashlib import sha256

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from quota_ledger.billing import facts
from quota_ledger.billing.biller import Delivery, Incoming
from quota_ledger.billing.customers import Customers
from quota_ledger.billing.mercado_pago.api import Api
from quota_ledger.billing.mercado_pago.resources import Chargeback, Payment, ResourceId
from quota_ledger.billing.signatures import is_signed, mismatch, parts_of
from quota_ledger.db.retries import GiveUp
from quota_ledger.policy import Policy

_CHARGEBACKS = ("topic_chargebacks_wh", "chargebacks")
# These may stand for a payment, so they are reported rather than ignored.
_UNREADABLE = ("order", "subscription_preapproval", "subscription_authorized_payment")


class _Typed(BaseModel):
    type: str


class _Pointer(_Typed):
    """All that is stored of a notification."""

    id: ResourceId


class MercadoPago:
    customers = Customers("mercado_pago")

    def __init__(self, secret: str, api: Api) -> None:
        self._secret = secret
        self._api = api

    def verify(self, delivery: Delivery) -> None:
        # Its age is not checked: a retry may keep its first time, and a repeat only fetches again.
        signatures = parts_of(given := delivery.headers.get("x-signature", ""), ",")["v1"]
        id = delivery.query.get("data.id", "")
        # Its own libraries differ on whether the id is signed in lower case.
        if not any(
            is_signed(_signed_text(delivery, each), self._secret, signatures) for each in (id, id.lower())
        ):
            raise mismatch("x-signature", given, signed="data.id")

    def identify(self, delivery: Delivery) -> Incoming | None:
        type = delivery.query.get("type") or _type_in(delivery.body)
        if type not in ("payment", *_CHARGEBACKS, *_UNREADABLE):
            return None
        id = delivery.query.get("data.id", "")
        digest = sha256(type.encode() + _signed_text(delivery, id)).hexdigest()[:24]
        return Incoming(digest, type, to_json({"type": type, "id": id}), only_points=True)

    async def read(self, body: bytes, policy: Policy, started_at: datetime) -> list[facts.Fact]:
        pointer = _Pointer.model_validate_json(body)
        if pointer.type in _UNREADABLE:
            raise GiveUp(f"Only one-off payments are read, and not the {pointer.type} {pointer.id!r}.")
        ids = [pointer.id]
        if pointer.type in _CHARGEBACKS:
            ids = (await self._api.fetch(Chargeback, "chargebacks", pointer.id)).payment_ids()
        payments = [await self._api.fetch(Payment, "payments", id) for id in ids]
        return [fact for each in payments for fact in each.as_facts(started_at, is_live=self._api.is_live)]


def _signed_text(delivery: Delivery, id: str) -> bytes:
    sent_at = ",".join(parts_of(delivery.headers.get("x-signature", ""), ",")["ts"])
    parts = {"id": id, "request-id": delivery.headers.get("x-request-id"), "ts": sent_at}
    return "".join(f"{name}:{value};" for name, value in parts.items() if value).encode()


def _type_in(body: bytes) -> str:
    """A wrong one can only have us fetch something that is not there."""
    with suppress(ValidationError):
        return _Typed.model_validate_json(body).type
    return "payment"
