"""What a read may be narrowed by. Over REST, these are query parameters."""

from typing import Literal

from pydantic import Field, field_validator

from quota_ledger.db.pages import Paging
from quota_ledger.ledger.models import EntryKind, State
from quota_ledger.policy import RateName, Tags
from quota_ledger.policy.tags import MAX_TAGS
from quota_ledger.values import Id, Input, Time, check_id

Order = Literal["oldest", "newest"]


class Labels(Input):
    """A balance's arguments as Python gives them."""

    member: Id | None
    rate: RateName | None
    tags: Tags | None

    def as_filter(self) -> "BalanceFilter":
        pairs = [f"{name}:{value}" for name, value in (self.tags or {}).items()]
        return BalanceFilter(member=self.member, rate=self.rate, tag=pairs)


class BalanceFilter(Input):
    member: Id | None = Field(None, description="Show the caps that this member's calls must pass.")
    rate: RateName | None = Field(None, description="The same for a rate.")
    tag: list[str] = Field(
        default=[],
        max_length=MAX_TAGS,
        description="The same for tags, each as `name:value`.",
        examples=[["team:search"]],
    )

    @field_validator("tag")
    @classmethod
    def _gives_each_name_a_value(cls, pairs: list[str]) -> list[str]:
        names = set()
        for pair in pairs:
            name, _, value = pair.partition(":")
            if not name or not value:
                raise ValueError(f"{pair[:80]!r} is not a name and a value, such as team:search")
            if name in names:
                raise ValueError(f"{name[:80]!r} has more than one value")
            check_id(value)
            names.add(check_id(name))
        return pairs

    @property
    def tags(self) -> dict[str, str]:
        return dict(pair.split(":", 1) for pair in self.tag)


class ResourceFilter(Paging):
    resource: Id | None = Field(None, description="Only those of this resource.")


class HistoryFilter(ResourceFilter):
    member: Id | None = Field(None, description="Only this member's.")
    from_: Time | None = Field(None, alias="from", description="Included.")
    to: Time | None = Field(None, description="Excluded.")
    order: Order = Field("oldest", description="Which comes first.")


class ReservationFilter(HistoryFilter):
    state: State | None = Field(None, description="Only those in this state.")


class EntryFilter(HistoryFilter):
    kind: EntryKind | None = Field(None, description="Only entries of this kind.")
    reservation: Id | None = Field(None, description="Only the steps of the reservation with this id.")


class AccountFilter(Paging):
    plan: Id | None = Field(None, description="Only those on this plan.")
    suspended: bool | None = Field(None, description="Only those that are, or are not, suspended.")
    stripe_customer: Id | None = Field(None, description="Only the one that Stripe knows by this id.")
    search: Id | None = Field(None, description="Part of the account's id, in any letter case.")
