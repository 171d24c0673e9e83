"""The parts of Mercado Pago's answers that the ledger reads, and the facts that they make."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from quota_ledger.billing import facts
from quota_ledger.db.retries import GiveUp
from quota_ledger.values import Id

_UNPAID = ("pending", "in_process", "authorized", "rejected", "cancelled", "canceled")
_PAID = ("approved", "in_mediation", "refunded", "charged_back")
_CHARGEBACK_NOT_LOST = ("in_process", "reimbursed")  # undecided, or decided for the seller


def _check_path_step(id: str) -> str:
    if not (id.isascii() and id.replace("-", "").replace("_", "").isalnum()):
        raise ValueError("must be letters and digits")
    return id


ResourceId = Annotated[facts.Name, AfterValidator(_check_path_step)]
Money = Annotated[Decimal, Field(ge=0, lt=10**13)]
"""In whole reais or pesos, with decimals."""


def _cents(money: Decimal) -> int:
    return round(money * 100)


class Metadata(BaseModel):
    quota_account: facts.Name | None = None
    quota_pack: facts.Name | None = None


class Payment(BaseModel):
    id: ResourceId
    status: Id
    status_detail: str | None = None
    live_mode: bool | None = None
    metadata: Annotated[Metadata, BeforeValidator(lambda value: value or {})] = Metadata()
    transaction_amount: Money
    transaction_amount_refunded: Money | None = None

    def as_facts(self, as_of: datetime, *, is_live: bool | None) -> list[facts.Fact]:
        """Nothing for a sale of something else, or one that has not been paid."""
        account, pack = self.metadata.quota_account, self.metadata.quota_pack
        if not (account or pack) or self.status in _UNPAID:
            return []
        if self.status not in _PAID:
            raise GiveUp(
                f"The payment {self.id} has the status {self.status!r}, which is new to this release."
            )
        if not (account and pack):
            raise GiveUp(f"The payment {self.id} needs both quota_account and quota_pack in its metadata.")
        if None not in (is_live, self.live_mode) and is_live != self.live_mode:
            modes = ("live", "test") if self.live_mode else ("test", "live")
            raise GiveUp(
                f"The payment {self.id} is in {modes[0]} mode, and the access token in {modes[1]} mode."
            )

        price = _cents(self.transaction_amount)
        is_lost = self.status == "charged_back" and self.status_detail not in _CHARGEBACK_NOT_LOST
        returned = (
            price
            if is_lost or self.status == "refunded"
            else _cents(self.transaction_amount_refunded or Decimal())
        )
        return [
            # First, so that what has been refunded already is never given.
            facts.PaymentReversed(payment=self.id, amount=returned, out_of=None, as_of=as_of),
            facts.PackBought(payment=self.id, payer=facts.Payer(account=account), pack=pack, price=price),
            *(
                [facts.DisputeClosed(id=self.id, payment=self.id, lost=is_lost, amount=price, as_of=as_of)]
                if self.status == "charged_back"
                else []
            ),
        ]


class Chargeback(BaseModel):
    """Its payments say how it stands. The documentation has a list of them, and the libraries one."""

    payments: list[ResourceId] = []
    payment_id: ResourceId | None = None

    def payment_ids(self) -> list[str]:
        if not (ids := self.payments or list(filter(None, [self.payment_id]))):
            raise GiveUp("Malformed: the chargeback names no payment.")
        return ids
