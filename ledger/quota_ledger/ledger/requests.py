"""What each call takes. The library and the REST routes check their input with these same models."""

from pydantic import ConfigDict, Field, JsonValue

from quota_ledger.values import Amount, HoldSeconds, Id, Input, Metadata, Reason, SignedAmount, Time


def _example(**fields: JsonValue) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class ReserveRequest(Input):
    model_config = _example(resource="tokens", amount=4000, metadata={"model": "large"})

    resource: Id
    amount: Amount = Field(description="0 takes only a concurrency slot.")
    member: Id | None = None
    hold_seconds: HoldSeconds | None = Field(
        None, description="Default: the resource's `hold_for`. A charge holds nothing, and ignores it."
    )
    metadata: Metadata | None = None


class CommitRequest(Input):
    model_config = _example(amount=1200)

    amount: Amount | None = Field(None, description="The real cost. Default: all that was reserved.")
    metadata: Metadata | None = Field(None, description="Merged into the reservation's.")


class ExtendRequest(Input):
    model_config = _example(hold_seconds=300, used=800)

    hold_seconds: HoldSeconds = Field(description="From now.")
    used: Amount | None = Field(None, description="The cost so far, which is charged if the hold expires.")


class RefundRequest(Input):
    model_config = _example(amount=200, reason="The answer was cut short")

    amount: Amount | None = Field(None, description="Default: all that is still charged.")
    reason: Reason | None = None


class GrantRequest(Input):
    model_config = _example(resource="tokens", amount=50_000, reason="Welcome bonus")

    resource: Id
    amount: Amount = Field(ge=1)
    expires_at: Time | None = None
    reason: Reason | None = None


class AdjustRequest(Input):
    model_config = _example(resource="tokens", used=2500, reason="Imported from the old system")

    resource: Id
    used: SignedAmount = Field(description="Added to the usage, which stops at zero and at the limit.")
    reason: Reason = Field(min_length=1)
