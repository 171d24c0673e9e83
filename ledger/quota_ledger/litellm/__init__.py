"""Strict budgets for the LiteLLM proxy. Needs the `litellm` extra.

Only the hooks on a request's own path are used. LiteLLM's log hooks wait in a queue that may lose them,
and a client can switch them off.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Collection
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, final
from uuid import uuid4

from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import ProxyException, UserAPIKeyAuth

from quota_ledger.client.hold import Hold
from quota_ledger.errors import Forbidden, QuotaError
from quota_ledger.litellm import tokens

if TYPE_CHECKING:
    from quota_ledger.client.asynchronous.methods import AsyncMethods

__all__ = ["QuotaCallback"]

log = logging.getLogger("quota_ledger.litellm")

_TICKET = "quota_ledger_ticket"


def _team_or_user(key: UserAPIKeyAuth) -> str | None:
    account: str | None = key.team_id or key.user_id
    return account


@dataclass
class _OpenCall:
    hold: Hold
    block: AsyncExitStack
    estimated_input: int
    deadline: asyncio.TimerHandle
    call_type: str
    last_model_tried: str | None = None

    def report(self, usage: dict[str, int] | None) -> None:
        if usage:
            self.hold.usage, self.hold.rate = tokens.units(**usage), self.last_model_tried


@final  # LiteLLM looks for hooks in the class itself, and would pass over a subclass's inherited ones
class QuotaCallback(CustomLogger):  # type: ignore[misc]
    """Reserves the most that a call may cost, at the rate named after its model, and commits what it did.

    Args:
        ledger: An `AsyncLedger` or an `AsyncRemoteLedger`.
        account: Who pays for a LiteLLM key. By default its team, or else its user.
        max_output: The ceiling given to a request that has none.
        answer_seconds: A call whose answer has not begun by then is charged all that it reserved.
        unmetered: LiteLLM's call types that pass free, such as `image_generation`.
    """

    def __init__(
        self,
        ledger: "AsyncMethods[Any]",
        resource: str,
        *,
        account: Callable[[UserAPIKeyAuth], str | None] = _team_or_user,
        max_output: int = 4096,
        answer_seconds: float = 600,
        unmetered: Collection[str] = (),
    ) -> None:
        super().__init__()
        self._ledger, self._resource, self._account = ledger, resource, account
        self._max_output, self._answer_seconds, self._unmetered = max_output, answer_seconds, unmetered
        self._open: dict[str, _OpenCall] = {}
        self._overdue: set[asyncio.Task[None]] = set()

    async def async_pre_call_hook(
        self, user_api_key_dict: UserAPIKeyAuth, cache: object, data: dict[str, Any], call_type: str
    ) -> dict[str, Any]:
        if call_type not in self._unmetered:
            # LiteLLM may run its hooks again for one request, with another model.
            await _settle(self._take(data), RuntimeError("the request was begun again"))
            try:
                await self._reserve(user_api_key_dict, data, call_type)
            except QuotaError as refusal:
                raise ProxyException(
                    refusal.detail, refusal.code, None, refusal.status, refusal.headers
                ) from refusal
        return data

    async def async_pre_call_deployment_hook(self, kwargs: dict[str, Any], call_type: str | None) -> None:
        """Runs for each attempt, so it sees the fallbacks."""
        if (call := self._open.get(_ticket(kwargs))) and call.call_type == call_type:
            call.last_model_tried = _metadata(kwargs).get("model_group")

    async def async_post_call_success_hook(
        self, data: dict[str, Any], user_api_key_dict: UserAPIKeyAuth, response: object
    ) -> None:
        if call := self._take(data):
            answer = tokens.Answer()
            answer.add(response)
            call.report(answer.reported)
            await _settle(call)

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: UserAPIKeyAuth, response: AsyncIterable[Any], request_data: dict[str, Any]
    ) -> AsyncGenerator[Any, None]:
        if call := self._open.get(_ticket(request_data)):
            call.deadline.cancel()
        answer, is_whole, failure = tokens.Answer(), False, None
        try:
            async for chunk in response:
                answer.add(chunk)
                yield chunk
            is_whole = True
        except Exception as error:  # a hang-up is none, and does not make the input free
            failure = error
            raise
        finally:
            if (call := self._take(request_data)) and (answer.has_begun or not failure):
                reported = answer.reported if is_whole else None
                call.report(reported or answer.estimate(call.estimated_input))
            await _settle(call, failure)

    async def async_post_call_failure_hook(
        self,
        request_data: dict[str, Any],
        original_exception: Exception,
        user_api_key_dict: UserAPIKeyAuth,
        traceback_str: str | None = None,
    ) -> None:
        await _settle(self._take(request_data), original_exception)

    async def _reserve(self, key: UserAPIKeyAuth, request: dict[str, Any], call_type: str) -> None:
        metadata = _metadata(request)
        if call_type not in tokens.CEILINGS or not metadata:
            raise Forbidden(f"{call_type} calls cannot be metered. To let them pass, list it in `unmetered`.")
        if not (account := self._account(key)):
            raise Forbidden("This key belongs to no account that could pay for the call.")
        most_output = tokens.cap_output(request, call_type, self._max_output)
        estimated_input = await asyncio.to_thread(tokens.estimate_input, request)
        block = AsyncExitStack()
        hold = await block.enter_async_context(
            self._ledger.hold(
                account,
                self._resource,
                key=f"litellm-{uuid4().hex}",  # not LiteLLM's call id, which a client can choose
                rate=request.get("model"),
                usage=tokens.units(input=estimated_input, output=most_output),
                member=key.user_id if key.user_id != account else None,
                keep_alive=True,
            )
        )
        ticket = metadata[_TICKET] = uuid4().hex  # unlike the key, it is never shown to the account
        deadline = asyncio.get_running_loop().call_later(self._answer_seconds, self._give_up, ticket)
        self._open[ticket] = _OpenCall(hold, block, estimated_input, deadline, call_type)

    def _take(self, request: dict[str, Any]) -> _OpenCall | None:
        """Several hooks may fire for one request. The first to take its call settles it."""
        if call := self._open.pop(_ticket(request), None):
            call.deadline.cancel()
        return call

    def _give_up(self, ticket: str) -> None:
        call = self._open.pop(ticket)
        log.warning("LiteLLM did not say how %r ended, so all of it is charged", call.hold.reservation.id)
        self._overdue.add(task := asyncio.create_task(_settle(call)))
        task.add_done_callback(self._overdue.discard)


def _metadata(request: dict[str, Any]) -> dict[str, Any]:
    """The proxy's own. Its name depends on the route, and a client may send the other."""
    for name in ("litellm_metadata", "metadata"):
        found = request.get(name)
        if isinstance(found, dict) and isinstance(found.get("user_api_key_auth"), UserAPIKeyAuth):
            return found
    return {}


def _ticket(request: dict[str, Any]) -> str:
    return str(_metadata(request).get(_TICKET))


async def _settle(call: _OpenCall | None, failure: Exception | None = None) -> None:
    """Ends the hold's block. The model has done its work, so a ledger that fails does not fail the answer."""
    if call is None:
        return
    try:
        await call.block.__aexit__(type(failure) if failure else None, failure, None)
    except QuotaError as error:
        reservation = call.hold.reservation
        log.error(
            "could not charge %r of %r for %s: %s",
            *(reservation.id, reservation.account, call.hold.usage, error.detail),
        )
