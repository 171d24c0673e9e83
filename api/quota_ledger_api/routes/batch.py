"""Many calls in one request. Each is checked, run and answered as on its own route."""

import asyncio
import logging
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, SkipValidation, ValidationError, create_model
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from quota_ledger import Reservation
from quota_ledger.commands import IN_BATCHES, BoundCommand, Command
from quota_ledger.errors import IdempotencyKeyMissing, InvalidRequest, QuotaError
from quota_ledger.values import Id, Input, Output, invalid_request
from quota_ledger_api.api_keys import Scope
from quota_ledger_api.http.problems import Problem, our_fault
from quota_ledger_api.http.reading import read_body
from quota_ledger_api.http.routing import NEEDS, ApiRoute, api_router, may_raise
from quota_ledger_api.metrics.worker import DEBITS, WorkerMetrics
from quota_ledger_api.service import Service

MAX_CALLS = 1000
MAX_BATCH_BYTES = 16 * 1024 * 1024  # a call with every field at its limit takes about 15 KiB

log = logging.getLogger("quota_ledger.requests")
router = api_router("Reservations")

_COMMANDS = {command.name: command for command in IN_BATCHES}
(_SCOPE,) = {Scope(command.scope) for command in IN_BATCHES}  # so checking the batch checks each call
_IDS = {"account": "Who pays.", "id": "The reservation's id, which is the key that made it."}
_KEY = "Unique within the account. A repeat with the same fields changes nothing."


def _described(command: Command[Any, Any]) -> Any:
    """A call of this command, for the OpenAPI document."""
    fields: dict[str, Any] = {
        "op": (Literal[command.name], Field(description="What to do.")),
        **{name: (Id, Field(description=_IDS[name])) for name in command.ids},
        **({"key": (Id, Field(description=_KEY))} if command.keyed else {}),
    }
    return create_model(
        f"{command.name.title()}Call",
        __base__=command.request,
        __doc__=command.description,
        __cls_kwargs__={"json_schema_extra": None},  # the body's example is not a whole call
        **fields,
    )


_Call: Any = Annotated[reduce(or_, map(_described, IN_BATCHES)), Field(discriminator="op")]


class BatchRequest(Input):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "calls": [
                        {"op": "reserve", "account": "acme", "key": "j", "resource": "tokens", "amount": 40},
                        {"op": "commit", "account": "acme", "id": "j", "amount": 12},
                    ]
                }
            ]
        }
    )

    # Checked one by one, so that a bad call fails alone.
    calls: list[SkipValidation[_Call]] = Field(
        max_length=MAX_CALLS, description="For any accounts. One account's run in order."
    )


class CallResult(Output):
    status: int = Field(description="What the call's own route would answer with.", examples=[201])
    replayed: bool = Field(description="An earlier call had done this already, and this one changed nothing.")
    body: Reservation | Problem = Field(description="A problem if `status` is 400 or more.")


class BatchResults(Output):
    results: list[CallResult] = Field(description="One for each call, in the same order.")


class _BatchRoute(ApiRoute):
    async def read(self, request: Request) -> bytes:
        """So large a body is read only from a caller with a key."""
        await self.let_in(request.app.state.service, request, _SCOPE)
        return await read_body(request, MAX_BATCH_BYTES)


async def batch(service: Annotated[Service, NEEDS[_SCOPE]], request: Request, body: BatchRequest) -> Response:
    """Up to 1,000 calls, each of which stands alone: one that is malformed or refused stops no other."""
    # Tasks start in order, and the ledger keeps one account's calls in the order in which it got them.
    results = await asyncio.gather(*(_result(service, call) for call in body.calls))
    _count_decisions(request.app.state.metrics, body.calls, results)
    return Response(to_json({"results": results}), media_type="application/json")


async def _result(service: Service, call: object) -> dict[str, Any]:
    try:
        bound = _bind(call)
        reservation = await service.ledger.execute(bound)
    except QuotaError as error:
        return _failure(error)
    except Exception:
        log.exception("a call in a batch failed")
        return _failure(our_fault())
    return {"status": bound.command.status, "replayed": reservation.replayed, "body": reservation}


def _failure(error: QuotaError) -> dict[str, Any]:
    return {"status": error.status, "replayed": False, "body": error.problem()}


def _bind(call: object) -> BoundCommand[Reservation]:
    if not isinstance(call, dict):
        raise InvalidRequest("call: Input should be an object")
    fields = dict(call)
    op = fields.pop("op", None)
    if not isinstance(op, str) or (command := _COMMANDS.get(op)) is None:
        raise InvalidRequest(f"op: must be one of {', '.join(_COMMANDS)}")
    key = fields.pop("key", None)
    if command.keyed and key is None:
        raise IdempotencyKeyMissing("Send a `key`, so that a retry is not charged twice.")
    ids = {name: fields.pop(name, None) for name in command.ids}
    try:
        return command.bind(command.request.model_validate(fields), key=key, **ids)
    except ValidationError as error:
        raise invalid_request(error.errors()) from None


def _count_decisions(metrics: WorkerMetrics, calls: list[Any], results: list[dict[str, Any]]) -> None:
    for call, result in zip(calls, results, strict=True):
        if isinstance(call, dict) and call.get("op") in DEBITS:
            metrics.ledger_decisions["allowed" if result["status"] < 400 else result["body"]["code"]] += 1


router.add_api_route(
    "/v1/batch",
    batch,
    methods=["POST"],
    route_class_override=_BatchRoute,
    response_model=BatchResults,
    responses=may_raise(),
)
