"""uvicorn's HTTP/1.1, with the two bounds that it lacks: the size of a head, and the time to send a request.

An application cannot set them, because it hears of a request only once the head is whole.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from quota_ledger.errors import HeadersTooLarge, QuotaError, RequestTimeout
from quota_ledger_api.http.problems import problem_response

MAX_HEAD_BYTES = 64 * 1024
ARRIVAL_SECONDS = 30.0  # from a request's first byte to its last


class _JoiningWrites:
    """A transport that sends a response's head with its body. Apart, each would cost a packet."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._waiting = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._waiting:
            self._flush(data)
        else:
            self._waiting = data
            self._loop.call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self, more: bytes = b"") -> None:
        data, self._waiting = self._waiting + more, b""
        if data and not self.is_closing():
            self._transport.write(data)


class BoundedHttp(HttpToolsProtocol):
    _room = MAX_HEAD_BYTES  # what the parser may still be fed before it must hand something over
    _is_arriving = False
    _is_refused = False
    _arrival_deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast("asyncio.Transport", _JoiningWrites(transport, self.loop)))
        self._close_when_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drop_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and not (self._is_refused or self.transport.is_closing()):
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            self._is_arriving = True
            super().data_received(piece)
            if self._room == 0:
                # Not closed yet: a client that is still sending would get a reset, and miss the answer.
                self._refuse(HeadersTooLarge(f"headers: are over the limit of {MAX_HEAD_BYTES} bytes"))
        # Most requests arrive in one piece, and never need a timer.
        if self._is_arriving and self._arrival_deadline is None:
            self._arrival_deadline = self.loop.call_later(ARRIVAL_SECONDS, self._give_up)

    def on_headers_complete(self) -> None:
        self._room = MAX_HEAD_BYTES
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._room = MAX_HEAD_BYTES
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._room, self._is_arriving = MAX_HEAD_BYTES, False
        self._drop_deadline()
        super().on_message_complete()
        if self.cycle.response_complete:  # it was refused before its body had come
            self._close_when_idle()

    def _close_when_idle(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _drop_deadline(self) -> None:
        if self._arrival_deadline is not None:
            self._arrival_deadline.cancel()
            self._arrival_deadline = None

    def _give_up(self) -> None:
        self._refuse(RequestTimeout(f"The request did not arrive whole in {ARRIVAL_SECONDS:g} seconds."))
        self.transport.close()

    def _refuse(self, error: QuotaError) -> None:
        if self._may_answer():
            response = problem_response(error)
            headers = [*self.server_state.default_headers, *response.raw_headers, (b"connection", b"close")]
            head = STATUS_LINE[error.status] + b"".join(b"%b: %b\r\n" % header for header in headers)
            self.transport.write(head + b"\r\n" + response.body)
        self._is_refused = True

    def _may_answer(self) -> bool:
        """Not twice, and not where it would be taken for the answer to an earlier request."""
        if self._is_refused or self.pipeline or self.transport.is_closing():
            return False
        if self.cycle is None:
            return True
        if self.cycle.scope is self.scope and self.cycle.more_body:
            return not self.cycle.response_started
        return self.cycle.response_complete and self.cycle.scope is not self.scope
