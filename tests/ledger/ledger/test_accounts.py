"""Opening accounts, and which plan is in force."""

from datetime import timedelta

import pytest

from quota_ledger import InvalidRequest, NotInPlan, UnknownAccount, UnknownPlan, UnknownResource
from quota_ledger.client import internals
from quota_ledger.db.pages import Paging
from quota_ledger.ledger.account_lists import list_plan_changes
from quota_ledger.ledger.accounts import claim_plans

TOKENS = "resources.tokens = {}\n"
FREE = 'plans.free.budgets.tokens = { allowance = 100, per = "day" }\n'
PRO = 'plans.pro.budgets.tokens = { allowance = 1000, per = "day" }\n'
TEAM = 'plans.team.budgets.tokens = { allowance = 5000, per = "day" }\n'
DEFAULT = 'default_plan = "free"\n'
DAY = timedelta(days=1)


@pytest.fixture(autouse=True)
def _policy(use_policy, clock):
    use_policy(DEFAULT + TOKENS + FREE + PRO + TEAM)


def test_a_field_left_out_stays_and_none_clears(ledger, clock):
    overrides = {"tokens": {"allowance": "unlimited", "caps": [{"limit": 5, "per": "day", "by": "member"}]}}
    fields = {
        "plan": "pro",
        "timezone": "Asia/Tokyo",
        "stripe_customer": "cus_1",
        "suspended": True,
        "overrides": overrides,
    }
    opened = ledger.set_account("acme")
    fields |= {"plan_expires_at": clock.now + DAY, "billing_anchor": clock.now - DAY}

    ledger.set_account("acme", **fields)

    assert ledger.set_account("acme").model_dump(include=fields.keys()) == fields
    assert ledger.set_account("acme", **dict.fromkeys(fields)) == opened == ledger.get_account("acme")


@pytest.mark.parametrize(
    ("changes", "refusal", "cause"),
    [
        ({"plan": "gold"}, UnknownPlan, "gold"),
        ({"overrides": {"gems": {"allowance": 1}}}, UnknownResource, "gems"),
        ({"overrides": {"tokens": {"alowance": 1}}}, InvalidRequest, "overrides.tokens.alowance"),
        ({"timezone": "America/Sao Paulo"}, InvalidRequest, "did you mean 'America/Sao_Paulo'"),
        ({"plan_expires_at": "2030-01-01T00:00:00Z"}, InvalidRequest, "no plan to expire"),
        ({"billing_anchor": "2030-01-01T00:00:00"}, InvalidRequest, "billing_anchor.*timezone"),
    ],
)
def test_a_bad_change_is_named_and_opens_nothing(ledger, changes, refusal, cause):
    with pytest.raises(refusal, match=cause):
        ledger.set_account("acme", suspended=True, **changes)

    with pytest.raises(UnknownAccount):
        ledger.get_account("acme")


def test_the_last_listed_of_the_plans_in_force_wins_and_each_lapse_is_dated_on_time(ledger, clock):
    start = clock.now
    ledger.set_account("acme", plan="team", plan_expires_at=start + DAY)
    internals(ledger).run(claim_plans("acme", "biller", {"pro": start + 2 * DAY}, cause="paid"))

    clock.advance(days=10)

    assert ledger.balance("acme", "tokens").available == 100
    history = internals(ledger).run(list_plan_changes("acme", Paging())).items
    assert [(change.at, change.plan, change.cause) for change in history] == [
        (start, "team", "direct"),
        (start + DAY, "pro", "expiry"),
        (start + 2 * DAY, "free", "expiry"),
    ]


def test_an_old_expiry_does_not_end_the_next_plan(ledger, clock):
    ledger.set_account("acme", plan="pro", plan_expires_at=clock.now + DAY)
    clock.advance(days=2)

    account = ledger.set_account("acme", plan="team")

    assert (account.plan, account.plan_expires_at) == ("team", None)


def test_without_a_default_plan_strangers_are_unknown_and_a_lapsed_account_has_its_grants(
    ledger, use_policy, clock
):
    use_policy(TOKENS + PRO)
    with pytest.raises(UnknownAccount):
        ledger.charge("acme", "tokens", 1, key="a")
    ledger.set_account("acme", plan="pro", plan_expires_at=clock.now + DAY)
    clock.advance(days=1)

    with pytest.raises(NotInPlan):
        ledger.charge("acme", "tokens", 1, key="a")
    ledger.grant("acme", "tokens", 5, key="pack")
    assert ledger.charge("acme", "tokens", 1, key="a").available == 4


def test_a_new_policy_applies_to_the_next_call_and_keeps_the_usage(ledger, use_policy):
    ledger.charge("acme", "tokens", 80, key="a")
    changed = 'default_plan = "pro"\n' + TOKENS + PRO

    assert [use_policy(changed), use_policy(changed)] == [2, 2]
    assert ledger.charge("acme", "tokens", 1, key="b").available == 919


def test_a_removed_plan_keeps_its_terms_for_those_on_it_and_takes_nobody_new(ledger, use_policy):
    ledger.set_account("acme", plan="pro")

    use_policy(DEFAULT + TOKENS + FREE)

    assert ledger.set_account("acme", plan="pro").plan == "pro"
    assert ledger.balance("acme", "tokens").available == 1000
    with pytest.raises(UnknownPlan):
        ledger.set_account("zenith", plan="pro")


def test_a_hold_on_a_removed_resource_still_expires_and_settles(ledger, use_policy, clock):
    ledger.reserve("acme", "tokens", 10, key="job")
    use_policy(DEFAULT + "plans.free = {}")
    clock.advance(hours=1)

    with pytest.raises(UnknownResource):
        ledger.reserve("acme", "tokens", 10, key="new")
    assert ledger.commit("acme", "job").uncovered == 10
