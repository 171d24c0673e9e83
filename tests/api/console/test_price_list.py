"""How the console shows rates, tags, caps, windows, add-ons, rollover, stock and features."""

import pytest

from tests.support.consoles import missing, read_page, sign_in
from tests.support.price_lists import PRICE_LIST, use_everything


@pytest.fixture(autouse=True)
async def _signed_in(api, use_policy, ledger, clock):
    use_policy(PRICE_LIST)
    use_everything(ledger, clock)
    await sign_in(api)


async def test_an_account_shows_what_it_has_bought_and_how_it_was_used(api):
    page = await read_page(api, "/account", id="acme")

    assert not missing(
        page,
        "Add-ons seat (2) Features audit-log, sso",
        "The plan gives 10,000 per month; rolls over for one period, up to 50,000.",
        "Each seat adds 20,000, and it has 2.",
        "Allowance per month 0 of 50,000",
        "Grant launch, priority 10 30 of 30",
        "Rolled over 60 of 49,600 Expires in 30 days, on 1 Aug, 00:00",
        "Cap on ann per 5h 60 of 2,000 Resets in 5 hours",
        "Cap on rate large per week 90 of 800",
        "Own cap by-team on team =search per day 60 of 900",
        "Own cap by-team on team ads per day 30 of 900",
        "by-team 900 credits per day for each team",
        "Kept 1 of 50",
        'Items of projects Id Size Since <site> {"name": "Site"} 1',
        "By rate large 90 By team =search 60 ads 30",
        "job-ann large: 4,000 output team =search ann",
    )


async def test_any_member_rate_or_tag_can_be_looked_up(api):
    member = await read_page(api, "/account", id="acme", by="member", value=" zoe ")
    team = await read_page(api, "/account", id="acme", by="team", value="ads")
    rate = await read_page(api, "/account", id="acme", by="rate", value="large")

    assert "Cap on zoe per 5h 0 of 2,000 Opens with its first use" in member
    assert "Cap on rate large per week 90 of 800" in rate
    assert ("on team ads per day 30 of 900" in team, "on team =search" in team) == (True, False)


async def test_an_account_outlives_the_tags_and_rates_that_it_used(api, use_policy, ledger):
    ledger.delete_cap("acme", "by-team")
    use_policy(PRICE_LIST.replace('"team", "key"', '"key"').replace("large", "larger"))

    assert "Cap on ann per 5h 60 of 2,000" in await read_page(api, "/account", id="acme")
    assert "By rate large 90" in await read_page(api, "/account", id="acme", by="rate", value="large")


async def test_a_bonus_and_overrides_for_one_plan_are_shown(api, ledger):
    ledger.set_account("small", overrides={"credits": {"allowance": 7}}, overrides_plan="team")

    page = await read_page(api, "/account", id="small")

    assert not missing(page, "Overrides, only on team", "Bonus per day 0 of 50", "per month 0 of 1,000")


async def test_a_refusal_by_a_tags_cap_is_put_in_words(api, use_policy, ledger):
    use_policy(PRICE_LIST + '[operations.ask]\nresource = "credits"\ncost = 900')
    call = {"operation": "ask", "ip": "192.0.2.1", "account": "acme", "tags": {"team": "ads"}}
    assert (await api.post("/v1/admit", json=call)).json()["blocked_by"] == "team_cap"
    await api.service.gate.flush()

    assert "900 per day for team 'ads'" in await read_page(api, "/account", "refusals", id="acme")


async def test_the_price_list_is_put_in_words(api):
    assert not missing(
        await read_page(api, "/policy", "prices"),
        "free default plan credits: 1,000 per month; a bonus of 50 per day",
        "projects: 2 at a time",
        "requests: unlimited",
        "10,000 per month; rolls over for one period, up to 50,000; at most 2,000 per 5h for each member; "
        "at most 800 per week for rate large sso",
        "seat add-on 20,000 credits more for each audit-log",
        "promo pack 5,000 credits, at priority 10",
    )
    assert "large input 0.003, cached_input 0.0003, output 0.015" in await read_page(api, "/policy")
