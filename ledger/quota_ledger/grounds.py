"""What stood behind a refusal, for the refusal log. It travels on the error, and is not public."""

from datetime import datetime
from typing import NamedTuple


class Grounds(NamedTuple):
    """As they were at that moment. None is not known, or does not apply."""

    at: datetime | None = None
    plan: str | None = None
    resource: str | None = None
    amount: int | None = None
    limit: int | None = None
    available: int | None = None
    terms: str | None = None
    """The limit in words."""
    lifts_at: datetime | None = None
