import html
import re

import pytest

from quota_ledger_api.last_runs import record_run
from quota_ledger_api.reports import activity
from tests.support.consoles import MARKUP, POLICY, read_page, send_known_traffic, sign_in
from tests.support.services import in_process
from tests.support.webhooks import SECRETS, deliver, standard_event


@pytest.fixture
async def console(database_url, clock, use_policy):
    use_policy(POLICY)
    async with in_process(database_url, **SECRETS) as client:
        await sign_in(client)
        yield client


@pytest.mark.parametrize(
    ("page", "advice"),
    [
        ("", "Every commit and charge shows here"),
        ("/refusals", "A refused request, reserve or charge shows here"),
        ("/accounts", "An account opens on the default plan"),
        ("/health", "Run quota-ledger audit"),
        ("/policy", "quota-ledger policy apply"),
    ],
)
async def test_an_empty_page_says_what_will_fill_it(api, page, advice):
    await sign_in(api)

    assert advice in await read_page(api, page)


async def test_pages_load_nothing_from_elsewhere_and_are_not_stored(console):
    response = await console.get("/console")

    assert (
        "default-src 'none'; style-src 'self'; img-src 'self'" in response.headers["content-security-policy"]
    )
    assert response.headers["cache-control"] == "no-store"
    assert all(
        link.startswith(("/console", "#"))
        for link in re.findall(r'(?:href|src|action)="(.*?)"', response.text)
    )


@pytest.mark.parametrize(
    ("wanted", "total"),
    [
        ({}, 10),
        ({"address": "198.51.100.1"}, 5),
        ({"operation": "login"}, 2),
        ({"path": "/api/*"}, 8),
        ({"path": "/api/search", "account": ""}, 6),
        ({"plan": "free"}, 2),
        ({"rule": "daily"}, 6),
        ({"account": MARKUP}, 2),
        ({"dry_run": "true"}, 3),
        ({"first": "2026-06-14", "last": "2026-06-14"}, 1),
        ({"range": "1h"}, 2),
    ],
    ids=str,
)
async def test_refusals_are_filtered(console, clock, wanted, total):
    await send_known_traffic(console, clock)

    assert f"of {total} in all" in await read_page(console, "/refusals", "noisiest", **wanted)


async def test_refusals_show_their_terms_the_noisiest_the_dry_runs_and_the_bans(console, clock):
    await send_known_traffic(console, clock)

    assert "3 requests per day for each address" in await read_page(console, "/refusals", "log")
    noisiest = await read_page(console, "/refusals", "noisiest")
    assert "Address 198.51.100.1 5 192.0.2.1 2 203.0.113.7 2 198.51.100.9 1" in noisiest
    assert "Rule daily 6 allowance 2 login 2" in noisiest
    assert "trial 4 per 1h, by account 3" in await read_page(console, "/refusals", "dry-runs")
    assert "203.0.113.7 login in 60 min" in await read_page(console, "/refusals", "bans")
    assert "No bans" in await read_page(console, "/refusals", "bans", address="192.0.2.1")


async def test_an_account_shows_all_that_support_needs(console, ledger, clock):
    ledger.set_account("acme", plan="pro")
    ledger.grant("acme", "tokens", 300, key="welcome")
    ledger.charge("acme", "tokens", 100, key="yesterday", member="search")
    clock.advance(days=1)
    ledger.charge("acme", "tokens", 250, key="today", member="chat")
    ledger.refund("acme", "today", 50, key="ticket", reason="poor answer")
    ledger.reserve("acme", "tokens", 40, key="running", member="chat", hold_seconds=3600)
    clock.advance(minutes=7)

    page = await read_page(console, "/account", id="acme")

    for shown in (
        "Allowance per month 300 + 40 held of 1,000 Resets in 15 days, on 1 Jul, 00:00",
        "Grant welcome 0 of 300 Never expires",
        "Overage per month 0 of 500",
        "Cap per day 200 + 40 held of 900 Resets in 15 hours, on 17 Jun, 00:00",
        "Cap on chat per day 200 + 40 held of 600",
        "Reservations held at once 1 of 4",
        "By member chat 200 search 100",
        "running chat 40 tokens 7 min in 53 min",
        "free → pro direct",
        "refund 50 tokens -50 today chat poor answer",
    ):
        assert shown in page
    chart = (await console.get("/console/account?id=acme")).text
    assert re.findall(r"<title>(\d+ Jun)\ntokens: (\d+)", chart) == [("15 Jun", "100"), ("16 Jun", "200")]


async def test_a_long_journal_pages_and_its_usage_says_where_it_was_cut(console, ledger, clock, monkeypatch):
    monkeypatch.setattr(activity, "MOST_ENTRIES", 5)
    ledger.set_account("a&b", plan="pro")
    for number in range(22):
        clock.advance(minutes=1)
        ledger.charge("a&b", "tokens", 1, key=f"job-{number}")

    first = (await console.get("/console/account", params={"id": "a&b"})).text
    second = (await console.get(html.unescape(re.search(r'href="([^"]*)">Older', first)[1]))).text

    assert re.findall(r">job-(\d+)<", first + second) == [str(number) for number in reversed(range(22))]
    assert "only since 15 Jun, 09:18" in first


async def test_health_shows_what_needs_an_operator(console, ledger, clock, sql):
    await deliver(console, standard_event("plan.changed", account="acme", plan="gold"))
    ledger.reserve("acme", "requests", 4, key="stuck", hold_seconds=1)
    ledger.reserve("acme", "requests", 1, key="dear")
    clock.advance(seconds=2)
    ledger.commit("acme", "dear", 13)
    sql("UPDATE quota.outbox SET type = 'meter', reason = 'Stripe answered 500' WHERE data ? 'reserved'")
    await record_run(console.service.database, "audit", 2, "Two counters differ.")

    page = await read_page(console, "/health")

    assert "Webhooks not applied 1" in page
    assert "gold" in await read_page(console, "/health", "webhooks")
    assert "Outbox backlog 1 oldest 1 s ago" in page
    assert "Stripe answered 500" in page
    assert "requests 1 expired, 3 uncovered" in page
    assert "audit Two counters differ. 2 found" in page


async def test_the_policy_shows_its_earlier_versions_and_what_changed(console, use_policy):
    use_policy(POLICY.replace("allowance = 10,", "allowance = 25,").replace("limit = 600", "limit = 450"))

    changes = await read_page(console, "/policy", "changes")

    assert "allowance: 10 → 25" in changes
    assert "changed plans.pro.budgets.tokens.caps, per day for each member: 600 → 450" in changes
    assert "allowance = 10," in await read_page(console, "/policy", "source", version=1)


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("/account?id=nobody", 404, "nobody"),
        ("/account", 422, "id: must be 1 to 255 bytes"),
        ("/accounts?search=%00", 422, "search: "),
        ("/allowances?band=full", 422, "band: "),
        ("/refusals?cursor=junk", 422, "cursor: "),
        ("/refusals?path=%00", 422, "path: "),
        ("/policy?version=9", 404, "no version 9"),
        ("?range=1y", 422, "range: "),
        ("?first=2026-06-15&last=2026-06-14", 422, "before its first"),
        ("?first=9999-12-31", 422, "first: "),
    ],
)
async def test_a_bad_address_gets_a_page_that_names_the_cause(console, address, status, cause):
    response = await console.get(f"/console{address}")

    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert cause in response.text


async def test_the_console_only_reads(console):
    assert (await console.post("/console/accounts")).status_code == 405
