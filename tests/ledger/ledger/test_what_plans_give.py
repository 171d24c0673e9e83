"""Priority, bonus, rollover, add-ons, stock, features and the low-balance event."""

from datetime import timedelta

import pytest

from quota_ledger import BudgetExhausted, InvalidRequest, Ledger, PolicyError

POLICY = """
default_plan = "free"
retention.ledger = "35d"
resources.credits = { low = 20 }
resources.minutes = {}
resources.projects = { stock = true }
addons.seat = { adds = { credits = 50, minutes = 5, projects = 1 }, features = ["audit"] }
[plans.free]
budgets.credits = { allowance = 100, per = "month" }
budgets.projects = { allowance = 2 }
[plans.rolling]
features = ["sso"]
budgets.credits = { allowance = 100, per = "month", rollover = { periods = 1 } }
budgets.projects = { allowance = 5 }
"""


@pytest.fixture
def books(books, use_policy, clock):
    clock.set("2027-01-01T00:00Z")
    use_policy(POLICY)
    return books


@pytest.fixture
def credits(books):
    return lambda **keys: books.set_account("acme", overrides={"credits": keys})


@pytest.fixture
def left(books):
    return lambda resource="credits": books.balance("acme", resource).available


def test_the_bonus_pays_first_then_the_lowest_priority_and_overage_last(books, credits, clock):
    credits(allowance=10, overage=10, bonus={"amount": 10, "per": "day"})
    for key, priority in {"late": 51, "tied": 50, "promo": 10}.items():
        books.grant("acme", "credits", 10, key=key, priority=priority)
    order = []
    for number in range(6):
        books.charge("acme", "credits", 10, key=str(number))
        balance = books.balance("acme", "credits")
        payers = {kind: getattr(balance, kind) for kind in ("bonus", "allowance", "overage")}
        payers |= {grant.id: grant for grant in balance.grants}
        order += [name for name, payer in payers.items() if payer.used and name not in order]

    assert order == ["bonus", "promo", "allowance", "tied", "late", "overage"]
    assert books.list_entries("acme", reservation="0").items[0].from_allowance == 10
    clock.advance(days=1)
    assert books.balance("acme", "credits").available == 10


def test_what_is_left_rolls_over_and_is_spent_first(books, clock, left):
    books.set_account("acme", plan="rolling")
    seen = []
    for month, spent in (("02", 30), ("03", 80), ("04", 0)):
        books.charge("acme", "credits", spent, key=month)
        clock.set(f"2027-{month}-01T00:00Z")
        seen.append(left())

    assert seen == [170, 190, 200]
    assert [(each.source, each.priority) for each in books.balance("acme", "credits").grants] == [
        ("rollover", 25)
    ]


def test_rollover_is_cut_to_its_maximum_after_what_expires_has_gone(books, credits, clock):
    credits(rollover={"periods": 3, "max": 250})
    clock.set("2027-05-01T00:00Z")

    assert [grant.amount for grant in books.balance("acme", "credits").grants] == [100, 50, 100]


def test_what_returns_to_an_ended_period_does_not_roll_over(books, clock, left):
    books.set_account("acme", plan="rolling")
    books.charge("acme", "credits", 30, key="refunded")
    clock.set("2027-01-31T23:59Z")
    books.reserve("acme", "credits", 50, key="released")
    clock.advance(minutes=2)
    books.release("acme", "released")
    books.refund("acme", "refunded", key="refund")

    assert left() == 120


def test_rollover_waits_out_a_plan_without_it_and_earns_nothing_meanwhile(books, credits, clock, left):
    credits(rollover={"periods": 3})
    clock.set("2027-02-01T00:00Z")
    books.set_account("acme", overrides=None)
    assert left() == 100
    clock.set("2027-03-01T00:00Z")
    credits(rollover={"periods": 3})

    assert left() == 200


def test_a_period_that_a_new_anchor_cut_short_earns_nothing(books, credits, clock, left):
    credits(per="billing_month", rollover={"periods": 5})
    for _ in range(3):
        books.set_account("acme", billing_anchor=clock.now + timedelta(hours=1))
        clock.advance(hours=2)

    assert left() == 100


def test_an_account_that_slept_for_ten_years_answers_in_time_and_stores_only_what_is_live(
    books, credits, clock, database_url
):
    credits(per="day", rollover={"periods": 7, "max": 650})
    clock.advance(days=3650)

    with Ledger(database_url) as with_the_default_timeout:
        assert with_the_default_timeout.charge("acme", "credits", 1, key="job").available == 749
    assert len(books.list_grants("acme").items) < 100


