"""Finds the stored events that are about an account, although they were never applied to it."""

import json
import re
from collections.abc import AsyncIterator, Collection

from quota_ledger.db.calls import Query
from quota_ledger.db.database import Database

# An account may be called "pro" or "1", so its id counts only where a biller would put it.
BILLERS_ACCOUNT_KEYS = ("quota_account", "client_reference_id")
STANDARD_ACCOUNT_KEYS = ("account",)  # in a biller's own events, that is the seller's

_EVENTS_PER_QUERY = 2000
_NEXT = f"""
SELECT provider, id,
       (SELECT body FROM unnest(CAST(:hints AS bytea[])) hint WHERE position(hint IN body) > 0 LIMIT 1)
  FROM quota.webhook_events WHERE account IS NULL AND (provider, id) > (:provider, :id)
 ORDER BY provider, id LIMIT {_EVENTS_PER_QUERY}
"""
_DELETE = "DELETE FROM quota.webhook_events WHERE provider = :provider AND id = :id"
# Why another account's event waits may name this one. Its next attempt gives a new reason.
_FORGET_REASONS = """
UPDATE quota.webhook_events SET reason = NULL WHERE state = 'waiting' AND strpos(reason, :quoted) > 0
"""


async def deletions(database: Database, account: str) -> AsyncIterator[Query[int]]:
    ids = await database.rows("SELECT provider, id FROM quota.billers_ids(:account)", account=account)
    hints = [_hint(account), *(_hint(row["id"]) for row in ids)]
    after = {"provider": "", "id": ""}
    while events := await database.rows(_NEXT, hints=hints, **after):
        for event in events:
            after = {"provider": event["provider"], "id": event["id"]}
            if event["body"] is not None:
                its_billers = {row["id"] for row in ids if row["provider"] == event["provider"]}
                if _mentions(event["body"], account, its_billers):
                    yield Query(_DELETE, after, len)
    yield Query(_FORGET_REASONS, {"quoted": repr(account)}, len)


def _hint(id: str) -> bytes:
    """The longest part of an id that no JSON writer escapes."""
    return max(re.split(r"[^A-Za-z0-9_.@ -]", id), key=len).encode()


def _mentions(body: bytes, account: str, billers_ids: Collection[str]) -> bool:
    if (fields := fields_in(body)) is None:
        return account.encode() in body  # it could never be applied, so nothing is lost with it
    account_keys = BILLERS_ACCOUNT_KEYS + STANDARD_ACCOUNT_KEYS
    return any(value in billers_ids or (value == account and key in account_keys) for key, value in fields)


def fields_in(body: bytes) -> list[tuple[str, str]] | None:
    """The texts and whole numbers at any depth, since it may not be a valid event. None if it is not JSON."""
    fields: list[tuple[str, str]] = []

    def note(pairs: list[tuple[str, object]]) -> None:
        fields.extend((key, value) for key, value in pairs if isinstance(value, str))

    try:
        json.loads(body, object_pairs_hook=note, parse_int=str)
    except (ValueError, RecursionError):
        return None
    return fields
