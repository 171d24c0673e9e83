"""The keys that describe what is sold: rates, tags, caps, windows, add-ons, rollover and stock."""

import decimal
from decimal import Decimal

import pytest
from pydantic import ValidationError

from quota_ledger.policy import BudgetOverride, PolicyError, new_keys, parse_policy, policy_changes

BASE = """
tags = ["team"]
[resources.requests]
max_amount = 10
[resources.projects]
stock = true
[resources.credits.rates]
large = { input = 0.003, output = 0.015 }
[plans.pro]
features = ["sso"]
stripe_prices = ["price_1"]
paddle_prices = ["pri_1"]
"""
RATES = "[resources.x.rates]\n"
BUDGET = "[plans.x.budgets.credits]\n"
MONTHLY = BUDGET + 'allowance = 5\nper = "month"\n'
STOCK = "[plans.x.budgets.projects]\n"
OPERATION = '[operations.x]\nresource = "credits"\n'
PACK = '[packs.x]\nresource = "credits"\namount = 1\n'


def caps(*each):
    return BUDGET + "caps = [" + ", ".join(f"{{ limit = 1, {keys} }}" for keys in each) + "]"


def faults_of(text):
    with pytest.raises(PolicyError) as raised:
        parse_policy(text)
    return str(raised.value)


def rate(table):
    return parse_policy(f"{RATES}r = {table}").resources["x"].rates["r"]


@pytest.mark.parametrize(
    ("added", "fault"),
    [
        (RATES + "r = { input = -1 }", "resources.x.rates.r.input: must be a price from 0"),
        (RATES + "r = { input = nan }", "r.input: must be a price"),
        (RATES + "r = { input = inf }", "r.input: must be a price"),
        (RATES + "r = { input = true }", "r.input: must be a price"),
        (RATES + 'r = { input = "0,003" }', "r.input: must be a price"),
        (RATES + "r = { input = 1e16 }", "r.input: must be a price"),
        (RATES + "r = { input = 1e-13 }", "r.input: has more than 12 decimal places"),
        (RATES + "r = { input = 1e99999999999999999999 }", "exponent is out of range"),
        (RATES + "r = 3", "resources.x.rates.r: must be a table"),
        (RATES + "gpt-4.1 = { input = 1 }", "write a rate's name in quotes if it has a '.'"),
        (RATES + '"a b" = { input = 1 }', "a rate's name is 1 to 128"),
        (RATES + 'r = { "a b" = 1 }', "a name is 1 to 64"),
        (RATES + "r = { input = 1, above = { input = 2 } }", "r.above.tokens: is required"),
        (RATES + "r = { input = 1, above = { tokens = 2 } }", "`above` needs a price beside `tokens`"),
        (RATES + "r = { images = 1, above = { tokens = 2, images = 2 } }", "needs a price for `input`"),
        (RATES + "r = { input = 1, above = { tokens = 2, imput = 2 } }", "does not; did you mean 'input'?"),
        ("[resources.x]\nstock = true\nlow = 1", "resources.x: stock is kept, not used up"),
        ("[resources.x]\nstock = true\nrates.r = { input = 1 }", "cannot have `rates`"),
        ('[resources.x]\nstock = true\nstripe_meter.event_name = "e"', "cannot have `stripe_meter`"),
        (STOCK + 'per = "month"', "plans.x.budgets.projects.per: 'projects' is stock"),
        (STOCK + "overage = 1", "projects.overage: 'projects' is stock"),
        (STOCK + "rollover = { periods = 1 }", "projects.rollover: 'projects' is stock"),
        (PACK.replace("credits", "projects"), "packs.x.resource: 'projects' is stock"),
        (OPERATION.replace("credits", "projects"), "operations.x.resource: 'projects' is stock"),
        (OPERATION + "also = { projects = 1 }", "operations.x.also: 'projects' is stock"),
        (OPERATION + "also = { requests = 11 }", "x.also.requests: is over resources.requests.max_amount"),
        (
            OPERATION + 'rate = "larg"',
            "x.rate: 'larg' is not defined under [resources.credits.rates]; did you",
        ),
        (
            '[operations.x]\nrequires = "ssso"',
            "x.requires: no plan or add-on has the feature 'ssso'; did you",
        ),
        (BUDGET + 'per = "59s"', 'or a window from "1m" to "366d"'),
        (BUDGET + 'per = "367d"', 'or a window from "1m" to "366d"'),
        (BUDGET + "rollover = { periods = 1 }", "plans.x.budgets.credits: needs `per`"),
        (BUDGET + 'per = "lifetime"\nrollover = { periods = 1 }', "credits.rollover: a lifetime budget"),
        (BUDGET + 'per = "5h"\nrollover = { periods = 1 }', 'credits.rollover: a window such as "5h"'),
        (BUDGET + 'allowance = "unlimited"\nrollover = { periods = 1 }', "credits.rollover: an unlimited"),
        (MONTHLY + "rollover = { periods = 0 }", "rollover.periods: must be greater than or equal to 1"),
        (MONTHLY + "rollover = { periods = 1, maks = 1 }", "rollover.maks: unknown key"),
        (MONTHLY + "bonus = { amount = 1 }", "bonus.per: is required"),
        (caps('per = "day", by = "teams"'), "caps[0].by: 'teams' is not account, member, rate or one of"),
        (caps('per = "day", by = "rate", value = "larg"'), "caps[0].value: there is no rate 'larg'; did you"),
        (caps('per = "day", value = "a"'), "caps[0].value: needs `by`"),
        (caps('per = "day", by = "team", value = "a/b"'), "caps[0].value: must be valid Unicode with no '/'"),
        (caps('per = "24h"', 'per = "1d"'), "has 2 caps per 1d by account"),
        (caps(*['per = "day", by = "team", value = "a"'] * 2), "has 2 caps per day by team for 'a'"),
        ("[addons.x]\nadds = { credit = 1 }", "'credit' is not defined under [resources]; did you mean"),
        ('[addons.x]\nstripe_prices = ["p"]\n[addons.y]\nstripe_prices = ["p"]', "already in addons.x"),
        ('[plans.x]\npaddle_prices = ["pri_1"]', "'pri_1' is already in plans.pro.paddle_prices"),
        (PACK + 'paddle_prices = ["pri_1"]', "'pri_1' is already in packs.x.paddle_prices"),
        (PACK + "priority = 101", "packs.x.priority: must be less than or equal to 100"),
        ('[packs.x]\nplan = "pro"\npriority = 1', "`priority` orders grants"),
        ('[billing]\npaused = "kept"', "did you mean 'keep'?"),
        ('[rate_limits.team_cap]\nlimit = 1\nwindow = "1m"', "the name 'team_cap' is taken"),
    ],
)
def test_a_contradiction_is_named_with_its_place(added, fault):
    assert fault in faults_of(BASE + added)


