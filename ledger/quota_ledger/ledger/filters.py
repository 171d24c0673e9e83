"""What a read may be narrowed by. Over REST, these are query parameters."""

from typing import Literal

from pydantic import Field

from quota_ledger.db.pages import Paging
from quota_ledger.ledger.models import EntryKind, State
from quota_ledger.values import Id, Input, Time

Order = Literal["oldest", "newest"]


class BalanceFilter(Input):
    member: Id | None = Field(None, description="Show the caps that this member's calls must pass.")


class HistoryFilter(Paging):
    resource: Id | None = None
    member: Id | None = None
    from_: Time | None = Field(None, alias="from", description="Included.")
    to: Time | None = Field(None, description="Excluded.")
    order: Order = Field("oldest", description="Which comes first.")


class ReservationFilter(HistoryFilter):
    state: State | None = None


class EntryFilter(HistoryFilter):
    kind: EntryKind | None = None
    reservation: Id | None = None


class AccountFilter(Paging):
    plan: Id | None = None
    suspended: bool | None = None
    stripe_customer: Id | None = None
    search: Id | None = Field(None, description="Part of the account's id, in any letter case.")
