"""What the ledger knows of a request that was refused before its debit.

Refusals come in floods, which must not reach PostgreSQL. So these questions share a few statements, have
little patience, and go unanswered rather than pile up.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from quota_ledger.client.postgres import AsyncPostgres
from quota_ledger.db.calls import Query, Row
from quota_ledger.db.database import in_background
from quota_ledger.errors import QuotaError, Unavailable
from quota_ledger.ledger import calls
from quota_ledger.ledger.answers import Debit
from quota_ledger.ledger.requests import ReserveRequest

PATIENCE_SECONDS = 1.0
REST_SECONDS = 5.0
KEYS_PER_STATEMENT = 500
DRY_RUNS_AT_ONCE = 2
DRY_RUNS_A_SECOND, ALIKE_DRY_RUNS_A_SECOND = 100, 10

T = TypeVar("T")


class _Key(NamedTuple):
    account: str
    id: str


def _debited(keys: Sequence[_Key]) -> Query[set[_Key]]:
    def parse(rows: Sequence[Row]) -> set[_Key]:
        return {_Key(**row) for row in rows}

    return Query(
        """
        SELECT account, id FROM unnest(CAST(:accounts AS text[]), CAST(:ids AS text[])) AS asked (account, id)
          JOIN quota.reservations USING (account, id)
        """,
        {"accounts": [key.account for key in keys], "ids": [key.id for key in keys]},
        parse,
    )


class SecondLook:
    """Belongs to one event loop."""

    def __init__(self, postgres: AsyncPostgres) -> None:
        self._postgres = postgres
        self._tasks: set[asyncio.Task[Any]] = set()
        self._unasked: list[_Key] = []
        self._key_search: asyncio.Task[set[_Key]] | None = None
        self._one_key_search = asyncio.Lock()
        self._dry_runs: dict[tuple[str, str], list[asyncio.Task[Debit | None]]] = {}
        self._dry_runs_left, self._renew_at = 0, 0.0
        self._few_dry_runs = asyncio.Semaphore(DRY_RUNS_AT_ONCE)
        self._overdue: set[asyncio.Task[Any]] = set()
        self._resting_until = 0.0

    async def was_debited(self, account: str, key: str) -> bool:
        """False also if the ledger does not say in time."""
        if self._is_resting:
            return False
        if self._key_search is None or len(self._unasked) >= KEYS_PER_STATEMENT:
            self._unasked = []
            self._key_search = in_background(self._search(self._unasked), self._tasks)
        self._unasked.append(wanted := _Key(account, key))
        return wanted in (await self._in_time(self._key_search) or ())

    async def shortfall(self, account: str, request: ReserveRequest) -> Debit | None:
        """How the budget would refuse this debit. In a flood, the answer is up to a second old, or none."""
        if self._is_resting:
            return None
        if (now := time.monotonic()) >= self._renew_at:
            self._dry_runs, self._dry_runs_left, self._renew_at = {}, DRY_RUNS_A_SECOND, now + 1
        question = account, request.model_dump_json(exclude={"metadata"})
        alike = self._dry_runs.get(question, [])
        if self._dry_runs_left and len(alike) < ALIKE_DRY_RUNS_A_SECOND and (not alike or alike[-1].done()):
            self._dry_runs_left -= 1
            alike.append(in_background(self._dry_run(account, request), self._tasks))
            self._dry_runs[question] = alike
        return await self._in_time(alike[-1]) if alike else None

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    @property
    def _is_resting(self) -> bool:
        return bool(self._overdue) or time.monotonic() < self._resting_until

    async def _search(self, keys: list[_Key]) -> set[_Key]:
        async with self._one_key_search:  # more keys join while this waits
            if self._unasked is keys:
                self._key_search = None
            return set() if self._is_resting else await self._postgres.run(_debited(keys))

    async def _dry_run(self, account: str, request: ReserveRequest) -> Debit | None:
        async with self._few_dry_runs:
            if self._is_resting:
                return None
            # As a charge, since a wait for a concurrency slot is short, and never sure.
            return await self._postgres.run(calls.dry_run(calls.debit("charge", account, "dry run", request)))

    async def _in_time(self, task: asyncio.Task[T]) -> T | None:
        """Once the ledger has been slow or away, nothing is asked of it for a while."""
        if not task.done():
            await asyncio.wait([task], timeout=PATIENCE_SECONDS)
        if not task.done():
            self._overdue.add(task)
            task.add_done_callback(self._overdue.discard)
        elif task.cancelled() or isinstance(task.exception(), Unavailable):
            self._resting_until = time.monotonic() + REST_SECONDS
        else:
            with suppress(QuotaError):
                return task.result()
        return None
