"""Reading and changing one account."""

from collections.abc import Mapping
from datetime import datetime
from types import EllipsisType
from typing import Any, NamedTuple

from quota_ledger.db.calls import Call, CallersConnection, accepted
from quota_ledger.db.plan_cache import MAX_SECONDS
from quota_ledger.ledger.account_models import Account, AccountChanges
from quota_ledger.policy.versions import budget_columns, override_from_columns
from quota_ledger.values import checked_id, validated


def parse_account(answer: Any) -> Account:
    row = accepted(answer)
    overrides = {resource: override_from_columns(columns) for resource, columns in row["overrides"].items()}
    return Account.model_validate({**row, "overrides": overrides})


def get_account(account: str, *, connection: CallersConnection = None) -> Call[Account]:
    """The account as it stands.

    Raises:
        UnknownAccount: nothing has opened it yet.
    """
    return Call(checked_id("account", account), {"op": "account"}, parse_account, connection, reads=True)


def set_account(
    account: str,
    *,
    plan: str | EllipsisType | None = ...,
    plan_expires_at: datetime | EllipsisType | None = ...,
    timezone: str | EllipsisType | None = ...,
    billing_anchor: datetime | EllipsisType | None = ...,
    stripe_customer: str | EllipsisType | None = ...,
    suspended: bool | EllipsisType | None = ...,
    overrides: Mapping[str, Mapping[str, Any] | None] | EllipsisType | None = ...,
    connection: CallersConnection = None,
) -> Call[Account]:
    """Open or change an account. An argument that is left out stays as it is; None clears it.

    A new plan applies to the next call and keeps the usage. If a subscription or bought time gives
    the account a plan that the policy lists later, that one stays in force.
    """
    given = {
        "plan": plan,
        "plan_expires_at": plan_expires_at,
        "timezone": timezone,
        "billing_anchor": billing_anchor,
        "stripe_customer": stripe_customer,
        "suspended": suspended,
        "overrides": overrides,
    }
    changes = validated(AccountChanges, **{name: value for name, value in given.items() if value is not ...})
    return change_account(account, changes, connection=connection)


def change_account(
    account: str, changes: AccountChanges, *, cause: str = "direct", connection: CallersConnection = None
) -> Call[Account]:
    """Opens the account if need be. With no changes, it only does that and takes the account's lock."""
    fields = changes.model_dump(exclude_unset=True)
    if "suspended" in fields:
        fields["suspended"] = bool(changes.suspended)
    if "overrides" in fields:
        overrides = (changes.overrides or {}).items()
        fields["overrides"] = {resource: budget_columns(terms) for resource, terms in overrides if terms}
    body = {"op": "set_account", "fields": fields, "cause": cause}
    return Call(checked_id("account", account), body, parse_account, connection, changes_plan=True)


def claim_plans(
    account: str,
    origin: str,
    ends_by_plan: Mapping[str, datetime | None],
    *,
    cause: str,
    connection: CallersConnection = None,
) -> Call[Account]:
    """Replaces the plans that one origin, such as a biller, gives the account."""
    call = change_account(account, AccountChanges(), cause=cause, connection=connection)
    call.body.update(origin=origin, claims=ends_by_plan)
    return call


class Tier(NamedTuple):
    plan: str | None
    cache_seconds: float
    """Zero while a writer holds the account, and never past the plan's end."""


def tier(account: str) -> Call[Tier]:
    """The plan that picks an account's rate limits. Does not open the account."""

    def parse(answer: Any) -> Tier:
        seconds = min(answer["seconds_left"] or MAX_SECONDS, MAX_SECONDS)
        return Tier(answer["plan"], seconds if answer["settled"] else 0)

    return Call(checked_id("account", account), {"op": "tier"}, parse, reads=True)
