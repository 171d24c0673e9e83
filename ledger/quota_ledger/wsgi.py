"""The gate in front of a WSGI application, such as Flask's."""

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from http import HTTPStatus
from io import BytesIO
from typing import Any
from wsgiref.headers import Headers
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from quota_ledger.errors import QuotaError
from quota_ledger.gate.blocking import BlockingGate
from quota_ledger.gate.http import MAX_IDENTIFY_BODY_BYTES, PROBLEM_TYPE, check_identify_body
from quota_ledger.gate.identify import Identify
from quota_ledger.gate.passage import Body, Entrance

__all__ = ["QuotaMiddleware", "Request"]


class Request:
    """What `identify` and `on_refusal` are given. `path_info` is `path` without the application's prefix."""

    def __init__(self, environ: WSGIEnvironment) -> None:
        self.environ = environ
        self.method: str = environ["REQUEST_METHOD"]
        self.path_info = _text(environ.get("PATH_INFO", ""))
        self.path = _text(environ.get("SCRIPT_NAME", "")) + self.path_info

    @cached_property
    def headers(self) -> Headers:
        return Headers(
            [
                (name.removeprefix("HTTP_").replace("_", "-"), value)
                for name, value in self.environ.items()
                if name.startswith(("HTTP_", "CONTENT_"))
            ]
        )

    def body(self) -> bytes:
        """Up to 64 KiB, which the application still gets. More refuses the request with a 413."""
        environ = self.environ
        if (declared := environ.get("CONTENT_LENGTH", "")).isdecimal():
            check_identify_body(wanted := int(declared))
        else:
            wanted = MAX_IDENTIFY_BODY_BYTES + 1 if environ.get("wsgi.input_terminated") else 0
        body: bytes = environ["wsgi.input"].read(wanted)
        check_identify_body(len(body))
        environ["wsgi.input"] = BytesIO(body)
        return body


def _text(native: str) -> str:
    return native.encode("latin-1").decode(errors="replace")


def _problem_response(request: Request, refusal: QuotaError) -> WSGIApplication:
    def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        body = json.dumps(refusal.problem()).encode()
        headers = [("Content-Type", PROBLEM_TYPE), ("Content-Length", str(len(body)))]
        start_response(f"{refusal.status} {HTTPStatus(refusal.status).phrase}", headers)
        return [] if request.method == "HEAD" else [body]

    return respond


class QuotaMiddleware:
    """Puts a `BlockingGate` in front of a WSGI application, whose `environ["quota_ledger.quota"]` it sets.

    `identify(request)` answers an `Identity`, or None for an anonymous caller. `on_refusal(request, error)`
    answers a WSGI application, such as a Flask `Response`, which then gets the limit headers.
    """

    def __init__(
        self,
        app: WSGIApplication,
        *,
        gate: BlockingGate,
        identify: Identify | None = None,
        on_refusal: Callable[[Request, QuotaError], WSGIApplication] | None = None,
    ) -> None:
        self._app, self._entrance = app, Entrance(gate, identify)
        self._on_refusal = on_refusal or _problem_response

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        passage = self._entrance.enter(request, environ)
        quota = environ["quota_ledger.quota"] = passage.visit.quota

        def start(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
            given = Headers(list(headers))
            passage.answer(int(status[:3]), given.get("location", ""), given.get("content-length", ""))
            added = [(name, value) for name, value in passage.visit.headers.items() if name not in given]
            return start_response(status, [*headers, *added], exc_info)

        if refusal := quota.decision.refusal:
            return self._on_refusal(request, refusal)(environ, start)
        try:
            chunks = self._app(environ, start)
        except Exception:
            passage.answer(500)
            passage.end()
            raise
        if type(chunks) is environ.get("wsgi.file_wrapper") and not passage.visit.has_to_settle:
            return chunks  # so that the server can send it from the kernel
        return Body(passage, chunks)
