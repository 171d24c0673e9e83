"""The events that go out, as the OpenAPI document describes them. The SQL functions write them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from quota_ledger.values import Output

_KIND = "Says which fields `data` has."
_DATA = "What happened."


class _Event(Output):
    timestamp: datetime = Field(description="When it happened, which may be well before it is sent.")


class _OfAccount(Output):
    account: str = Field(description="The account that it happened to.")


class BudgetThreshold(_OfAccount):
    resource: str = Field(description="The resource of the allowance.")
    threshold: int = Field(description="The percentage that was reached: one of the resource's `alerts`.")
    used: int = Field(description="Of the allowance, in this period.")
    limit: int = Field(description="The allowance.")
    per: str = Field(description="The allowance's period.")
    resets_at: datetime | None = Field(description="Null if it never does.")


class ReservationExpired(_OfAccount):
    id: str = Field(description="The reservation's.")
    resource: str = Field(description="What was held.")
    member: str | None = Field(description="Who held it, if one was named.")
    reserved: int = Field(description="How much was held.")
    committed: int = Field(description="What the expiry charged.")
    metadata: dict[str, Any] = Field(description="The reservation's.")


class PlanChanged(_OfAccount):
    plan: str | None = Field(description="The plan now in force.")
    previous_plan: str | None = Field(description="The one before.")
    plan_expires_at: datetime | None = Field(description="When the new plan ends, if it does.")
    cause: str = Field(description="As in the account's plan changes.")


class BalanceLow(_OfAccount):
    resource: str = Field(description="What is running out.")
    remaining: int = Field(description="Bonus, allowance and grants together.")
    low: int = Field(description="The resource's `low`.")


class DisputeLost(_OfAccount):
    provider: str = Field(description="The biller.")
    dispute: str = Field(description="The biller's id for the dispute.")
    payment: str | None = Field(description="The biller's id for the payment.")
    subscription: str | None = Field(description="The subscription that it paid for, if any.")
    amount: int | None = Field(description="In the currency's smallest unit.")


class BudgetThresholdEvent(_Event):
    type: Literal["budget.threshold"] = Field(description=_KIND)
    data: BudgetThreshold = Field(description=_DATA)


class ReservationExpiredEvent(_Event):
    type: Literal["reservation.expired"] = Field(description=_KIND)
    data: ReservationExpired = Field(description=_DATA)


class PlanChangedEvent(_Event):
    type: Literal["plan.changed"] = Field(description=_KIND)
    data: PlanChanged = Field(description=_DATA)


class BalanceLowEvent(_Event):
    type: Literal["balance.low"] = Field(description=_KIND)
    data: BalanceLow = Field(description=_DATA)


class DisputeLostEvent(_Event):
    type: Literal["dispute.lost"] = Field(description=_KIND)
    data: DisputeLost = Field(description=_DATA)


EVENTS: dict[str, type[_Event]] = {
    "budget.threshold": BudgetThresholdEvent,
    "reservation.expired": ReservationExpiredEvent,
    "plan.changed": PlanChangedEvent,
    "balance.low": BalanceLowEvent,
    "dispute.lost": DisputeLostEvent,
}
