"""The events in the inbox."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import select, text

from quota_ledger.db.calls import Query, Row
from quota_ledger.db.listing import matching, quota_table
from quota_ledger.db.retries import State
from quota_ledger.ledger.erasure.webhook_bodies import BILLERS_ACCOUNT_KEYS, STANDARD_ACCOUNT_KEYS, fields_in
from quota_ledger.values import Output, UtcTime, check_id

_CUSTOMER_KEYS = ("customer", "customer_id")


class WebhookEvent(Output):
    provider: str
    id: str
    type: str
    received_at: UtcTime
    state: State
    attempts: int
    account: str | None
    reason: str | None


class OpenEvent(WebhookEvent):
    """Its `account` may be only the one that its body names."""

    customer: str | None


class Named(NamedTuple):
    """Whom an event seems to be about, before it is read. Nothing is applied on this."""

    account: str | None
    customer: str | None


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


def open_events(*, limit: int, offset: int) -> Query[list[OpenEvent]]:
    """The failed first, since nothing will retry them, and then the newest."""
    return Query(
        "SELECT * FROM quota.webhook_events WHERE state IN ('waiting', 'failed')"
        " ORDER BY state = 'waiting', received_at DESC, provider, id LIMIT :limit OFFSET :offset",
        {"limit": limit, "offset": offset},
        lambda rows: [_open_event(row) for row in rows],
    )


def _open_event(row: Row) -> OpenEvent:
    named = named_in(row["provider"], row["body"])
    return OpenEvent(**{**row, "account": row["account"] or named.account}, customer=named.customer)


def named_in(provider: str, body: bytes) -> Named:
    fields = fields_in(body) or []

    def first_id(keys: tuple[str, ...]) -> str | None:
        for value in (value for wanted in keys for key, value in fields if key == wanted):
            with suppress(ValueError):
                return check_id(value)
        return None

    account = first_id(STANDARD_ACCOUNT_KEYS if provider == "standard" else BILLERS_ACCOUNT_KEYS)
    return Named(account=account, customer=first_id(_CUSTOMER_KEYS))
