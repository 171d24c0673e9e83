"""What an account is entitled to: its plan, overrides and add-ons, read against the policy."""

import tomllib
from decimal import Decimal
from math import inf

from tests.ledger.ledger.model.periods import is_window, normal


def read_policy(text):
    return tomllib.loads(text, parse_float=Decimal)


def caps_for(caps, labels):
    """Those of one set that a call must pass. One for the call's value takes the place of a general one."""
    chosen = {}
    for cap in caps:
        place = (normal(cap["per"]), cap.get("by", "account"))
        if cap.get("value") is None:
            chosen.setdefault(place, cap)
        elif cap["value"] == labels.get(cap["by"]):
            chosen[place] = cap
    return chosen


class Terms:
    def __init__(self, policy, now):
        self.policy = policy
        self.plan = self.plan_expires_at = self.timezone = self.overrides_plan = None
        self.billing_anchor, self.suspended = now, False
        self.overrides, self.addons = {}, {}

    @property
    def plan_in_force(self):
        return self.plan or self.policy["default_plan"]

    @property
    def zone(self):
        return self.timezone or self.policy.get("timezone", "UTC")

    def is_stock(self, resource):
        return self.policy["resources"][resource].get("stock", False)

    def addons_in_force(self):
        return [self.policy["addons"][name] for name, count in self.addons.items() for _ in range(count)]

    def budget(self, resource):
        budget = self.policy["plans"][self.plan_in_force]["budgets"].get(resource)
        added = [addon["adds"][resource] for addon in self.addons_in_force() if resource in addon["adds"]]
        if resource in self.overrides and self.overrides_plan in (None, self.plan_in_force):
            budget = (budget or {}) | self.overrides[resource]
        if budget is None and not added:
            return {}
        budget = {"allowance": 0, "per": "month" if budget else "billing_month"} | (budget or {})
        allowance = inf if budget["allowance"] == "unlimited" else budget["allowance"] + sum(added)
        per = "lifetime" if self.is_stock(resource) else normal(budget["per"])
        can_roll = allowance != inf and per != "lifetime" and not is_window(per)
        return budget | {"allowance": allowance, "per": per} | ({} if can_roll else {"rollover": None})

    def features(self):
        givers = [self.policy["plans"][self.plan_in_force], *self.addons_in_force()]
        return sorted({feature for giver in givers for feature in giver.get("features", [])})

    def end_the_plan(self):
        self.plan, self.plan_expires_at, self.addons = None, None, {}
