"""What is sold: resources, the plans' budgets for them, and packs."""

from collections import Counter
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from quota_ledger.policy.fields import SECOND, Duration, PlanName, PositiveDuration, ResourceName, between
from quota_ledger.values import MAX_AMOUNT, MAX_HOLD_SECONDS, Amount, Id, Input

Per = Literal["hour", "day", "week", "month", "billing_month", "lifetime"]


class Cap(Input):
    """A brake on a period's usage, whatever pays for it."""

    limit: Amount
    per: Per
    by: Literal["account", "member"] = "account"


def _check_allowance(value: object) -> object:
    if value == "unlimited" or (type(value) is int and 0 <= value <= MAX_AMOUNT):
        return value
    raise ValueError(f'must be a whole number from 0 to {MAX_AMOUNT}, or "unlimited"')


def _check_caps(caps: list[Cap]) -> list[Cap]:
    for (per, by), count in Counter((cap.per, cap.by) for cap in caps).items():
        if count > 1:
            raise ValueError(f"has {count} caps per {per} by {by}; keep one")
    return caps


Allowance = Annotated[Amount | Literal["unlimited"], BeforeValidator(_check_allowance)]
Caps = Annotated[list[Cap], AfterValidator(_check_caps)]


class Budget(Input):
    """A plan's terms for one resource."""

    allowance: Allowance = 0
    per: Per = "month"
    overage: Amount = 0
    concurrency: Amount | None = None
    caps: Caps = Field(default=[])

    @model_validator(mode="after")
    def _needs_a_period(self) -> Self:
        if "per" not in self.model_fields_set and (self.allowance not in (0, "unlimited") or self.overage):
            raise ValueError("needs `per`: hour, day, week, month, billing_month or lifetime")
        return self


class BudgetOverride(Input):
    """One account's own terms. A key left out follows the plan; a null `concurrency` lifts the plan's."""

    allowance: Allowance | None = None
    per: Per | None = None
    overage: Amount | None = None
    concurrency: Amount | None = None
    caps: Caps | None = None

    @model_validator(mode="before")
    @classmethod
    def _null_follows_the_plan(cls, terms: Any) -> Any:
        if not isinstance(terms, dict):
            return terms
        inherited = cls.model_fields.keys() - {"concurrency"}
        return {key: value for key, value in terms.items() if value is not None or key not in inherited}


class StripeMeter(Input):
    event_name: Id
    report: Literal["overage", "usage"] = "overage"


class Resource(Input):
    """Something that is counted, in whole units."""

    max_amount: Amount | None = None
    hold_for: Annotated[Duration, between(SECOND, timedelta(seconds=MAX_HOLD_SECONDS))] = timedelta(minutes=5)
    on_expiry: Literal["release", "commit"] = "release"
    alerts: Annotated[
        list[Annotated[int, Field(strict=True, ge=1, le=100)]],
        AfterValidator(lambda percents: sorted(set(percents))),
    ] = Field(default=[])
    stripe_meter: StripeMeter | None = None


class Plan(Input):
    stripe_prices: list[Id] = Field(default=[])
    budgets: dict[ResourceName, Budget] = Field(default={})


class Pack(Input):
    """What a one-off payment buys: a grant (`resource` and `amount`), or time on a `plan`."""

    resource: ResourceName | None = None
    amount: Annotated[Amount, Field(ge=1)] | None = None
    plan: PlanName | None = None
    lasts: PositiveDuration | None = None

    @model_validator(mode="after")
    def _buys_one_thing(self) -> Self:
        given = (self.resource is not None, self.amount is not None, self.plan is not None)
        if given not in ((True, True, False), (False, False, True)):
            raise ValueError("needs either `resource` and `amount`, or `plan`")
        return self
