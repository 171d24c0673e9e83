"""What each call takes. The library and the REST routes check their input with these same models.

A new field is absent by default, so that a retry across an upgrade still matches its key.
"""

from typing import Annotated, Self

from pydantic import ConfigDict, Field, JsonValue, model_validator

from quota_ledger.policy import Cap, Priority, RateName, Tags, Usage
from quota_ledger.values import Amount, Flag, HoldSeconds, Id, Input, Metadata, Reason, SignedAmount, Time

MAX_ALSO = 16

Also = Annotated[dict[Id, Amount], Field(max_length=MAX_ALSO)]


def _example(**fields: JsonValue) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class ReserveRequest(Input):
    model_config = _example(resource="tokens", amount=4000, metadata={"model": "large"})

    resource: Id = Field(description="What is spent.")
    amount: Amount | None = Field(None, description="Or `rate` and `usage`. 0 takes only a concurrency slot.")
    member: Id | None = Field(None, description="Who in the account is spending.")
    hold_seconds: HoldSeconds | None = Field(
        None, description="Default: the resource's `hold_for`. A charge holds nothing, and ignores it."
    )
    metadata: Metadata | None = Field(None, description="Your own notes, kept with the reservation.")
    rate: RateName | None = Field(None, description="Prices `usage`. With `amount`, it only labels the call.")
    usage: Usage | None = Field(None, description="Quantities by unit, in place of `amount`.")
    also: Also | None = Field(None, description="Amounts of further resources. All of it fits, or none does.")
    tags: Tags | None = Field(None, description="Values for the policy's `tags`.")

    @model_validator(mode="after")
    def _has_one_cost(self) -> Self:
        if self.usage is None:
            if self.amount is None:
                raise ValueError(
                    "amount: Input should be a valid integer, unless `rate` and `usage` are sent"
                )
        elif self.amount is not None:
            raise ValueError("amount: cannot go with `usage`; send one of them")
        elif self.rate is None:
            raise ValueError("usage: needs a `rate` to price it")
        if self.also and self.resource in self.also:
            raise ValueError(f"also: may not name the main resource, {self.resource!r}")
        return self


class CommitRequest(Input):
    model_config = _example(amount=1200)

    amount: Amount | None = Field(None, description="The real cost. Default: all that was reserved.")
    metadata: Metadata | None = Field(None, description="Merged into the reservation's.")
    usage: Usage | None = Field(None, description="In place of `amount`, at the prices of the reserve.")
    rate: RateName | None = Field(None, description="The rate that did the work, if not the reserved one.")
    also: Also | None = Field(None, description="The real cost of further resources. Default: as reserved.")

    @model_validator(mode="after")
    def _has_one_cost(self) -> Self:
        if self.amount is not None and self.usage is not None:
            raise ValueError("amount: cannot go with `usage`; send one of them")
        return self


class ExtendRequest(Input):
    model_config = _example(hold_seconds=300, used=800)

    hold_seconds: HoldSeconds = Field(description="From now.")
    used: Amount | None = Field(None, description="The cost so far, which is charged if the hold expires.")
    usage: Usage | None = Field(None, description="In place of `used`, at the prices of the reserve.")

    @model_validator(mode="after")
    def _has_one_cost(self) -> Self:
        if self.used is not None and self.usage is not None:
            raise ValueError("used: cannot go with `usage`; send one of them")
        return self


class RefundRequest(Input):
    model_config = _example(amount=200, reason="The answer was cut short")

    amount: Amount | None = Field(None, description="Default: all that is still charged.")
    reason: Reason | None = Field(None, description="Kept in the journal.")


class GrantRequest(Input):
    model_config = _example(resource="tokens", amount=50_000, reason="Welcome bonus")

    resource: Id = Field(description="What is given.")
    amount: Amount = Field(ge=1, description="How much.")
    expires_at: Time | None = Field(None, description="Default: never.")
    reason: Reason | None = Field(None, description="Kept in the journal.")
    priority: Priority | None = Field(
        None, description="The lower pays first. Default: 50, after the allowance."
    )


class AdjustRequest(Input):
    model_config = _example(resource="tokens", used=2500, reason="Imported from the old system")

    resource: Id = Field(description="Whose allowance moves.")
    used: SignedAmount = Field(description="Added to the usage, which stops at zero and at the limit.")
    reason: Reason = Field(min_length=1, description="Kept in the journal.")


class CapRequest(Cap):
    model_config = _example(resource="tokens", limit=20_000, per="month")

    resource: Id = Field(description="What the cap counts.")


class ItemRequest(Input):
    model_config = _example(amount=1, metadata={"name": "Website"})

    amount: Amount = Field(1, description="The item's size.")
    metadata: Metadata | None = Field(None, description="Your own notes. They replace the item's.")
    force: Flag = Field(False, description="Records the item even if it does not fit.")
