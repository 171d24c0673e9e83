"""The health page puts the worst first, and hides nothing."""

import json
import re

import pytest

from quota_ledger_api.console import health
from tests.support.consoles import POLICY, follow, missing, read_page, sign_in
from tests.support.services import in_process
from tests.support.webhooks import SECRETS, deliver, standard_event, subscription, subscription_event


@pytest.fixture
async def console(database_url, clock, use_policy):
    use_policy(POLICY)
    async with in_process(database_url, **SECRETS) as client:
        await sign_in(client)
        yield client


async def test_a_failed_event_comes_before_newer_ones_and_each_names_its_account(console, clock):
    await deliver(console, standard_event("pack.purchased", account="payer-bad", pack="big"))
    for number in range(17):
        clock.advance(seconds=1)
        await deliver(console, standard_event("plan.changed", account=f"payer-{number}", plan="gold"))

    first = await read_page(console, "/health", "webhooks")
    rest = await follow(console, "/health", "webhooks", "Next")

    assert re.findall(r"payer-(\w+)", first + rest) == ["bad", *map(str, reversed(range(17)))]
    assert "These are the first 15" in first


@pytest.mark.parametrize(
    ("provider", "body", "shown"),
    [
        (
            "stripe",
            {"account": "acct_1", "data": {"object": {"metadata": {"quota_account": "named"}}}},
            "named",
        ),
        ("stripe", {"data": {"object": {"customer": "cus_1"}}}, "acme customer cus_1"),
        ("paddle", {"data": {"custom_data": {"quota_account": 42}}}, "42"),
        ("paddle", {"data": {"customer_id": "cus_1"}}, "customer cus_1"),
        ("paddle", ["\0", {"quota_account": "a\0/"}], "none named"),
    ],
)
async def test_a_billers_event_shows_whom_it_is_about(console, ledger, sql, provider, body, shown):
    ledger.set_account("acme", stripe_customer="cus_1")
    sql(
        "INSERT INTO quota.webhook_events (provider, id, type, body, received_at, state, reason)"
        f" VALUES ('{provider}', 'evt', 'paid', decode('{json.dumps(body).encode().hex()}', 'hex'), now(),"
        " 'failed', 'why')"
    )

    assert f"evt {shown} why" in await read_page(console, "/health", "webhooks")


async def test_an_applied_subscription_is_on_its_accounts_page(console, use_policy):
    sold = POLICY.replace("[plans.pro]\n", '[plans.pro]\nstripe_prices = ["price_pro"]\n')
    use_policy(sold + '[addons.seat]\nstripe_prices = ["price_pro"]\nadds = { tokens = 5 }')
    await deliver(console, subscription_event("created", subscription()))

    page = await read_page(console, "/account", id="acme")

    assert not missing(page, "seat (1, 1 by subscription)", "sub_1 Stripe active pro, seat (1)")


async def test_the_other_lists_are_worst_first_and_go_on(console, ledger, clock, sql, monkeypatch):
    monkeypatch.setattr(health, "ROWS", 1)
    ledger.reserve("dear", "requests", 1, key="over")
    ledger.commit("dear", "over", 13)
    for account in ("older", "newer"):
        ledger.reserve(account, "requests", 1, key="stuck", hold_seconds=1)
        clock.advance(seconds=2)
        ledger.balances(account)
    sql("UPDATE quota.outbox SET type = 'meter', reason = 'refused' WHERE data ? 'reserved'")
    sql("UPDATE quota.outbox SET state = 'failed' WHERE account = 'newer'")

    assert not missing(await read_page(console, "/health", "trouble"), "dear over", "These are the first 1")
    assert "newer stuck" in await follow(console, "/health", "trouble", "Next")
    assert "newer" in await read_page(console, "/health", "outbox")
    assert "older" in await follow(console, "/health", "outbox", "Next")


async def test_a_blank_events_url_is_shown_as_not_set(database_url):
    async with in_process(database_url, events_url=" \n") as console:
        await sign_in(console)

        assert "Events are not being sent" in await read_page(console, "/health", "outbox")
