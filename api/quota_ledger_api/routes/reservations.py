"""A reservation's life."""

from typing import Annotated

from fastapi import Query

from quota_ledger import errors
from quota_ledger.db.pages import Page
from quota_ledger.ledger import calls, lists
from quota_ledger.ledger.models import Reservation
from quota_ledger.ledger.requests import CommitRequest, ExtendRequest, RefundRequest, ReserveRequest
from quota_ledger.values import Input
from quota_ledger_api.http.routing import IdempotencyKey, Reading, Spending, api_router, may_raise

router = api_router("Reservations", "/v1/accounts/{account}")

_KEYED = (errors.IdempotencyKeyMissing, errors.IdempotencyConflict)
_UNKNOWN = (errors.UnknownAccount, errors.UnknownReservation)
_DEBIT = (
    *_KEYED,
    *(errors.BudgetExhausted, errors.NotInPlan, errors.AccountSuspended, errors.ReservationClosed),
    *(errors.UnknownAccount, errors.UnknownResource, errors.AmountTooLarge),
)
_ALL_OF_IT = CommitRequest()
_WHOLE_REFUND = RefundRequest()


class Empty(Input):
    """No fields. The body may be left out."""


EMPTY = Empty()


@router.post("/reservations", status_code=201, responses=may_raise(*_DEBIT, errors.ConcurrencyExceeded))
async def reserve(service: Spending, account: str, key: IdempotencyKey, body: ReserveRequest) -> Reservation:
    """Hold an amount, all or none, until it is committed, released or expires. The key becomes its id."""
    return await service.ledger.run(calls.debit("reserve", account, key, body))


@router.post("/charges", status_code=201, responses=may_raise(*_DEBIT))
async def charge(service: Spending, account: str, key: IdempotencyKey, body: ReserveRequest) -> Reservation:
    """Reserve and commit in one step. It takes no concurrency slot."""
    return await service.ledger.run(calls.debit("charge", account, key, body))


@router.post("/reservations/{id}/commit", responses=may_raise(*_UNKNOWN, errors.ReservationClosed))
async def commit(service: Spending, account: str, id: str, body: CommitRequest = _ALL_OF_IT) -> Reservation:
    """Report the real cost. An excess is charged as far as it fits, and the rest is `uncovered`."""
    return await service.ledger.commit(account, id, **vars(body))


@router.post(
    "/reservations/{id}/release", responses=may_raise(errors.UnknownAccount, errors.ReservationClosed)
)
async def release(service: Spending, account: str, id: str, body: Empty = EMPTY) -> Reservation:
    """Give a hold back whole. An unknown id is stored as released, so a delayed reserve cannot land."""
    return await service.ledger.release(account, id)


@router.post("/reservations/{id}/extend", responses=may_raise(*_UNKNOWN, errors.ReservationClosed))
async def extend(service: Spending, account: str, id: str, body: ExtendRequest) -> Reservation:
    """Keep a hold for longer, and say what it has cost so far."""
    return await service.ledger.extend(account, id, **vars(body))


@router.post(
    "/reservations/{id}/refund",
    responses=may_raise(*_KEYED, *_UNKNOWN, errors.NotCommitted, errors.RefundExceedsCharge),
)
async def refund(
    service: Spending, account: str, id: str, key: IdempotencyKey, body: RefundRequest = _WHOLE_REFUND
) -> Reservation:
    """Give back part or all of a charge, to the period and grants that paid it."""
    return await service.ledger.refund(account, id, key=key, **vars(body))


@router.get("/reservations/{id}", responses=may_raise(*_UNKNOWN))
async def get_reservation(service: Reading, account: str, id: str) -> Reservation:
    return await service.ledger.get_reservation(account, id)


@router.get("/reservations", responses=may_raise(errors.UnknownAccount))
async def list_reservations(
    service: Reading, account: str, query: Annotated[lists.ReservationFilter, Query()]
) -> Page[Reservation]:
    """By the time at which they were made."""
    await service.ledger.get_account(account)  # expires overdue holds, so that `state` is true
    ids = await service.ledger.run(lists.find_reservations(account, query))
    return await service.ledger.run(lists.get_reservations(account, ids))
