"""The overview's charges, and that every count agrees with the list behind it."""

import re
from collections import Counter
from datetime import timedelta

import pytest

from quota_ledger_api.console import accounts
from quota_ledger_api.reports import charges
from tests.support.consoles import POLICY, follow, missing, read_page, send_known_traffic, sign_in
from tests.support.price_lists import PRICE_LIST


@pytest.fixture(autouse=True)
async def _signed_in(api):
    await sign_in(api)


@pytest.fixture
def morning(use_policy, ledger, clock):
    """Three hours of direct calls, with an upgrade and a refund among them."""
    use_policy(PRICE_LIST)
    ledger.charge("acme", "credits", key="a", rate="large", usage={"output": 2_000})
    ledger.charge("small", "credits", 7, key="a", also={"requests": 1})
    clock.advance(hours=1)
    ledger.set_account("acme", plan="team")
    ledger.reserve("acme", "credits", key="b", rate="large", usage={"output": 8_000})
    ledger.commit("acme", "b", usage={"output": 6_000})
    clock.advance(hours=2)
    ledger.refund("acme", "b", 20, key="ticket")
    ledger.reserve("acme", "credits", 500, key="still held")


async def charged(api, **query):
    return (await api.get("/v1/usage", params=query)).raise_for_status().json()["charges"]


async def test_a_team_that_never_uses_the_gate_sees_what_it_charged(api, morning):
    page = await read_page(api, "")

    assert not missing(
        page,
        "Charged in credits 107 after 20 refunded Charged in requests 1 nothing refunded",
        "free 37 team 70",
        "By rate credits large 100 (no rate) 7",
    )
    assert "The gate" not in page


async def test_a_charge_gets_the_plan_of_its_time_whatever_the_changes_ids(api, ledger, morning, clock, sql):
    before = await charged(api)
    clock.advance(seconds=1)
    ledger.set_account("acme", plan="free")
    sql("UPDATE quota.plan_changes SET id = -id")  # as two nodes of Citus may number them

    assert [(each["plan"], each["net"]) for each in await charged(api)] == [
        (each["plan"], each["net"]) for each in before
    ]


async def test_charges_equal_the_statements_whether_or_not_they_have_been_summed(
    api, ledger, morning, clock, sql
):
    unsummed = await charged(api)
    await charges.sum_settled_charges(api.service.database)
    await charges.sum_settled_charges(api.service.database)

    assert await charged(api) == unsummed
    assert sql("SELECT sum(net) FROM quota.charge_totals WHERE resource = 'credits'") == [{"sum": 127}]
    assert [(each["plan"], each["rate"], each["net"], each["refunded"]) for each in unsummed[:3]] == [
        ("team", "large", 70, 20),
        ("free", "large", 30, 0),
        ("free", None, 7, 0),
    ]
    difference = Counter()
    for line in unsummed:
        difference[line["resource"], line["rate"]] += sum(line["series"])
    for account in ("acme", "small"):
        today = (clock.now - timedelta(days=1), clock.now + timedelta(seconds=1))
        for line in ledger.statement(account, *today, by="rate").lines:
            difference[line.resource, line.rate] -= line.net
    assert set(difference.values()) == {0}


async def test_what_is_older_than_the_totals_is_read_from_the_journal(api, morning, monkeypatch):
    monkeypatch.setattr(charges, "FIRST_SUMMED", timedelta(minutes=150))
    unsummed = await charged(api)

    await charges.sum_settled_charges(api.service.database)

    assert await charged(api) == unsummed


async def test_charges_that_are_cut_short_say_so_until_they_are_summed(api, morning, monkeypatch):
    monkeypatch.setattr(charges, "MOST_ENTRIES", 3)

    assert "These charges are too low" in await read_page(api, "")
    await charges.sum_settled_charges(api.service.database)
    assert "too low" not in await read_page(api, "")


async def test_a_count_of_accounts_leads_to_that_many(api, use_policy, ledger, clock, monkeypatch):
    use_policy(POLICY)
    monkeypatch.setattr(accounts, "BAND_ROWS", 2)
    for number in range(3):
        ledger.set_account(f"idle-{number}")
    ledger.charge("spent", "requests", 10, key="k")
    clock.advance(days=2)
    that_day = {"first": "2026-06-15", "last": "2026-06-15"}

    idle = await follow(api, "", "allowances", "3<", "band", **that_day)
    spent = await follow(api, "", "allowances", "1<", "band", **that_day)
    rest = await follow(api, "/allowances", "band", "Next", plan="free", band="under_10", **that_day)

    assert (idle[:8], re.findall(r"idle-\d", idle + rest)) == ("3 in all", ["idle-0", "idle-1", "idle-2"])
    assert not missing(spent, "1 in all", "spent 100% 10 of 10")


async def test_a_count_of_refusals_leads_to_that_many(api, use_policy, clock):
    use_policy(POLICY)
    await send_known_traffic(api, clock)

    assert "of 10 in all" in await follow(api, "", "totals", "See who", "noisiest")
    assert "of 5 in all" in await follow(api, "", "addresses", "5<", "noisiest")


async def test_no_address_has_more_requests_than_the_range(api, use_policy, clock):
    use_policy(POLICY)
    for minutes, times in ((10, 3), (55, 2), (25, 1)):  # the last hour begins at 12:35
        clock.advance(minutes=minutes)
        for _ in range(times):
            await api.post("/v1/admit", json={"method": "GET", "path": "/api/x", "ip": "192.0.2.1"})
    await api.service.gate.flush()

    page = await read_page(api, "", range="1h")

    assert not missing(page, "Requests 3 without", "192.0.2.1 3 3")
