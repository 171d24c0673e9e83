"""Rates, further resources, tags and caps, as an application meets them."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest

from quota_ledger import BudgetExhausted, InvalidRequest, UnknownRate
from quota_ledger.client import keep_alive

POLICY = """
default_plan = "free"
tags = ["team"]
resources.requests = {}
resources.credits.rates.large = { input = 0.003, output = 0.015 }
resources.credits.rates.small = { input = 0.0002, output = 0.001, images = 4 }

[plans.free]
budgets.requests = { allowance = 10, per = "day" }
budgets.credits = { allowance = 1000, per = "month", caps = [{ limit = 600, per = "day", by = "team" }] }
"""
CEILING = {"rate": "large", "usage": {"input": 2000, "output": 4000}}  # 66


@pytest.fixture(autouse=True)
def _policy(clock, use_policy):
    use_policy(POLICY)


def test_a_reservation_is_priced_from_its_quantities_at_each_step(ledger):
    held = ledger.reserve("acme", "credits", key="job", also={"requests": 2}, tags={"team": "a"}, **CEILING)
    extended = ledger.extend("acme", "job", 60, usage={"input": 2000})
    paid = ledger.commit(
        "acme", "job", rate="small", usage={"input": 2000, "output": 700}, also={"requests": 1}
    )

    assert (held.reserved, extended.used_so_far, paid.committed) == (66, 6, 2)
    assert (paid.rate, paid.also, paid.tags) == ("small", {"requests": 1}, {"team": "a"})


def test_a_refusal_names_the_resource_that_did_not_fit(ledger):
    with pytest.raises(BudgetExhausted) as refused:
        ledger.charge("acme", "credits", key="job", also={"requests": 11}, **CEILING)

    assert refused.value.problem()["resource"] == "requests"


def test_a_balance_shows_the_caps_of_the_tags_that_are_asked_for(ledger):
    ledger.charge("acme", "credits", 100, key="job", tags={"team": "a:b"})

    assert ledger.balance("acme", "credits", tags={"team": "a:b"}, rate="large").available == 500
    assert [each.available for each in ledger.balances("acme", tags={"team": "c"})] == [600, 10]
    with pytest.raises(InvalidRequest, match="tem"):
        ledger.balance("acme", "credits", tags={"tem": "a"})


def test_an_account_sets_lists_and_deletes_caps_of_its_own(ledger):
    ledger.set_cap("acme", "spend", "credits", 50, per="month")
    ledger.set_cap("acme", "no-large", "credits", 0, per="day", by="rate", value="large")

    first = ledger.list_caps("acme", limit=1)
    second = ledger.list_caps("acme", cursor=first.next_cursor)
    assert [(each.id, each.limit, each.by, each.value) for each in first.items + second.items] == [
        ("no-large", 0, "rate", "large"),
        ("spend", 50, "account", None),
    ]
    with pytest.raises(BudgetExhausted) as refused:
        ledger.charge("acme", "credits", 51, key="job")
    assert refused.value.cap == "spend"

    ledger.delete_cap("acme", "spend")
    assert ledger.charge("acme", "credits", 51, key="job").committed == 51


def test_a_hold_commits_the_rate_usage_and_further_amounts_that_it_was_told(ledger):
    with ledger.hold("acme", "credits", key="job", also={"requests": 3}, **CEILING) as hold:
        hold.rate = "small"
        hold.usage = {"input": 2000, "output": 0}
        hold.usage["output"] += 2600
        hold.also["requests"] = 1

    assert (hold.reservation.committed, hold.reservation.rate) == (3, "small")
    assert ledger.balance("acme", "requests").available == 9


def test_of_used_and_usage_the_later_counts(ledger):
    with ledger.hold("acme", "credits", key="job", **CEILING) as hold:
        hold.usage = {"output": 1000}
        hold.used = 7

    assert hold.reservation.committed == 7


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        pytest.param(lambda hold: hold.usage.update(images=1), "images", id="a unit that the rate lacks"),
        pytest.param(
            lambda hold: setattr(hold, "rate", "medium"), "medium", id="a rate that the policy lacks"
        ),
        pytest.param(lambda hold: hold.usage.update(input=-1), "usage.input", id="a quantity below zero"),
    ],
)
def test_a_report_that_is_refused_commits_the_reserved_amount_and_is_logged(ledger, caplog, report, cause):
    with ledger.hold("acme", "credits", key="job", **CEILING) as hold:
        hold.usage = {"input": 1}
        report(hold)

    assert (hold.reservation.state, hold.reservation.committed) == ("committed", 66)
    assert cause in caplog.text


def test_a_plain_commit_that_is_refused_leaves_the_hold_open(ledger):
    ledger.reserve("acme", "credits", key="job", **CEILING)

    with pytest.raises(UnknownRate):
        ledger.commit("acme", "job", usage={"images": 1})

    assert ledger.get_reservation("acme", "job").state == "held"


def test_an_exception_commits_the_quantities_that_extend_last_reported(ledger):
    with suppress(KeyError), ledger.hold("acme", "credits", key="job", **CEILING) as hold:
        ledger.extend("acme", "job", 60, usage={"input": 2000})
        raise KeyError

    assert (hold.reservation.committed, hold.reservation.usage) == (6, {"input": 2000})


def test_an_exception_commits_an_amount_that_extend_reported_and_not_the_reserved_quantities(ledger):
    with suppress(KeyError), ledger.hold("acme", "credits", key="job", **CEILING) as hold:
        ledger.extend("acme", "job", 60, used=9)
        raise KeyError

    assert hold.reservation.committed == 9


async def test_a_hold_is_kept_alive_though_the_reserved_rate_cannot_price_its_usage(
    async_ledger, clock, monkeypatch
):
    monkeypatch.setattr(keep_alive, "RENEWALS_PER_LENGTH", 3000)
    terms = {"key": "job", "hold_seconds": 60, "keep_alive": True, **CEILING}
    async with async_ledger.hold("acme", "credits", **terms) as hold, asyncio.timeout(20):
        hold.rate, hold.usage = "small", {"images": 2}
        clock.advance(seconds=40)
        expires_at = hold.reservation.expires_at
        while expires_at < clock.now + timedelta(seconds=60):
            await asyncio.sleep(0.01)
            expires_at = (await async_ledger.get_reservation("acme", "job")).expires_at

    assert hold.reservation.committed == 8
