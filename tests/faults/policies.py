"""The policies that a round runs under."""

import json

from tests.faults.record import Limits

POLICY = """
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

[plans.tight]
budgets.requests = {{ allowance = {requests}, per = "lifetime" }}
budgets.projects = {{ allowance = {projects} }}
[plans.tight.budgets.tokens]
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

[addons.seat]
adds = {{ tokens = {per_seat} }}
features = ["exports"]

[operations.lookup]
resource = "tokens"
[operations.export]
resource = "tokens"
requires = "exports"

[rate_limits.burst]
plans = ["tight"]
by = "account"
limit = 30
window = "1s"
"""


def draw_policy(random):
    """Its text, limits and prices. The caps fall on both sides of each other, so that each gets to refuse."""
    limits = Limits(
        allowance=700,
        overage=300,
        bonus=150,
        per_seat=150,
        rollover_max=400,
        low=300,
        requests=40,
        projects=6,
        cap=random.randint(1500, 2400),
        member_cap=random.randint(500, 800),
        team_cap=random.randint(450, 750),
        red_team_cap=random.randint(200, 400),
        large_rate_cap=random.randint(200, 400),
        window_cap=random.randint(1000, 1500),
        concurrency=random.randint(3, 8),
    )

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
    return POLICY.format(**limits._asdict(), **tables), limits, prices
