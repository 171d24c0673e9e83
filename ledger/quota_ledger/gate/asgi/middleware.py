"""Asks the gate before each request, and settles the debit after it. Responses pass through unbuffered."""

from collections.abc import Awaitable, Callable
from functools import partial
from inspect import isawaitable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quota_ledger.errors import QuotaError
from quota_ledger.gate import Decision, Gate
from quota_ledger.gate.asgi.lifespan import run_lifespan
from quota_ledger.gate.asgi.response import Relay, adding_headers
from quota_ledger.gate.charging import RequestQuota
from quota_ledger.gate.http import PROBLEM_TYPE, check_identify_body, is_preflight, route_path
from quota_ledger.gate.identify import Chain, Identify, chain

OnRefusal = Callable[[Request, QuotaError], Response | Awaitable[Response]]

_POLICY_VIOLATION = 1008


def problem_response(request: Request, refusal: QuotaError) -> Response:
    return JSONResponse(refusal.problem(), refusal.status, media_type=PROBLEM_TYPE)


def forwarded_for(scope: Scope) -> str | None:
    """Every `X-Forwarded-For` line, joined: a proxy may add its own line instead of extending the last."""
    lines = [value for name, value in scope["headers"] if name == b"x-forwarded-for"]
    return b",".join(lines).decode("latin-1") if lines else None


def admit(gate: Gate, identify: Chain, request: Request, operation: str | None = None) -> Awaitable[Decision]:
    client = request.scope.get("client")
    return gate.admit(
        operation,
        method=request.method,
        path=route_path(request),
        ip=client[0] if client else None,
        forwarded_for=forwarded_for(request.scope),
        identity=partial(identify, request),
        skip_rate_limits=identify.skips(request),
    )


class QuotaMiddleware:
    """Puts a `Gate` in front of an ASGI application.

    `identify(request)` answers an `Identity`, or None for an anonymous caller. `on_refusal(request, error)`
    makes the response to a refusal, which then gets the limit headers. Either may be a coroutine function.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        gate: Gate,
        identify: Identify | None = None,
        on_refusal: OnRefusal | None = None,
    ) -> None:
        self._app, self._gate = app, gate
        self._identify = chain(identify) if identify else chain()
        self._on_refusal = on_refusal or problem_response

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await run_lifespan(self._app, scope, receive, send, on_shutdown=self._gate.close)

        state = scope.setdefault("state", {})
        body = _ReplayedBody(receive)
        if scope["type"] == "http":
            request = Request(scope, body.read_ahead)
        else:
            request = Request({**scope, "type": "http", "method": "GET"}, _no_body)
        if is_preflight(request.method, request):
            state["quota"] = RequestQuota(Decision(exempt=True))
            return await self._app(scope, receive, send)

        try:
            decision = await admit(self._gate, self._identify, request)
        except ClientDisconnect:
            return None
        if decision.refusal:
            return await self._refuse(request, decision.refusal, decision.headers, scope, receive, send)
        if body.messages:
            receive = body.replay
        if decision.reservation is None:  # nothing to settle
            state["quota"] = RequestQuota(decision)
            return await self._app(scope, receive, adding_headers(decision, send))
        visit = self._gate._visit(decision)
        state["quota"] = visit.quota
        async with Relay(visit, scope, send) as relay:
            return await self._app(scope, receive, relay.send)

    async def _refuse(
        self,
        request: Request,
        refusal: QuotaError,
        headers: dict[str, str],
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        if scope["type"] == "websocket":
            await receive()  # websocket.connect
            if "websocket.http.response" not in scope.get("extensions", {}):
                return await send(
                    {"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": refusal.code}
                )
        made = self._on_refusal(request, refusal)
        response = await made if isawaitable(made) else made
        for name, value in headers.items():
            response.headers.setdefault(name, value)
        return await response(scope, receive, send)


class _ReplayedBody:
    """Keeps what `identify` reads of the body, for the handler to read again."""

    __slots__ = ("_bytes", "_receive", "messages")

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._bytes = 0
        self.messages: list[Message] = []

    async def read_ahead(self) -> Message:
        message = await self._receive()
        self.messages.append(message)
        self._bytes += len(message.get("body", b""))
        check_identify_body(self._bytes)
        return message

    async def replay(self) -> Message:
        return self.messages.pop(0) if self.messages else await self._receive()


async def _no_body() -> Message:
    return {"type": "http.request", "body": b""}
