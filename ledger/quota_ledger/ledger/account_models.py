"""An account, and the changes that can be made to one."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field

from quota_ledger.policy import BudgetOverride
from quota_ledger.values import Amount, Flag, Id, Input, Output, Time, Timezone, UtcTime


class AccountChanges(Input):
    """A field that is left out stays as it is; null clears it."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"plan": "pro", "timezone": "America/Sao_Paulo"}]}
    )

    plan: Id | None = Field(None, description="The plan that is given directly, beside any subscription's.")
    plan_expires_at: Time | None = Field(None, description="When that plan ends.")
    timezone: Timezone | None = Field(
        None, description="Where its days and months start. Null follows the policy's."
    )
    billing_anchor: Time | None = Field(None, description="Where its billing months start.")
    stripe_customer: Id | None = Field(None, description="The id that Stripe knows it by.")
    suspended: Flag | None = Field(None, description="It may then settle what it holds, but start nothing.")
    overrides: Annotated[dict[Id, BudgetOverride | None], Field(max_length=100)] | None = Field(
        None, description="By resource, any keys of a budget. Replaces all of the account's overrides."
    )
    overrides_plan: Id | None = Field(None, description="If set, the overrides apply only on this plan.")
    addons: Annotated[dict[Id, Amount], Field(max_length=100)] | None = Field(
        None, description="Quantities by add-on. Replaces the direct ones, which end at `plan_expires_at`."
    )


class Account(Output):
    account: str
    plan: str | None = Field(description="The plan in force, from whichever source.")
    plan_expires_at: UtcTime | None
    timezone: str | None = Field(description="Null follows the policy's.")
    billing_anchor: UtcTime
    stripe_customer: str | None
    suspended: bool
    overrides: dict[str, dict[str, Any]]
    created_at: UtcTime
    overrides_plan: str | None = Field(None, description="If set, the overrides apply only on this plan.")
    addons: dict[str, int] = Field(default_factory=dict, description="The quantities that were set directly.")
    total_addons: dict[str, int] = Field(default_factory=dict, description="With those of its subscriptions.")


class PlanChange(Output):
    at: UtcTime
    previous_plan: str | None
    plan: str | None
    cause: str = Field(description="`direct`, `expiry`, `policy`, or the payment event behind it.")
    api_key: str | None
