"""Reads what the ledger says of each account, over REST."""

import asyncio
from datetime import UTC, datetime
from urllib.parse import urlencode

from tests.faults.cluster import until_available
from tests.faults.record import Books
from tests.faults.ways import GIVE_UP_SECONDS, Request

READERS = 4


async def read_books(ways, accounts, *, has_stock):
    async def read(server):
        while unread:
            path = f"/v1/accounts/{(account := unread.pop())}"
            books[account] = Books(
                entries=await _every_item(ways, server, f"{path}/entries"),
                balance=await _get(ways, server, f"{path}/balances/tokens"),
                held=await _every_item(ways, server, f"{path}/reservations", state="held"),
                items=await _every_item(ways, server, f"{path}/items/projects") if has_stock else [],
                plan_changes=await _every_item(ways, server, f"{path}/plan-changes"),
            )

    books, unread = {}, sorted(accounts)
    await asyncio.gather(*map(read, range(READERS)))
    return books


async def entries_between(ways, account, start, end):
    """A statement comes first, since it waits for the calls under way and makes the past final."""
    path = f"/v1/accounts/{account}"
    span = {name: datetime.fromtimestamp(at, UTC).isoformat() for name, at in (("from", start), ("to", end))}
    await _get(ways, 0, f"{path}/statement", **span)
    return await _every_item(ways, 0, f"{path}/entries", **span)


async def drain(database, queue, only="true", **values):
    """Waits until `outbox` or `webhook_events` is worked off. It cuts short a killed server's leases."""
    hurry = f"UPDATE quota.{queue} SET due_at = least(due_at, now()) WHERE state = 'waiting' AND {only}"
    async with asyncio.timeout(GIVE_UP_SECONDS):
        while await until_available(lambda: database.rows(f"{hurry} RETURNING id", **values)):  # noqa: ASYNC110
            await asyncio.sleep(0.5)


async def _get(ways, server, path, **query):
    answer = await ways.request(Request("GET", f"{path}?{urlencode(query)}", None), server, counted=False)
    assert answer.status == 200, answer
    return answer.body


async def _every_item(ways, server, path, **query):
    page = await _get(ways, server, path, limit=1000, **query)
    items = page["items"]
    while cursor := page["next_cursor"]:
        page = await _get(ways, server, path, limit=1000, cursor=cursor, **query)
        items += page["items"]
    return items
