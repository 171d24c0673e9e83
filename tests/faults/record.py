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
    about: str | None = None  # the id in the answer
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
    way: str  # "route", "batch" or "remote"
    calls: list[Call] = field(default_factory=list)
    ended_at: float = NEVER
    needed_from: float = NEVER  # pruning past here could free a key that a call of this job may yet use


class Limits(NamedTuple):
    """One policy's terms. Only the payers of tokens, and the window, ever reset."""

    allowances: dict[str, int]  # by plan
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


class Webhook(NamedTuple):
    """A `plan.changed` from a biller."""

    id: str
    rank: int  # its place by the biller's time
    plan: str
    seats: int
    states: set[str]  # as its deliveries were answered
    sent_at: float
    done_at: float  # never, if it was only said to be waiting


@dataclass(slots=True)
class Account:
    """What was done to an account."""

    name: str
    month_ends_at: float  # a few seconds into its life, or never if it was opened too late for that
    jobs: dict[str, Job] = field(default_factory=dict)
    jobs_begun: int = 0
    seats: Applied = NOT_SET  # by a call; an account that has webhooks gets its seats from those
    webhooks: list[Webhook] = field(default_factory=list)
    own_cap: Applied = NOT_SET
    pruned_before: float = 0
    archive: list[dict] = field(default_factory=list)  # the entries up to there, as they were

    @property
    def first_seat(self):
        """It comes at some moment between these two times, and is never taken away."""
        spans = [(self.seats.sent_at, self.seats.answered_at)]
        spans += [(webhook.sent_at, webhook.done_at) for webhook in self.webhooks]
        return Applied(1, *map(min, zip(*spans, strict=True)))


class Fault(NamedTuple):
    kind: str
    dealt_at: float
    mended_at: float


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
    faults: list[Fault] = field(default_factory=list)
    attempts: Counter = field(default_factory=Counter)  # by how each ended
    calls: int = 0
    landed_unseen: int = 0  # calls whose retry found the work of an attempt that had no answer

    def add(self, job):
        self.jobs.append(job)
        self.accounts[job.account].jobs[job.id] = job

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
    plan_changes: list[dict]


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()
