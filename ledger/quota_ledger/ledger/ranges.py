"""The stretch of time that a report covers."""

from datetime import datetime

from pydantic import Field, ValidationInfo, field_validator

from quota_ledger.values import Input, Time, validated


class Range(Input):
    from_: Time = Field(alias="from", description="Included.")
    to: Time = Field(description="Excluded.")

    @field_validator("to")
    @classmethod
    def _runs_forward(cls, to: datetime, given: ValidationInfo) -> datetime:
        if to < given.data.get("from_", to):
            raise ValueError("must not be before `from`")
        return to

    def __str__(self) -> str:
        return f"{shown(self.from_)} to {shown(self.to)}"

    def parameters(self) -> dict[str, datetime]:
        """For SQL that says `:from_` and `:to`."""
        return {"from_": self.from_, "to": self.to}


def shown(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def between(from_: datetime | str, to: datetime | str) -> Range:
    return validated(Range, **{"from": from_, "to": to})
