"""The faults. Each breaks something for a while, and returns once it is mended."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

import psutil
import psycopg
import redis
from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from quota_ledger import Unavailable
from quota_ledger.db.engines import sqlalchemy_url
from tests.support.servers import wait_until

KINDS = (
    *("kill_server", "crash_postgres", "freeze_postgres", "crash_redis", "freeze_redis", "flush_redis"),
    *("drop_replies", "drop_database_replies", "deliver_late", "lock_account", "new_policy", "failover"),
)
CALLS_BEFORE_A_CRASH = 200


class Faults:
    """Faults overlap, except that those on the same target take turns."""

    def __init__(self, cluster, clients, record, longest_seconds):
        self._cluster, self._clients, self._record = cluster, clients, record
        self._longest_seconds = longest_seconds
        self._turn = defaultdict(asyncio.Lock)

    async def inflict(self, kind, random):
        await getattr(self, kind)(random)
        self._record.faults[kind] += 1

    async def kill_server(self, random):
        async with self._turn[server := random.choice(self._cluster.servers)]:
            server.kill()
            await server.start()

    async def crash_postgres(self, random):
        """Its WAL writer stalls first. Left running, it would save nearly every unflushed commit."""
        async with self._turn["postgres"]:
            await asyncio.to_thread(_stall_wal_writer, self._cluster.postgres.url)
            await self._record.reach(self._record.calls + CALLS_BEFORE_A_CRASH)
            await _crash(self._cluster.postgres, 0)

    async def failover(self, random):
        """The standby goes first, so that the primary dies with commits that only it has."""
        async with self._turn["postgres"]:
            pair = self._cluster.pair
            await asyncio.to_thread(pair.standby.crash)
            await asyncio.sleep(self._seconds(random))
            for step in (pair.primary.crash, pair.standby.start, pair.promote, pair.rebuild_standby):
                await asyncio.to_thread(step)

    async def freeze_postgres(self, random):
        async with self._turn["postgres"]:
            await _freeze(self._cluster.postgres, self._seconds(random))

    async def crash_redis(self, random):
        async with self._turn[self._cluster.redis]:
            await _crash(self._cluster.redis, self._seconds(random))

    async def freeze_redis(self, random):
        async with self._turn[self._cluster.redis]:
            await _freeze(self._cluster.redis, self._seconds(random))

    async def flush_redis(self, random):
        async with self._turn[self._cluster.redis]:
            with redis.Redis.from_url(self._cluster.redis.url) as client:
                client.flushall()
                client.script_flush()

    async def drop_replies(self, random):
        await _use_up(random.choice(self._cluster.servers).proxy, "replies_to_drop", random.randint(20, 200))

    async def drop_database_replies(self, random):
        await _use_up(self._cluster.database_proxy, "replies_to_drop", random.randint(1, 5))

    async def deliver_late(self, random):
        proxy = random.choice(self._cluster.servers).proxy
        proxy.delay_seconds = self._seconds(random)
        await _use_up(proxy, "requests_to_delay", random.randint(20, 200))
        await proxy.drain()

    async def lock_account(self, random):
        account, seconds = self._clients.busy_account(random), self._seconds(random)
        while not await asyncio.to_thread(self._dawdle_in_a_transaction, account, seconds):  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def new_policy(self, random):
        async with self._turn["policy"]:
            self._record.policies.append(await self._cluster.apply_policy(random))

    def _seconds(self, random):
        return self._longest_seconds * random.uniform(0.2, 1) ** 2

    def _dawdle_in_a_transaction(self, account, seconds):
        """Whether it got the lock. The grant is rolled back, so the checker would find any trace of it."""
        engine = create_engine(sqlalchemy_url(self._cluster.postgres.url), poolclass=NullPool)
        locked = False
        with suppress(Unavailable, DBAPIError), engine.connect() as connection:
            self._cluster.ledger.grant(account, "tokens", 10**6, key="rolled-back", connection=connection)
            locked = True
            time.sleep(seconds)
        return locked


async def _freeze(store, seconds):
    await asyncio.to_thread(store.pause)
    try:
        await asyncio.sleep(seconds)
    finally:
        store.resume()


async def _crash(store, seconds):
    await asyncio.to_thread(store.crash)
    await asyncio.sleep(seconds)
    await asyncio.to_thread(store.start)


def _stall_wal_writer(url):
    """Stops it while it is idle: at work it holds a lock that every durable commit needs."""
    query = "SELECT pid, wait_event FROM pg_stat_activity WHERE backend_type = 'walwriter'"
    with psycopg.connect(url, autocommit=True) as connection:
        wait_until(lambda: connection.execute(query).fetchone())
        writer = psutil.Process(connection.execute(query).fetchone()[0])
        while True:
            writer.suspend()
            wait_until(lambda: writer.status() == psutil.STATUS_STOPPED)
            if connection.execute(query).fetchone()[1] == "WalWriterMain":
                return
            writer.resume()
            time.sleep(0.02)


async def _use_up(proxy, counter, requests):
    setattr(proxy, counter, getattr(proxy, counter) + requests)
    while getattr(proxy, counter):  # noqa: ASYNC110
        await asyncio.sleep(0.05)
