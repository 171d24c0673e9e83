"""Concurrent calls travel together, and none waits for more to come."""

import asyncio

import pytest
from psycopg import AsyncConnection

from quota_ledger import (
    BudgetExhausted,
)
from quota_ledger.client.remote.batches import LANES, MAX_BATCH

pytestmark = pytest.mark.slow


async def test_concurrent_calls_share_a_batch_in_which_each_stands_alone(proxy):
    async with proxy.client() as remote:
        calls = (remote.charge("acme", "tokens", n, key=str(n)) for n in (1, 901, 2))
        first, refused, last = await asyncio.gather(*calls, return_exceptions=True)

    assert (first.committed, type(refused), last.committed, len(proxy.batches)) == (1, BudgetExhausted, 2, 1)


async def test_a_call_waits_only_for_a_lane_and_is_joined_by_those_that_come_meanwhile(proxy, monkeypatch):
    monkeypatch.setattr("quota_ledger.client.remote.batches.SLOW_SECONDS", 3600)
    proxy.may_forward.clear()
    async with proxy.client() as remote, asyncio.TaskGroup() as calls:
        for number in range(LANES + 5):
            proxy.arrived.clear()
            calls.create_task(remote.charge("acme", "tokens", 1, key=str(number)))
            await (proxy.arrived.wait() if number < LANES else asyncio.sleep(0.01))
        proxy.may_forward.set()

    assert list(map(len, proxy.batches)) == [1] * LANES + [5]


async def test_a_locked_account_does_not_take_every_lane(proxy, async_ledger, database_url):
    connecting = AsyncConnection.connect(database_url)
    async with proxy.client() as remote, asyncio.TaskGroup() as calls, await connecting as transaction:
        await async_ledger.charge("locked", "tokens", 1, key="first", connection=transaction)
        for number in range(LANES):
            proxy.arrived.clear()
            stuck = calls.create_task(remote.charge("locked", "tokens", 1, key=str(number)))
            await proxy.arrived.wait()

        await remote.charge("acme", "tokens", 1, key="job")
        assert (stuck.done(), len(proxy.batches)) == (False, LANES + 1)


async def test_a_burst_is_split_into_batches_that_a_proxy_takes(proxy):
    async with proxy.client() as remote:  # the proxy's limit is 1 MiB
        for start, notes in ((0, {}), (1000, {"text": "x" * 4000})):
            keys = map(str, range(start, start + 600))
            await asyncio.gather(*(remote.charge("acme", "tokens", 0, key=k, metadata=notes) for k in keys))

    assert (max(map(len, proxy.batches)), sum(map(len, proxy.batches))) == (MAX_BATCH, 1200)
