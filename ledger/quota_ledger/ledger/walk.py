"""Goes through every account, a page at a time, so that no report holds one long snapshot."""

from collections.abc import AsyncIterator, Callable
from typing import Protocol, TypeVar

from quota_ledger.db.calls import Call, Query
from quota_ledger.db.database import Database

T = TypeVar("T")

Progress = Callable[[int, int], None]
"""Is given how many accounts are done, and how many there are."""

_NEXT = "SELECT account FROM quota.accounts WHERE account > :after ORDER BY account LIMIT :size"


class Runner(Protocol):
    """A database, and the way to run an account's calls on it."""

    @property
    def database(self) -> Database: ...

    async def run(self, work: Call[T] | Query[T]) -> T: ...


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
