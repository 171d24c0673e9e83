"""A short cut to the few routes that every piece of work calls.

FastAPI's routing and dependency solving cost more than the ledger call behind them. These are ordinary
routes, and answer the same without this layer, which calls the same checks and the same function directly.
"""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import NamedTuple, get_type_hints

from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from quota_ledger.errors import QuotaError
from quota_ledger.values import invalid_request
from quota_ledger_api import api_keys
from quota_ledger_api.http.problems import fault_response, problem_response
from quota_ledger_api.http.reading import read_body
from quota_ledger_api.http.routing import ApiRoute, Spending, TheService
from quota_ledger_api.service import Service

FAST_ROUTES = {"reserve", "charge", "commit", "release", "admit", "forward_auth"}


class _ShortCut(NamedTuple):
    route: ApiRoute
    answer: Callable[[Request], Awaitable[Response]]


def _short_cut(route: ApiRoute) -> _ShortCut:
    takes = get_type_hints(route.endpoint, include_extras=True)
    if takes == {"service": TheService, "request": Request, "return": Response}:
        # It checks its caller itself.
        return _ShortCut(route, lambda request: route.endpoint(request.app.state.service, request))
    if takes.keys() != {"service", "request", "body", "return"} or takes["service"] != Spending:
        raise TypeError(f"{route.name} must take `service: Spending`, `request` and `body`, and no more")
    return _ShortCut(route, partial(_spend, route, get_type_hints(route.endpoint)["body"]))


class FastPath:
    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._short_cuts = [
            _short_cut(route) for route in routes if isinstance(route, ApiRoute) and route.name in FAST_ROUTES
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route, answer in self._short_cuts:
            if scope.get("method") in (route.methods or ()) and (
                match := route.path_regex.fullmatch(scope["path"])
            ):
                scope["route"], scope["path_params"] = route, match.groupdict()
                try:
                    response = await answer(Request(scope, receive))
                except QuotaError as error:
                    response = problem_response(error)
                except ClientDisconnect:
                    return None
                except Exception:
                    await fault_response()(scope, receive, send)
                    raise  # for the server to log
                return await response(scope, receive, send)
        return await self._app(scope, receive, send)


async def _spend(route: ApiRoute, model: type[BaseModel], request: Request) -> Response:
    service: Service = request.app.state.service
    await route.let_in(service, request, api_keys.Scope.SPEND)
    try:
        body = model.model_validate_json(await read_body(request) or b"{}")
    except ValidationError as error:
        raise invalid_request(error.errors()) from None
    with service.place_for_a_request():
        response: Response = await route.endpoint(service=service, request=request, body=body)
    return response
