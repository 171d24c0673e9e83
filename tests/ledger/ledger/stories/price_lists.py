"""Stories of whole price lists: priced usage under caps, and all that a subscription gives."""

from dataclasses import replace
from string import Template

from tests.ledger.ledger.stories import script
from tests.ledger.ledger.stories.script import KEYS, RECENT, SECONDS, Event, Genre, pick, send

POLICY = Template("""
default_plan = "$default_plan"
timezone = "$timezone"
tags = ["team", "key"]
retention.ledger = "35d"

[resources.requests]
max_amount = 8
alerts = [100]
[resources.projects]
stock = true
[resources.credits]
low = 25
alerts = [50, 100]
on_expiry = "$on_expiry"
[resources.credits.rates]
small = { input = 0.07, output = "0.000000000001" }
$another_rate
[resources.credits.rates.large]
input = $input
cache_write = 0.035
output = 0.1
above = { tokens = 200, input = 0.05, cached_input = 0.01, output = 0.2 }

[plans.free]
budgets.credits = { allowance = $free, per = "month", bonus = { amount = 8, per = "day" } }
budgets.requests = { allowance = 12, per = "day", overage = 3 }
budgets.projects = { allowance = 3 }

[plans.daily]
features = ["api"]
budgets.credits = { allowance = 30, per = "day", overage = 10, rollover = $daily_rollover }
budgets.requests = { allowance = 9, per = "week", rollover = { periods = 2 } }

[plans.team]
features = ["sso", "api"]
budgets.projects = { allowance = 6 }
budgets.requests = { allowance = "unlimited", caps = [{ limit = 9, per = "24h", by = "rate" }] }
[plans.team.budgets.credits]
allowance = $team
per = "billing_month"
concurrency = 5
$team_rollover
caps = [
    { limit = 50, per = "5h", by = "member" },
    { limit = 40, per = "week", by = "rate", value = "large" },
    { limit = 35, per = "day", by = "team" },
    { limit = 70, per = "day", by = "team", value = "search" },
]

[plans.windows]
budgets.requests = { allowance = 40, per = "year", caps = [{ limit = 12, per = "1d", by = "rate" }] }
[plans.windows.budgets.credits]
allowance = 45
per = "5h"
overage = 15
bonus = { amount = 6, per = "90m" }
caps = [
    { limit = 150, per = "billing_year", by = "key" },
    { limit = 0, per = "day", by = "rate", value = "small" },
]

[plans.prepaid]
budgets.projects = { allowance = "unlimited" }

[addons.seat]
adds = { credits = $seat, projects = 1 }
[addons.support]
adds = { requests = 5 }
features = ["support", "sso"]
""")
FIRST = {
    "default_plan": "free",
    "timezone": "UTC",
    "on_expiry": "release",
    "another_rate": "image = { images = 4 }",
    "input": "0.03",
    "free": 40,
    "team": 80,
    "seat": 20,
    "daily_rollover": "{ periods = 3, max = 70 }",
    "team_rollover": "rollover = { periods = 1, max = 100 }",
}
LATER = [
    {"input": "0.045", "another_rate": "fresh = { input = 0.011, output = 0.3 }", "team": 60, "seat": 35},
    {
        "input": "0.021",
        "on_expiry": "commit",
        "daily_rollover": "{ periods = 1 }",
        "team_rollover": "",
        "free": 55,
    },
    {"default_plan": "daily", "timezone": "America/New_York", "team_rollover": "rollover = { periods = 3 }"},
]
POLICIES = [POLICY.substitute(FIRST | changes) for changes in [{}, *LATER]]

