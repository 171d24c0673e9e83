"""Reads the ledger's own three events."""

from datetime import datetime
from typing import Generic, TypeVar

from pydantic import BaseModel
from standardwebhooks import Webhook, WebhookVerificationError

from quota_ledger.billing.biller import Delivery, Incoming
from quota_ledger.billing.customers import Customers
from quota_ledger.billing.facts import Fact, PackBought, Payer, PaymentReversed, PlanSet
from quota_ledger.errors import BadSignature
from quota_ledger.policy import Policy
from quota_ledger.values import Amount, Id, Input, Time

Data = TypeVar("Data")


class _Envelope(BaseModel):
    type: Id


class _Event(_Envelope, Generic[Data]):
    timestamp: Time
    data: Data


class _PlanData(Input):
    account: Id
    plan: Id | None
    plan_expires_at: Time | None = None
    billing_anchor: Time | None = None
    addons: dict[Id, Amount] | None = None


class _PackData(Input):
    account: Id
    pack: Id
    payment: Id


class _Identified(BaseModel):
    id: Id


class Standard:
    customers = Customers("standard")

    def __init__(self, signer: Webhook) -> None:
        self._signer = signer

    def verify(self, delivery: Delivery) -> None:
        try:
            self._signer.verify(delivery.body, dict(delivery.headers), json_parse=False)
        except WebhookVerificationError as error:
            raise BadSignature(f"webhook-signature: {error}.") from None

    def identify(self, delivery: Delivery) -> Incoming | None:
        type = _Envelope.model_validate_json(delivery.body).type
        if type not in ("plan.changed", "pack.purchased", "pack.refunded"):
            return None
        return Incoming(_Identified(id=delivery.headers["webhook-id"]).id, type, delivery.body)

    async def read(self, body: bytes, policy: Policy, started_at: datetime) -> list[Fact]:
        if _Envelope.model_validate_json(body).type == "plan.changed":
            change = _Event[_PlanData].model_validate_json(body)
            return [PlanSet(**dict(change.data), as_of=change.timestamp)]
        event = _Event[_PackData].model_validate_json(body)
        # Like every key that a caller chooses, a payment's is its account's own.
        payment = f"{event.data.account}/{event.data.payment}"
        if event.type == "pack.refunded":
            return [PaymentReversed(payment=payment, as_of=event.timestamp)]
        return [PackBought(payment=payment, payer=Payer(account=event.data.account), pack=event.data.pack)]
