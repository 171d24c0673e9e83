"""A policy with every way of selling in it, and an account that has used them."""

PRICE_LIST = """
default_plan = "free"
tags = ["team", "key"]

[resources.requests]
[resources.projects]
stock = true
[resources.credits]
low = 500
[resources.credits.rates]
large = { input = 0.003, cached_input = 0.0003, output = 0.015 }
"vendor/small:v2" = { input = 0.0002, output = 0.001 }

[plans.free]
budgets.credits = { allowance = 1_000, per = "month", bonus = { amount = 50, per = "day" } }
budgets.requests = { allowance = 2, per = "day" }
budgets.projects = { allowance = 2 }

[plans.team]
features = ["sso"]
budgets.requests = { allowance = "unlimited" }
budgets.projects = { allowance = 50 }
[plans.team.budgets.credits]
allowance = 10_000
per = "month"
rollover = { periods = 1, max = 50_000 }
caps = [
    { limit = 2_000, per = "5h", by = "member" },
    { limit = 800, per = "week", by = "rate", value = "large" },
]

[addons.seat]
adds = { credits = 20_000 }
features = ["audit-log"]

[packs.promo]
resource = "credits"
amount = 5_000
priority = 10
"""


def use_everything(ledger, clock):
    """Leaves `acme` on 1 July with a rollover, a promotion, a cap of its own, an item and priced work."""
    ledger.set_account("acme", plan="team", addons={"seat": 2})
    ledger.charge("acme", "credits", 400, key="june")
    clock.advance(days=16)
    ledger.grant("acme", "credits", 30, key="launch", priority=10)
    ledger.set_cap("acme", "by-team", "credits", 900, per="day", by="team")
    ledger.set_item("acme", "projects", "<site>", metadata={"name": "Site"})
    for member, team, output in (("ann", "=search", 4_000), ("bob", "ads", 2_000)):
        work = {"rate": "large", "usage": {"output": output}, "tags": {"team": team}}
        ledger.charge("acme", "credits", key=f"job-{member}", member=member, also={"requests": 1}, **work)
