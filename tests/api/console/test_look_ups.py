"""The search box, and the pages of a reservation and a grant."""

import pytest

from tests.support.consoles import follow, missing, read_page, sign_in
from tests.support.price_lists import PRICE_LIST, use_everything


@pytest.fixture(autouse=True)
async def _signed_in(api, use_policy, ledger, clock):
    use_policy(PRICE_LIST)
    use_everything(ledger, clock)
    await sign_in(api)


async def test_the_box_finds_each_kind_of_thing(api, ledger, sql):
    ledger.set_account("acme", stripe_customer="cus_1")
    sql("INSERT INTO quota.customers VALUES ('paddle', 'ctm_1', 'acme')")
    sql("INSERT INTO quota.subscriptions (provider, id, account) VALUES ('paddle', 'sub_1', 'acme')")
    sql("INSERT INTO quota.payments (provider, id, account) VALUES ('mercado_pago', '77', 'acme')")

    for text, card, shown in [
        (" ACM ", "accounts", "acme team"),
        ("job-ann", "reservations", "job-ann acme committed 60 credits 60"),
        ("acme / job-ann", "reservations", "job-ann acme committed"),
        ("launch", "grants", "launch acme 30 credits 0"),
        ("cus_1", "billed", "Stripe customer acme"),
        ("ctm_1", "billed", "Paddle customer acme"),
        ("sub_1", "billed", "Paddle subscription acme"),
        ("77", "billed", "Mercado Pago payment acme"),
        ("2001:DB8::7", "address", "2001:db8::/64 Refusals in 30 days 0"),
        ("2001:db8::/64", "address", "2001:db8::/64"),
        ("other/job-ann", "nothing", "Nothing has that id"),
        ("job-an", "nothing", "Nothing has that id"),
    ]:
        assert shown in await read_page(api, "/search", card, q=text), text


async def test_an_id_that_many_accounts_share_is_listed_for_each(api, ledger):
    accounts = [f"a-{number:02}-team" for number in range(12)]
    for account in [*accounts, "team"]:
        ledger.charge(account, "credits", 1, key="job")

    first = await read_page(api, "/search", "reservations", q="job")
    second = await follow(api, "/search", "reservations", "Next", q="job")

    assert [word for word in f"{first} {second}".split() if word.endswith("team")] == [*accounts, "team"]
    assert "Opened team free" in await read_page(api, "/search", "accounts", q="team")


@pytest.mark.parametrize(("text", "cause"), [("a/b/c", "No id has a /"), ("x" * 300, "1 to 255 bytes")])
async def test_a_search_that_cannot_match_says_why_and_keeps_what_was_typed(api, text, cause):
    response = await api.get("/console/search", params={"q": text})

    assert response.status_code == 422
    assert not missing(response.text, cause, f'value="{text}"')


async def test_an_erased_account_is_said_to_be_and_nothing_of_it_is_shown(api, ledger):
    ledger.erase_account("acme")

    assert "has been erased" in await read_page(api, "/search", q="acme")
    assert "Nothing has that id" in await read_page(api, "/search", q="job-ann")
    assert "Accounts" in await read_page(api, "/accounts")
    for page in ("account?id=acme", "reservation?account=acme&id=job-ann", "grant?account=acme&id=launch"):
        assert (await api.get(f"/console/{page}")).status_code == 410


async def test_a_reservation_tells_its_whole_story(api, ledger, clock):
    ledger.grant("acme", "credits", 25, key="gift", priority=5)
    work = {"rate": "large", "member": "ann", "tags": {"team": "ads"}, "also": {"requests": 2}}
    ledger.reserve("acme", "credits", key="chat", usage={"output": 8_000}, metadata={"doc": 7}, **work)
    held = await read_page(api, "/reservation", "payers", account="acme", id="chat")
    clock.advance(seconds=5)
    ledger.commit("acme", "chat", usage={"output": 6_000})
    clock.advance(days=2)
    ledger.charge("acme", "credits", 1, key="another")
    ledger.refund("acme", "chat", 20, key="ticket-9", reason="cut off")

    page = await read_page(api, "/reservation", account="acme", id="chat")

    assert not missing(held, "Who will pay", "Grant gift 25 credits", "000Z 95 credits")
    assert not missing(
        page,
        "Reservation of acme chat committed",
        "Reserved 120 credits Cost 90 credits Refunded 20 credits Charged 70 credits, net",
        'Member ann Rate large Usage 6,000 output Also 2 requests Tag team ads Metadata {"doc": 7}',
        "Grant gift 25 credits Rollover",
        "000Z 45 credits Allowance per month the period from 1 Jul, 00:00 2 requests",
        "Cap on ann per 5h the period from 1 Jul, 12:00 70 credits",
        "Own cap on team ads per day",
        "1 Jul, 12:00:00 reserve 120 credits 0 chat large: for 8,000 output",
        "1 Jul, 12:00:05 commit 90 credits 90 90 from grants chat large: 6,000 output",
        "3 Jul, 12:00:05 refund 20 credits -20 20 back to grants ticket-9 cut off",
    )
    assert "another" not in page


async def test_an_expiry_a_late_commit_and_an_early_release_are_told_too(api, ledger, clock):
    ledger.reserve("acme", "credits", 50, key="slow", hold_seconds=10)
    ledger.release("acme", "early")
    clock.advance(minutes=1)
    expired = await read_page(api, "/reservation", account="acme", id="slow")
    ledger.commit("acme", "slow", 30)

    late = await read_page(api, "/reservation", "steps", account="acme", id="slow")

    assert not missing(expired, "slow expired", "Expired 1 Jul, 12:00:10", "12:00:10 expire")
    assert not missing(late, "12:00:10 expire", "12:01:00 commit 30 credits")
    assert "came before any reserve" in await read_page(api, "/reservation", account="acme", id="early")


async def test_a_grant_has_a_page(api, ledger):
    ledger.grant("acme", "credits", 500, key="sorry", reason="outage")
    ledger.revoke("acme", "sorry")

    assert not missing(
        await read_page(api, "/grant", account="acme", id="sorry"),
        "Grant of acme sorry revoked Given 500 credits Used 0 credits Revoked 500 credits Left 0",
        "Priority 50, so it pays after the allowance Reason outage",
    )


@pytest.mark.parametrize("page", ["reservation", "grant"])
@pytest.mark.parametrize("account", ["acme", "nobody"])
async def test_what_is_not_there_is_not_found(api, page, account):
    assert (await api.get(f"/console/{page}?account={account}&id=nothing")).status_code == 404
