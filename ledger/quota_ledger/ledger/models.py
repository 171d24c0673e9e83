"""What the calls answer with."""

from collections.abc import Callable
from functools import partial
from operator import is_, not_
from typing import Any, Literal

from pydantic import Field

from quota_ledger.policy import Per
from quota_ledger.values import Output, UtcTime

State = Literal["held", "committed", "released", "expired"]
EntryKind = Literal[
    "reserve",
    "charge",
    "commit",
    "release",
    "expire",
    "refund",
    "grant",
    "revoke",
    "adjust",
    "checkpoint",
    "cap",
    "item",
]


def optional(description: str, empty: Callable[[], Any] | None = None) -> Any:
    """A field that is left out of the JSON while it is empty, so that a feature costs others no bytes."""
    if empty is None:
        return Field(None, exclude_if=partial(is_, None), description=description)
    return Field(default_factory=empty, exclude_if=not_, description=description)


class Repeatable(Output):
    replayed: bool = Field(False, exclude=True)
    """An earlier call had done this already, and this one changed nothing."""


class Reservation(Repeatable):
    """One piece of work. It is charged `committed - uncovered - refunded`."""

    id: str = Field(examples=["job-7"])
    account: str = Field(examples=["acme"])
    member: str | None = Field(examples=[None])
    resource: str | None = Field(
        description="Null if it was released before it arrived.", examples=["tokens"]
    )
    state: State = Field(examples=["committed"])
    reserved: int = Field(examples=[4000])
    committed: int = Field(description="The cost that was reported.", examples=[1200])
    refunded: int
    uncovered: int = Field(description="The part of the cost that no budget had room for.")
    available: int | None = Field(
        description="What the budget could give now; null if unlimited.", examples=[98800]
    )
    created_at: UtcTime
    expires_at: UtcTime | None = Field(description="Null if it was never held.")
    metadata: dict[str, Any]
    rate: str | None = optional("The latest that was reported.")
    usage: dict[str, int] | None = optional("The latest that was reported.")
    also: dict[str, int] = optional("As committed, or else as reserved.", empty=dict)
    tags: dict[str, str] = optional("As the call gave them.", empty=dict)
    used_so_far: int | None = optional("What the latest extend reported, until it is settled.")


class PeriodUsage(Output):
    """Null is unlimited in the figures, and never in the times."""

    per: Per
    limit: int | None = Field(examples=[100000])
    used: int = Field(examples=[1200])
    held: int
    remaining: int | None = Field(examples=[98800])
    starts_at: UtcTime | None
    resets_at: UtcTime | None


class CapUsage(PeriodUsage):
    by: str = Field(description="`account`, `member`, `rate` or a tag.", examples=["account"])
    value: str | None = optional("The value of `by` that these figures are for.")
    id: str | None = optional("Of one of the account's own caps.")


class GrantUsage(Output):
    id: str = Field(examples=["welcome"])
    amount: int = Field(examples=[50000])
    used: int
    held: int
    revoked: int = Field(description="The unspent units that were taken back.")
    remaining: int = Field(examples=[50000])
    expires_at: UtcTime | None
    priority: int | None = optional("The lower pays first. Null stands at 50.")
    source: Literal["rollover"] | None = optional("Null if it was given or bought.")


class Grant(GrantUsage, Repeatable):
    account: str = Field(examples=["acme"])
    resource: str = Field(examples=["tokens"])
    reason: str | None
    created_at: UtcTime


class Balance(Repeatable):
    account: str = Field(examples=["acme"])
    resource: str = Field(examples=["tokens"])
    plan: str | None = Field(examples=["pro"])
    available: int | None = Field(
        description="What the budget could give now; null if unlimited.", examples=[98800]
    )
    held_reservations: int
    concurrency: int | None = Field(description="The most reservations that may be held at once.")
    allowance: PeriodUsage | None
    caps: list[CapUsage]
    grants: list[GrantUsage]
    overage: PeriodUsage | None
    bonus: PeriodUsage | None = optional("A second allowance, which pays before all else.")


class AccountCap(Repeatable):
    """A cap of the account's own. A call must pass it as well as the plan's."""

    account: str = Field(examples=["acme"], description="Whose cap it is.")
    id: str = Field(examples=["spending-limit"], description="Unique among the account's caps.")
    resource: str = Field(examples=["tokens"], description="What it counts.")
    limit: int = Field(examples=[20000], description="The most in one period.")
    per: Per = Field(description="A named period such as `day` or `billing_month`, or a window such as `5h`.")
    by: str = Field(description="`account`, `member`, `rate` or a tag.", examples=["account"])
    value: str | None = Field(description="The one value of `by` that it applies to.")
    created_at: UtcTime = Field(description="When it was first set.")


class Item(Repeatable):
    """Something that an account keeps of a stock resource."""

    account: str = Field(examples=["acme"], description="Who keeps it.")
    resource: str = Field(examples=["projects"], description="The stock that it takes room in.")
    id: str = Field(examples=["website"], description="Unique within the resource.")
    amount: int = Field(examples=[1], description="Its size.")
    metadata: dict[str, Any] = Field(description="Your own notes.")
    created_at: UtcTime = Field(description="When it was first set.")


class Move(Output):
    counter: int
    used: int
    held: int


class Entry(Output):
    """One line of the journal."""

    id: int
    at: UtcTime
    account: str
    kind: EntryKind
    resource: str
    member: str | None
    reservation: str | None
    key: str | None = Field(description="Of a refund, a grant, an adjustment, a cap or an item.")
    amount: int = Field(description="What was reserved, reported as the cost, refunded, granted or adjusted.")
    net: int = Field(description="What this adds to the bill: the sum of the three `from_` figures.")
    from_allowance: int
    from_grants: int
    from_overage: int
    uncovered: int
    reason: str | None
    api_key: str | None
    moves: list[Move]
    rate: str | None = Field(None, description="The one that priced the work.")
    usage: dict[str, int] | None = Field(None, description="The quantities that it charged.")
    tags: dict[str, str] = Field(default_factory=dict, description="Of its reservation.")
