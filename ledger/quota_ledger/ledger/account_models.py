"""An account, and the changes that can be made to one."""

from typing import Annotated, Any, Literal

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
    reopen: Flag | None = Field(None, description="Opens an erased account again, as a new one.")


class Account(Output):
    """A customer, with its plan and settings."""

    account: str = Field(description="Your own id for the customer.")
    plan: str | None = Field(description="The plan in force, from whichever source.")
    plan_expires_at: UtcTime | None = Field(description="When that plan ends; null if it does not.")
    timezone: str | None = Field(description="Null follows the policy's.")
    billing_anchor: UtcTime = Field(description="Where its billing months start.")
    stripe_customer: str | None = Field(description="The id that Stripe knows it by.")
    suspended: bool = Field(description="It may settle what it holds, but start nothing.")
    overrides: dict[str, dict[str, Any]] = Field(
        description="By resource, the keys of a budget that replace the plan's."
    )
    created_at: UtcTime = Field(description="When it was opened.")
    overrides_plan: str | None = Field(None, description="If set, the overrides apply only on this plan.")
    addons: dict[str, int] = Field(default_factory=dict, description="The quantities that were set directly.")
    total_addons: dict[str, int] = Field(default_factory=dict, description="With those of its subscriptions.")


class PlanChange(Output):
    """One step in an account's history of plans."""

    at: UtcTime = Field(description="When the change took effect.")
    previous_plan: str | None = Field(description="The plan before; null if it had none.")
    plan: str | None = Field(description="The plan after; null if it has none.")
    cause: str = Field(description="`direct`, `import`, `expiry`, `policy`, or the payment event behind it.")
    api_key: str | None = Field(
        description="The id of the API key that did it: `env` for the configured one, and null for none."
    )


class Erasure(Output):
    """How far an account's erasure has got."""

    state: Literal["erasing", "erased"] = Field(
        description="`erasing`: it is closed, and still stored. `erased`: only hashes are left."
    )
    replayed: bool = Field(description="An earlier request had closed it.")
