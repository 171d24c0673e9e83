"""What is sold: resources, the plans' budgets for them, add-ons and packs."""

from collections import Counter
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from quota_ledger.policy.fields import (
    SECOND,
    Duration,
    Name,
    PlanName,
    PositiveDuration,
    ResourceName,
    at_most,
    between,
    not_one_of,
)
from quota_ledger.policy.periods import Per, window_length
from quota_ledger.policy.rates import Rates, check_rate_name
from quota_ledger.policy.tags import BUILT_IN_TAGS
from quota_ledger.values import MAX_AMOUNT, MAX_HOLD_SECONDS, Amount, Flag, Id, Input, check_id

MAX_CAPS = 1_000  # of one budget
MAX_FEATURES = 200  # of one plan or add-on
MAX_ROLLOVER_PERIODS = 1_000

_PER = "A named period such as `day` or `billing_month`, or a window such as `5h`."

PositiveAmount = Annotated[Amount, Field(ge=1)]
Priority = Annotated[int, Field(strict=True, ge=0, le=100)]
"""The lower pays first. The allowance, and a grant with none, stand at 50."""
CapBy = Annotated[
    Name,
    not_one_of("resource", "day", because="no tag may have it"),
    Field(json_schema_extra={"anyOf": [{"enum": ["account", *BUILT_IN_TAGS]}, {"description": "A tag."}]}),
]
"""`account`, `member`, `rate` or a declared tag. Each of its values has a counter of its own."""
Features = Annotated[
    list[Name], at_most(MAX_FEATURES, "features"), AfterValidator(lambda names: sorted(set(names)))
]


