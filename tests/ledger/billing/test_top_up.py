"""The manual's top-up recipe, between the ledger's own events and the Stripe stand-in."""

import asyncio
from contextlib import AsyncExitStack
from uuid import uuid4

import httpx
import pytest

from quota_ledger import parse_policy
from quota_ledger.billing.stripe.api import connect
from tests.support.billing import example_in
from tests.support.stripe_stand_in import HangUp, loopback_server
from tests.support.webhooks import STANDARD_SECRET, deliver, stripe_event


class Shop:
    def __init__(self, service, ledger, stripe, application):
        self.service, self.ledger, self.stripe, self.application = service, ledger, stripe, application
        self.payments = stripe.objects["payment_intent"]

    async def spend(self, amount):
        """Gives the requests in which the ledger then sends its events."""
        await self.ledger.charge("acme", "credits", amount, key=uuid4().hex)
        sent = []
        with loopback_server(lambda request: sent.append(request) or (200, {})) as url:
            await self.ledger.send_events(url, STANDARD_SECRET)
        return sent

    async def hand_over(self, requests):
        posts = (self.application.post("/ledger-events", content=r.body, headers=r.headers) for r in requests)
        return {response.status_code for response in await asyncio.gather(*posts)}

    async def balance_once_stripe_has_told(self):
        for payment in self.payments.values():
            if payment["status"] == "succeeded":
                await deliver(self.service, stripe_event("payment_intent.succeeded", payment))
        return (await self.ledger.balance("acme", "credits")).available


@pytest.fixture
async def prepaid(shop, async_ledger, stripe_stand_in):
    await async_ledger.apply_policy(parse_policy(example_in("recipes/top-up.md", "toml")), force=True)
    await async_ledger.set_account("acme", stripe_customer="cus_1")
    await async_ledger.grant("acme", "credits", 1000, key="first")
    stripe_stand_in.put({"id": "cus_1", "object": "customer", "metadata": {"top_up_card": "pm_1"}})
    async with AsyncExitStack() as clients:
        api = connect(stripe_stand_in.key, stripe_stand_in.url, clients)
        names = {"ledger": async_ledger, "api": api, "secret": STANDARD_SECRET}
        exec(example_in("recipes/top-up.md", "python"), names)
        transport = httpx.ASGITransport(names["app"], raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://shop.test") as application:
            yield Shop(shop, async_ledger, stripe_stand_in, application)


async def test_each_low_balance_is_one_charge_however_often_it_is_delivered(prepaid):
    await prepaid.hand_over(await prepaid.spend(499))
    assert not prepaid.payments

    low = await prepaid.spend(1)
    assert await prepaid.hand_over([*low, *low, *await prepaid.spend(100)]) == {200}
    prepaid.stripe.answers_by_idempotency_key.clear()  # as after a day
    await prepaid.hand_over(low)
    assert (len(prepaid.payments), await prepaid.balance_once_stripe_has_told()) == (1, 5400)

    await prepaid.hand_over(await prepaid.spend(5000))
    assert (len(prepaid.payments), await prepaid.balance_once_stripe_has_told()) == (2, 5400)


@pytest.mark.parametrize("declined", [set(), {"pm_1"}])
async def test_a_lost_answer_charges_once_and_still_notices_a_decline(prepaid, declined):
    def lose_it(request):
        if request.method == "POST":
            raise HangUp

    low = await prepaid.spend(600)
    prepaid.stripe.declined_cards, prepaid.stripe.after = declined, lose_it
    assert 500 in await prepaid.hand_over(low)
    prepaid.stripe.after = lambda request: None
    prepaid.stripe.answers_by_idempotency_key.clear()

    assert (await prepaid.hand_over(low), len(prepaid.payments)) == ({200}, 1)
    assert bool(prepaid.stripe.objects["customer"]["cus_1"]["metadata"]) != bool(declined)


async def test_it_stops_after_a_decline(prepaid):
    prepaid.stripe.declined_cards.add("pm_1")
    assert await prepaid.hand_over(await prepaid.spend(600)) == {200}

    await prepaid.ledger.grant("acme", "credits", 1000, key="a gift")
    (low_again,) = await prepaid.spend(1000)
    await prepaid.hand_over([low_again])

    assert (len(prepaid.payments), await prepaid.balance_once_stripe_has_told()) == (1, 400)
