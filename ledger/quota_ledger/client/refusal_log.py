"""Writes refusals down off the request's path, in space that a flood cannot enlarge.

Refusals that are alike within a minute share one row, which counts them. Once a minute's rows are used up,
more of them come to be alike: first the request's details are left out, then the caller. No count is lost.
"""

import json
import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple, Self
from uuid import UUID, uuid4

from pydantic_core import to_json

from quota_ledger import milliseconds
from quota_ledger.db.buffer import Buffer
from quota_ledger.db.calls import Query, only_value
from quota_ledger.db.database import Database
from quota_ledger.policy import versions
from quota_ledger.values import storable

FLUSH_SECONDS = 0.5
PRUNE_SECONDS = 600
DETAILED_ROWS, CALLER_ROWS = 1_000, 1_000  # a minute, in each process
DETAILED_ROWS_PER_CALLER = 100
MAX_UNSAVED_ROWS = 10_000
ROWS_PER_WRITE = 1_000
MAX_PATH_CHARACTERS = 300

logger = logging.getLogger("quota_ledger.refusals")


class Refused(NamedTuple):
    """In the order in which a flood keeps them."""

    dry_run: bool
    code: str
    rule: str | None
    plan: str | None
    operation: str | None
    command: str | None = None
    account: str | None = None
    address: str | None = None
    resource: str | None = None
    limit: int | None = None
    amount: int | None = None
    available: int | None = None
    terms: str | None = None
    member: str | None = None
    method: str | None = None
    path: str | None = None
    metadata: bytes | None = None

    @classmethod
    def of(
        cls,
        *,
        method: str | None = None,
        path: str | None = None,
        metadata: Mapping[str, Any] | None,
        **rest: Any,
    ) -> Self:
        return cls(
            method=method and storable(method[:20]),
            path=path and storable(path[:MAX_PATH_CHARACTERS]),
            metadata=to_json(dict(metadata)) if metadata else None,
            **rest,
        )

    @property
    def caller(self) -> str | None:
        return self.address or self.account

    def up_to(self, last: str) -> "Refused":
        return Refused(*self[: self._fields.index(last) + 1])  # type: ignore[arg-type]


@dataclass(slots=True, eq=False)
class _Row:
    refused: Refused
    at: int
    last_at: int = 0
    count: int = 0
    logged: int = 0
    lifts_at: datetime | None = None
    id: UUID = field(default_factory=uuid4)

    def fields(self) -> dict[str, Any]:
        metadata = self.refused.metadata and json.loads(self.refused.metadata)
        return self.refused._asdict() | {
            "metadata": metadata,
            "at": milliseconds.as_time(self.at).isoformat(),
            "last_at": milliseconds.as_time(self.last_at).isoformat(),
            "count": self.count,
            "lifts_at": self.lifts_at and self.lifts_at.isoformat(),
        }


class RefusalLog(Buffer):
    """With no `database`, there are only the log lines."""

    def __init__(self, database: Database | None) -> None:
        super().__init__(database, logger, flush_seconds=FLUSH_SECONDS, prune_seconds=PRUNE_SECONDS)
        self._rows: dict[tuple[int, Refused], _Row] = {}
        self._rows_by_caller: Counter[str | None] = Counter()
        self._detailed_rows = self._caller_rows = 0
        self._renew_at = 0.0
        self._unlogged: dict[_Row, None] = {}  # ordered sets
        self._unsaved: dict[_Row, None] = {}

    def record(self, refused: Refused, now: int | None = None, lifts_at: datetime | None = None) -> None:
        """`now` is the ledger's or a test's time, in Unix milliseconds. Follow it with `write_soon`."""
        now = milliseconds.now_unless(now)
        with self._lock:
            # While PostgreSQL is down, a full backlog keeps the rows used up, and all in the last of them.
            backlogged = len(self._unsaved) >= MAX_UNSAVED_ROWS
            if time.monotonic() >= self._renew_at and not backlogged:
                self._renew_at = time.monotonic() + 60
                self._rows, self._rows_by_caller = {}, Counter()
                self._detailed_rows = self._caller_rows = 0
            row = self._row_for(refused, 0 if backlogged else now // 60_000, now)
            row.count += 1
            row.last_at = max(now, row.last_at)
            row.lifts_at = lifts_at if row.refused.caller else None
            self._unlogged[row] = None
            if self._database is not None:
                self._unsaved[row] = None

    def _row_for(self, refused: Refused, minute: int, now: int) -> _Row:
        if row := self._rows.get((minute, refused)):
            return row
        if (
            self._detailed_rows < DETAILED_ROWS
            and self._rows_by_caller[refused.caller] < DETAILED_ROWS_PER_CALLER
        ):
            self._detailed_rows += 1
            self._rows_by_caller[refused.caller] += 1
        elif row := self._rows.get((minute, refused := refused.up_to("limit"))):
            return row
        elif self._caller_rows < CALLER_ROWS:
            self._caller_rows += 1
        elif row := self._rows.get((minute, refused := refused.up_to("command"))):
            return row
        return self._rows.setdefault((minute, refused), _Row(refused, now))

    def _has_work(self) -> bool:
        return bool(self._unlogged) or super()._has_work()

    async def _write(self) -> bool:
        self._log_lines()  # whether or not PostgreSQL answers
        return await super()._write()

    def _log_lines(self) -> None:
        with self._lock:
            growth = {row: row.count - row.logged for row in self._unlogged}
            self._unlogged = {}
            for row in growth:
                row.logged = row.count
        if logger.isEnabledFor(logging.INFO):
            for row, count in growth.items():
                fields = row.fields() | {"count": count}
                logger.info("refused %s", json.dumps(fields), extra={"refusal": fields})

    def _has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def _take_batch(self) -> Query[None]:
        rows = list(islice(self._unsaved, ROWS_PER_WRITE))
        for row in rows:
            del self._unsaved[row]
        return save(self._id, [row.fields() | {"id": row.id} for row in rows])

    async def _prune(self, database: Database) -> None:
        policy = await database.run(versions.policy_in_force())
        await database.run(prune(policy.retention.refusals))


def save(writer: UUID, rows: Sequence[Mapping[str, Any]]) -> Query[None]:
    return Query(
        "SELECT quota.save_refusals(:writer, CAST(:rows AS jsonb))",
        {"writer": writer, "rows": to_json(rows).decode()},
        lambda _: None,
    )


def prune(retention: timedelta, max_rows: int | None = None) -> Query[int]:
    return Query(
        "SELECT quota.prune_refusals(:retention, CAST(:max_rows AS integer))",
        {"retention": retention, "max_rows": max_rows},
        only_value,
    )