def test_rollover_grants_that_have_ended_are_pruned(books, credits, clock):
    credits(per="day", rollover={"periods": 1})
    for day in range(5):
        clock.advance(days=1)
        books.charge("acme", "credits", 1, key=str(day))
    clock.advance(days=60)

    books.prune()

    assert [grant.remaining for grant in books.list_grants("acme").items] == [100]


def test_add_ons_add_to_any_plan_keep_the_usage_and_end_with_the_plan(books, clock, left):
    books.charge("acme", "credits", 80, key="job")
    ends_at = clock.now + timedelta(days=10)

    account = books.set_account("acme", plan="rolling", plan_expires_at=ends_at, addons={"seat": 2})

    assert (account.addons, account.total_addons) == ({"seat": 2}, {"seat": 2})
    assert [left(), left("minutes"), left("projects")] == [120, 10, 7]
    assert books.balance("acme", "minutes").allowance.per == "billing_month"
    assert books.features("acme") == ["audit", "sso"]
    clock.set(ends_at)
    assert books.list_accounts().items[0].total_addons == {}
    assert (left(), books.features("acme"), books.get_account("acme").addons) == (20, [], {})
    with pytest.raises(InvalidRequest, match=r"addons: .*'sofa'"):
        books.set_account("acme", addons={"sofa": 1})


def test_overrides_for_one_plan_end_with_it(books, left):
    terms = {"overrides": {"credits": {"allowance": 500_000}}, "overrides_plan": "rolling"}
    books.set_account("acme", plan="rolling", **terms)
    assert left() == 500_000

    books.set_account("acme", plan="free")

    assert left() == 100


def test_stock_grows_within_its_limit_always_shrinks_and_outlives_pruning(books, clock, left):
    books.set_account("acme", plan="rolling")
    assert [books.set_item("acme", "projects", "site", amount=4).replayed for _ in range(2)] == [False, True]
    with pytest.raises(BudgetExhausted) as refused:
        books.set_item("acme", "projects", "shop", amount=2)
    assert refused.value.retry_after is None

    books.set_item("acme", "projects", "shop", amount=2, force=True)
    books.set_account("acme", plan="free")
    books.set_item("acme", "projects", "site", amount=1)
    start = clock.now
    clock.advance(days=60)
    books.prune()
    assert books.balance("acme", "projects").allowance.used == 3

    for _ in range(2):
        books.delete_item("acme", "projects", "shop")
    assert left("projects") == 1
    assert books.statement("acme", start, clock.now + timedelta(days=1)).lines == []


def test_a_refusal_names_the_overage_and_the_items_in_use(books, credits):
    credits(overage=50)
    books.set_item("acme", "projects", "site", amount=5, force=True)

    with pytest.raises(BudgetExhausted, match="allowance is 100 per month, with up to 50 of overage"):
        books.charge("acme", "credits", 151, key="job")
    with pytest.raises(BudgetExhausted, match=r"needs 1\. Its allowance is 2 in all\. It has 5 in use"):
        books.set_item("acme", "projects", "shop")


def test_stock_is_not_spent_and_stays_stock(books, use_policy):
    books.set_item("acme", "projects", "site")

    for verb in (books.reserve, books.charge, books.grant):
        with pytest.raises(InvalidRequest, match="is stock"):
            verb("acme", "projects", 1, key="job")
    with pytest.raises(InvalidRequest, match="is not stock"):
        books.set_item("acme", "credits", "site")
    with pytest.raises(InvalidRequest, match="only an `allowance`"):
        books.set_account("acme", overrides={"projects": {"per": "day"}})
    as_spent = 'default_plan = "free"\nresources.projects = {}\nplans.free = {}'
    with pytest.raises(PolicyError, match=r"resources\.projects\.stock"):
        use_policy(as_spent)


def test_a_low_balance_is_announced_once_until_it_has_been_raised(books, clock, events):
    def charge(amount):
        clock.advance(seconds=1)
        books.charge("acme", "credits", amount, key=str(clock.now))

    books.reserve("acme", "credits", 90, key="holds do not count")
    books.release("acme", "holds do not count")
    for amount in (79, 1, 5):
        charge(amount)
    books.grant("acme", "credits", 2, key="top-up")
    for amount in (1, 1):
        charge(amount)
    clock.set("2027-02-01T00:00Z")
    charge(99)

    assert [(each["remaining"], each["low"]) for each in events("balance.low")] == [
        (20, 20),
        (16, 20),
        (3, 20),
    ]


def test_an_unlimited_allowance_is_never_low(books, credits, events):
    credits(allowance="unlimited")
    books.charge("acme", "credits", 10**9, key="job")

    assert events("balance.low") == []
