"""One HTTP request to the service. It gives a result, raises the ledger's refusal, or raises `NoAnswer`."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx
from pydantic_core import from_json, to_json

from quota_ledger.commands import BoundCommand
from quota_ledger.errors import QuotaError, Unavailable
from quota_ledger.ledger.models import Reservation

_NOT_THE_LEDGERS = (ValueError, LookupError, TypeError, AttributeError)  # what reading another's JSON raises


class NoAnswer(Exception):
    """The attempt decided nothing, and is worth making again. If it was sent, it may yet take effect."""

    def __init__(self, cause: str, *, was_sent: bool = True, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.was_sent = was_sent
        self.retry_after = retry_after


def as_call(bound: BoundCommand[Any]) -> bytes:
    """The command as one of a batch's `calls`."""
    fields = {name: value for name, value in vars(bound.request).items() if value is not None}
    return to_json({"op": bound.command.name, "key": bound.key, **bound.ids, **fields})


class Wire:
    """Belongs to one event loop. No request takes more than `seconds`. Deadlines are by its clock."""

    def __init__(self, http: httpx.AsyncClient, seconds: float) -> None:
        self._http, self._seconds = http, seconds

    async def send(self, bound: BoundCommand[Any], deadline: float) -> Any:
        """By the command's own route."""
        command = bound.command
        # A bare `.` or `..` would drop out of the path, and a bare key would lose its spaces and quotes.
        steps = {name: quote(id, safe="").replace(".", "%2E") for name, id in bound.ids.items()}
        headers = {b"Idempotency-Key": f'"{bound.key}"'.encode()} if bound.key else {}
        fields = bound.request.model_dump(mode="json", by_alias=True, exclude_unset=True)
        if command.method in ("POST", "PUT"):
            sent = {"json": fields}
        else:
            sent = {"params": {name: value for name, value in fields.items() if value is not None}}
        path = command.path.format(**steps)
        response = await self._request(deadline, command.method, path, headers=headers, **sent)
        with suppress(*_NOT_THE_LEDGERS):
            replayed = {"replayed": True} if "Idempotent-Replayed" in response.headers else {}
            return command.result.model_validate(from_json(response.content) | replayed)
        raise NoAnswer("the answer is not a ledger's")

    async def send_batch(self, calls: list[bytes], deadline: float) -> list[Reservation | Exception]:
        """Each call's outcome, in order."""
        body = b'{"calls":[%b]}' % b",".join(calls)
        response = await self._request(deadline, "POST", "/v1/batch", content=body)
        with suppress(*_NOT_THE_LEDGERS):
            if len(results := from_json(response.content)["results"]) == len(calls):
                return list(_outcomes(results))
        raise NoAnswer("the answer is not a ledger's")

    async def close(self) -> None:
        await self._http.aclose()

    async def _request(self, deadline: float, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            async with asyncio.timeout_at(min(deadline, asyncio.get_running_loop().time() + self._seconds)):
                response = await self._http.request(method, path, **options)
        except TimeoutError:
            raise NoAnswer("timed out") from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout) as error:
            raise NoAnswer(f"could not connect: {error!r}", was_sent=False) from None
        except httpx.HTTPError as error:
            raise NoAnswer(type(error).__name__) from None  # its text may quote a header
        if response.is_success:
            return response
        problem, wait = None, response.headers.get("Retry-After", "")
        with suppress(ValueError):
            problem = from_json(response.content)
        raise _failure(response.status_code, problem, int(wait) if wait.isdecimal() else 0)


def _outcomes(results: list[Any]) -> Iterable[Reservation | Exception]:
    for result in results:
        if result["status"] >= 400:
            yield _failure(result["status"], result["body"])
        else:
            result["body"]["replayed"] = result["replayed"]
            yield Reservation.model_validate(result["body"])


def _failure(status: int, problem: Any, retry_after: int = 0) -> Exception:
    decides_nothing = status >= 500 or status == 408
    try:
        refusal = QuotaError.from_problem(problem)
    except _NOT_THE_LEDGERS:
        if decides_nothing or status == 429:
            return NoAnswer(f"the answer was HTTP {status}", retry_after=retry_after)
        return Unavailable(
            f"The answer, HTTP {status}, is not one that this client knows of the ledger. Check the `url`."
        )
    if decides_nothing:
        return NoAnswer(refusal.detail, retry_after=refusal.retry_after or retry_after)
    return refusal
