"""A short cut to the few routes that every piece of work calls.

FastAPI's routing and dependency solving cost more than the ledger call behind them. These are ordinary
routes, and answer the same without this layer, which calls the same checks and the same function directly.
"""

from collections.abc import Iterable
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
from quota_ledger_api.http.routing import ApiRoute, Spending
from quota_ledger_api.service import Service

FAST_ROUTES = {"reserve", "charge", "commit", "release", "admit"}


class _ShortCut(NamedTuple):
    route: ApiRoute
    body: type[BaseModel]


def _short_cut(route: ApiRoute) -> _ShortCut:
    takes = get_type_hints(route.endpoint, include_extras=True)
    if takes.keys() != {"service", "request", "body", "return"} or takes["service"] != Spending:
        raise TypeError(f"{route.name} must take `service: Spending`, `request` and `body`, and no more")
    return _ShortCut(route, get_type_hints(route.endpoint)["body"])


class FastPath:
    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._short_cuts = [
            _short_cut(route) for route in routes if isinstance(route, ApiRoute) and route.name in FAST_ROUTES
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST":
            for short_cut in self._short_cuts:
                if match := short_cut.route.path_regex.fullmatch(scope["path"]):
                    scope["route"], scope["path_params"] = short_cut.route, match.groupdict()
                    try:
                        response = await _answer(short_cut, Request(scope, receive))
                    except QuotaError as error:
                        response = problem_response(error)
                    except ClientDisconnect:
                        return None
                    except Exception:
                        await fault_response()(scope, receive, send)
                        raise  # for the server to log
                    return await response(scope, receive, send)
        return await self._app(scope, receive, send)


async def _answer(short_cut: _ShortCut, request: Request) -> Response:
    service: Service = request.app.state.service
    await short_cut.route.let_in(service, request, api_keys.Scope.SPEND)
    try:
        body = short_cut.body.model_validate_json(await read_body(request) or b"{}")
    except ValidationError as error:
        raise invalid_request(error.errors()) from None
    with service.place_for_a_request():
        response: Response = await short_cut.route.endpoint(service=service, request=request, body=body)
    return response
