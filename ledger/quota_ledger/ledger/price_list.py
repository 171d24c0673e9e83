"""What the policy sells, for a pricing page, and what of it an account has."""

from typing import Self

from pydantic import Field

from quota_ledger.policy import Addon, Pack, Plan, Policy
from quota_ledger.values import Output


class Features(Output):
    features: list[str] = Field(description="Of its plan and add-ons, sorted.", examples=[["sso"]])


class PriceList(Output):
    """The plans, add-ons and packs, by name, in the policy's order and with its keys."""

    default_plan: str | None = Field(description="The plan of an account that has no other.")
    plans: dict[str, Plan] = Field(description="A budget of stock has the `per` of `lifetime`.")
    addons: dict[str, Addon] = Field(description="What is bought by the piece, on top of a plan.")
    packs: dict[str, Pack] = Field(description="What a one-off payment buys.")

    @classmethod
    def of(cls, policy: Policy) -> Self:
        plans = {name: _with_timeless_stock(plan, policy) for name, plan in policy.plans.items()}
        return cls(default_plan=policy.default_plan, plans=plans, addons=policy.addons, packs=policy.packs)


def _with_timeless_stock(plan: Plan, policy: Policy) -> Plan:
    """Its `per` is only the default, and a pricing page would say "3 projects a month"."""
    budgets = {
        name: budget.model_copy(update={"per": "lifetime"}) if policy.resources[name].stock else budget
        for name, budget in plan.budgets.items()
    }
    return plan.model_copy(update={"budgets": budgets})
