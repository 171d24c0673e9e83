"""Passes an application's response on, with the limit headers, and settles just before its end."""

from collections.abc import Awaitable
from math import inf
from typing import Self

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Message, Scope, Send

from quota_ledger.gate.charging import Redirect, Visit
from quota_ledger.gate.decision import LIMIT_HEADERS, Decision
from quota_ledger.gate.http import awaited_bytes

_ASGI_NAMES = {name: name.lower().encode() for name in LIMIT_HEADERS}
_STARTS = {"http.response.start", "websocket.http.response.start", "websocket.accept"}
_BODIES = {
    "http.response.body",
    "http.response.pathsend",
    "http.response.zerocopysend",
    "websocket.http.response.body",
}
_SWITCHING_PROTOCOLS, _FORBIDDEN = 101, 403


def adding_headers(decision: Decision, send: Send) -> Send:
    def send_on(message: "Message") -> "Awaitable[None]":  # quoted, or they are evaluated for each request
        return send(_with_headers(message, decision.headers) if message["type"] in _STARTS else message)

    return send_on


class Relay:
    """The client's next request must find the slot and the units free, so it hears the end only afterwards.

    A response of known length ends, for the client, with its last byte, which may come before the message
    that ends it for the application. That one message is kept back until the next.
    """

    __slots__ = ("_bytes_left", "_has_started", "_kept_back", "_scope", "_send", "_visit")

    def __init__(self, visit: Visit, scope: Scope, send: Send) -> None:
        self._visit, self._scope, self._send = visit, scope, send
        self._has_started = False
        self._bytes_left = inf
        self._kept_back: Message | None = None

    async def send(self, message: Message) -> None:
        kind = message["type"]
        if kind in _STARTS:
            message = self._start(message)
        elif kind in _BODIES and message.get("more_body"):
            self._bytes_left -= len(message.get("body", b""))
        elif kind in _BODIES:
            self._bytes_left = inf
            await self._visit.end()
        elif kind == "websocket.close" and not self._has_started:
            self._visit.answer(_FORBIDDEN)  # what the server makes of a handshake that is turned down

        if self._kept_back is not None:
            await self._send_kept_back()
        if self._bytes_left > 0:
            await self._send(message)
        else:
            self._kept_back = message

    async def __aenter__(self) -> Self:
        self._visit.keep_alive()
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, ClientDisconnect):
            self._visit.fail()  # but hanging up does not make the work free
        await self._visit.end()
        if self._kept_back is not None:
            await self._send_kept_back()

    def _start(self, message: Message) -> Message:
        self._has_started = True
        status, headers = message.get("status", _SWITCHING_PROTOCOLS), list(message.get("headers", ()))
        self._visit.answer(status, self._redirect(headers) if 300 <= status < 400 else None)
        if self._visit.has_to_settle:
            length = _value(headers, b"content-length").decode("latin-1")
            self._bytes_left = awaited_bytes(self._scope.get("method"), status, length)
        return _with_headers({**message, "headers": headers}, self._visit.headers)

    def _redirect(self, headers: list[tuple[bytes, bytes]]) -> Redirect:
        return Redirect(
            host=Headers(scope=self._scope).get("host", ""),
            path=self._scope["path"],
            query=self._scope.get("query_string", b"").decode(errors="replace"),
            location=_value(headers, b"location").decode(errors="replace"),
        )

    async def _send_kept_back(self) -> None:
        message, self._kept_back = self._kept_back, None
        if message is not None:
            await self._send(message)


def _with_headers(start: Message, headers: dict[str, str]) -> Message:
    added = [(_ASGI_NAMES[name], value.encode()) for name, value in headers.items()]
    return {**start, "headers": [*start.get("headers", ()), *added]}


def _value(headers: list[tuple[bytes, bytes]], wanted: bytes) -> bytes:
    for name, value in headers:
        if name.lower() == wanted:  # Django does not lower them
            return value
    return b""
