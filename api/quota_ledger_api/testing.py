"""A ledger for an application's own tests. `pytest_plugin` makes fixtures of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psycopg
from psycopg import sql

from quota_ledger import Ledger, Policy
from quota_ledger_api.database import clock, internals
from quota_ledger_api.embedded import private_postgres

_TABLES = """
SELECT tablename FROM pg_tables WHERE schemaname = 'quota'
   AND tablename NOT IN ('alembic_version', 'settings')
"""
_RESET_THE_SETTINGS = sql.SQL("""
UPDATE quota.settings
   SET policy_version = 0, default_plan = NULL, frozen_at = NULL, oldest_served_revision = DEFAULT
""")
# What an earlier test left open would keep its accounts locked.
_END_OPEN_TRANSACTIONS = """
SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory' AND granted
   AND pid IN (SELECT pid FROM pg_stat_activity WHERE state LIKE 'idle in transaction%')
"""


class Clock:
    """The ledger's time, for every client of its database. It stands still until it is moved."""

    def __init__(self, ledger: Ledger) -> None:
        self._postgres = internals(ledger)

    @property
    def now(self) -> datetime:
        return self._postgres.run(clock.now())

    def set(self, moment: datetime | str) -> None:
        """Go to a time with a zone, such as "2030-01-31T23:59:00Z"."""
        moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
        if moment.utcoffset() is None:
            raise ValueError(f"moment: {moment.isoformat()} needs a time zone, such as a final Z")
        self._postgres.run(clock.freeze(moment))

    def advance(self, **by: float) -> None:
        """Go forward, by the arguments of `timedelta`: `advance(days=1)`."""
        self.set(self.now + timedelta(**by))


@dataclass(frozen=True)
class Sandbox:
    ledger: Ledger
    clock: Clock
    url: str


@contextmanager
def throw_away_database() -> Iterator[str]:
    with TemporaryDirectory(prefix="quota-ledger-") as folder, private_postgres(Path(folder)) as url:
        with Ledger(url) as ledger:
            ledger.migrate()
        yield url


def empty(connection: psycopg.Connection[Any]) -> None:
    """Leaves the ledger as a migration does: no rows, no policy and a running clock."""
    tables = [sql.Identifier("quota", table) for (table,) in connection.execute(_TABLES)]
    deletions = [sql.SQL("DELETE FROM {}").format(table) for table in tables]
    connection.execute(sql.SQL(";").join([*deletions, _RESET_THE_SETTINGS]))


@contextmanager
def sandbox(url: str, policy: Policy) -> Iterator[Sandbox]:
    """Empties the ledger in place, so that an application's connections last from test to test."""
    with psycopg.connect(url) as connection:
        connection.execute(_END_OPEN_TRANSACTIONS)
        empty(connection)
    with Ledger(url, timeout=20) as ledger:
        made = Sandbox(ledger, Clock(ledger), url)
        made.clock.set(datetime.now(UTC).replace(microsecond=0))
        ledger.apply_policy(policy)
        yield made