@pytest.mark.parametrize("name", ["account", "resource", "day", "member", "rate"])
def test_a_tag_cannot_take_a_built_in_name(name):
    assert f"tags[0]: the name '{name}' is taken" in faults_of(f'tags = ["{name}"]')


@pytest.mark.parametrize(
    ("around", "item", "limit"),
    [
        ("tags = [%s]", '"t%d",', 8),
        (RATES + "%s", "r%d = { input = 0.1 }\n", 5_000),
        (RATES + "[resources.x.rates.r]\n%s", "u%d = 1\n", 32),
        ("%s", "[addons.a%d]\n", 200),
        ("plans.x.features = [%s]", '"f%d",', 200),
        (BASE + BUDGET + "caps = [%s]", '{ limit = 1, per = "day", by = "team", value = "v%d" },', 1_000),
    ],
    ids=["tags", "rates", "units", "add-ons", "features", "caps"],
)
def test_a_limit_can_be_reached_and_not_passed(around, item, limit):
    def text(count):
        return around % "".join(item % index for index in range(count))

    parse_policy(text(limit))

    assert f"the limit is {limit}" in faults_of(text(limit + 1))


@pytest.mark.parametrize("written", ["0.1", '"0.1"', "1e-1", '"1E-1"', "0.100000000000000"])
def test_a_price_is_exact_however_it_is_written(written):
    assert str(rate(f"{{ images = {written} }}").prices["images"]) == "0.1"


def test_a_price_keeps_every_digit_whatever_the_applications_decimal_context():
    with decimal.localcontext(prec=3):
        price = rate("{ images = 9007199254740990.000000000001 }").prices["images"]

    assert price == Decimal("9007199254740990.000000000001")


@pytest.mark.parametrize(
    ("table", "prices"),
    [
        ("{ input = 3 }", {"input": 3, "cached_input": 3, "cache_write": 3, "cache_write_1h": 3}),
        (
            "{ input = 3, cached_input = 0, cache_write = 4 }",
            {"input": 3, "cached_input": 0, "cache_write": 4, "cache_write_1h": 4},
        ),
        ("{ tokens = 1, prices = 2 }", {"tokens": 1, "prices": 2}),
    ],
)
def test_cached_input_and_cache_writes_fall_back(table, prices):
    assert rate(table).prices == prices


def test_above_falls_back_on_itself_first_and_then_on_the_base_table():
    above = rate("{ input = 3, cached_input = 1, output = 15, above = { tokens = 9, input = 6 } }").above

    assert above.tokens == 9
    assert above.prices == {
        "input": 6,
        "cached_input": 6,
        "cache_write": 6,
        "cache_write_1h": 6,
        "output": 15,
    }


