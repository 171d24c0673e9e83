"""Each call on a budget: the body that the engine takes, and how to read its answer."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import Any, Literal, TypeVar

from quota_ledger.db.calls import Call, CallersConnection, accepted
from quota_ledger.ledger import answers
from quota_ledger.ledger.answers import Debit
from quota_ledger.ledger.filters import BalanceFilter
from quota_ledger.ledger.models import AccountCap, Balance, Grant, Item, Reservation
from quota_ledger.ledger.requests import (
    AdjustRequest,
    CapRequest,
    CommitRequest,
    ExtendRequest,
    GrantRequest,
    ItemRequest,
    RefundRequest,
    ReserveRequest,
)
from quota_ledger.values import Input, checked_id

T = TypeVar("T")

_canonical_json = json.JSONEncoder(sort_keys=True, default=str).encode


def debit(
    op: Literal["reserve", "charge"],
    account: str,
    key: str,
    request: ReserveRequest,
    connection: CallersConnection = None,
) -> Call[Reservation]:
    return _on_reservation(account, checked_id("key", key), _signed(_body(op, request)), connection)


def with_figures(call: Call[Reservation]) -> Call[Debit]:
    """A reserve or charge for those who send limit headers."""
    body = {**call.body, "with_headline": True}
    return Call(call.account, body, partial(answers.parse_debit, call.account), call.connection)


def dry_run(call: Call[Reservation]) -> Call[Debit | None]:
    """How a new reserve or charge would be refused now, or None if it would pass. It changes nothing."""

    def parse(answer: Any) -> Debit | None:
        return None if answer is None else answers.parse_debit(call.account, answer)

    return Call(call.account, dict(call.body), parse, call.connection, reads=True)


def commit(
    account: str, id: str, request: CommitRequest, connection: CallersConnection = None
) -> Call[Reservation]:
    return _on_reservation(account, id, _body("commit", request), connection)


def release(account: str, id: str, connection: CallersConnection = None) -> Call[Reservation]:
    return _on_reservation(account, id, {"op": "release"}, connection)


def extend(
    account: str, id: str, request: ExtendRequest, connection: CallersConnection = None
) -> Call[Reservation]:
    return _on_reservation(account, id, _body("extend", request), connection)


def refund(
    account: str, id: str, key: str, request: RefundRequest, connection: CallersConnection = None
) -> Call[Reservation]:
    body = _signed({**_body("refund", request), "id": id})
    return _on_reservation(account, id, {**body, "key": checked_id("key", key)}, connection)


def grant(account: str, key: str, request: GrantRequest, connection: CallersConnection = None) -> Call[Grant]:
    body = {**_signed(_body("grant", request)), "key": checked_id("key", key)}
    return _call(account, body, answers.parse_grant, connection)


def revoke(account: str, id: str, connection: CallersConnection = None) -> Call[Grant]:
    return _call(account, {"op": "revoke", "key": checked_id("id", id)}, answers.parse_grant, connection)


def revoke_part(
    account: str, id: str, total: int, *, reason: str, connection: CallersConnection
) -> Call[Grant]:
    """Sets how much of a grant its biller revokes in all. A lower total gives some back."""
    call = revoke(account, id, connection)
    call.body.update(revoked=total, reason=reason)
    return call


def adjust(
    account: str, key: str, request: AdjustRequest, connection: CallersConnection = None
) -> Call[Balance]:
    body = {**_signed(_body("adjust", request)), "key": checked_id("key", key)}
    return _call(account, body, answers.parse_balance, connection)


def set_cap(
    account: str, id: str, request: CapRequest, connection: CallersConnection = None
) -> Call[AccountCap]:
    columns = {"resource": request.resource, "size": request.limit, "per": request.per, "tag": request.by}
    body = {"op": "set_cap", "id": checked_id("id", id), **columns, "value": request.value or ""}
    return _call(account, body, answers.parse_cap, connection)


def delete_cap(account: str, id: str, connection: CallersConnection = None) -> Call[None]:
    return _call(account, {"op": "delete_cap", "id": checked_id("id", id)}, answers.parse_nothing, connection)


def set_item(
    account: str, resource: str, id: str, request: ItemRequest, connection: CallersConnection = None
) -> Call[Item]:
    body = {**_body("set_item", request), **_item(resource, id)}
    return _call(account, body, partial(answers.parse_set_item, account), connection)


def delete_item(account: str, resource: str, id: str, connection: CallersConnection = None) -> Call[None]:
    return _call(account, {"op": "set_item", **_item(resource, id)}, answers.parse_nothing, connection)


def balance(
    account: str, resource: str, request: BalanceFilter, connection: CallersConnection = None
) -> Call[Balance]:
    body = {**_balances_body(request), "resource": checked_id("resource", resource)}
    return _read(account, body, lambda answer: answers.parse_balance(accepted(answer)[0]), connection)


def balances(
    account: str, request: BalanceFilter, connection: CallersConnection = None
) -> Call[list[Balance]]:
    """Of each resource that the account has a budget or a grant for."""

    def parse(answer: Any) -> list[Balance]:
        return [
            found for found in map(answers.parse_balance, accepted(answer)) if found.allowance or found.grants
        ]

    return _read(account, _balances_body(request), parse, connection)


def get_reservation(account: str, id: str, connection: CallersConnection = None) -> Call[Reservation]:
    def parse(answer: Any) -> Reservation:
        return answers.parse_reservation(account, accepted(answer)[0])

    return _read(account, {"op": "reservations", "ids": [checked_id("id", id)]}, parse, connection)


def get_grants(account: str, ids: Sequence[str]) -> Call[list[Grant]]:
    """One that has been pruned is left out."""

    def parse(answer: Any) -> list[Grant]:
        return [answers.parse_grant(each) for each in accepted(answer) if each["id"] is not None]

    return _read(account, {"op": "grants", "ids": ids}, parse, None)


def _call(
    account: str, body: dict[str, Any], parse: Callable[[Any], T], connection: CallersConnection
) -> Call[T]:
    return Call(checked_id("account", account), body, parse, connection)


def _read(
    account: str, body: dict[str, Any], parse: Callable[[Any], T], connection: CallersConnection
) -> Call[T]:
    return replace(_call(account, body, parse, connection), reads=True)


def _on_reservation(
    account: str, id: str, body: dict[str, Any], connection: CallersConnection
) -> Call[Reservation]:
    body["id"] = checked_id("id", id)
    return _call(account, body, partial(answers.parse_reservation, account), connection)


def _balances_body(request: BalanceFilter) -> dict[str, Any]:
    labels = {"member": request.member, "rate": request.rate, "tags": request.tags}
    return {"op": "balances", **{name: value for name, value in labels.items() if value}}


def _item(resource: str, id: str) -> dict[str, str]:
    return {"resource": checked_id("resource", resource), "key": checked_id("id", id)}


def _body(op: str, request: Input) -> dict[str, Any]:
    """Leaves out what is absent or empty, but for an empty `usage`, which is a cost of nothing."""
    body = {
        name: value
        for name, value in vars(request).items()
        if value or value == 0 or (name == "usage" and value == {})
    }
    body["op"] = op
    return body


def _signed(body: dict[str, Any]) -> dict[str, Any]:
    """Adds the fingerprint that tells a retry from another request under the same key.

    Fingerprints are stored: a change here would turn retries across an upgrade into conflicts.
    """
    digest = blake2b(_canonical_json(body).encode(), digest_size=8).digest()
    body["fingerprint"] = int.from_bytes(digest, "big", signed=True)
    return body
