"""What is still in the outbox, and clearing it."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from quota_ledger.db.calls import Query
from quota_ledger.db.database import Database
from quota_ledger.db.retries import State
from quota_ledger.values import Output, UtcTime

EVENT_TYPES = ["budget.threshold", "reservation.expired", "plan.changed", "balance.low", "dispute.lost"]
METER_EVENT = "stripe.meter_event"
UNWANTED_AFTER = timedelta(hours=1)
_ROWS_PER_STEP = 1000


class Message(Output):
    account: str
    id: UUID
    type: str
    data: dict[str, Any]
    occurred_at: UtcTime
    state: State
    attempts: int
    reason: str | None


class Backlog(NamedTuple):
    waiting: int
    failed: int
    oldest_at: datetime | None
    """When the oldest waiting message was written."""


# Events that have nowhere to go are not late.
_UNSENT = "state IN ('waiting', 'failed') AND (:sends_events OR type <> ALL(:events))"


def backlog(*, sends_events: bool) -> Query[Backlog]:
    return Query(
        "SELECT count(*) FILTER (WHERE state = 'waiting') AS waiting, "
        "count(*) FILTER (WHERE state = 'failed') AS failed, "
        f"min(occurred_at) FILTER (WHERE state = 'waiting') AS oldest_at FROM quota.outbox WHERE {_UNSENT}",
        {"sends_events": sends_events, "events": EVENT_TYPES},
        lambda rows: Backlog(**rows[0]),
    )


def unsent(*, sends_events: bool, limit: int, offset: int = 0) -> Query[list[Message]]:
    """Those that have been tried and have not got through: the failed first, and then the oldest."""
    return Query(
        f"SELECT * FROM quota.outbox WHERE {_UNSENT} AND reason IS NOT NULL "
        "ORDER BY state = 'waiting', occurred_at, id LIMIT :limit OFFSET :offset",
        {"sends_events": sends_events, "events": EVENT_TYPES, "limit": limit, "offset": offset},
        lambda rows: [Message.model_validate(dict(row)) for row in rows],
    )


def resend_events() -> Query[int]:
    """Makes every event that has not got through due now, with its full number of attempts."""
    return Query(
        "UPDATE quota.outbox SET state = 'waiting', attempts = 0, due_at = now(), "
        "first_tried_at = NULL, finished_at = NULL "
        "WHERE state IN ('waiting', 'failed') AND type = ANY(:events) AND reason IS NOT NULL RETURNING id",
        {"events": EVENT_TYPES},
        len,
    )


async def discard_unwanted_events(database: Database) -> None:
    """Deletes the events that no instance has asked for in an hour.

    The wait lets instances that do send events run beside those that do not, as in a rollout.
    """
    unwanted = "state = 'waiting' AND type = ANY(:events) AND due_at < now() - :after"
    values = {"events": EVENT_TYPES, "after": UNWANTED_AFTER}
    while rows := await database.rows(
        f"SELECT account, id FROM quota.outbox WHERE {unwanted} LIMIT {_ROWS_PER_STEP}", **values
    ):
        await database.rows(
            f"DELETE FROM quota.outbox WHERE account = ANY(:accounts) AND id = ANY(:ids) AND {unwanted}",
            accounts=[row["account"] for row in rows],
            ids=[row["id"] for row in rows],
            **values,
        )
