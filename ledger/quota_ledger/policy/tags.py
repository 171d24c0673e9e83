"""Tags: the names by which calls are labelled, capped and broken down."""

from typing import Annotated

from pydantic import AfterValidator

from quota_ledger.policy.fields import Name, at_most, not_one_of
from quota_ledger.values import Id

MAX_TAGS = 8
BUILT_IN_TAGS = ("member", "rate")


def _each_once(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


TagName = Annotated[
    Name,
    not_one_of(*BUILT_IN_TAGS, because="it is built in, and a call gives it in a field of its own"),
    not_one_of("account", "resource", "day", because="statements have a column of that name"),
]
TagNames = Annotated[list[TagName], at_most(MAX_TAGS, "tags"), AfterValidator(_each_once)]
Tags = Annotated[dict[TagName, Id], at_most(MAX_TAGS, "tags")]
