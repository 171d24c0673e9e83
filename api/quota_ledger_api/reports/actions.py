"""What was done in the console."""

from datetime import datetime
from typing import NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import select

from quota_ledger import Page
from quota_ledger.values import Id, Time
from quota_ledger_api.database import Paging, Query, paged, quota_table

_KEY = TypeAdapter(tuple[Time, Id])


class ActionDone(NamedTuple):
    id: str
    at: datetime
    action: str
    account: str | None
    summary: str
    reason: str
    api_key: str
    key_name: str | None


_actions = quota_table("console_actions", *(name for name in ActionDone._fields if name != "key_name"))
_keys = quota_table("api_keys", "id", "name")
_DONE = (
    select(_actions, _keys.c.name.label("key_name"))
    .outerjoin_from(_actions, _keys, _keys.c.id == _actions.c.api_key)
    .subquery()
)


def latest_actions(paging: Paging, account: str | None = None) -> Query[Page[ActionDone]]:
    return paged(
        _DONE,
        *([_DONE.c.account == account] if account else []),
        paging=paging,
        key=("at", "id"),
        key_type=_KEY,
        item=lambda row: ActionDone(**row),
        descending=True,
    )


def action_done(id: str) -> Query[ActionDone | None]:
    return Query(
        select(_DONE).where(_DONE.c.id == id), {}, lambda rows: ActionDone(**rows[0]) if rows else None
    )
