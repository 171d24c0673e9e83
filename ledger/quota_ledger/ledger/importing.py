"""Brings accounts in from another system, each whole or not at all, and each once."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from pydantic_core import to_json

from quota_ledger.db.calls import Call, attempt_batch
from quota_ledger.ledger.walk import Progress, Runner

_ACCOUNTS_PER_BATCH = 100  # they stay locked until it ends
_BATCHES_AT_ONCE = 3
_CHECK = """
SELECT quota.check_import(account, call) AS answer
  FROM jsonb_to_recordset(CAST(:batch AS jsonb)) AS batch (account text, call jsonb)
"""


class Opening(NamedTuple):
    """An account's figures for one resource."""

    used: int
    credits: int
    credits_expire_at: datetime | None


@dataclass(slots=True)
class Newcomer:
    account: str
    fields: dict[str, str | datetime] = field(default_factory=dict)
    """Of `AccountChanges`."""
    openings: dict[str, Opening] = field(default_factory=dict)

    def body(self) -> dict[str, Any]:
        openings = {
            resource: {name: value for name, value in opening._asdict().items() if value is not None}
            for resource, opening in self.openings.items()
        }
        return {"op": "import", "fields": self.fields, "openings": openings}


class Fault(NamedTuple):
    account: str
    detail: str
    resource: str | None = None
    column: str | None = None
    """The account's field that is at fault."""


@dataclass
class Outcome:
    changed: int = 0
    unchanged: int = 0
    """Accounts that had been imported with the same figures."""
    faults: list[Fault] = field(default_factory=list)

    def add(self, account: str, answer: Any) -> None:
        if "refused" in answer:
            faults = answer.get("faults") or [{"detail": answer["detail"]}]
            self.faults += (Fault(account, **fault) for fault in faults)
        elif answer["replayed"]:
            self.unchanged += 1
        else:
            self.changed += 1


class Stores(Runner, Protocol):
    async def forget_plans(self, accounts: Collection[str]) -> None: ...


async def check(stores: Stores, newcomers: Sequence[Newcomer], on_progress: Progress) -> Outcome:
    """What `bring_in` would give now. Their plans and resources must be the policy's."""

    async def answer(some: Sequence[Newcomer]) -> list[Any]:
        batch = to_json([{"account": each.account, "call": each.body()} for each in some]).decode()
        return [row["answer"] for row in await stores.database.rows(_CHECK, batch=batch)]

    return await _in_batches(newcomers, answer, on_progress)


async def bring_in(stores: Stores, newcomers: Sequence[Newcomer], on_progress: Progress) -> Outcome:
    """Safe to repeat, and under traffic: these are ordinary calls, in short batches."""

    async def answer(some: Sequence[Newcomer]) -> list[Any]:
        calls: list[Call[Any]] = [Call(each.account, each.body(), dict) for each in some]
        try:
            together = await stores.run(attempt_batch([[call] for call in calls])) or [None] * len(calls)
            # One that was busy, or lives on a node of its own, goes by itself.
            left = (call for call, answers in zip(calls, together, strict=True) if answers is None)
            apart = iter(await asyncio.gather(*map(stores.run, left)))
            return [answers[0] if answers else next(apart) for answers in together]
        finally:
            await stores.forget_plans([each.account for each in some if "plan" in each.fields])

    return await _in_batches(newcomers, answer, on_progress)


async def _in_batches(
    newcomers: Sequence[Newcomer],
    answer: Callable[[Sequence[Newcomer]], Awaitable[list[Any]]],
    on_progress: Progress,
) -> Outcome:
    outcome, done = Outcome(), 0
    starts = iter(range(0, len(newcomers), _ACCOUNTS_PER_BATCH))

    async def take_turns() -> None:
        nonlocal done
        for start in starts:
            some = newcomers[start : start + _ACCOUNTS_PER_BATCH]
            for each, its_answer in zip(some, await answer(some), strict=True):
                outcome.add(each.account, its_answer)
            on_progress(done := done + len(some), len(newcomers))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_BATCHES_AT_ONCE):
                group.create_task(take_turns())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return outcome
