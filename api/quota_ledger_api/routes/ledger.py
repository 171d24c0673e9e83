"""The ledger's routes: one for each of the library's commands, which hold every rule."""

from collections.abc import Awaitable, Callable
from inspect import Parameter
from typing import Annotated, Any

from fastapi import Body, Query
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from quota_ledger.commands import COMMANDS, Command
from quota_ledger.errors import IdempotencyKeyMissing
from quota_ledger_api.api_keys import Scope
from quota_ledger_api.http.reading import idempotency_key
from quota_ledger_api.http.routing import NEEDS, ApiRoute, api_router, may_raise
from quota_ledger_api.routes import batch
from quota_ledger_api.service import Service

router = api_router()

_KEY = "quota_ledger.idempotency_key"  # in the scope of a keyed route's request
_KEY_HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "required": True,
    "description": "Unique within the account. A repeat with the same body changes nothing.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255, "examples": ["job-7"]},
}
_ID_AFTER = {  # what a path's id is, by the word before it
    "accounts": "Your own id for the customer.",
    "reservations": "The `Idempotency-Key` that made the reservation.",
    "grants": "The `Idempotency-Key` that made the grant.",
    "balances": "A resource of the policy.",
    "caps": "Your own name for the cap.",
    "items": "A resource with `stock = true`.",
    "{resource}": "Your own id for the item.",
}
_REPLAYED = {"Idempotent-Replayed": "true"}


def _endpoint(command: Command[Any, Any]) -> Callable[..., Awaitable[Response]]:
    place = Body() if command.method in ("POST", "PUT") else Query()

    async def endpoint(
        service: Annotated[Service, NEEDS[Scope(command.scope)]],
        request: Request,
        body: Annotated[command.request, place] = _default(command.request),  # type: ignore[name-defined]  # noqa: B008
    ) -> Response:
        key = request.scope.get(_KEY)
        result = await service.ledger.execute(command.bind(body, key=key, **request.path_params))
        headers = _REPLAYED if vars(result).get("replayed") else None
        return Response(result.model_dump_json(by_alias=True), command.status, headers, "application/json")

    return endpoint


def _default(request: type[BaseModel]) -> Any:
    """A request with no required field may be left out."""
    is_required = any(field.is_required() for field in request.model_fields.values())
    return Parameter.empty if is_required else request()


class _KeyedRoute(ApiRoute):
    async def let_in(self, service: Service, request: Request, needed: Scope) -> None:
        """A missing key is named before any fault in the body."""
        await super().let_in(service, request, needed)
        if (key := idempotency_key(request)) is None:
            raise IdempotencyKeyMissing(
                "Send an `Idempotency-Key` header, so that a retry is not charged twice."
            )
        request.scope[_KEY] = key


def _id_parameter(path: str, name: str) -> dict[str, Any]:
    word_before = path.partition(f"/{{{name}}}")[0].rpartition("/")[2]
    return {
        "name": name,
        "in": "path",
        "required": True,
        "description": _ID_AFTER[word_before],
        "schema": {"type": "string"},
    }


def _add_route(command: Command[Any, Any]) -> None:
    ids = [_id_parameter(command.path, name) for name in command.ids]
    router.add_api_route(
        command.path,
        _endpoint(command),
        methods=[command.method],
        name=command.name,
        route_class_override=_KeyedRoute if command.keyed else None,
        tags=[command.subject],
        description=command.description,
        status_code=command.status,
        response_model=command.result,
        responses=may_raise(*command.errors),
        openapi_extra={"parameters": [*ids, _KEY_HEADER] if command.keyed else ids},
    )


for _command in COMMANDS.values():
    _add_route(_command)
router.include_router(batch.router)
