"""Seats, priorities, stock, features and the price list, as an application meets them."""

from datetime import timedelta

import pytest

from quota_ledger import BudgetExhausted, InvalidRequest, PriceList, UnknownResource

POLICY = """
default_plan = "free"
resources.credits = {}
resources.projects = { stock = true }

[plans.free]
budgets.credits = { allowance = 100, per = "month" }
budgets.projects = { allowance = 3 }

[plans.team]
stripe_prices = ["team_monthly"]
features = ["sso"]
budgets.credits = { allowance = 1000, per = "month" }

[addons.seat]
adds = { credits = 200 }
features = ["audit_log"]

[packs.promo]
resource = "credits"
amount = 50
priority = 10
lasts = "30d"
"""


@pytest.fixture(autouse=True)
def _policy(clock, use_policy):
    use_policy(POLICY)


def test_seats_add_to_the_allowance_and_bring_features(ledger):
    account = ledger.set_account("acme", plan="team", addons={"seat": 2})

    assert (account.addons, account.total_addons) == ({"seat": 2}, {"seat": 2})
    assert ledger.balance("acme", "credits").available == 1400
    assert (ledger.features("acme"), ledger.features("not open")) == (["audit_log", "sso"], [])


def test_overrides_for_one_plan_end_with_it(ledger):
    ledger.set_account("acme", plan="team", overrides={"credits": {"allowance": 5000}}, overrides_plan="team")
    assert ledger.balance("acme", "credits").available == 5000

    ledger.set_account("acme", plan="free")
    assert ledger.balance("acme", "credits").available == 100


def test_a_grant_of_low_priority_pays_first_and_all_grants_are_listed(ledger, clock):
    ledger.grant("acme", "credits", 10, key="bought")
    clock.advance(seconds=1)
    ledger.grant("acme", "credits", 10, key="a promotion", priority=10)
    ledger.charge("acme", "credits", 4, key="job")

    first = ledger.list_grants("acme", limit=1)
    second = ledger.list_grants("acme", cursor=first.next_cursor)

    assert [(each.id, each.remaining) for each in first.items + second.items] == [
        ("bought", 10),
        ("a promotion", 6),
    ]
    assert second.next_cursor is None


def test_items_are_set_listed_and_deleted(ledger):
    ledger.set_item("acme", "projects", "a", metadata={"name": "Apollo"})
    ledger.set_item("acme", "projects", "b", 2)
    with pytest.raises(BudgetExhausted):
        ledger.set_item("acme", "projects", "c")
    ledger.set_item("acme", "projects", "c", force=True)
    ledger.delete_item("acme", "projects", "b")

    first = ledger.list_items("acme", "projects", limit=1)
    second = ledger.list_items("acme", "projects", cursor=first.next_cursor)
    assert [(each.id, each.amount, each.metadata) for each in first.items + second.items] == [
        ("a", 1, {"name": "Apollo"}),
        ("c", 1, {}),
    ]
    assert ledger.balance("acme", "projects").available == 1


@pytest.mark.parametrize(("resource", "error"), [("project", UnknownResource), ("credits", InvalidRequest)])
def test_items_of_a_resource_that_is_not_stock_are_an_error_and_not_an_empty_list(ledger, resource, error):
    ledger.set_account("acme")

    with pytest.raises(error, match=resource):
        ledger.list_items("acme", resource)


def test_the_price_list_has_the_plans_add_ons_and_packs(ledger):
    offer = ledger.plans()

    assert (offer.default_plan, list(offer.plans)) == ("free", ["free", "team"])
    assert offer.plans["team"].budgets["credits"].allowance == 1000
    assert (offer.addons["seat"].adds, offer.packs["promo"].amount) == ({"credits": 200}, 50)
    assert offer.plans["free"].budgets["projects"].per == "lifetime"
    assert PriceList.model_validate_json(offer.model_dump_json()) == offer


def listed(ledger, **filters):
    return [(each.account, each.plan) for each in ledger.list_accounts(**filters).items]


def test_the_account_list_follows_a_new_default_plan(ledger, use_policy):
    ledger.set_account("chosen", plan="free")
    ledger.set_account("default")

    use_policy(POLICY.replace('default_plan = "free"', 'default_plan = "team"'))

    assert listed(ledger) == [("chosen", "free"), ("default", "team")]
    assert (listed(ledger, plan="team"), listed(ledger, plan="free")) == (
        [("default", "team")],
        [("chosen", "free")],
    )


def test_the_account_list_shows_what_has_lapsed_as_reading_the_account_would(ledger, clock):
    ledger.set_account("acme", plan="team", addons={"seat": 2}, plan_expires_at=clock.now + timedelta(days=1))
    clock.advance(days=1)

    (account,) = ledger.list_accounts(plan="free").items

    assert (account.total_addons, account) == ({}, ledger.get_account("acme"))
