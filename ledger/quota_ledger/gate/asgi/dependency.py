"""The gate for single routes of a FastAPI application. It needs only what FastAPI takes from Starlette."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from inspect import isawaitable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from quota_ledger.errors import QuotaError
from quota_ledger.gate import Decision, Gate
from quota_ledger.gate.asgi.lifespan import run_lifespan
from quota_ledger.gate.asgi.middleware import OnRefusal, admit, problem_response
from quota_ledger.gate.asgi.response import Relay
from quota_ledger.gate.charging import RequestQuota
from quota_ledger.gate.http import is_preflight
from quota_ledger.gate.identify import Identify, chain

_OUTLET = "quota_ledger.outlet"


class RouteLimit:
    """Makes FastAPI dependencies: `Depends(limit("answer"))`. The arguments are `QuotaMiddleware`'s."""

    def __init__(
        self, gate: Gate, *, identify: Identify | None = None, on_refusal: OnRefusal | None = None
    ) -> None:
        self._gate = gate
        self._identify = chain(identify) if identify else chain()
        self._on_refusal = on_refusal or problem_response

    def install(self, app: Starlette) -> None:
        """Call it once. A dependency cannot see how its response ends, which decides what is charged."""
        app.add_middleware(_Outlets, gate=self._gate)
        app.add_exception_handler(_Refused, _respond)

    def __call__(self, operation: str | None = None) -> Callable[[Request], Awaitable[RequestQuota]]:
        """The dependency for that operation, or else for the one whose `routes` match the request."""

        async def dependency(request: Request) -> RequestQuota:
            if (outlet := request.scope.get(_OUTLET)) is None:
                raise RuntimeError("A RouteLimit needs install(app) before the application starts")
            if is_preflight(request.method, request):
                decision = Decision(exempt=True)
            else:
                decision = await admit(self._gate, self._identify, request, operation)
            if decision.refusal:
                made = self._on_refusal(request, decision.refusal)
                raise _Refused(decision.refusal, decision.headers, await made if isawaitable(made) else made)
            visit = self._gate._visit(decision)
            relay = await outlet.relays.enter_async_context(Relay(visit, request.scope, outlet.send))
            outlet.send, request.state.quota = relay.send, visit.quota
            return visit.quota

        return dependency


class _Refused(HTTPException):
    """An `HTTPException`, so that a mounted application, with handlers of its own, refuses too."""

    def __init__(self, refusal: QuotaError, headers: dict[str, str], response: Response) -> None:
        super().__init__(refusal.status, refusal.detail, headers)
        self.response = response
        for name, value in headers.items():
            response.headers.setdefault(name, value)


async def _respond(request: Request, refused: Exception) -> Response:
    assert isinstance(refused, _Refused)
    return refused.response


class _Outlet:
    """Where a response leaves. A dependency that admits the request puts its relay in the way."""

    def __init__(self, send: Send) -> None:
        self.send, self.relays = send, AsyncExitStack()


class _Outlets:
    def __init__(self, app: ASGIApp, gate: Gate) -> None:
        self._app, self._gate = app, gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await run_lifespan(self._app, scope, receive, send, on_shutdown=self._gate.close)
        outlet = scope[_OUTLET] = _Outlet(send)
        async with outlet.relays:
            return await self._app(scope, receive, lambda message: outlet.send(message))
