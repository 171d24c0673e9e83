"""Accounts and their plans."""

from typing import Annotated

from fastapi import Query

from quota_ledger import errors
from quota_ledger.db.pages import Page, Paging
from quota_ledger.ledger import account_lists as lists
from quota_ledger.ledger import accounts as calls
from quota_ledger.ledger.account_models import Account, AccountChanges, PlanChange
from quota_ledger_api.http.routing import Administering, Reading, api_router, may_raise

router = api_router("Accounts", "/v1/accounts")

_NO_CHANGES = AccountChanges()


@router.put("/{account}", responses=may_raise(errors.UnknownPlan, errors.UnknownResource))
async def set_account(service: Administering, account: str, body: AccountChanges = _NO_CHANGES) -> Account:
    """Open or change an account. A new plan applies to the next call, and keeps the usage."""
    return await service.ledger.run(calls.change_account(account, body))


@router.get("/{account}", responses=may_raise(errors.UnknownAccount))
async def get_account(service: Reading, account: str) -> Account:
    return await service.ledger.get_account(account)


@router.get("/{account}/plan-changes", responses=may_raise(errors.UnknownAccount))
async def list_plan_changes(
    service: Reading, account: str, query: Annotated[Paging, Query()]
) -> Page[PlanChange]:
    """The account's plans over time, oldest first, with the cause of each change."""
    await service.ledger.get_account(account)  # records a plan that has lapsed since the last call
    return await service.ledger.run(lists.list_plan_changes(account, query))


@router.get("", responses=may_raise())
async def list_accounts(service: Reading, query: Annotated[lists.AccountFilter, Query()]) -> Page[Account]:
    """By id."""
    return await service.ledger.run(lists.list_accounts(query))
