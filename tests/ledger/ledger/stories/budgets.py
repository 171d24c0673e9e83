"""Stories of plain budgets: allowances, grants, overage, caps and concurrency."""

from tests.ledger.ledger.stories.script import KEYS, RECENT, SECONDS, Genre

POLICY = """
default_plan = "free"
[resources.tokens]
max_amount = 45
[resources.exports]
on_expiry = "commit"
[plans.free]
budgets.tokens = { allowance = 40, per = "day", overage = 10 }
[plans.team]
budgets.exports = { allowance = 50, per = "week", concurrency = 2 }
[plans.team.budgets.tokens]
allowance = 70
per = "billing_month"
overage = 30
concurrency = 4
caps = [{ limit = 60, per = "day" }, { limit = 45, per = "hour", by = "member" }]
[plans.big]
budgets.tokens = { allowance = 90, per = "day", caps = [{ limit = 150, per = "lifetime", by = "member" }] }
budgets.exports = { allowance = "unlimited", per = "month", caps = [{ limit = 80, per = "day" }] }
"""
OVERRIDES = [
    {},
    {"tokens": {"allowance": 15}},
    {"tokens": {"allowance": "unlimited", "caps": [], "concurrency": None}},
    {"exports": {"allowance": 20, "concurrency": 1}},
]

RESOURCES = ["tokens", "tokens", "tokens", "exports"]
AMOUNTS = [0, 1, 3, 5, 5, 10, 10, 20, 30, 40, 41, 50]
DEBIT = {
    "resource": RESOURCES,
    "amount": AMOUNTS,
    "member": [None, "a"],
    "key": ["new"] * 6 + ["retry", "reused"],
}

DEBITS = [("reserve", {**DEBIT, "hold_seconds": SECONDS})] * 2 + [("charge", DEBIT)]
SETTLEMENTS = [
    ("commit", {"id": RECENT, "amount": [None, *AMOUNTS]}),
    ("refund", {"id": RECENT, "amount": [None, None, 0, 1, 3, 5, 10, 20], "key": [*KEYS, *KEYS.upper()]}),
    ("extend", {"id": RECENT, "hold_seconds": SECONDS, "used": [None, *AMOUNTS]}),
] * 2 + [("release", {"id": RECENT})]
CREDITS = [
    ("grant", {"resource": RESOURCES, "amount": [4, 15, 30], "key": KEYS, "expires_at": [None, *SECONDS]}),
] * 2 + [
    ("revoke", {"id": KEYS}),
    ("adjust", {"resource": RESOURCES, "used": [-60, -7, 5, 60], "key": KEYS, "reason": ["import"]}),
]
PLAN_CHANGES = [
    (
        "set_account",
        {"plan": ["team", "team", "big", "free"], "plan_expires_at": [None, None, None, *SECONDS]},
    ),
] * 2 + [
    ("set_account", {"timezone": ["UTC", "America/New_York", "Asia/Kathmandu"]}),
    ("set_account", {"billing_anchor": [0, -3600, 3600, 86400, -40 * 86400]}),
    ("set_account", {"overrides": OVERRIDES, "suspended": [False] * 7 + [True]}),
]

BUDGETS = Genre(
    "budgets",
    [POLICY],
    DEBITS,
    SETTLEMENTS,
    CREDITS,
    PLAN_CHANGES,
    balances=[("tokens", {}), ("tokens", {"member": "a"}), ("exports", {})],
)
