"""Explains a debit that did not fit: which limit stopped it, and how long a wait is sure to be enough."""

from collections.abc import Sequence
from datetime import UTC, datetime
from math import ceil, inf
from typing import Any, NamedTuple

from quota_ledger.errors import BudgetExhausted, ConcurrencyExceeded, QuotaError
from quota_ledger.grounds import Grounds
from quota_ledger.ledger.slots import Slot
from quota_ledger.policy import window_length
from quota_ledger.values import MAX_AMOUNT

_NEVER = datetime.max.replace(tzinfo=UTC)
_OTHER_PAYERS = (("bonus", "a bonus"), ("grant", "grants"), ("overage", "overage"))


class Shortfall(NamedTuple):
    """A refusal, with the figures of the limit behind it."""

    error: QuotaError
    limit: int | None
    remaining: int
    resets_at: datetime | None


class _Limit(NamedTuple):
    """One resource's payers together, or one of its caps, and what was asked of it."""

    slots: Sequence[Slot]
    asked: dict[str, Any]

    def fits_at(self, moment: datetime) -> bool:
        return bool(sum(_room_at(slot, moment) for slot in self.slots) >= self.asked["amount"])


def explain(answer: dict[str, Any], account: str) -> Shortfall:
    """`answer` has the figures of each resource that was asked for."""
    if answer["refused"] == "concurrency_exceeded":
        return _too_many_holds(answer, account)

    limits = [limit for asked in answer["shortfalls"] for limit in _limits(asked)]
    now = datetime.fromisoformat(answer["now"])
    resets = (_resets_at([slot]) for limit in limits for slot in limit.slots)
    moments = sorted({now, *filter(None, resets)})
    # Blame the one that takes longest to clear.
    blocker = max(limits, key=lambda limit: _first_fit([limit], moments))

    fits_at = _first_fit(limits, moments)
    terms_end_at = datetime.fromisoformat(answer["terms_end_at"]) if answer["terms_end_at"] else _NEVER
    retry_after = ceil((fits_at - now).total_seconds()) if fits_at < terms_end_at else None

    asked, lifts_at = blocker.asked, fits_at if retry_after else None
    cap = next((slot for slot in blocker.slots if slot.is_cap), None)
    detail = (
        f"Account {account!r} has {asked['available']} {asked['resource']} available, "
        f"and the call needs {asked['amount']}. {_name_cap(cap) if cap else _name_payers(blocker.slots)} "
        f"{_remedy_for_stock(blocker) if asked['is_stock'] else _remedy(cap, lifts_at)}"
    )
    error = BudgetExhausted(
        detail,
        blocked_by="allowance" if cap is None else "cap" if cap.tag == "account" else f"{cap.tag}_cap",
        retry_after=retry_after,
        resource=asked["resource"] if "resource" in answer else None,
        cap=cap.cap if cap else None,
    )
    error._grounds = _grounds(
        answer,
        asked,
        limit=_size(blocker.slots),
        available=asked["available"],
        terms=_cap_terms(cap) if cap else _payers_terms(blocker.slots),
        lifts_at=lifts_at,
    )
    return Shortfall(error, error._grounds.limit, asked["available"], _resets_at(blocker.slots))


def _too_many_holds(answer: dict[str, Any], account: str) -> Shortfall:
    (asked,) = answer["shortfalls"]
    slot = next(Slot.model_validate(slot) for slot in asked["slots"] if slot["kind"] == "concurrency")
    detail = (
        f"Account {account!r} holds {slot.held} reservations of {asked['resource']}, and may hold "
        f"{slot.size} at once. Commit or release one first."
    )
    error = ConcurrencyExceeded(detail, blocked_by="concurrency", resource=answer.get("resource"))
    error._grounds = _grounds(answer, asked, limit=slot.size, terms=f"{slot.size:,} held at once")
    return Shortfall(error, slot.size, remaining=0, resets_at=None)


