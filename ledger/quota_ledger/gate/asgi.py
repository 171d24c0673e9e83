"""Asks the gate before each request, and settles the debit after it. Responses pass through unbuffered."""

from collections import deque
from collections.abc import Awaitable, Callable
from inspect import isawaitable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quota_ledger.errors import BodyTooLarge, QuotaError
from quota_ledger.gate import Decision, Gate
from quota_ledger.gate.identify import Identify, chain, route_path
from quota_ledger.values import checked_amount

MAX_IDENTIFY_BODY_BYTES = 64 * 1024

LIMIT_HEADERS = (
    "RateLimit",
    "RateLimit-Policy",
    "Retry-After",
    "X-RateLimit-Blocked-By",
    "X-RateLimit-Limit",
    "X-RateLimit-Plan",
    "X-RateLimit-Remaining",
    "X-RateLimit-Reset",
)
"""For CORS's `expose_headers`, without which a page cannot read them."""

OnRefusal = Callable[[Request, QuotaError], Response | Awaitable[Response]]

_ASGI_NAMES = {name: name.lower().encode() for name in LIMIT_HEADERS}
_STARTS = {"http.response.start", "websocket.http.response.start", "websocket.accept"}
_POLICY_VIOLATION = 1008


class RequestQuota:
    """What a handler finds in `request.state.quota`."""

    __slots__ = ("_settled", "_used", "decision")

    def __init__(self, decision: Decision) -> None:
        self.decision = decision
        self._used: int | None = None
        self._settled = False

    @property
    def used(self) -> int:
        """The real cost of a request whose operation has `hold = true`. Set it before the response ends."""
        return self._used or 0

    @used.setter
    def used(self, amount: int) -> None:
        checked_amount("used", amount)
        if self._settled:
            raise RuntimeError("request.state.quota.used was set after the response had ended")
        self._used = amount


def problem_response(request: Request, refusal: QuotaError) -> Response:
    return JSONResponse(refusal.problem(), refusal.status, media_type="application/problem+json")


def is_preflight(method: str, request: Request) -> bool:
    return (
        method == "OPTIONS"
        and "origin" in request.headers
        and "access-control-request-method" in request.headers
    )


def forwarded_for(scope: Scope) -> str | None:
    """Every `X-Forwarded-For` line, joined: a proxy may add its own line instead of extending the last."""
    lines = [value for name, value in scope["headers"] if name == b"x-forwarded-for"]
    return b",".join(lines).decode("latin-1") if lines else None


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
            return await self._app(scope, self._closing_the_gate(receive), send)

        state = scope.setdefault("state", {})
        body = _ReplayedBody(receive)
        if scope["type"] == "http":
            request = Request(scope, body.read_ahead)
        else:
            request = Request({**scope, "type": "http", "method": "GET"}, _no_body)
        if is_preflight(request.method, request):
            state["quota"] = RequestQuota(Decision(exempt=True))
            return await self._app(scope, receive, send)

        client = scope.get("client")
        try:
            decision = await self._gate.admit(
                method=request.method,
                path=route_path(request),
                ip=client[0] if client else None,
                forwarded_for=forwarded_for(scope),
                identity=lambda: self._identify(request),
                skip_rate_limits=self._identify.skips(request),
            )
        except ClientDisconnect:
            return None
        if decision.refusal:
            return await self._refuse(request, decision.refusal, decision.headers, scope, receive, send)
        quota = state["quota"] = RequestQuota(decision)
        return await self._serve(quota, scope, body.replay if body.messages else receive, send)

    async def _serve(self, quota: RequestQuota, scope: Scope, receive: Receive, send: Send) -> None:
        decision = quota.decision
        status = 0

        async def settle(failed: bool) -> None:
            if decision.reservation and not quota._settled:
                quota._settled = True
                await self._gate.settle(decision, used=quota._used, failed=failed)

        async def send_on(message: Message) -> None:
            nonlocal status
            if message["type"] in _STARTS:
                status = message.get("status", 101)
                added = [(_ASGI_NAMES[name], value.encode()) for name, value in decision.headers.items()]
                message = {**message, "headers": [*message.get("headers", ()), *added]}
            elif message["type"] == "http.response.body" and not message.get("more_body"):
                # Before the client hears the end, so that its next request finds the slot and units free.
                await settle(failed=status >= 500)
            await send(message)

        try:
            await self._app(scope, receive, send_on)
        except ClientDisconnect:
            raise  # hanging up does not make the work free
        except Exception:
            status = status or 500
            raise
        finally:
            await settle(failed=status >= 500)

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

    def _closing_the_gate(self, receive: Receive) -> Receive:
        async def receive_event() -> Message:
            message = await receive()
            if message["type"] == "lifespan.shutdown":
                await self._gate.close()  # while the application's ledger is still open
            return message

        return receive_event


class _ReplayedBody:
    """Keeps what `identify` reads of the body, for the handler to read again."""

    __slots__ = ("_bytes", "_receive", "messages")

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._bytes = 0
        self.messages: deque[Message] = deque()

    async def read_ahead(self) -> Message:
        message = await self._receive()
        self.messages.append(message)
        self._bytes += len(message.get("body", b""))
        if self._bytes > MAX_IDENTIFY_BODY_BYTES:
            raise BodyTooLarge(f"The body of this request may be at most {MAX_IDENTIFY_BODY_BYTES} bytes.")
        return message

    async def replay(self) -> Message:
        return self.messages.popleft() if self.messages else await self._receive()


async def _no_body() -> Message:
    return {"type": "http.request", "body": b""}
