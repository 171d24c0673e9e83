"""What the API's routes share: their router, and the dependencies that let a caller in."""

from collections.abc import AsyncIterator, Callable, Coroutine
from functools import cached_property
from typing import Annotated, Any, get_args, get_origin

from fastapi import APIRouter, Depends, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic.fields import FieldInfo
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response

from quota_ledger import errors
from quota_ledger.commands import acting_api_key
from quota_ledger_api.api_keys import Caller, Scope
from quota_ledger_api.http.problems import documented
from quota_ledger_api.http.reading import bearer_key, check_path, check_query, read_body
from quota_ledger_api.service import Service


def api_router(tag: str | None = None, prefix: str = "") -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag] if tag else None,
        route_class=ApiRoute,
        generate_unique_id_function=lambda route: route.name,
    )


def may_raise(*kinds: type[errors.QuotaError]) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`: its own refusals, and those that any route can give."""
    return documented(
        *kinds,
        *(errors.Unauthorized, errors.Forbidden, errors.NotFound, errors.BodyTooLarge),
        *(errors.InvalidRequest, errors.Unavailable),
    )


class ApiRoute(APIRoute):
    """Reads the body before any dependency runs, so that a slow upload takes no place among the work."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def read_and_handle(request: Request) -> Response:
            if request.method not in ("POST", "PUT"):
                return await handle(request)
            body = await self.read(request)
            return await handle((_JsonRequest if self.body_field else _ReadRequest)(request, body))

        return read_and_handle

    async def read(self, request: Request) -> bytes:
        return await read_body(request)

    @cached_property
    def _query_may_repeat(self) -> dict[str, bool]:
        fields: dict[str, FieldInfo] = {}
        for taken in self.dependant.query_params:  # a whole model, or one parameter
            fields |= getattr(taken.field_info.annotation, "model_fields", {taken.alias: taken.field_info})
        return {field.alias or name: _is_list(field.annotation) for name, field in fields.items()}

    async def let_in(self, service: Service, request: Request, needed: Scope) -> None:
        """Checks the API key, and that the address says one thing and nothing that would be ignored."""
        caller = await authorize(service, bearer_key(request), needed)
        check_path(request, self.path)
        check_query(request, self._query_may_repeat)
        if needed is caller.scope is Scope.SUPPORT:
            # Only an admin's grant opens an account: a mistyped id must not swallow a customer's credits.
            await service.ledger.get_account(request.path_params["account"])


def _is_list(annotation: object) -> bool:
    return get_origin(annotation) in (list, tuple) or any(map(_is_list, get_args(annotation)))


class _ReadRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._read = body

    async def body(self) -> bytes:
        return self._read


class _JsonRequest(_ReadRequest):
    """JSON whatever its Content-Type, since `curl -d` calls everything a form. No body is `{}`."""

    def __init__(self, request: Request, body: bytes) -> None:
        MutableHeaders(scope=request.scope)["Content-Type"] = "application/json"
        super().__init__(request, body or b"{}")
        try:
            self._fields = from_json(self._read)
        except ValueError as error:
            raise errors.InvalidRequest(f"body: Invalid JSON: {error}") from None
        if not isinstance(self._fields, dict):
            raise errors.InvalidRequest("body: Input should be an object")

    async def json(self) -> Any:
        return self._fields


async def authorize(service: Service, key: str | None, needed: Scope) -> Caller:
    """Checks the key, and signs this request's journal entries with its id."""
    caller = await service.keyring.authorize(key, needed)
    acting_api_key.set(caller.id)
    return caller


async def _the_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_the_service)]
"""With no check, and no place among the requests under way."""


async def _with_a_place(service: TheService) -> AsyncIterator[Service]:
    with service.place_for_a_request():
        yield service


class _KeyWithScope(HTTPBearer):
    def __init__(self, needed: Scope) -> None:
        super().__init__(scheme_name="ApiKey", description="A key from `quota-ledger api-keys create`.")
        self._needed = needed

    async def __call__(self, service: TheService, request: Request) -> AsyncIterator[Service]:  # type: ignore[override]
        await request.scope["route"].let_in(service, request, self._needed)
        with service.place_for_a_request():
            yield service


NEEDS = {scope: Security(_KeyWithScope(scope), scopes=[scope.value]) for scope in Scope}

Reading = Annotated[Service, NEEDS[Scope.READ]]
Spending = Annotated[Service, NEEDS[Scope.SPEND]]
Administering = Annotated[Service, NEEDS[Scope.ADMIN]]
Open = Annotated[Service, Depends(_with_a_place)]
"""With no API key, and any query: billers, gateways and probes add their own."""


async def _raw_body(request: Request) -> bytes:
    return await request.body()


RawBody = Annotated[bytes, Depends(_raw_body)]
