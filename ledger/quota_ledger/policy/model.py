"""The whole policy file."""

from collections.abc import Hashable, Iterable, Iterator
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from quota_ledger.policy.fields import Duration, Name, PlanName, between
from quota_ledger.policy.plans import Pack, Plan, Resource
from quota_ledger.policy.routes import Pattern
from quota_ledger.policy.rules import ANONYMOUS, GateSettings, Operation, RateLimit
from quota_ledger.values import Input, Timezone

# Longer than any month, any hold, and any biller's retries.
SHORTEST_RETENTION = timedelta(days=35)


def _not_one_of(*reserved: str, because: str) -> AfterValidator:
    def check(name: str) -> str:
        if name in reserved:
            raise ValueError(f"the name {name!r} is taken: {because}")
        return name

    return AfterValidator(check)


_NewPlanName = Annotated[Name, _not_one_of(ANONYMOUS, because="it stands for callers with no account")]
_NewRuleName = Annotated[
    Name, _not_one_of("allowance", "cap", "member_cap", "concurrency", because="budgets refuse under it")
]


class Billing(Input):
    past_due_grace: Duration = timedelta(days=7)


class Retention(Input):
    ledger: Annotated[Duration, between(SHORTEST_RETENTION)] = timedelta(days=400)
    refusals: Annotated[Duration, between(timedelta(seconds=1))] = timedelta(days=30)
    webhooks: Annotated[Duration, between(SHORTEST_RETENTION)] = timedelta(days=90)


class PolicyFile(Input):
    """The keys that a file may have. Every table keeps the file's order."""

    timezone: Timezone = "UTC"
    default_plan: PlanName | None = None
    resources: dict[Name, Resource] = Field(default={})
    plans: dict[_NewPlanName, Plan] = Field(default={})
    packs: dict[Name, Pack] = Field(default={})
    billing: Billing = Billing()
    retention: Retention = Retention()
    gate: GateSettings = GateSettings()
    operations: dict[Name, Operation] = Field(default={})
    rate_limits: dict[_NewRuleName, RateLimit] = Field(default={})


class Policy(PolicyFile):
    """A checked policy file, from `parse_policy` or `load_policy`."""

    source: str = Field(default="", exclude=True, repr=False)
    """The TOML text that it came from."""
    version: int = Field(default=0, exclude=True)
    """Its number in the ledger; 0 if it was not read from there."""


def conflicts(file: PolicyFile) -> Iterator[str]:
    """The faults that lie between tables, each of which is sound alone."""
    yield from _repeats(
        (f"plans.{name}.stripe_prices", price, price)
        for name, plan in file.plans.items()
        for price in plan.stripe_prices
    )
    routes = {f"operations.{name}.routes": operation.routes for name, operation in file.operations.items()}
    yield from _repeats(
        (place, route, Pattern.parse(route).lower())
        for place, listed in {**routes, "gate.exempt": file.gate.exempt}.items()
        for route in listed
    )
    for name, operation in file.operations.items():
        ceiling = file.resources[operation.resource].max_amount if operation.resource else None
        if ceiling is not None and operation.cost > ceiling:
            yield f"operations.{name}.cost: is over resources.{operation.resource}.max_amount ({ceiling})"


def _repeats(items: Iterable[tuple[str, str, Hashable]]) -> Iterator[str]:
    first_places: dict[Hashable, str] = {}
    for place, text, meaning in items:
        if (first := first_places.setdefault(meaning, place)) != place:
            yield f"{place}: {text!r} is already in {first}"
