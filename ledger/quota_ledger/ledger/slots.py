"""A counter as the SQL reports it."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator


def _finite(moment: str | None) -> str | None:
    return None if moment is None or moment.endswith("infinity") else moment


_Bound = Annotated[datetime | None, BeforeValidator(_finite)]


class Slot(BaseModel):
    kind: str
    per: str | None
    starts_at: _Bound
    ends_at: _Bound
    size: int | None
    used: int
    held: int
    revoked: int
    tag: str | None
    value: str | None
    cap: str | None

    @property
    def pays(self) -> bool:
        return self.kind in ("bonus", "allowance", "grant", "overage")

    @property
    def is_cap(self) -> bool:
        return self.tag is not None

    @property
    def room(self) -> int | None:
        return None if self.size is None else max(self.size - self.revoked - self.used - self.held, 0)

    def as_period(self) -> dict[str, Any]:
        return {
            "per": self.per,
            "by": self.tag,
            "value": self.value,
            "id": self.cap,
            "limit": self.size,
            "used": self.used,
            "held": self.held,
            "remaining": self.room,
            "starts_at": self.starts_at,
            "resets_at": self.ends_at,
        }