def _grounds(answer: dict[str, Any], asked: dict[str, Any], **more: Any) -> Grounds:
    at = datetime.fromisoformat(answer["now"])
    return Grounds(at=at, plan=answer["plan"], resource=asked["resource"], amount=asked["amount"], **more)


def _limits(asked: dict[str, Any]) -> list[_Limit]:
    slots = [Slot.model_validate(slot) for slot in asked["slots"]]
    payers = _Limit([slot for slot in slots if slot.pays], asked)
    return [payers, *(_Limit([slot], asked) for slot in slots if slot.is_cap)]


def _first_fit(limits: Sequence[_Limit], moments: Sequence[datetime]) -> datetime:
    return next((moment for moment in moments if all(limit.fits_at(moment) for limit in limits)), _NEVER)


def _room_at(slot: Slot, moment: datetime) -> float:
    """If nothing more is spent, and no hold comes back."""
    room = slot.room
    if slot.ends_at and slot.ends_at <= moment:
        room = 0 if slot.kind == "grant" else slot.size
    return inf if room is None else room


def _size(slots: Sequence[Slot]) -> int:
    return min(
        sum(MAX_AMOUNT if slot.size is None else slot.size - slot.revoked for slot in slots), MAX_AMOUNT
    )


def _resets_at(slots: Sequence[Slot]) -> datetime | None:
    """When the first of them starts afresh with something to give."""
    ends = (slot.ends_at for slot in slots if slot.kind != "grant" and slot.size != 0)
    return min(filter(None, ends), default=None)


def _period(slot: Slot) -> str:
    if slot.per == "lifetime":
        return "in all"
    return f"in {slot.per}" if window_length(slot.per or "") else f"per {slot.per}".replace("_", " ")


def _name_payers(payers: Sequence[Slot]) -> str:
    by_kind = {slot.kind: slot for slot in payers}
    if (allowance := by_kind.get("allowance")) is None:
        return "It has only its grants."
    overage = f", with up to {by_kind['overage'].size} of overage" if "overage" in by_kind else ""
    return f"Its allowance is {allowance.size} {_period(allowance)}{overage}."


def _name_cap(cap: Slot) -> str:
    which = f"own cap {cap.cap!r}" if cap.cap else "cap"
    if cap.tag == "account":
        return f"Its {which} is {cap.size} {_period(cap)}."
    return f"{'Its' if cap.cap else 'The'} {which} for {_whose(cap)} is {cap.size} {_period(cap)}."


def _whose(cap: Slot) -> str:
    return f"{cap.tag} {cap.value!r}" if cap.value else f"calls with no {cap.tag}"


def _payers_terms(payers: Sequence[Slot]) -> str:
    others = " and ".join(name for kind, name in _OTHER_PAYERS if any(slot.kind == kind for slot in payers))
    allowance = next((slot for slot in payers if slot.kind == "allowance" and slot.size is not None), None)
    if allowance is None:
        return f"Only {others}"
    return f"An allowance of {allowance.size:,} {_period(allowance)}" + (f", with {others}" if others else "")


def _cap_terms(cap: Slot) -> str:
    which = f"Its own cap {cap.cap!r}" if cap.cap else "A cap"
    whose = "" if cap.tag == "account" else f" for {_whose(cap)}"
    return f"{which} of {cap.size:,} {_period(cap)}{whose}"


def _remedy_for_stock(stock: _Limit) -> str:
    kept = sum(slot.used for slot in stock.slots)
    return f"It has {kept} in use, so remove some, or raise the allowance with a plan or an add-on."


def _remedy(cap: Slot | None, fits_at: datetime | None) -> str:
    more = "raise the cap" if cap else "upgrade the plan or add credits"
    if fits_at is None:
        return f"Ask for less, or {more}."
    return f"Wait until {fits_at:%Y-%m-%dT%H:%M:%SZ}, or {more}."
