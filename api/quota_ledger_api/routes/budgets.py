"""Balances, grants, adjustments and the journal."""

from typing import Annotated

from fastapi import Query

from quota_ledger import errors
from quota_ledger.db.pages import Page
from quota_ledger.ledger import lists
from quota_ledger.ledger.models import Balance, Entry, Grant
from quota_ledger.ledger.requests import AdjustRequest, GrantRequest
from quota_ledger.values import Id, Input
from quota_ledger_api.http.routing import Administering, Reading, api_router, may_raise
from quota_ledger_api.routes.reservations import EMPTY, Empty, IdempotencyKey, TellsOfRepeats

router = api_router("Budgets", "/v1/accounts/{account}")
router.route_class = TellsOfRepeats

_KEYED = (
    errors.IdempotencyKeyMissing,
    errors.IdempotencyConflict,
    errors.UnknownAccount,
    errors.UnknownResource,
)


class ForMember(Input):
    member: Id | None = None


@router.get("/balances/{resource}", responses=may_raise(errors.UnknownAccount, errors.UnknownResource))
async def get_balance(
    service: Reading, account: str, resource: str, query: Annotated[ForMember, Query()]
) -> Balance:
    """An account that is not open yet shows the default plan's."""
    return await service.ledger.balance(account, resource, member=query.member)


@router.get("/balances", responses=may_raise(errors.UnknownAccount))
async def list_balances(
    service: Reading, account: str, query: Annotated[ForMember, Query()]
) -> Page[Balance]:
    """One for each resource that the account has a budget or a grant for, all on one page."""
    return Page(items=await service.ledger.balances(account, member=query.member), next_cursor=None)


@router.post("/grants", status_code=201, responses=may_raise(*_KEYED))
async def grant(service: Administering, account: str, key: IdempotencyKey, body: GrantRequest) -> Grant:
    """Give credits, which are spent after the allowance and outlive any plan. The key becomes the id."""
    return await service.ledger.grant(account, key=key, **vars(body))


@router.post("/grants/{id}/revoke", responses=may_raise(errors.UnknownAccount, errors.UnknownGrant))
async def revoke(service: Administering, account: str, id: str, body: Empty = EMPTY) -> Grant:
    """Take back what is unspent."""
    return await service.ledger.revoke(account, id)


@router.post("/adjustments", status_code=201, responses=may_raise(*_KEYED, errors.NotInPlan))
async def adjust(service: Administering, account: str, key: IdempotencyKey, body: AdjustRequest) -> Balance:
    """Move the running allowance's usage, for an import or a correction. It is never billed."""
    return await service.ledger.adjust(account, key=key, **vars(body))


@router.get("/entries", responses=may_raise(errors.UnknownAccount))
async def list_entries(
    service: Reading, account: str, query: Annotated[lists.EntryFilter, Query()]
) -> Page[Entry]:
    """The journal."""
    await service.ledger.get_account(account)  # expires overdue holds, so that their entries are there
    return await service.ledger.run(lists.list_entries(account, query))
