"""A counter as the SQL reports it, and how it is shown."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator

from quota_ledger.db.calls import accepted
from quota_ledger.ledger.models import Balance
from quota_ledger.policy import Per

_Bound = Annotated[datetime | None, BeforeValidator(lambda text: None if text.endswith("infinity") else text)]


class Slot(BaseModel):
    kind: Literal["allowance", "grant", "overage", "cap", "member_cap", "concurrency"]
    per: Per | None
    grant_id: str | None
    member: str
    starts_at: _Bound
    ends_at: _Bound
    size: int | None
    used: int
    held: int
    revoked: int

    @property
    def pays(self) -> bool:
        return self.kind in ("allowance", "grant", "overage")

    @property
    def room(self) -> int | None:
        return None if self.size is None else max(self.size - self.revoked - self.used - self.held, 0)

    def as_period(self) -> dict[str, Any]:
        return {
            "per": self.per,
            "by": "member" if self.kind == "member_cap" else "account",
            "limit": self.size,
            "used": self.used,
            "held": self.held,
            "remaining": self.room,
            "starts_at": self.starts_at,
            "resets_at": self.ends_at,
        }

    def as_grant(self) -> dict[str, Any]:
        return {
            "id": self.grant_id,
            "amount": self.size,
            "used": self.used,
            "held": self.held,
            "revoked": min(self.revoked, (self.size or 0) - self.used - self.held),
            "remaining": self.room,
            "expires_at": self.ends_at,
        }


def parse_balance(answer: Any) -> Balance:
    *slots, concurrency = map(Slot.model_validate, accepted(answer)["slots"])
    periods = {slot.kind: slot.as_period() for slot in slots}
    return Balance.model_validate(
        {
            **answer,
            "held_reservations": concurrency.held,
            "concurrency": concurrency.size,
            "allowance": periods.get("allowance"),
            "overage": periods.get("overage"),
            "caps": [slot.as_period() for slot in slots if not slot.pays],
            "grants": [slot.as_grant() for slot in slots if slot.kind == "grant"],
        }
    )
