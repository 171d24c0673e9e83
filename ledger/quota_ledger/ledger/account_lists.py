"""Lists of accounts, and of one account's plans over time."""

from pydantic import TypeAdapter
from sqlalchemy import func

from quota_ledger.db.calls import Query
from quota_ledger.db.listing import matching, paged, quota_table
from quota_ledger.db.pages import Page, Paging
from quota_ledger.ledger.account_models import Account, PlanChange
from quota_ledger.ledger.accounts import parse_account
from quota_ledger.ledger.filters import AccountFilter
from quota_ledger.values import Id, Time

_BY_ID = TypeAdapter(tuple[Id])
_BY_TIME = TypeAdapter(tuple[Time, int])

_accounts = quota_table("account_now", "account", "plan", "suspended", "stripe_customer")
_plan_changes = quota_table("plan_changes", "account", "at", "id")


def list_accounts(wanted: AccountFilter) -> Query[Page[Account]]:
    conditions = matching(
        _accounts, plan=wanted.plan, suspended=wanted.suspended, stripe_customer=wanted.stripe_customer
    )
    if wanted.search:
        conditions.append(func.strpos(func.lower(_accounts.c.account), func.lower(wanted.search)) > 0)
    return paged(_accounts, *conditions, paging=wanted, key=("account",), key_type=_BY_ID, item=parse_account)


def list_plan_changes(account: str, paging: Paging, *, newest_first: bool = False) -> Query[Page[PlanChange]]:
    """By time first, since under Citus each node hands out ids of its own."""
    return paged(
        _plan_changes,
        _plan_changes.c.account == account,
        paging=paging,
        key=("at", "id"),
        key_type=_BY_TIME,
        item=lambda row: PlanChange.model_validate(dict(row)),
        descending=newest_first,
    )
