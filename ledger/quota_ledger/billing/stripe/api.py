"""Calls to Stripe's API: its client, and what to make of a failure."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import stripe

from quota_ledger.db.retries import RetryLater, retry_after

T = TypeVar("T")
Json = dict[str, Any]

TIMEOUT_SECONDS = 10
PAUSES_SECONDS = (0.5, 1.0, 2.0, 4.0)
_LONGEST_PAUSE_SECONDS = 60


def connect(key: str, base: str | None, clients: AsyncExitStack) -> stripe.StripeClient:
    """It has only the `_async` methods, and never retries by itself."""
    # At INFO it logs Stripe's errors, which quote part of a wrong key.
    logging.getLogger("stripe").setLevel(logging.WARNING)
    http = stripe.HTTPXClient(timeout=TIMEOUT_SECONDS)
    clients.push_async_callback(http.close_async)
    address = (base or stripe.DEFAULT_API_BASE).rstrip("/")
    return stripe.StripeClient(key, base_addresses={"api": address}, http_client=http, max_network_retries=0)


def failure(error: stripe.StripeError) -> str:
    if error.http_status is None:
        return "Stripe did not answer."
    # Its other messages may quote part of the key.
    detail = f": {error.user_message}" if error.http_status == 400 else "."
    return f"Stripe answered {error.http_status}{detail}"


def pause_asked_for(error: stripe.StripeError) -> float:
    return retry_after((error.headers or {}).get("retry-after"))


def is_out_of_reach(error: stripe.StripeError) -> bool:
    """The key may not read such things, as a restricted one may not, or the server does not have them."""
    return error.http_status in (403, 404)


@contextmanager
def or_later(id: str) -> Iterator[None]:
    """For an event, which the inbox retries."""
    try:
        yield
    except stripe.StripeError as error:
        outcome = f"it answered {error.http_status}" if error.http_status else "it did not answer"
        raise RetryLater(f"Could not fetch {id!r} from Stripe: {outcome}.") from None


async def patiently(read: Callable[[], Awaitable[T]]) -> T:
    """For a comparison, which nothing else retries. Stripe's library would not repeat a 429."""
    for pause in PAUSES_SECONDS:
        try:
            return await read()
        except stripe.StripeError as error:
            if (status := error.http_status or 500) != 429 and status < 500:
                raise
            await asyncio.sleep(min(max(pause, pause_asked_for(error)), _LONGEST_PAUSE_SECONDS))
    return await read()


async def pages(list_async: Callable[..., Awaitable[Any]], **filters: object) -> AsyncIterator[list[Json]]:
    parameters = {"limit": 100, **filters}
    while (page := await patiently(partial(list_async, parameters))).data:
        yield [each.to_dict() for each in page.data]
        if not page.has_more:
            break
        parameters = parameters | {"starting_after": page.data[-1].id}


async def everything(list_async: Callable[..., Awaitable[Any]], **filters: object) -> list[Json]:
    return [each async for page in pages(list_async, **filters) for each in page]


async def fetch_subscription(api: stripe.StripeClient, id: str) -> Json:
    """With its latest invoice, if the key may read that, and all of its items."""
    try:
        answer = await api.v1.subscriptions.retrieve_async(id, {"expand": ["latest_invoice"]})
    except stripe.PermissionError:
        answer = await api.v1.subscriptions.retrieve_async(id)
    return await with_every_item(api, answer.to_dict())


async def with_every_item(api: stripe.StripeClient, subscription: Json) -> Json:
    if not (subscription.get("items") or {}).get("has_more"):
        return subscription
    items = await everything(api.v1.subscription_items.list_async, subscription=subscription["id"])
    return subscription | {"items": {"data": items}}


async def fetch_invoice_id(api: stripe.StripeClient, payment: str) -> str | None:
    """The invoice that a payment intent paid, if there is one and the key may read it."""
    try:
        paid = await api.v1.invoice_payments.list_async(
            {"payment": {"type": "payment_intent", "payment_intent": payment}}
        )
    except stripe.StripeError as error:
        if is_out_of_reach(error):
            return None
        raise
    return next((str(each.invoice) for each in paid.data), None)
