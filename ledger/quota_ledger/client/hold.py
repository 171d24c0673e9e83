"""What work reports about its cost, and what `ledger.hold(...)` yields."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from quota_ledger.errors import AmountTooLarge, InvalidRequest, UnknownRate
from quota_ledger.ledger.models import Reservation
from quota_ledger.ledger.requests import CommitRequest, ExtendRequest
from quota_ledger.values import validated

log = logging.getLogger("quota_ledger.hold")


class Report:
    """The cost of work that is under way. A bad value is refused where it is set."""

    def __init__(self) -> None:
        self._fields: dict[str, Any] = {}

    @property
    def used(self) -> int:
        """The real cost so far. Once it has been set, any exit commits it."""
        return self._fields.get("amount") or 0

    @used.setter
    def used(self, amount: int) -> None:
        self._set("amount", amount, instead_of="usage")

    @property
    def usage(self) -> dict[str, int]:
        """In place of `used`: the quantities so far, by unit, which the reservation's rate prices."""
        usage: dict[str, int] = self._fields.setdefault("usage", {})
        return usage

    @usage.setter
    def usage(self, quantities: Mapping[str, int]) -> None:
        self._set("usage", quantities, instead_of="amount")

    @property
    def rate(self) -> str | None:
        """The rate that prices `usage`, if it is not the reserved one: a model that was fallen back on."""
        return self._fields.get("rate")

    @rate.setter
    def rate(self, name: str | None) -> None:
        self._set("rate", name)

    @property
    def also(self) -> dict[str, int]:
        """What a commit charges of the further resources. One that is left out costs what was reserved."""
        also: dict[str, int] = self._fields.setdefault("also", {})
        return also

    @also.setter
    def also(self, amounts: Mapping[str, int]) -> None:
        self._set("also", amounts)

    def _set(self, field: str, value: object, *, instead_of: str | None = None) -> None:
        checked = getattr(validated(CommitRequest, **{field: value}), field)
        # Replaced whole, since a keep-alive may be reading it on another thread.
        fields = {**self._fields, field: checked}
        self._fields = {
            name: each for name, each in fields.items() if name != instead_of and each is not None
        }

    def _cost(self) -> dict[str, Any]:
        """The `usage` or the `amount` that was reported, or nothing."""
        fields = self._fields
        if usage := fields.get("usage"):
            return {"usage": dict(usage)}
        return {"amount": fields["amount"]} if "amount" in fields else {}

    def _commit_request(self) -> CommitRequest:
        given = {name: value for name in ("rate", "also") if (value := self._fields.get(name))}
        return validated(CommitRequest, **self._cost(), **given)

    def _extend_request(self, hold_seconds: int) -> ExtendRequest:
        cost = self._cost()
        return validated(ExtendRequest, hold_seconds=hold_seconds, used=cost.pop("amount", None), **cost)


class Hold(Report):
    """A reservation that is settled when its `with` block ends."""

    def __init__(self, reservation: Reservation) -> None:
        super().__init__()
        self.reservation = reservation
        """As reserved, and after the block as settled."""


def warn_of_dropped_usage(hold: Hold, closed: Reservation) -> None:
    for name, cost in hold._cost().items():
        log.warning(
            "work under the key %r of %r reported %s=%s, which is not charged: it was already %s. "
            "Give each attempt a key of its own.",
            *(closed.id, closed.account, name, cost, closed.state),
        )


@contextmanager
def passing_over_a_bad_report(reservation: Reservation, instead: str) -> Iterator[None]:
    """Work whose report is refused must not go free. What follows the block does `instead`."""
    try:
        yield
    except (UnknownRate, InvalidRequest, AmountTooLarge) as error:
        log.error(
            "what was reported for reservation %r of %r was refused (%s), so %s",
            *(reservation.id, reservation.account, error.detail, instead),
        )


@contextmanager
def keeping_the_first_error(hold: Hold) -> Iterator[None]:
    """A settlement that fails must not hide why the work failed. The hold will expire."""
    try:
        yield
    except Exception:
        log.exception("could not settle reservation %r of %r", hold.reservation.id, hold.reservation.account)
