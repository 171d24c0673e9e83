"""A reservation's life."""

from functools import wraps
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request, Response

from quota_ledger import errors
from quota_ledger.db.pages import Page
from quota_ledger.ledger import calls, lists
from quota_ledger.ledger.models import Reservation
from quota_ledger.ledger.requests import CommitRequest, ExtendRequest, RefundRequest, ReserveRequest
from quota_ledger.values import Input
from quota_ledger_api.http.reading import idempotency_key
from quota_ledger_api.http.routing import ApiRoute, Reading, Spending, api_router, may_raise


class TellsOfRepeats(ApiRoute):
    def __init__(self, path: str, endpoint: Any, **options: Any) -> None:
        @wraps(endpoint)
        async def respond(**arguments: Any) -> Response:
            result = await endpoint(**arguments)
            headers = {"Idempotent-Replayed": "true"} if vars(result).get("replayed") else None
            return Response(
                result.model_dump_json(by_alias=True), self.status_code or 200, headers, "application/json"
            )

        super().__init__(path, respond, **options)


router = api_router("Reservations", "/v1/accounts/{account}")
router.route_class = TellsOfRepeats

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


async def _required_key(request: Request) -> str:
    if (key := idempotency_key(request)) is None:
        raise errors.IdempotencyKeyMissing(
            "Send an `Idempotency-Key` header, so that a retry is not charged twice."
        )
    return key


async def _documented_key(
    key: Annotated[str, Depends(_required_key)],
    _: Annotated[str, Header(alias="Idempotency-Key", min_length=1, max_length=255)],
) -> str:
    return key


IdempotencyKey = Annotated[str, Depends(_documented_key)]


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
