"""The events in the inbox."""

from collections.abc import Sequence

from sqlalchemy import select, text

from quota_ledger.db.calls import Query, Row
from quota_ledger.db.listing import matching, quota_table
from quota_ledger.db.retries import State
from quota_ledger.values import Output, UtcTime


class WebhookEvent(Output):
    provider: str
    id: str
    type: str
    received_at: UtcTime
    state: State
    attempts: int
    account: str | None
    reason: str | None


_COLUMNS = ", ".join(WebhookEvent.model_fields)
_events = quota_table("webhook_events", *WebhookEvent.model_fields)


def _parse(rows: Sequence[Row]) -> list[WebhookEvent]:
    return [WebhookEvent.model_validate(dict(row)) for row in rows]


def list_events(
    *, only_open: bool = True, provider: str | None = None, id: str | None = None, limit: int | None = None
) -> Query[list[WebhookEvent]]:
    """Newest first. An open event is one that is waiting or has failed."""
    statement = select(_events).where(*matching(_events, provider=provider, id=id))
    if only_open:
        statement = statement.where(text("state IN ('waiting', 'failed')"))  # as its index spells it
    return Query(statement.order_by(_events.c.received_at.desc(), _events.c.id).limit(limit), {}, _parse)


def dismiss_event(id: str) -> Query[list[WebhookEvent]]:
    """Stops retrying and reporting an open event."""
    return Query(
        "UPDATE quota.webhook_events SET state = 'dismissed', finished_at = quota.now() "
        f"WHERE id = :id AND state <> 'done' RETURNING {_COLUMNS}",
        {"id": id},
        _parse,
    )