@pytest.mark.parametrize(
    ("written", "per"), [("24h", "1d"), ("300m", "5h"), ("90s", "90s"), ("year", "year")]
)
def test_a_period_has_one_spelling(written, per):
    assert parse_policy(f'{BASE}{BUDGET}per = "{written}"').plans["x"].budgets["credits"].per == per


def test_stock_needs_no_period_and_a_seats_price_may_be_the_plans():
    policy = parse_policy(BASE + STOCK + 'allowance = 3\n[addons.seat]\nstripe_prices = ["price_1"]')

    assert policy.plans["x"].budgets["projects"].allowance == 3
    assert policy.addons["seat"].stripe_prices == policy.plans["pro"].stripe_prices


def test_an_overrides_null_lifts_the_bonus_and_the_rollover():
    override = BudgetOverride(bonus=None, rollover=None, per=None)

    assert override.model_dump(exclude_unset=True) == {"bonus": None, "rollover": None}


def test_an_override_that_contradicts_itself_is_refused():
    with pytest.raises(ValidationError, match="a lifetime budget never ends"):
        BudgetOverride(per="lifetime", rollover={"periods": 1})


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        (RATES + "r = { input = 1.0, output = 2 }", RATES + 'r = { output = "2", input = 1 }', []),
        (
            RATES + "r = { input = 1e-7 }",
            RATES + "r = { input = 1, above = { tokens = 5, input = 2 } }\ns = {}",
            [
                "~ resources.x.rates.r: { input = 0.0000001 } -> "
                "{ input = 1, above = { tokens = 5, input = 2 } }",
                "+ resources.x.rates.s = {}",
            ],
        ),
        (caps('per = "day"', 'per = "5h"'), caps('per = "300m"', 'per = "day"'), []),
        (
            caps('per = "day"', 'per = "week", by = "team"'),
            caps('per = "day"', 'per = "5h", by = "rate", value = "large"').replace("= 1", "= 2"),
            [
                "~ plans.x.budgets.credits.caps, per day: 1 -> 2",
                '+ plans.x.budgets.credits.caps, per 5h for the rate "large" = 2',
                "- plans.x.budgets.credits.caps, per week for each team = 1",
            ],
        ),
        ("", "[addons.seat]\nadds.credits = 5", ["+ addons.seat", "+ addons.seat.adds.credits = 5"]),
        (
            MONTHLY + "rollover = { periods = 1 }",
            MONTHLY + "rollover = { periods = 1, max = 9 }",
            ["+ plans.x.budgets.credits.rollover.max = 9"],
        ),
    ],
)
def test_a_change_is_one_line_for_each_rate_and_cap(old, new, changes):
    assert policy_changes(parse_policy(BASE + old), parse_policy(BASE + new)) == changes


RELEASED = """
timezone = "UTC"
default_plan = "free"
billing.past_due_grace = "1d"
retention = { ledger = "40d", refusals = "1d", webhooks = "40d" }
packs.p = { resource = "credits", amount = 1, lasts = "1d" }
packs.q = { plan = "free" }
[resources.credits]
max_amount = 9
hold_for = "1m"
on_expiry = "commit"
alerts = [50]
stripe_meter = { event_name = "e", report = "usage" }
[plans.free]
stripe_prices = ["p"]
[plans.free.budgets.credits]
allowance = 1
per = "billing_month"
overage = 1
concurrency = 1
caps = [{ limit = 1, per = "day", by = "member" }]
[operations.o]
routes = ["/o"]
resource = "credits"
cost = 1
hold = true
[rate_limits.rate_cap]
operations = ["o"]
plans = ["free"]
by = "account"
algorithm = "token_bucket"
limit = 1
window = "1m"
burst = 1
counts = "cost"
before_identity = false
cooldown = "1m"
ban = { after = 1, within = "1m", lasts = "1m" }
on_outage = "deny"
dry_run = true
[gate]
trusted_proxies = ["10.0.0.0/8"]
exempt = ["/health"]
"""


@pytest.mark.parametrize(
    ("added", "places"),
    [
        ("", []),
        ("free_statuses = []", ["gate.free_statuses"]),
        ("[resources.x]\nstock = false", ["resources.x.stock"]),
        (BUDGET + 'per = "1h"', ["plans.x.budgets.credits.per"]),
        (caps('per = "day"', 'per = "year"'), ["plans.x.budgets.credits.caps[1].per"]),
        (RATES + "r = {}\n[addons.a]", ["resources.x.rates", "addons"]),
    ],
)
def test_new_keys_are_those_that_the_first_release_refuses(added, places):
    released = RELEASED.replace("rate_cap", "r") if "rates" in added else RELEASED

    assert new_keys(parse_policy(released + added)) == places
