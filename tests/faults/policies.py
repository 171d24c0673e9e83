"""The policies that a round runs under."""

import json

from tests.faults.record import Limits

DEFAULT_PLAN, DEFAULT_ALLOWANCE = "tight", 700
PAID_ALLOWANCES = {"narrow": 400, "middling": 800, "roomy": 1100}
UNLIMITED = 10**12

HEAD = """
default_plan = "tight"
tags = ["team"]

[resources.requests]
[resources.projects]
stock = true
[resources.tokens]
low = {low}
[resources.tokens.rates]
large = {{ {large}, above = {{ tokens = 2000, {large_above} }} }}
small = {{ {small} }}

[addons.seat]
adds = {{ tokens = {per_seat} }}
features = ["exports"]

[operations.export]
resource = "tokens"
requires = "exports"
"""
PLAN = """
[plans.{plan}]
budgets.requests = {{ allowance = {requests}, per = "lifetime" }}
budgets.projects = {{ allowance = {projects} }}
[plans.{plan}.budgets.tokens]
allowance = {allowance}
per = "billing_month"
bonus = {{ amount = {bonus}, per = "billing_month" }}
rollover = {{ periods = 1, max = {rollover_max} }}
overage = {overage}
concurrency = {concurrency}
caps = [
    {{ limit = {cap}, per = "lifetime" }},
    {{ limit = {member_cap}, per = "lifetime", by = "member" }},
    {{ limit = {team_cap}, per = "lifetime", by = "team" }},
    {{ limit = {red_team_cap}, per = "lifetime", by = "team", value = "red" }},
    {{ limit = {large_rate_cap}, per = "lifetime", by = "rate", value = "large" }},
    {{ limit = {window_cap}, per = "1m" }},
]
"""
FIRST_RELEASE_HEAD = """
default_plan = "tight"
[resources.tokens]
"""
FIRST_RELEASE_PLAN = """
[plans.{plan}.budgets.tokens]
allowance = {allowance}
per = "billing_month"
overage = {overage}
concurrency = {concurrency}
caps = [{{ limit = {cap}, per = "lifetime" }}, {{ limit = {member_cap}, per = "lifetime", by = "member" }}]
"""
GATE = """
[operations.lookup]
resource = "tokens"

[rate_limits.burst]
plans = {plans}
by = "account"
limit = 30
window = "1s"
"""


def _draw_limits(random, round):
    """The caps fall on both sides of each other, so that each gets to refuse."""
    scale = round.scale
    scaled = {
        "overage": 300,
        "bonus": 150,
        "per_seat": 150,
        "rollover_max": 400,
        "low": 300,
        "requests": 40,
        "cap": random.randint(1500, 2400),
        "member_cap": random.randint(500, 800),
        "team_cap": random.randint(450, 750),
        "red_team_cap": random.randint(200, 400),
        "large_rate_cap": random.randint(200, 400),
        "window_cap": random.randint(1000, 1500),
    }
    allowances = {DEFAULT_PLAN: DEFAULT_ALLOWANCE, **PAID_ALLOWANCES}
    return Limits(
        allowances={plan: allowance * scale for plan, allowance in allowances.items()},
        projects=6,
        concurrency=random.randint(3, 8) * max(round.clients // 64, 1),
        **{name: limit * scale for name, limit in scaled.items()},
    )


def _text(head, plan, limits, **tables):
    figures = limits._asdict()
    plans = (plan.format(plan=name, allowance=size, **figures) for name, size in limits.allowances.items())
    return head.format(**figures, **tables) + "".join(plans) + GATE.format(plans=list(limits.allowances))


def first_release_policy(random, round):
    """Its text, and limits in which what release 0.1 lacks never matters."""
    absent = dict.fromkeys(("team_cap", "red_team_cap", "large_rate_cap", "window_cap"), UNLIMITED)
    limits = _draw_limits(random, round)._replace(bonus=0, rollover_max=0, low=-1, **absent)
    return _text(FIRST_RELEASE_HEAD, FIRST_RELEASE_PLAN, limits), limits


def draw_policy(random, round):
    """Its text, limits and prices."""
    limits = _draw_limits(random, round)

    def price(about):
        return f"{about * random.uniform(0.7, 1.3):.12f}"

    prices = {
        "large": {"input": price(0.02), "cached_input": price(0.002), "output": price(0.06)},
        "large_above": {"input": price(0.03), "cached_input": price(0.003), "output": price(0.09)},
        "small": {"input": price(0.01), "output": price(0.03)},
    }
    tables = {
        rate: ", ".join(f"{unit} = {json.dumps(price)}" for unit, price in units.items())
        for rate, units in prices.items()
    }
    return _text(HEAD, PLAN, limits, **tables), limits, prices
