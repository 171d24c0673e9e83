"""Reading and changing one account."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from quota_ledger.db.calls import Call, CallersConnection, accepted
from quota_ledger.db.plan_cache import MAX_SECONDS
from quota_ledger.errors import AccountErased
from quota_ledger.ledger.account_models import Account, AccountChanges, Erasure
from quota_ledger.policy.versions import budget_columns, override_from_columns
from quota_ledger.values import checked_id


def parse_account(answer: Any) -> Account:
    row = accepted(answer)
    overrides = {resource: override_from_columns(columns) for resource, columns in row["overrides"].items()}
    addons = {"addons": row["direct_addons"] or {}, "total_addons": row["total_addons"] or {}}
    return Account.model_validate({**row, **addons, "overrides": overrides})


def get_account(account: str, *, connection: CallersConnection = None) -> Call[Account]:
    return Call(checked_id("account", account), {"op": "account"}, parse_account, connection, reads=True)


def change_account(
    account: str, changes: AccountChanges, *, cause: str = "direct", connection: CallersConnection = None
) -> Call[Account]:
    """Opens the account if need be. With no changes, it only does that and takes the account's lock."""
    fields = changes.model_dump(exclude_unset=True, exclude={"reopen"})
    if "suspended" in fields:
        fields["suspended"] = bool(changes.suspended)
    if "addons" in fields:
        fields["addons"] = changes.addons or {}
    if "overrides" in fields:
        overrides = (changes.overrides or {}).items()
        fields["overrides"] = {resource: budget_columns(terms) for resource, terms in overrides if terms}
    body: dict[str, Any] = {"op": "set_account", "fields": fields, "cause": cause}
    if changes.reopen:
        body["reopen"] = True
    return Call(checked_id("account", account), body, parse_account, connection, changes_plan=True)


def erase_account(account: str, *, connection: CallersConnection = None) -> Call[Erasure]:
    """Only closes it. The rest is `erasure.job`'s."""

    def parse(answer: Any) -> Erasure:
        return Erasure.model_validate(accepted(answer))

    return Call(checked_id("account", account), {"op": "erase"}, parse, connection, changes_plan=True)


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


class AddonClaim(NamedTuple):
    addon: str
    quantity: int
    ends_at: datetime | None


def claim_addons(
    account: str,
    origin: str,
    claims: Sequence[AddonClaim],
    *,
    cause: str,
    connection: CallersConnection = None,
) -> Call[Account]:
    """Replaces the add-ons that one origin gives the account. Claims to the same add-on add up."""
    call = change_account(account, AccountChanges(), cause=cause, connection=connection)
    call.body.update(origin=origin, addon_claims=[claim._asdict() for claim in claims])
    return call


def set_billing_calendar(
    account: str,
    anchor: datetime,
    *,
    first_month_from: datetime | None = None,
    running: Literal["restart", "finish", "stretch"] = "restart",
    cause: str,
    connection: CallersConnection = None,
) -> Call[Account]:
    """Moves the anchor as a biller does. From `first_month_from` to a later anchor is one billing month.

    `running` is what becomes of the periods in use: see `quota.move_billing_periods`.
    """
    call = change_account(account, AccountChanges(billing_anchor=anchor), cause=cause, connection=connection)
    call.body["fields"]["first_month_from"] = first_month_from
    call.body["running"] = running
    return call


def features(account: str, *, connection: CallersConnection = None) -> Call[list[str]]:
    """Sorted. An account that is not open yet has the default plan's."""

    def parse(answer: Any) -> list[str]:
        return list(accepted(answer)["features"])

    return Call(checked_id("account", account), {"op": "features"}, parse, connection, reads=True)


class Tier(NamedTuple):
    plan: str | None
    cache_seconds: float
    """Zero while a writer holds the account, and never past the plan's end."""


def tier(account: str) -> Call[Tier]:
    """The plan that picks an account's rate limits. Does not open the account."""

    def parse(answer: Any) -> Tier:
        if "erased" in answer:
            raise AccountErased("The account has been erased.")
        seconds = min(answer["seconds_left"] or MAX_SECONDS, MAX_SECONDS)
        return Tier(answer["plan"], seconds if answer["settled"] else 0)

    return Call(checked_id("account", account), {"op": "tier"}, parse, reads=True)