OVERRIDES = [
    {},
    {},
    {"credits": {"allowance": 15}},
    {"credits": {"allowance": 50, "per": "billing_month", "rollover": {"periods": 2, "max": 60}}},
    {"credits": {"allowance": 25, "per": "week", "rollover": {"periods": 1}, "overage": 0}},
    {"credits": {"rollover": None, "bonus": {"amount": 12, "per": "week"}}},
    {"credits": {"allowance": "unlimited", "rollover": None, "bonus": None, "caps": []}},
    {"credits": {"caps": [{"limit": 25, "per": "day", "by": "team", "value": "ads"}]}},
    {"projects": {"allowance": 1}, "requests": {"allowance": 4}},
]
AMOUNTS = [0, 1, 3, 5, 5, 10, 10, 20, 30, 41]
USAGES = [
    {"input": 100},  # at 0.07, floating point makes this 8
    {"input": 100, "output": 30},
    {"input": 33, "output": 1},
    {"input": 120, "cached_input": 80, "output": 10},  # just not `above`
    {"input": 120, "cached_input": 80, "cache_write_1h": 1, "output": 10},
    {"input": 10, "cache_write": 90, "cache_write_1h": 100},
    {"input": 400, "output": 100},
    {"input": 50, "images": 0},
    {"input": 0},
]
RATES = ["large"] * 5 + ["small"] * 3 + ["fresh"]
TAGS = [None, {"team": "search"}, {"team": "ads"}, {"team": "search", "key": "k-1"}, {"key": "k-2"}]


def an_amount(random):
    return {"resource": "credits", "amount": random.choice(AMOUNTS), "rate": random.choice([None, "large"])}


def some_usage(random):
    return {"resource": "credits", "rate": random.choice(RATES), "usage": random.choice(USAGES)}


def with_requests(random):
    return random.choice([an_amount, some_usage])(random) | {
        "also": {"requests": random.choice([0, 1, 1, 4])}
    }


def a_rare_cost(random):
    return random.choice(
        [
            {"resource": "requests", "amount": 2},
            {"resource": "requests", "amount": 1, "also": {"credits": 10}},
            {"resource": "credits", "rate": "image", "usage": {"images": 2}},
            {"resource": "credits", "rate": "large", "usage": {"images": 2}},
            {"resource": "credits", "amount": 1, "also": {"requests": 9}},
            {"resource": "credits", "amount": 1, "also": {"projects": 1}},
            {"resource": "credits", "amount": 1, "tags": {"undeclared": "x"}},
            {"resource": "projects", "amount": 1},
        ]
    )


def debits(*costs):
    debit = {"member": [None, "a"], "tags": TAGS, ...: costs, "key": ["new"] * 6 + ["retry", "reused"]}
    return [("reserve", {**debit, "hold_seconds": SECONDS})] * 2 + [("charge", debit)]


REFUND = ("refund", {"id": RECENT, "amount": [None, None, 0, 1, 3, 5, 10], "key": [*KEYS, *KEYS.upper()]})
SETTLEMENTS = [
    ("commit", {"id": RECENT, "amount": [None, None, *AMOUNTS]}),
    ("extend", {"id": RECENT, "hold_seconds": SECONDS, "used": [None, *AMOUNTS]}),
    ("release", {"id": RECENT}),
    REFUND,
]
ALSO = [None] * 4 + [{"requests": 0}, {"requests": 7}]
USAGE_REPORTS = [
    *[("commit", {"id": RECENT, "usage": USAGES, "rate": [None] * 4 + ["small", "fresh"], "also": ALSO})] * 2,
    ("extend", {"id": RECENT, "hold_seconds": SECONDS, "usage": USAGES}),
]
PRICED_SETTLEMENTS = [
    *SETTLEMENTS,
    *USAGE_REPORTS,
    ("commit", {"id": RECENT, "amount": [None, 5], "rate": [None, None, "small"], "also": ALSO}),
]

GRANT = {
    "resource": ["credits"] * 8 + ["requests", "requests", "projects"],
    "amount": [4, 15, 30],
    "key": KEYS,
    "expires_at": [None, None, *SECONDS],
    "priority": [None, None, 0, 10, 25, 50, 90],
}
CREDITS = [("grant", GRANT)] * 2 + [
    ("revoke", {"id": KEYS}),
    ("adjust", {"resource": ["credits"], "used": [-60, -7, 5, 60], "key": KEYS, "reason": ["import"]}),
]
OWN_CAP = {
    "id": ["x", "y", "z"],
    "resource": ["credits"] * 5 + ["requests"],
    "limit": [10, 30, 60, 60],
    ...: [
        {"per": "day"},
        {"per": "billing_month"},
        {"per": "lifetime", "by": "member"},
        {"per": "5h"},
        {"per": "300m"},
        {"per": "day", "by": "team"},
        {"per": "day", "by": "team", "value": "search"},
        {"per": "year", "by": "rate", "value": "large"},
    ],
}
OWN_CAPS = [("set_cap", OWN_CAP)] * 3 + [("delete_cap", {"id": OWN_CAP["id"]})]
ITEM = {"resource": ["projects"], "id": ["p", "q", "r"]}
ITEMS = [("set_item", {**ITEM, "amount": [0, 1, 1, 2, 4], "force": [False] * 4 + [True]})] * 3 + [
    ("delete_item", ITEM)
]


