"""Goes through every account, a page at a time, so that no report holds one long snapshot."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

from quota_ledger.db.calls import Call, Query
from quota_ledger.db.database import Database
from quota_ledger.errors import AccountErased, QuotaError, Unavailable
from quota_ledger.policy import Policy
from quota_ledger.values import Output

log = logging.getLogger("quota_ledger.jobs")

T = TypeVar("T")

Progress = Callable[[int, int], None]
"""Is given how many accounts are done, and how many there are."""

OUTAGE_AFTER = 5  # accounts in a row that were unavailable

_NEXT = "SELECT account FROM quota.accounts WHERE account > :after ORDER BY account LIMIT :size"


class Runner(Protocol):
    """A database, and the way to run an account's calls on it."""

    @property
    def database(self) -> Database: ...

    async def run(self, work: Call[T] | Query[T]) -> T: ...

    async def fresh_policy(self) -> Policy: ...


class SkippedAccount(Output):
    """An account that a job could not handle. The log has the whole error."""

    account: str
    reason: str


class Setbacks:
    """Keeps one account's failure from stopping a job for the others."""

    def __init__(self, job: str) -> None:
        self.skipped: list[SkippedAccount] = []
        self._job = job
        self._unavailable_in_a_row = 0

    @contextmanager
    def of(self, account: str) -> Iterator[None]:
        """Notes a failure in the block, and raises it only if the server seems to be to blame."""
        try:
            yield
        except Exception as error:
            self._unavailable_in_a_row += isinstance(error, Unavailable)
            if self._unavailable_in_a_row >= OUTAGE_AFTER:
                raise
            self.note(account, error)
        else:
            self._unavailable_in_a_row = 0

    def note(self, account: str, error: BaseException) -> None:
        if isinstance(error, AccountErased):  # since the job listed it
            return
        reason = str(error).partition("\n")[0]
        fault = None if isinstance(error, QuotaError) else error
        log.error("%s skipped the account %r: %s", self._job, account, reason, exc_info=fault)
        self.skipped.append(SkippedAccount(account=account, reason=reason))


async def pages_of_accounts(
    database: Database, size: int, on_progress: Progress | None = None
) -> AsyncIterator[list[str]]:
    total = (await database.rows("SELECT count(*) FROM quota.accounts"))[0]["count"] if on_progress else 0
    done, after = 0, ""
    while rows := await database.rows(_NEXT, after=after, size=size):
        yield [row["account"] for row in rows]
        done, after = done + len(rows), rows[-1]["account"]
        if on_progress:
            on_progress(done, max(done, total))
