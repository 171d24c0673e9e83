"""What may need an operator: the same figures for the console and for Prometheus."""

from datetime import datetime
from typing import NamedTuple

from quota_ledger.ledger.outbox import Backlog, backlog
from quota_ledger_api.database import Database, Query
from quota_ledger_api.last_runs import Run, last_runs
from quota_ledger_api.reports import holds


class Inbox(NamedTuple):
    waiting: int
    failed: int


class Health(NamedTuple):
    held: holds.Held
    trouble: list[holds.TroubleTotal]
    inbox: Inbox
    outbox: Backlog
    runs: list[Run]


_INBOX = Query(
    "SELECT count(*) FILTER (WHERE state = 'waiting') AS waiting,"
    " count(*) FILTER (WHERE state = 'failed') AS failed"
    " FROM quota.webhook_events WHERE state IN ('waiting', 'failed')",
    {},
    lambda rows: Inbox(**rows[0]),
)


async def health(database: Database, now: datetime, *, trouble_since: datetime, sends_events: bool) -> Health:
    return Health(
        await database.run(holds.held(now)),
        await database.run(holds.trouble_totals(trouble_since)),
        await database.run(_INBOX),
        await database.run(backlog(sends_events=sends_events)),
        await database.run(last_runs()),
    )