def plans(*names):
    return "set_account", {"plan": names, "plan_expires_at": [None] * 6 + [*SECONDS, 45 * 86400]}


ADDONS = ("set_account", {"addons": [{}, {"seat": 1}, {"seat": 3, "support": 1}, {"seat": 0, "support": 2}]})
CALENDARS = [
    ("set_account", {"timezone": [None, "UTC", "America/New_York", "Asia/Kathmandu"]}),
    ("set_account", {"billing_anchor": [0, -3600, 3600, 86400, -5 * 86400, -40 * 86400]}),
]
OWN_TERMS = (
    "set_account",
    {
        "overrides": OVERRIDES,
        "overrides_plan": [None, None, "team", "free"],
        "suspended": [False] * 9 + [True],
    },
)


def long_holds(random):
    _, choices = debits(some_usage, with_requests)[0]
    hold = ("reserve", choices | {"hold_seconds": [30 * 86400]})
    return send(pick(random, [hold], "acme") for _ in range(3))


def work_on_at_new_prices(random, genre):
    yield long_holds(random)
    yield from script.the_policy_changes(random, genre)
    yield send(pick(random, USAGE_REPORTS, "acme") for _ in range(3))


def work_on_after_pruning(random, genre):
    """The holds outlast their first entries, and may outlast the period or the cap that they were in."""
    yield long_holds(random)
    yield send(pick(random, calls, "acme") for calls in (CALENDARS, genre.credits, genre.changes))
    yield Event("wait", (45 * 86400,))
    yield Event("prune")
    yield send(pick(random, genre.settlements, "acme") for _ in range(4))


def many_small_grants(random, genre):
    """More than the ledger loads at once."""
    small = GRANT | {
        "resource": ["credits"],
        "amount": [1, 2, 3],
        "key": [lambda r: f"g{r.randrange(10**6)}"],
    }
    yield send(pick(random, [("grant", small)], "acme") for _ in range(20))


STEPS = [*script.USUAL_STEPS, script.a_mixed_batch, script.a_period_ends] * 3 + [
    script.the_policy_changes,
    script.a_long_sleep,
    work_on_after_pruning,
]
PRICED_PLANS = plans("team", "team", "windows", "windows", "free", "daily")
PRICED = Genre(
    "priced",
    POLICIES,
    debits(an_amount, *[some_usage, with_requests] * 3, a_rare_cost),
    PRICED_SETTLEMENTS,
    CREDITS + OWN_CAPS * 2,
    [PRICED_PLANS, PRICED_PLANS, *CALENDARS, OWN_TERMS],
    balances=[
        ("credits", {}),
        ("credits", {"member": "a", "rate": "large", "tags": {"team": "search", "key": "k-1"}}),
        ("credits", {"rate": "small", "tags": {"team": "ads"}}),
        ("requests", {"rate": "large"}),
    ],
    steps=[*STEPS, work_on_at_new_prices, work_on_at_new_prices],
    openings=[PRICED_PLANS],
)
SUBSCRIBED_PLANS = plans("team", "team", "team", "daily", "daily", "free", "prepaid")
SUBSCRIBED = Genre(
    "subscribed",
    POLICIES,
    debits(*[an_amount] * 6, with_requests, a_rare_cost),
    [*SETTLEMENTS, REFUND],
    CREDITS + ITEMS,
    [SUBSCRIBED_PLANS, SUBSCRIBED_PLANS, ADDONS, ADDONS, *CALENDARS, OWN_TERMS],
    balances=[("credits", {}), ("requests", {}), ("projects", {})],
    steps=[*STEPS, script.a_long_sleep, script.a_period_ends, many_small_grants],
    openings=[SUBSCRIBED_PLANS],
)
EVERYTHING = replace(
    PRICED,
    name="everything",
    credits=CREDITS + OWN_CAPS + ITEMS,
    changes=[PRICED_PLANS, *SUBSCRIBED.changes],
    balances=[*PRICED.balances, ("projects", {})],
    steps=[*SUBSCRIBED.steps, work_on_at_new_prices],
    openings=[],
)
