"""What the clients asked and were told. With the journal, it is all that the checker sees."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

NEVER = float("inf")


class Ask(NamedTuple):
    """What one request asks for."""

    op: str
    amount: int | None = None
    key: str | None = None
    rate: str | None = None
    usage: dict | None = None  # in place of an amount
    requests: int | None = None  # the further resource
    hold_seconds: int | None = None
    priority: int | None = None
    operation: str | None = None
    force: bool = False


class Call(NamedTuple):
    """One request, however often it was sent, and its final answer."""

    ask: Ask
    code: str  # "ok", or the refusal's
    in_doubt: bool  # some attempt was not answered, so it may have landed, or may yet
    sent_at: float
    answered_at: float
    cost: int | None = None  # as the answer gave it
    uncovered: int = 0
    expires_at: str | None = None

    @property
    def op(self):
        return self.ask.op


@dataclass(slots=True)
class Job:
    """One client's calls on one reservation, grant or item, in order."""

    account: str
    id: str
    member: str
    team: str | None
    calls: list[Call] = field(default_factory=list)
    ended_at: float = NEVER


class Limits(NamedTuple):
    """One policy's terms. Only the payers of tokens, and the window, ever reset."""

    allowance: int
    overage: int
    bonus: int
    per_seat: int
    rollover_max: int
    low: int
    requests: int
    projects: int
    # Only these change from one policy to the next.
    cap: int
    member_cap: int
    team_cap: int
    red_team_cap: int
    large_rate_cap: int
    window_cap: int
    concurrency: int


class Applied(NamedTuple):
    """A figure that came into force at some moment between the two times."""

    value: int
    sent_at: float
    answered_at: float


NOT_SET = Applied(0, NEVER, NEVER)


class AppliedPolicy(NamedTuple):
    limits: Limits
    prices: dict[str, dict[str, str]]  # by rate and unit
    sent_at: float
    answered_at: float


@dataclass(slots=True)
class Account:
    """What the clients did to an account as a whole."""

    month_ends_at: float  # a few seconds into its life, or never if it was opened too late for that
    seats: Applied = NOT_SET
    own_cap: Applied = NOT_SET


class Violation(NamedTuple):
    rule: str  # docs/faults.md lists them
    account: str
    detail: str


@dataclass
class Record:
    jobs: list[Job] = field(default_factory=list)
    accounts: dict[str, Account] = field(default_factory=dict)
    policies: list[AppliedPolicy] = field(default_factory=list)
    events: dict[str, dict] = field(default_factory=dict)  # as received, by their id
    faults: Counter = field(default_factory=Counter)
    attempts: Counter = field(default_factory=Counter)  # by how each ended
    calls: int = 0
    landed_unseen: int = 0  # calls whose retry found the work of an attempt that had no answer

    def policies_between(self, start, end):
        """Those that can have been in force at some moment between two times."""
        candidates = []
        for policy in reversed(self.policies):
            if policy.sent_at <= end:
                candidates.append(policy)
            if policy.answered_at <= start:
                break
        return candidates

    async def reach(self, calls):
        while self.calls < calls:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


class Books(NamedTuple):
    """An account as REST shows it after the run."""

    entries: list[dict]
    balance: dict
    held: list[dict]
    items: list[dict]


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()
