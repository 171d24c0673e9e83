"""The gate as Django middleware, under WSGI or ASGI. Nothing else in the library imports this module."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.middleware.common import CommonMiddleware
from django.utils.decorators import sync_and_async_middleware

from quota_ledger.errors import QuotaError
from quota_ledger.gate.blocking import BlockingGate
from quota_ledger.gate.http import PROBLEM_TYPE
from quota_ledger.gate.identify import Identify
from quota_ledger.gate.passage import Body, Entrance, Passage, awaited

__all__ = ["quota_middleware"]

Handler = Callable[[HttpRequest], Any]


def quota_middleware(
    gate: BlockingGate,
    *,
    identify: Identify | None = None,
    on_refusal: Callable[[HttpRequest, QuotaError], HttpResponseBase] | None = None,
) -> Callable[[Handler], Handler]:
    """Makes the middleware to name in `MIDDLEWARE`. It sets `request.quota`.

    `identify(request)` answers an `Identity`, or None for an anonymous caller. `on_refusal(request, error)`
    makes the response to a refusal, which then gets the limit headers. Both may use the ORM.
    """
    entrance = Entrance(gate, identify, wait_for=lambda found: async_to_sync(awaited)(found))

    def enter(request: HttpRequest) -> tuple[Passage, HttpResponseBase | None]:
        passage = entrance.enter(request, request.META)
        request.quota = passage.visit.quota
        refusal = request.quota.decision.refusal
        return passage, (on_refusal or _problem_response)(request, refusal) if refusal else None

    def middleware(get_response: Handler) -> Handler:
        def handle(request: HttpRequest) -> HttpResponseBase:
            passage, response = enter(request)
            try:
                response = _answered(passage, request, response or get_response(request))
            except Exception:
                passage.answer(500)
                raise
            finally:
                if not (response and response.streaming):
                    passage.end()
            return response

        async def handle_awaited(request: HttpRequest) -> HttpResponseBase:
            passage, response = await sync_to_async(enter)(request)
            try:
                response = _answered(passage, request, response or await get_response(request))
            except Exception:
                passage.answer(500)
                raise
            finally:
                if not (response and response.streaming):
                    await passage.end_awaited()
            return response

        return handle_awaited if iscoroutinefunction(get_response) else handle

    sync_and_async_middleware(middleware)
    return middleware


def _problem_response(request: HttpRequest, refusal: QuotaError) -> HttpResponseBase:
    return JsonResponse(refusal.problem(), status=refusal.status, content_type=PROBLEM_TYPE)


def _answered(passage: Passage, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    if response.status_code == 404 and CommonMiddleware(lambda _: None).should_redirect_with_slash(request):
        # No view ran. CommonMiddleware, further out, is about to turn this into APPEND_SLASH's redirect.
        passage.answer(301, request.get_full_path(force_append_slash=True))
    else:
        passage.answer(response.status_code, response.get("Location", ""), response.get("Content-Length", ""))
    for name, value in passage.visit.headers.items():
        response.setdefault(name, value)
    if response.streaming and passage.visit.has_to_settle:
        chunks = response.streaming_content
        response.streaming_content = (
            passage.relay_awaited(chunks) if response.is_async else Body(passage, chunks)
        )
    return response
