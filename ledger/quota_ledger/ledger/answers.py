"""Reads the engine's answers. A refusal is raised, and a field that is not known here is ignored."""

from datetime import datetime
from typing import Any, NamedTuple

from quota_ledger.db.calls import accepted
from quota_ledger.errors import QuotaError
from quota_ledger.grounds import Grounds
from quota_ledger.ledger import shortfall
from quota_ledger.ledger.models import AccountCap, Balance, Grant, Item, Reservation
from quota_ledger.ledger.slots import Slot


class Debit(NamedTuple):
    """A debit's outcome, with the figures of the limit that refused it, or else of the payers together."""

    outcome: Reservation | QuotaError
    plan: str | None
    limit: int | None
    remaining: int | None
    resets_at: datetime | None


def parse_reservation(account: str, answer: Any) -> Reservation:
    return Reservation.model_validate({**_fitted(account, answer), "account": account})


def parse_debit(account: str, answer: Any) -> Debit:
    """Refusals that have no figures still raise."""
    if "shortfalls" in answer:
        short = shortfall.explain(answer, account)
        return Debit(short.error, answer["plan"], short.limit, short.remaining, short.resets_at)
    reservation, headline = parse_reservation(account, answer), answer["headline"]
    resets_at = datetime.fromisoformat(headline["resets_at"]) if "resets_at" in headline else None
    return Debit(reservation, headline.get("plan"), headline.get("limit"), reservation.available, resets_at)


def parse_balance(answer: Any) -> Balance:
    slots = [Slot.model_validate(slot) for slot in accepted(answer)["slots"]]
    by_kind = {slot.kind: slot for slot in slots}
    periods = {kind: slot.as_period() for kind, slot in by_kind.items()}
    return Balance.model_validate(
        {
            **answer,
            **{kind: periods.get(kind) for kind in ("bonus", "allowance", "overage")},
            "held_reservations": by_kind["concurrency"].held,
            "concurrency": by_kind["concurrency"].size,
            "caps": [slot.as_period() for slot in slots if slot.is_cap],
        }
    )


def parse_grant(answer: Any) -> Grant:
    return Grant.model_validate(accepted(answer))


def parse_cap(answer: Any) -> AccountCap:
    """Also reads a row of `quota.caps`."""
    row = accepted(answer)
    return AccountCap.model_validate(
        {**row, "limit": row["size"], "by": row["tag"], "value": row["value"] or None}
    )


def parse_item(answer: Any) -> Item:
    """Also reads a row of `quota.items`."""
    return Item.model_validate({**answer, "metadata": accepted(answer)["metadata"] or {}})


def parse_set_item(account: str, answer: Any) -> Item:
    return parse_item(_fitted(account, answer))


def parse_nothing(answer: Any) -> None:
    accepted(answer)


def _fitted(account: str, answer: Any) -> Any:
    if "refused" not in answer:
        return answer
    if "shortfalls" in answer:
        raise shortfall.explain(answer, account).error
    error = QuotaError.from_problem({**answer, "code": answer["refused"]})
    at = datetime.fromisoformat(answer["now"]) if "now" in answer else None
    error._grounds = Grounds(at, answer.get("plan"), error.resource)
    raise error