class Cap(Input):
    """A brake on a period's usage, whatever pays for it."""

    limit: Amount = Field(description="The most in one period.")
    per: Per = Field(description=_PER)
    by: CapBy = Field(
        default="account", description="`account`, `member`, `rate` or a tag. Each value has its own counter."
    )
    value: Annotated[str, Field(strict=True)] | None = Field(
        default=None, description="The one value of `by` that the cap applies to."
    )

    @field_validator("value")
    @classmethod
    def _is_a_value_of_by(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None:
            return None
        if info.data.get("by") == "account":
            raise ValueError("needs `by`: member, rate or a tag")
        return check_rate_name(value) if info.data.get("by") == "rate" else check_id(value)


class Bonus(Input):
    """A second allowance, with a period of its own. It pays before everything else."""

    amount: PositiveAmount = Field(description="What each of its periods gives.")
    per: Per = Field(description=_PER)


class Rollover(Input):
    """What a period leaves of its allowance lasts `periods` more, up to `max` in all."""

    periods: Annotated[int, Field(strict=True, ge=1, le=MAX_ROLLOVER_PERIODS)] = Field(
        description="How many more periods it lasts."
    )
    max: PositiveAmount | None = Field(default=None, description="The most that may be unspent, in all.")


def _check_allowance(value: object) -> object:
    if value == "unlimited" or (type(value) is int and 0 <= value <= MAX_AMOUNT):
        return value
    raise ValueError(f'must be a whole number from 0 to {MAX_AMOUNT}, or "unlimited"')


def _check_caps(caps: list[Cap]) -> list[Cap]:
    for (per, by, value), count in Counter((cap.per, cap.by, cap.value) for cap in caps).items():
        if count > 1:
            which = "" if value is None else f" for {value!r}"
            raise ValueError(f"has {count} caps per {per} by {by}{which}; keep one")
    return caps


def _check_rollover(rollover: Rollover, info: ValidationInfo) -> Rollover:
    per = info.data.get("per")
    if info.data.get("allowance") == "unlimited":
        raise ValueError("an unlimited allowance leaves nothing to roll over")
    if per == "lifetime":
        raise ValueError("a lifetime budget never ends, so nothing rolls over")
    if per and window_length(per):
        raise ValueError(f'a window such as "{per}" has no next period to roll into; use a named `per`')
    return rollover


Allowance = Annotated[Amount | Literal["unlimited"], BeforeValidator(_check_allowance)]
Caps = Annotated[list[Cap], at_most(MAX_CAPS, "caps"), AfterValidator(_check_caps)]
BudgetRollover = Annotated[Rollover, AfterValidator(_check_rollover)]


class Budget(Input):
    """A plan's terms for one resource. Of these, stock has only the `allowance`."""

    allowance: Allowance = Field(default=0, description="What each period gives.")
    per: Per = Field(default="month", description=_PER)
    overage: Amount = Field(default=0, description="How far past the allowance and grants a period may go.")
    concurrency: Amount | None = Field(
        default=None, description="The most reservations that may be held at once."
    )
    caps: Caps = Field(default=[], description="Brakes on usage, whatever pays for it.")
    bonus: Bonus | None = Field(default=None, description="A second allowance, which pays before all else.")
    rollover: BudgetRollover | None = Field(
        default=None, description="Carries what a period leaves into later ones."
    )


class BudgetOverride(Input):
    """One account's own terms. A key left out follows the plan.

    A null `concurrency`, `bonus` or `rollover` lifts the plan's.
    """

    allowance: Allowance | None = Field(default=None, description="What each period gives.")
    per: Per | None = Field(default=None, description=_PER)
    overage: Amount | None = Field(
        default=None, description="How far past the allowance and grants a period may go."
    )
    concurrency: Amount | None = Field(
        default=None, description="The most reservations that may be held at once."
    )
    caps: Caps | None = Field(default=None, description="Brakes on usage, whatever pays for it.")
    bonus: Bonus | None = Field(default=None, description="A second allowance, which pays before all else.")
    rollover: BudgetRollover | None = Field(
        default=None, description="Carries what a period leaves into later ones."
    )

    @model_validator(mode="before")
    @classmethod
    def _null_follows_the_plan(cls, terms: Any) -> Any:
        if not isinstance(terms, dict):
            return terms
        inherited = cls.model_fields.keys() - {"concurrency", "bonus", "rollover"}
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
    stock: Flag = False
    low: Amount | None = None
    rates: Rates = Field(default={})

    @model_validator(mode="after")
    def _stock_is_not_spent(self) -> Self:
        if self.stock and (others := sorted(self.model_fields_set - {"stock"})):
            keys = " or ".join(f"`{key}`" for key in others)
            raise ValueError(f"stock is kept, not used up, so it cannot have {keys}")
        return self


class Plan(Input):
    stripe_prices: list[Id] = Field(default=[], description="Stripe's prices that buy it.")
    budgets: dict[ResourceName, Budget] = Field(default={}, description="By resource.")
    paddle_prices: list[Id] = Field(default=[], description="Paddle's prices that buy it.")
    features: Features = Field(default=[], description="What it unlocks.")


class Addon(Input):
    """Something bought by the piece on top of a plan, such as a seat. Each piece `adds` to the allowances."""

    adds: dict[ResourceName, Amount] = Field(
        default={}, description="By resource, what each piece adds to the allowance."
    )
    features: Features = Field(default=[], description="What it unlocks.")
    stripe_prices: list[Id] = Field(default=[], description="Stripe's prices that buy it.")
    paddle_prices: list[Id] = Field(default=[], description="Paddle's prices that buy it.")


class Pack(Input):
    """What a one-off payment buys: a grant (`resource` and `amount`), or time on a `plan`."""

    resource: ResourceName | None = Field(default=None, description="What it grants.")
    amount: PositiveAmount | None = Field(default=None, description="How much it grants.")
    plan: PlanName | None = Field(default=None, description="The plan that it gives time on.")
    lasts: PositiveDuration | None = Field(default=None, description="From the purchase. Default: for ever.")
    priority: Priority | None = Field(default=None, description="Of its grant. The lower pays first.")
    paddle_prices: list[Id] = Field(default=[], description="Paddle's prices that buy it.")

    @model_validator(mode="after")
    def _buys_one_thing(self) -> Self:
        given = (self.resource is not None, self.amount is not None, self.plan is not None)
        if given not in ((True, True, False), (False, False, True)):
            raise ValueError("needs either `resource` and `amount`, or `plan`")
        if self.plan is not None and self.priority is not None:
            raise ValueError("`priority` orders grants, so it cannot go with `plan`")
        return self
