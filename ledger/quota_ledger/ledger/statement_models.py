"""What a statement is asked for, and what it says."""

from typing import Literal

from pydantic import AliasChoices, Field

from quota_ledger.ledger.ranges import Range
from quota_ledger.values import Output, UtcTime

FIGURES = ("charged", "refunded", "net", "from_allowance", "from_grants", "from_overage", "uncovered")


class StatementQuery(Range):
    by: Literal["resource", "member"] = Field("resource", description="`member` splits each resource's line.")


def _absent(value: object) -> bool:
    return value is None


class Line(Output):
    resource: str
    member: str | None = Field(None, exclude_if=_absent, description="Only by member, and if one was named.")
    charged: int
    refunded: int = Field(description="Refunds, and what a late commit or release took off an expiry.")
    net: int = Field(description="`charged` less `refunded`. The three `from_` figures add up to it.")
    from_allowance: int
    from_grants: int
    from_overage: int
    uncovered: int = Field(description="Work that was reported but did not fit the budget. Not in `net`.")

    model_config = Output.model_config | {"json_schema_serialization_defaults_required": False}


class AccountLine(Line):
    account: str


class Statement(Output):
    account: str
    from_: UtcTime = Field(serialization_alias="from", validation_alias=AliasChoices("from", "from_"))
    to: UtcTime
    lines: list[Line]
