"""One attempt at a command over HTTP. Concurrent calls share a batch, and none waits for more to come."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
from pydantic_core import from_json, to_json

from quota_ledger.commands import IN_BATCHES, BoundCommand
from quota_ledger.errors import QuotaError

MAX_BATCH_CALLS = 256
FULL_BATCH_BYTES = 512 * 1024  # well under the 1 MiB that proxies often allow


class NoAnswer(Exception):
    """The attempt decided nothing. Unless it never connected, it may yet take effect."""

    def __init__(self, cause: str, *, connected: bool = True, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.connected = connected
        self.retry_after = retry_after


class _Waiter(NamedTuple):
    call: bytes
    result: asyncio.Future[Any]


class Wire:
    """Belongs to one event loop."""

    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http
        self._queue: deque[_Waiter] = deque()
        self._batches: set[asyncio.Task[None]] = set()

    async def attempt(self, bound: BoundCommand[Any]) -> Any:
        """The command's result, its refusal, or `NoAnswer`."""
        try:
            body, replayed = await (self._joined if bound.command in IN_BATCHES else self._alone)(bound)
            result = bound.command.result.model_validate(body)
        except (ValueError, LookupError, TypeError):
            raise NoAnswer("the answer is not a ledger's") from None
        return result.model_copy(update={"replayed": True}) if replayed else result

    async def close(self) -> None:
        await asyncio.gather(*self._batches, return_exceptions=True)
        await self._http.aclose()

    async def _alone(self, bound: BoundCommand[Any]) -> tuple[Any, bool]:
        command = bound.command
        # A bare `.` or `..` would drop out of the path, and a bare key would lose its spaces and quotes.
        steps = {name: quote(id, safe="").replace(".", "%2E") for name, id in bound.ids.items()}
        headers = {b"Idempotency-Key": f'"{bound.key}"'.encode()} if bound.key else {}
        fields = bound.request.model_dump(mode="json", by_alias=True, exclude_unset=True)
        if command.method in ("POST", "PUT"):
            sent = {"json": fields}
        else:
            sent = {"params": {name: value for name, value in fields.items() if value is not None}}
        response = await self._request(command.method, command.path.format(**steps), headers=headers, **sent)
        return from_json(response.content), "Idempotent-Replayed" in response.headers

    async def _joined(self, bound: BoundCommand[Any]) -> tuple[Any, bool]:
        fields = {"op": bound.command.name, "key": bound.key, **bound.ids, **vars(bound.request)}
        call = to_json({name: value for name, value in fields.items() if value is not None})
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._send_what_is_queued)
        self._queue.append(waiter := _Waiter(call, loop.create_future()))
        result = await waiter.result
        if result["status"] >= 400:
            raise _failure(result["status"], result["body"])
        return result["body"], result["replayed"]

    def _send_what_is_queued(self) -> None:
        while self._queue:
            batch: list[_Waiter] = []
            size = 0
            while self._queue and len(batch) < MAX_BATCH_CALLS and size < FULL_BATCH_BYTES:
                if not (waiter := self._queue.popleft()).result.done():
                    batch.append(waiter)
                    size += len(waiter.call)
            if batch:
                self._batches.add(task := asyncio.create_task(self._send(batch)))
                task.add_done_callback(self._batches.discard)

    async def _send(self, batch: list[_Waiter]) -> None:
        body = b'{"calls":[%b]}' % b",".join(waiter.call for waiter in batch)
        try:
            response = await self._request("POST", "/v1/batch", content=body)
            for waiter, result in list(zip(batch, from_json(response.content)["results"], strict=True)):
                if not waiter.result.done():
                    waiter.result.set_result(result)
        except Exception as error:
            for waiter in batch:
                if not waiter.result.done():
                    waiter.result.set_exception(error)

    async def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = await self._http.request(method, path, **options)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout) as error:
            raise NoAnswer(f"could not connect: {error!r}", connected=False) from None
        except httpx.HTTPError as error:
            raise NoAnswer(type(error).__name__) from None  # its text may quote a header
        if response.is_success:
            return response
        is_problem = response.headers.get("Content-Type") == "application/problem+json"
        wait = response.headers.get("Retry-After", "")
        problem = from_json(response.content) if is_problem else None
        raise _failure(response.status_code, problem, int(wait) if wait.isdecimal() else 0)


def _failure(status: int, problem: Any, retry_after: int = 0) -> Exception:
    refusal = None
    with suppress(LookupError, TypeError, AttributeError):  # a proxy's answer
        refusal = QuotaError.from_problem(problem)
    if refusal is None:
        return NoAnswer(f"the answer was HTTP {status}", retry_after=retry_after)
    if status >= 500 or status == 408:
        return NoAnswer(refusal.detail, retry_after=refusal.retry_after or retry_after)
    return refusal
