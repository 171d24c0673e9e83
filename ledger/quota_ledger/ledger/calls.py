"""Each call on a budget, written once: it checks its input, and says how to read the answer.

The docstrings here are those of the clients' methods.
"""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from hashlib import blake2b
from typing import Any, Literal, NamedTuple

from quota_ledger.db.calls import Call, CallersConnection, accepted
from quota_ledger.errors import QuotaError
from quota_ledger.ledger import shortfall
from quota_ledger.ledger.models import Balance, Grant, Reservation
from quota_ledger.ledger.requests import (
    AdjustRequest,
    CommitRequest,
    ExtendRequest,
    GrantRequest,
    RefundRequest,
    ReserveRequest,
)
from quota_ledger.ledger.slots import Slot, parse_balance
from quota_ledger.values import Input, checked_id, validated

# The order of quota.reservation_answer, which ends with the plan, the limit and its reset.
_RESERVATION_FIELDS = (
    *("id", "member", "resource", "state", "reserved", "committed", "refunded", "uncovered"),
    *("available", "created_at", "expires_at", "metadata", "replayed"),
)
_canonical_json = json.JSONEncoder(sort_keys=True, default=str).encode


def reserve(
    account: str,
    resource: str,
    amount: int,
    *,
    key: str,
    member: str | None = None,
    hold_seconds: int | None = None,
    metadata: Mapping[str, Any] | None = None,
    connection: CallersConnection = None,
) -> Call[Reservation]:
    """Hold `amount` of a resource, all or none, until it is committed, released or expires.

    `key` becomes the reservation's id. After `Unavailable`, call again with the same key: the
    amount is held once. With `connection`, the hold commits or rolls back with your transaction,
    and other writers of this account wait until then.

    Raises:
        BudgetExhausted, ConcurrencyExceeded: it does not fit now; the key stays free.
        IdempotencyConflict: the key was used with other arguments.
        ReservationClosed: the key's reservation was released, has expired or was wholly refunded.
    """
    request = validated(
        ReserveRequest,
        resource=resource,
        amount=amount,
        member=member,
        hold_seconds=hold_seconds,
        metadata=metadata,
    )
    return debit("reserve", account, key, request, connection)


def charge(
    account: str,
    resource: str,
    amount: int,
    *,
    key: str,
    member: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    connection: CallersConnection = None,
) -> Call[Reservation]:
    """Reserve and commit in one step, taking no concurrency slot. Otherwise as `reserve`."""
    request = validated(ReserveRequest, resource=resource, amount=amount, member=member, metadata=metadata)
    return debit("charge", account, key, request, connection)


def debit(
    op: Literal["reserve", "charge"],
    account: str,
    key: str,
    request: ReserveRequest,
    connection: CallersConnection = None,
) -> Call[Reservation]:
    def parse(answer: Any) -> Reservation:
        if isinstance(answer, dict) and "slots" in answer:
            raise shortfall.explain(answer, account, request.resource, request.amount).error
        return parse_reservation(account, answer)

    body = _keyed(_body(op, request), id=checked_id("key", key))
    return Call(checked_id("account", account), body, parse, connection)


class Debit(NamedTuple):
    """A debit's outcome, with the figures of the limit that refused it, or else of the allowance."""

    outcome: Reservation | QuotaError
    plan: str | None
    limit: int | None
    remaining: int | None
    resets_at: datetime | None


def with_figures(call: Call[Reservation]) -> Call[Debit]:
    """A reserve or charge for those who send limit headers. Refusals that have no figures still raise."""

    def parse(answer: Any) -> Debit:
        if isinstance(answer, dict) and "slots" in answer:
            error, slot = shortfall.explain(answer, call.account, call.body["resource"], call.body["amount"])
            return Debit(error, answer["plan"], slot.size, answer.get("available", 0), slot.ends_at)
        reservation = call.parse(answer)
        plan, limit, resets_at = answer[len(_RESERVATION_FIELDS) :]
        return Debit(
            reservation, plan, limit, reservation.available, resets_at and datetime.fromisoformat(resets_at)
        )

    return Call(call.account, call.body, parse, call.connection)


def commit(
    account: str,
    id: str,
    amount: int | None = None,
    *,
    metadata: Mapping[str, Any] | None = None,
    connection: CallersConnection = None,
) -> Call[Reservation]:
    """Report the real cost (default: all that was reserved), and give back the rest. Safe to repeat.

    A cost over the hold, or after its expiry, is charged as far as it fits now, and the rest is
    reported as `uncovered`.

    Raises:
        ReservationClosed: it was released, or committed at another amount.
    """
    request = validated(CommitRequest, amount=amount, metadata=metadata)
    return _on_reservation(account, id, _body("commit", request), connection)


def release(account: str, id: str, *, connection: CallersConnection = None) -> Call[Reservation]:
    """Give a hold back whole. Safe to repeat, and safe before a reserve that timed out has arrived.

    Raises:
        ReservationClosed: it was committed; refund it instead.
    """
    return _on_reservation(account, id, {"op": "release"}, connection)


def extend(
    account: str, id: str, hold_seconds: int, *, used: int | None = None, connection: CallersConnection = None
) -> Call[Reservation]:
    """Keep a hold for `hold_seconds` from now. If it expires after all, the last `used` is charged.

    Raises:
        ReservationClosed: it is no longer held.
    """
    request = validated(ExtendRequest, hold_seconds=hold_seconds, used=used)
    return _on_reservation(account, id, _body("extend", request), connection)


