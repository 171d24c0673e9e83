import asyncio

import pytest

from examples.llm_gateway import app as example
from tests.support.gates import client_of
from tests.support.servers import wait_until
from tests.support.services import in_process
from tests.support.webhooks import SECRETS, checkout, deliver, stripe_event

LARGEST = {"prompt": "a " * 500, "max_tokens": 500}


@pytest.fixture
async def app(database_url, clock, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", database_url)
    monkeypatch.delenv("REDIS_URL", raising=False)
    app = example.create_app()
    async with app.router.lifespan_context(app):
        yield app


async def complete(app, member="a", body=LARGEST):
    return await client_of(app).post("/v1/complete", json=body, headers={"X-API-Key": f"demo-{member}"})


async def refused_after(app, member):
    for passed in range(10):
        if (response := await complete(app, member)).is_error:
            return passed, response.json()["blocked_by"]
    return None


def usage(ledger):
    allowance = ledger.balance("acme", "tokens").allowance
    return allowance.used, allowance.held


async def test_a_stream_costs_its_prompt_and_its_answer(app, ledger):
    response = await complete(app, body={"prompt": "Say something", "max_tokens": 3})

    assert (response.text, usage(ledger)) == ("word word word ", (5, 0))


async def test_a_bad_request_or_key_costs_nothing(app, ledger):
    assert (await complete(app, body={"max_tokens": 501})).status_code == 422
    assert (await complete(app, "nobody")).status_code == 401
    assert usage(ledger) == (0, 0)


async def test_a_client_that_hangs_up_pays_for_what_was_made(app, ledger, monkeypatch):
    stalled = asyncio.Event()

    async def model_that_stalls(completion):
        yield "word "
        stalled.set()
        await asyncio.Future()

    monkeypatch.setattr(example, "model", model_that_stalls)
    request = asyncio.create_task(complete(app, body={"prompt": "Say something"}))
    await stalled.wait()
    assert usage(ledger) == (0, 1000)

    request.cancel()

    await asyncio.to_thread(wait_until, lambda: usage(ledger) == (3, 0))


async def test_members_and_the_organisation_run_out_and_a_top_up_lets_the_next_request_pass(
    app, database_url
):
    assert await refused_after(app, "a") == (4, "member_cap")
    assert await refused_after(app, "b") == (4, "member_cap")
    assert await refused_after(app, "c") == (2, "allowance")

    async with in_process(database_url, **SECRETS) as service:
        await deliver(service, stripe_event("checkout.session.completed", checkout("top-up")))

    assert await refused_after(app, "c") == (2, "member_cap")
