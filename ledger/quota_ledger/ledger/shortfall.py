"""Explains a debit that did not fit: which limit stopped it, and how long a wait is sure to be enough."""

from collections.abc import Sequence
from datetime import UTC, datetime
from math import ceil, inf
from typing import Any, NamedTuple

from quota_ledger.errors import BudgetExhausted, ConcurrencyExceeded, QuotaError
from quota_ledger.ledger.slots import Slot

_NEVER = datetime.max.replace(tzinfo=UTC)


class Shortfall(NamedTuple):
    error: QuotaError
    blocker: Slot


def explain(answer: dict[str, Any], account: str, resource: str, amount: int) -> Shortfall:
    *slots, concurrency = map(Slot.model_validate, answer["slots"])
    if answer["refused"] == "concurrency_exceeded":
        detail = (
            f"Account {account!r} holds {concurrency.held} reservations of {resource}, and may hold "
            f"{concurrency.size} at once. Commit or release one first."
        )
        return Shortfall(ConcurrencyExceeded(detail, blocked_by="concurrency"), concurrency)

    now = datetime.fromisoformat(answer["now"])
    # The payers act as one limit, and each cap as another. Blame the one that takes longest to clear.
    limits = [[slot for slot in slots if slot.pays], *([slot] for slot in slots if not slot.pays)]
    moments = sorted({now, *(slot.ends_at for slot in slots if slot.ends_at)})
    blocker = max(limits, key=lambda limit: _first_fit([limit], amount, moments))[0]

    fits_at = _first_fit(limits, amount, moments)
    plan_ends_at = datetime.fromisoformat(answer["plan_expires_at"]) if answer["plan_expires_at"] else _NEVER
    retry_after = ceil((fits_at - now).total_seconds()) if fits_at < plan_ends_at else None

    detail = (
        f"Account {account!r} has {answer['available']} {resource} available, and {amount} were asked for. "
        f"{_name_limit(blocker)} {_remedy(blocker, fits_at if retry_after else None)}"
    )
    blocked_by = "allowance" if blocker.pays else blocker.kind
    return Shortfall(BudgetExhausted(detail, blocked_by=blocked_by, retry_after=retry_after), blocker)


def _first_fit(limits: Sequence[Sequence[Slot]], amount: int, moments: Sequence[datetime]) -> datetime:
    for moment in moments:
        if all(sum(_room_at(slot, moment) for slot in limit) >= amount for limit in limits):
            return moment
    return _NEVER


def _room_at(slot: Slot, moment: datetime) -> float:
    """If nothing more is spent, and no hold comes back."""
    room = slot.room
    if slot.ends_at and slot.ends_at <= moment:
        room = 0 if slot.kind == "grant" else slot.size
    return inf if room is None else room


def _name_limit(slot: Slot) -> str:
    if slot.kind == "grant":
        return "It has only its grants."
    period = "in all" if slot.per == "lifetime" else f"per {slot.per}".replace("_", " ")
    if slot.kind == "member_cap":
        member = f"member {slot.member!r}" if slot.member else "calls with no member"
        return f"The cap for {member} is {slot.size} {period}."
    return f"Its {slot.kind} is {slot.size} {period}."


def _remedy(slot: Slot, fits_at: datetime | None) -> str:
    more = "upgrade the plan or add credits" if slot.pays else "raise the cap"
    if fits_at is None:
        return f"Ask for less, or {more}."
    return f"Wait until {fits_at:%Y-%m-%dT%H:%M:%SZ}, or {more}."