def refund(
    account: str,
    id: str,
    amount: int | None = None,
    *,
    key: str,
    reason: str | None = None,
    connection: CallersConnection = None,
) -> Call[Reservation]:
    """Give back `amount` (default: all that is still charged) to the period and grants that paid it.

    The same `key` refunds once. A whole refund of a hold releases it.

    Raises:
        NotCommitted: an amount was given, but the reservation is not committed.
        RefundExceedsCharge: the amount is more than is still charged.
    """
    request = validated(RefundRequest, amount=amount, reason=reason)
    body = _keyed({**_body("refund", request), "id": id}, key=checked_id("key", key))
    return _on_reservation(account, id, body, connection)


def grant(
    account: str,
    resource: str,
    amount: int,
    *,
    key: str,
    expires_at: datetime | None = None,
    reason: str | None = None,
    connection: CallersConnection = None,
) -> Call[Grant]:
    """Give credits that are spent after the allowance and outlive any plan. `key` becomes the grant's id."""
    request = validated(GrantRequest, resource=resource, amount=amount, expires_at=expires_at, reason=reason)
    body = _keyed(_body("grant", request), key=checked_id("key", key))
    return Call(checked_id("account", account), body, _parse_grant, connection)


def revoke(account: str, id: str, *, connection: CallersConnection = None) -> Call[Grant]:
    """Take back what is unspent of a grant, and whatever returns to it later. Safe to repeat."""
    body = {"op": "revoke", "key": checked_id("id", id)}
    return Call(checked_id("account", account), body, _parse_grant, connection)


def revoke_part(
    account: str, id: str, total: int, *, reason: str, connection: CallersConnection
) -> Call[Grant]:
    """Sets how much of a grant is revoked in all, so a lower total than before gives some back."""
    call = revoke(account, id, connection=connection)
    call.body.update(revoked=total, reason=reason)
    return call


def adjust(
    account: str, resource: str, used: int, *, key: str, reason: str, connection: CallersConnection = None
) -> Call[Balance]:
    """Add to, or take from, the running allowance's usage, as far as its limit or zero. Never billed."""
    request = validated(AdjustRequest, resource=resource, used=used, reason=reason)
    body = _keyed(_body("adjust", request), key=checked_id("key", key))
    return Call(checked_id("account", account), body, parse_balance, connection)


def balance(
    account: str, resource: str, *, member: str | None = None, connection: CallersConnection = None
) -> Call[Balance]:
    """What the account has of a resource now. An account not yet opened shows the default plan's."""
    body = {**_balances_body(member), "resource": checked_id("resource", resource)}
    return Call(
        checked_id("account", account),
        body,
        lambda answer: parse_balance(accepted(answer)[0]),
        connection,
        reads=True,
    )


def balances(
    account: str, *, member: str | None = None, connection: CallersConnection = None
) -> Call[list[Balance]]:
    """`balance` for each resource that the account has a budget or a grant for."""

    def parse(answer: Any) -> list[Balance]:
        return [found for found in map(parse_balance, accepted(answer)) if found.allowance or found.grants]

    return Call(checked_id("account", account), _balances_body(member), parse, connection, reads=True)


def get_reservation(account: str, id: str, *, connection: CallersConnection = None) -> Call[Reservation]:
    """The reservation as it stands."""
    body = {"op": "reservations", "ids": [checked_id("id", id)]}
    return Call(
        checked_id("account", account),
        body,
        lambda answer: parse_reservation(account, accepted(answer)[0]),
        connection,
        reads=True,
    )


def parse_reservation(account: str, answer: Any) -> Reservation:
    return Reservation.model_validate(
        dict(zip(_RESERVATION_FIELDS, accepted(answer), strict=False), account=account)
    )


def _parse_grant(answer: Any) -> Grant:
    slot = Slot.model_validate(accepted(answer)["counter"])
    fields = {**answer["counter"], **answer["grant"], **slot.as_grant(), "replayed": answer["replayed"]}
    if slot.ends_at and slot.ends_at <= datetime.fromisoformat(answer["now"]):
        fields["remaining"] = 0
    return Grant.model_validate(fields)


def _on_reservation(
    account: str, id: str, body: dict[str, Any], connection: CallersConnection
) -> Call[Reservation]:
    body["id"] = checked_id("id", id)
    return Call(checked_id("account", account), body, partial(parse_reservation, account), connection)


def _balances_body(member: str | None) -> dict[str, Any]:
    return {"op": "balances", "member": None if member is None else checked_id("member", member)}


def _body(op: str, request: Input) -> dict[str, Any]:
    return {name: value for name, value in vars(request).items() if value or value == 0} | {"op": op}


def _keyed(body: dict[str, Any], **key: str) -> dict[str, Any]:
    """Adds the key, and the fingerprint that tells a retry from another request under the same key.

    Fingerprints are stored: a change here would turn retries across an upgrade into conflicts.
    """
    digest = blake2b(_canonical_json(body).encode(), digest_size=8).digest()
    return {**body, **key, "fingerprint": int.from_bytes(digest, "big", signed=True)}
