"""What the clients asked and were told. With the journal, it is all that the checker sees."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


class Call(NamedTuple):
    """One request, however often it was sent, and its final answer."""

    op: str
    amount: int | None
    key: str | None
    code: str  # "ok", or the refusal's
    in_doubt: bool  # some attempt was not answered, so it may have landed, or may yet
    uncovered: int = 0
    expires_at: str | None = None


@dataclass(slots=True)
class Job:
    """One client's calls on one reservation or grant, in order."""

    account: str
    id: str
    member: str
    calls: list[Call] = field(default_factory=list)
    ended_at: float = float("inf")


class Limits(NamedTuple):
    """One policy's terms. None of them ever resets."""

    allowance: int
    overage: int
    cap: int
    member_cap: int
    concurrency: int


class AppliedPolicy(NamedTuple):
    """It came into force at some moment between the two times."""

    limits: Limits
    sent_at: float
    answered_at: float


@dataclass
class Record:
    jobs: list[Job] = field(default_factory=list)
    policies: list[AppliedPolicy] = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    attempts: Counter = field(default_factory=Counter)  # by how each ended
    calls: int = 0
    landed_unseen: int = 0  # calls whose retry found the work of an attempt that had no answer

    async def reach(self, calls):
        while self.calls < calls:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


class Books(NamedTuple):
    """An account as REST shows it after the run."""

    entries: list[dict]
    balance: dict
    held: list[dict]
