"""What a statement is asked for, and what it says."""

from datetime import date
from typing import Annotated

from pydantic import AliasChoices, BeforeValidator, Field, field_validator

from quota_ledger.ledger.ranges import Range
from quota_ledger.policy.tags import BUILT_IN_TAGS, MAX_TAGS
from quota_ledger.values import Output, Timezone, UtcTime, check_id

FIGURES = ("charged", "refunded", "net", "from_allowance", "from_grants", "from_overage", "uncovered")


MAX_SPLITS = len(("resource", "day", *BUILT_IN_TAGS)) + MAX_TAGS


def _joined(names: object) -> object:
    """Python may give a list."""
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return ",".join(names) or "resource"
    return names


class StatementQuery(Range):
    by: Annotated[str, BeforeValidator(_joined)] = Field(
        "resource",
        description="What else splits a resource's line: any of `day`, `member`, `rate` and the policy's "
        "tags, with commas between them.",
        examples=["day,rate"],
    )
    timezone: Timezone | None = Field(None, description="Where a `day` starts. Default: the policy's.")

    @field_validator("by")
    @classmethod
    def _lists_names(cls, by: str) -> str:
        if by.count(",") >= MAX_SPLITS:
            raise ValueError(f"may list at most {MAX_SPLITS} names")
        return ",".join(dict.fromkeys(check_id(name.strip()) for name in by.split(",")))

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(name for name in self.by.split(",") if name != "resource")


def _absent(value: object) -> bool:
    return not value


class Line(Output):
    """What one resource was charged in a statement's range."""

    resource: str = Field(description="What the figures are of.")
    day: date | None = Field(None, exclude_if=_absent, description="Only by day.")
    member: str | None = Field(None, exclude_if=_absent, description="Only by member, and if one was named.")
    rate: str | None = Field(
        None, exclude_if=_absent, description="Only by rate: the one that priced the work."
    )
    tags: dict[str, str] = Field(
        default_factory=dict, exclude_if=_absent, description="Those in `by` that the calls carried."
    )
    usage: dict[str, int] = Field(
        default_factory=dict,
        exclude_if=_absent,
        description="The quantities that were charged, by unit. Refunds change none.",
    )
    charged: int = Field(description="What was charged in the range, before refunds.")
    refunded: int = Field(description="Refunds, and what a late commit or release took off an expiry.")
    net: int = Field(description="`charged` less `refunded`. The three `from_` figures add up to it.")
    from_allowance: int = Field(description="The part of `net` that the allowance or its bonus paid.")
    from_grants: int = Field(description="The part of `net` that grants paid.")
    from_overage: int = Field(description="The part of `net` that was overage.")
    uncovered: int = Field(description="Work that was reported but did not fit the budget. Not in `net`.")

    model_config = Output.model_config | {"json_schema_serialization_defaults_required": False}


class AccountLine(Line):
    """A statement's line, with the account that it belongs to."""

    account: str


class Statement(Output):
    """What an account was charged over a range of time."""

    account: str = Field(description="Who was charged.")
    from_: UtcTime = Field(
        description="The start of the range, included.",
        serialization_alias="from",
        validation_alias=AliasChoices("from", "from_"),
    )
    to: UtcTime = Field(description="The end of the range, excluded.")
    lines: list[Line] = Field(description="One for each resource, split further as `by` asked.")
