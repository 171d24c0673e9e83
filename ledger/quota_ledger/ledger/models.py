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

    id: str = Field(description="The `Idempotency-Key` that made it.", examples=["job-7"])
    account: str = Field(description="Who pays for it.", examples=["acme"])
    member: str | None = Field(
        description="Who in the account did the work, if one was named.", examples=[None]
    )
    resource: str | None = Field(
        description="Null if it was released before it arrived.", examples=["tokens"]
    )
    state: State = Field(
        description="`held` until it is committed or released, or expires.", examples=["committed"]
    )
    reserved: int = Field(description="What was set aside.", examples=[4000])
    committed: int = Field(description="The cost that was reported.", examples=[1200])
    refunded: int = Field(description="What has been given back since the commit.")
    uncovered: int = Field(description="The part of the cost that no budget had room for.")
    available: int | None = Field(
        description="What the budget could give now; null if unlimited.", examples=[98800]
    )
    created_at: UtcTime = Field(description="When it was made.")
    expires_at: UtcTime | None = Field(description="Null if it was never held.")
    metadata: dict[str, Any] = Field(description="Your own notes.")
    rate: str | None = optional("The latest that was reported.")
    usage: dict[str, int] | None = optional("The latest that was reported.")
    also: dict[str, int] = optional("As committed, or else as reserved.", empty=dict)
    tags: dict[str, str] = optional("As the call gave them.", empty=dict)
    used_so_far: int | None = optional("What the latest extend reported, until it is settled.")


class PeriodUsage(Output):
    """How much of an allowance, a bonus or overage is used in the current period."""

    per: Per = Field(description="A named period such as `day` or `billing_month`, or a window such as `5h`.")
    limit: int | None = Field(description="The most in this period; null if unlimited.", examples=[100000])
    used: int = Field(description="Charged in this period, less refunds.", examples=[1200])
    held: int = Field(description="Set aside by open reservations.")
    remaining: int | None = Field(
        description="`limit` less `used` and `held`, and at least 0; null if unlimited.", examples=[98800]
    )
    starts_at: UtcTime | None = Field(
        description="When this period began. Null for `lifetime`, or a window that is not open."
    )
    resets_at: UtcTime | None = Field(
        description="When this period ends. Null for `lifetime`, or a window that is not open."
    )


class CapUsage(PeriodUsage):
    """How much of a cap is used in its current period."""

    by: str = Field(description="`account`, `member`, `rate` or a tag.", examples=["account"])
    value: str | None = optional("The value of `by` that these figures are for.")
    id: str | None = optional("Of one of the account's own caps.")


class GrantUsage(Output):
    """A grant, as a balance shows it."""

    id: str = Field(description="Unique within the account: the key that made it.", examples=["welcome"])
    amount: int = Field(description="What was given.", examples=[50000])
    used: int = Field(description="Charged to it, less refunds.")
    held: int = Field(description="Set aside by open reservations.")
    revoked: int = Field(description="The unspent units that were taken back.")
    remaining: int = Field(description="What it has left to spend.", examples=[50000])
    expires_at: UtcTime | None = Field(description="When what is left is lost; null if never.")
    priority: int | None = optional("The lower pays first. Null stands at 50.")
    source: Literal["rollover"] | None = optional("Null if it was given or bought.")


class Grant(GrantUsage, Repeatable):
    """Credits that belong to an account, whatever its plan."""

    account: str = Field(description="Who was given it.", examples=["acme"])
    resource: str = Field(description="What it pays for.", examples=["tokens"])
    reason: str | None = Field(description="Why it was given.")
    created_at: UtcTime = Field(description="When it was given.")


class Balance(Repeatable):
    """What an account has of one resource now."""

    account: str = Field(description="Whose budget it is.", examples=["acme"])
    resource: str = Field(description="What the budget is of.", examples=["tokens"])
    plan: str | None = Field(description="The plan in force; null if there is none.", examples=["pro"])
    available: int | None = Field(
        description="What the budget could give now; null if unlimited.", examples=[98800]
    )
    held_reservations: int = Field(description="How many reservations are open.")
    concurrency: int | None = Field(description="The most reservations that may be held at once.")
    allowance: PeriodUsage | None = Field(
        description="What the plan gives in this period; null if it has no budget for this."
    )
    caps: list[CapUsage] = Field(description="Ceilings that a call must pass, whoever pays for it.")
    grants: list[GrantUsage] = Field(description="The live ones, and the 100 newest that are spent.")
    overage: PeriodUsage | None = Field(
        description="Use beyond the allowance and grants; null if none is allowed."
    )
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
    """What a journal entry added to one counter."""

    counter: int = Field(
        description="The number, within the account, of an allowance, grant, cap or other counter."
    )
    used: int = Field(description="Added to what the counter has used. Negative for a refund.")
    held: int = Field(description="Added to what the counter has held. Negative as a hold ends.")


class Entry(Output):
    """One line of the journal."""

    id: int = Field(
        description="Unique in the account's journal, which is in the order of `at` and then of this."
    )
    at: UtcTime = Field(description="When it took effect.")
    account: str = Field(description="Whose journal it is in.")
    kind: EntryKind = Field(description="What happened.")
    resource: str = Field(description="What the figures are of.")
    member: str | None = Field(description="Of its reservation, if one was named.")
    reservation: str | None = Field(description="The id of the reservation that it is a step of, if any.")
    key: str | None = Field(description="Of a refund, a grant, an adjustment, a cap or an item.")
    amount: int = Field(description="What was reserved, reported as the cost, refunded, granted or adjusted.")
    net: int = Field(description="What this adds to the bill: the sum of the three `from_` figures.")
    from_allowance: int = Field(description="The part of `net` that the allowance or its bonus paid.")
    from_grants: int = Field(description="The part of `net` that grants paid.")
    from_overage: int = Field(description="The part of `net` that was overage.")
    uncovered: int = Field(description="The part of the cost that no budget had room for. Not in `net`.")
    reason: str | None = Field(description="Why, if the call said.")
    api_key: str | None = Field(
        description="The id of the API key that did it: `env` for the configured one, and null for none."
    )
    moves: list[Move] = Field(description="What it added to each counter.")
    rate: str | None = Field(None, description="The one that priced the work.")
    usage: dict[str, int] | None = Field(None, description="The quantities that it charged.")
    tags: dict[str, str] = Field(default_factory=dict, description="Of its reservation.")
