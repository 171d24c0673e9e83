"""The outermost layer: gives each request an id, times and counts it, and logs it if it failed."""

import logging
import re
import secrets
from asyncio import current_task
from collections.abc import Awaitable
from itertools import count
from time import perf_counter

from pydantic_core import from_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quota_ledger_api.http.problems import MEDIA_TYPE
from quota_ledger_api.logs import current_request
from quota_ledger_api.metrics.worker import DEBITS, WorkerMetrics

FAILURES_LOGGED_PER_SECOND = 10

log = logging.getLogger("quota_ledger.requests")

_CALLERS_ID = re.compile(rb"[\w.:=+/-]{1,128}")
_PROBLEM = (b"content-type", MEDIA_TYPE.encode())
_NO_ANSWER = 499  # the client left first


class Observing:
    """This runs on every request, so it does as little as it can for one that succeeds."""

    def __init__(self, app: ASGIApp, metrics: WorkerMetrics, *, access_log: bool) -> None:
        self._app, self._metrics, self._access_log = app, metrics, access_log
        self._prefix, self._numbers = secrets.token_hex(6).encode(), count(1)
        self._second = self._logged = self._unlogged = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = perf_counter()
        for name, request_id in scope["headers"]:
            if name == b"x-request-id" and _CALLERS_ID.fullmatch(request_id):
                break
        else:
            request_id = b"%b-%d" % (self._prefix, next(self._numbers))
        current_request.set((request_id.decode(), current_task()))
        status, is_problem, code = _NO_ANSWER, False, None

        def send_with_id(message: "Message") -> "Awaitable[None]":
            nonlocal status, is_problem, code
            if message["type"] == "http.response.start":
                status = message["status"]
                is_problem = status >= 400 and _PROBLEM in message["headers"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            elif is_problem:
                code = from_json(message["body"])["code"]
            return send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            seconds = perf_counter() - started
            route = getattr(scope.get("route"), "name", "other")
            self._metrics.requests[route, status] += 1
            self._metrics.seconds[route].observe(seconds)
            if route in DEBITS and (code or status < 400):
                self._metrics.ledger_decisions[code or "allowed"] += 1
            if self._access_log or (status >= 400 and self._may_log()):
                self._log(scope, status, code, seconds)

    def _may_log(self) -> bool:
        """A flood of failures must not fill the disk, or slow the requests that are sound."""
        if (second := int(perf_counter())) != self._second:
            self._second, self._logged = second, 0
        self._logged += 1
        self._unlogged += self._logged > FAILURES_LOGGED_PER_SECOND
        return self._logged <= FAILURES_LOGGED_PER_SECOND

    def _log(self, scope: Scope, status: int, code: str | None, seconds: float) -> None:
        # The route's pattern, because a real path or query may hold a login name or a key.
        route = getattr(scope.get("route"), "path", None)
        fields = {
            "method": scope["method"],
            "route": route,
            "account": scope.get("path_params", {}).get("account"),
            "status": status,
            "code": code,
            "milliseconds": round(seconds * 1000, 1),
            "failures_not_logged": self._unlogged or None,
        }
        self._unlogged = 0
        log.log(
            logging.WARNING if status >= 500 else logging.INFO,
            "%s %s: %s",
            *(scope["method"], route or "(no route)", f"{status} {code}" if code else status),
            extra={name: value for name, value in fields.items() if value is not None},
        )
