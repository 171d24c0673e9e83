"""Routes that FastAPI documents and matches, but whose arguments we fill in ourselves.

FastAPI's dependency solver costs more per request than the ledger call behind it. A route function
here is written as usual, and takes its arguments by name:

    service   `Reading`, `Spending` or `Administering`, which check the API key; or `Open`
    body      a model, from JSON
    raw_body  `RawBody`: the bytes as they were sent
    query     `Annotated[Model, Query()]`
    key       `IdempotencyKey`
    request   the Starlette request, for anything else
    (others)  ids from the path

It returns a model, or a `Response`.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Header, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from quota_ledger import errors
from quota_ledger.db.calls import acting_api_key
from quota_ledger.gate.identify import bearer_token
from quota_ledger.values import checked_id, invalid_request
from quota_ledger_api import api_keys
from quota_ledger_api.http.problems import documented, problem_response
from quota_ledger_api.service import Service

MAX_BODY_BYTES = 1024 * 1024

_bearer = HTTPBearer(scheme_name="ApiKey", description="A key from `quota-ledger api-keys create`.")

Open = Annotated[Service, None, Depends(lambda: None)]
Reading = Annotated[Service, api_keys.Scope.READ, Security(_bearer, scopes=["read"])]
Spending = Annotated[Service, api_keys.Scope.SPEND, Security(_bearer, scopes=["spend"])]
Administering = Annotated[Service, api_keys.Scope.ADMIN, Security(_bearer, scopes=["admin"])]
RawBody = Annotated[bytes, Depends(lambda: None)]
IdempotencyKey = Annotated[
    str,
    Header(
        alias="Idempotency-Key",
        description="Unique within the account. A repeat with the same body changes nothing.",
        min_length=1,
        max_length=255,
        examples=["job-7"],
    ),
]


def api_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(
        prefix=prefix, tags=[tag], route_class=ApiRoute, generate_unique_id_function=lambda route: route.name
    )


def may_raise(*kinds: type[errors.QuotaError]) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`: its own refusals, and those that any route can give."""
    return documented(
        *kinds,
        *(errors.Unauthorized, errors.Forbidden, errors.NotFound, errors.BodyTooLarge),
        *(errors.InvalidRequest, errors.Unavailable),
    )


class ApiRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint, **options)
        self._types = {
            name: given.annotation for name, given in inspect.signature(endpoint).parameters.items()
        }
        self.scope_needed: api_keys.Scope | None = get_args(self._types["service"])[1]
        self.app = self._serve

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        service: Service = scope["app"].state.service
        try:
            response = await self._answer(Request(scope, receive), service)
        except errors.QuotaError as error:
            response = problem_response(error)
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    async def _answer(self, request: Request, service: Service) -> Response:
        if service.in_flight >= service.settings.max_in_flight:
            raise errors.Unavailable("Too many requests are under way. Nothing was done: retry later.")
        if self.scope_needed:
            await authorize(service, bearer_token(request), self.scope_needed)
        # Read before the request counts, so that stalled uploads cannot use up the places.
        body = await read_body(request) if "body" in self._types or "raw_body" in self._types else b""
        service.in_flight += 1
        try:
            return self._respond(await self.endpoint(**self._arguments(request, service, body)))
        finally:
            service.in_flight -= 1

    def _arguments(self, request: Request, service: Service, body: bytes) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        try:
            for name, kind in self._types.items():
                match name:
                    case "service":
                        arguments[name] = service
                    case "body":
                        arguments[name] = kind.model_validate_json(body or b"{}")
                    case "raw_body":
                        arguments[name] = body
                    case "key":
                        arguments[name] = _required_key(request)
                    case "query":
                        arguments[name] = get_args(kind)[0].model_validate(dict(request.query_params))
                    case "request":
                        arguments[name] = request
                    case _:
                        arguments[name] = checked_id(name, request.path_params[name])
        except ValidationError as error:
            raise invalid_request(error.errors()) from None
        if request.scope["query_string"] and arguments.keys().isdisjoint(("query", "request")):
            raise errors.InvalidRequest(
                f"{next(iter(request.query_params), '')[:80]}: unknown query parameter"
            )
        return arguments

    def _respond(self, result: BaseModel | Response) -> Response:
        if isinstance(result, Response):
            return result
        headers = {"Idempotent-Replayed": "true"} if vars(result).get("replayed") else None
        return Response(
            result.model_dump_json(by_alias=True), self.status_code or 200, headers, "application/json"
        )


async def authorize(service: Service, key: str | None, needed: api_keys.Scope) -> None:
    """Checks the key, and signs this request's journal entries with its id."""
    acting_api_key.set((await service.keyring.authorize(key, needed)).id)


async def read_body(request: Request) -> bytes:
    too_large = int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES
    body = bytearray()
    more = True
    while more and not too_large:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        more, too_large = message.get("more_body", False), len(body) > MAX_BODY_BYTES
    if too_large:
        raise errors.BodyTooLarge(f"body: is over the limit of {MAX_BODY_BYTES} bytes")
    return bytes(body)


def header_id(request: Request, name: str) -> str | None:
    """An id sent in a header, as UTF-8 so that it matches the same id in a path or a body."""
    if not (value := request.headers.get(name)):
        return None
    return checked_id(name, value.encode("latin-1").decode(errors="surrogateescape"))


def idempotency_key(request: Request) -> str | None:
    key = header_id(request, "Idempotency-Key")
    # The IETF draft quotes the value, and most clients do not. Both mean the same key.
    return key[1:-1] if key and len(key) > 2 and key[0] == key[-1] == '"' else key


def _required_key(request: Request) -> str:
    if (key := idempotency_key(request)) is None:
        raise errors.IdempotencyKeyMissing(
            "Send an `Idempotency-Key` header, so that a retry is not charged twice."
        )
    return key
