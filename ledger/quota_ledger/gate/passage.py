"""A request's way through a `BlockingGate`, for the WSGI and Django middleware. The rules are `Visit`'s."""

import asyncio
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from math import inf
from typing import Any

from quota_ledger.client.background import BackgroundLoop
from quota_ledger.errors import InvalidRequest
from quota_ledger.gate.blocking import AwaitedIdentity, BlockingGate
from quota_ledger.gate.charging import Redirect, Visit
from quota_ledger.gate.decision import Decision
from quota_ledger.gate.http import AnyRequest, awaited_bytes, is_preflight, route_path
from quota_ledger.gate.identify import Identify, chain
from quota_ledger.gate.identity import Identity


class Entrance:
    """`wait_for` gives the answer of a piece of `identify` that has to be awaited."""

    def __init__(
        self,
        gate: BlockingGate,
        identify: Identify | None,
        wait_for: Callable[[Awaitable[Identity | None]], Identity | None] | None = None,
    ) -> None:
        if not isinstance(gate, BlockingGate):
            raise InvalidRequest("gate: must be a BlockingGate")
        self._gate = gate
        self._identify = chain(identify) if identify else chain()
        self._wait_for = wait_for or (lambda found: gate._run(awaited(found)))

    def enter(self, request: AnyRequest, environ: Mapping[str, Any]) -> "Passage":
        gate = self._gate._gate
        passage = partial(Passage, self._gate._background.get(), request, environ.get("QUERY_STRING", ""))
        if is_preflight(request.method, request):
            return passage(gate._visit(Decision(exempt=True)))
        skip = self._identify.skips(request)

        async def admit(identity: AwaitedIdentity) -> Visit:
            decision = await gate.admit(
                method=request.method,
                path=route_path(request),
                ip=environ.get("REMOTE_ADDR") or None,
                forwarded_for=environ.get("HTTP_X_FORWARDED_FOR"),
                identity=identity,
                skip_rate_limits=skip,
            )
            visit = gate._visit(decision)
            visit.keep_alive()
            return visit

        identify = partial(self._identify.blocking, request, self._wait_for)
        return passage(self._gate._run_identifying(identify, admit))


async def awaited(found: Awaitable[Identity | None]) -> Identity | None:
    return await found


class Passage:
    """The client's next request must find the slot and the units free, so it hears the end only afterwards.

    A body of known length ends, for the client, with its last byte. That chunk is kept back until the end.
    """

    def __init__(self, background: BackgroundLoop, request: AnyRequest, query: str, visit: Visit) -> None:
        self.visit = visit
        self._background, self._method = background, request.method
        self._redirect = partial(Redirect, request.headers.get("host", ""), request.path, query)
        self._bytes_left = inf
        self._start_ending: Callable[[], Future[None] | None] | None = None
        if visit.has_to_settle:
            self._end_if_dropped()

    def answer(self, status: int, location: str = "", content_length: str = "") -> None:
        self.visit.answer(status, self._redirect(location) if location else None)
        if self.visit.has_to_settle:
            self._bytes_left = awaited_bytes(self._method, status, content_length)
            self._end_if_dropped()

    def end(self) -> None:
        if self._start_ending and (ending := self._start_ending()):
            ending.result()

    async def end_awaited(self) -> None:
        if self._start_ending and (ending := self._start_ending()):
            await asyncio.shield(asyncio.wrap_future(ending))

    def relay(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """If the client hangs up, the server closes the body instead, which has to call `end`."""
        kept_back, has_sent = None, False
        try:
            for chunk in chunks:
                if kept_back is not None:
                    has_sent = True
                    yield kept_back
                if (kept_back := self._if_last(chunk)) is None:
                    has_sent = True
                    yield chunk
        except Exception:
            if not has_sent:  # a WSGI server sends the status with the first chunk, so it now sends a 500
                self.answer(500)
            self.end()
            raise
        self.end()
        if kept_back is not None:
            yield kept_back

    async def relay_awaited(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        kept_back = None
        try:
            async for chunk in chunks:
                if kept_back is not None:
                    yield kept_back
                if (kept_back := self._if_last(chunk)) is None:
                    yield chunk
        finally:
            await self.end_awaited()
        if kept_back is not None:
            yield kept_back

    def _if_last(self, chunk: bytes) -> bytes | None:
        self._bytes_left -= len(chunk)
        return chunk if self._bytes_left <= 0 else None

    def _end_if_dropped(self) -> None:
        """A response may be dropped unread and unclosed, and its hold must not then be renewed for a day."""
        if self._start_ending is None:
            background, visit = self._background, self.visit
            self._start_ending = ending = weakref.finalize(self, lambda: background.start(visit.end()))
            ending.atexit = False


class Body:
    """A response's chunks, which settle the request when they run out or are closed."""

    def __init__(self, passage: Passage, chunks: Iterable[bytes]) -> None:
        self._passage, self._chunks = passage, chunks

    def __iter__(self) -> Iterator[bytes]:
        return self._passage.relay(self._chunks)

    def close(self) -> None:
        try:
            if hasattr(self._chunks, "close"):
                self._chunks.close()  # first, since it may report its usage as it is closed
        finally:
            self._passage.end()
