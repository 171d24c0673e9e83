"""Lists of accounts, and of one account's plans over time."""

from pydantic import Field, TypeAdapter

from quota_ledger.db.calls import Query
from quota_ledger.db.pages import Page, Paging, where
from quota_ledger.ledger.account_models import Account, PlanChange
from quota_ledger.ledger.accounts import parse_account
from quota_ledger.values import Id, Time

_BY_ID = TypeAdapter(tuple[Id])
_BY_TIME = TypeAdapter(tuple[Time, int])


class AccountFilter(Paging):
    plan: Id | None = None
    suspended: bool | None = None
    stripe_customer: Id | None = None
    search: Id | None = Field(None, description="Part of the account's id, in any letter case.")


def list_accounts(wanted: AccountFilter) -> Query[Page[Account]]:
    (after,) = wanted.after(_BY_ID) or (None,)
    conditions = {
        "account > :after": after,
        "plan = :plan": wanted.plan,
        "suspended = :suspended": wanted.suspended,
        "stripe_customer = :stripe_customer": wanted.stripe_customer,
        "strpos(lower(account), lower(:search)) > 0": wanted.search,
    }
    return Query(
        f"SELECT * FROM quota.accounts WHERE {where(conditions)} ORDER BY account LIMIT :limit + 1",
        {**dict(wanted), "after": after},
        lambda rows: wanted.page(rows, ["account"], parse_account),
    )


def list_plan_changes(account: str, paging: Paging) -> Query[Page[PlanChange]]:
    """Oldest first."""
    at, id = paging.after(_BY_TIME) or (None, None)
    conditions = {"account = :account": account, "(at, id) > (:at, :id)": at}
    return Query(
        f"SELECT * FROM quota.plan_changes WHERE {where(conditions)} ORDER BY at, id LIMIT :limit + 1",
        {"account": account, "at": at, "id": id, "limit": paging.limit},
        lambda rows: paging.page(rows, ["at", "id"], lambda row: PlanChange.model_validate(dict(row))),
    )
