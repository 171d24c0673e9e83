"""The whole policy file."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from quota_ledger.policy.fields import (
    Duration,
    Name,
    PlanName,
    PositiveDuration,
    at_most,
    between,
    not_one_of,
)
from quota_ledger.policy.plans import Addon, Pack, Plan, Resource
from quota_ledger.policy.rules import ANONYMOUS, GateSettings, Operation, RateLimit
from quota_ledger.policy.tags import TagNames
from quota_ledger.values import Input, Timezone

# Longer than any month, any hold, and any biller's retries.
SHORTEST_RETENTION = timedelta(days=35)
MAX_ADDONS = 200

_NewPlanName = Annotated[Name, not_one_of(ANONYMOUS, because="it stands for callers with no account")]
_NewRuleName = Annotated[
    Name, not_one_of("allowance", "cap", "member_cap", "concurrency", because="budgets refuse under it")
]


class Billing(Input):
    past_due_grace: Duration = timedelta(days=7)
    paused: Literal["end", "keep"] = "end"


class Retention(Input):
    ledger: Annotated[Duration, between(SHORTEST_RETENTION)] = timedelta(days=400)
    refusals: PositiveDuration = timedelta(days=30)
    webhooks: Annotated[Duration, between(SHORTEST_RETENTION)] = timedelta(days=90)


class PolicyFile(Input):
    """The keys that a file may have. Every table keeps the file's order."""

    timezone: Timezone = "UTC"
    default_plan: PlanName | None = None
    tags: TagNames = Field(default=[])
    resources: dict[Name, Resource] = Field(default={})
    plans: dict[_NewPlanName, Plan] = Field(default={})
    addons: Annotated[dict[Name, Addon], at_most(MAX_ADDONS, "add-ons")] = Field(default={})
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


def rate_names(policy: PolicyFile) -> set[str]:
    """Of every resource."""
    return {rate for resource in policy.resources.values() for rate in resource.rates}
