"""The faults. Each breaks something for a while, and returns once it is mended."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import psutil
import psycopg
import redis
from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from quota_ledger import Unavailable
from quota_ledger.client import internals
from quota_ledger.db.urls import sqlalchemy_url
from quota_ledger.ledger.retention import _prune_account
from tests.faults.accounts import BUSY_ACCOUNTS
from tests.faults.books import drain, entries_between
from tests.faults.cluster import until_available
from tests.faults.record import Fault
from tests.faults.sabotage import sabotage_database
from tests.faults.ways import IMPATIENT_SECONDS
from tests.support.servers import wait_until
from tests.support.standbys import configure

# Those that release 0.1 promises to survive, and that need nothing of this release.
IN_AN_UPGRADE = (
    *("kill_server", "crash_postgres", "freeze_postgres", "crash_pgbouncer", "crash_redis", "freeze_redis"),
    *("flush_redis", "drop_replies", "drop_all_replies", "drop_database_replies", "deliver_late"),
)
WITH_A_STANDBY = {"failover", "switchover"}
KINDS = (*IN_AN_UPGRADE, "lock_account", "new_policy", "prune", "read_only", *sorted(WITH_A_STANDBY))
CALLS_BEFORE_A_CRASH = 200
ENTRIES_PER_PRUNING_STEP = 100
OLD_EVENTS = "account = :account AND occurred_at < :before"
LONGEST_DOUBT_SECONDS = 60  # no attempt arrives later than this after its job has ended


class Faults:
    """Faults overlap, except that those on the same target take turns."""

    def __init__(self, cluster, clients, ways, record, round):
        self._cluster, self._clients, self._ways = cluster, clients, ways
        self._record, self._round = record, round
        self._turn = defaultdict(asyncio.Lock)

    async def inflict(self, kind, *arguments):
        dealt_at = time.time()
        await getattr(self, kind)(*arguments)
        self._record.faults.append(Fault(kind, dealt_at, time.time()))

    async def upgrade(self):
        """As the manual says to: the schema, and then one server at a time. Each stage gets its traffic."""
        stages = [("migrate",), *(("replace_server", server) for server in self._cluster.servers)]
        share = self._round.calls // (len(stages) + 1)
        for stage in stages:
            await self._record.reach(self._record.calls + share)
            await self.inflict(*stage)
        self._clients.has_batches = True
        await self._record.reach(self._record.calls + share)

    async def migrate(self):
        await self._cluster.migrate()
        if self._round.sabotage:
            await asyncio.to_thread(sabotage_database, self._cluster.postgres.url, self._round.sabotage)

    async def replace_server(self, server):
        async with self._turn[server]:
            await server.stop()
            server.old_release = None
            await server.start()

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

    async def switchover(self, random):
        """The old primary lives on for a while beside the new one, and answers reads."""
        async with self._turn["postgres"]:
            pair = self._cluster.pair
            await asyncio.to_thread(configure, pair.primary, default_transaction_read_only="on")
            await asyncio.to_thread(pair.promote)
            await asyncio.sleep(self._seconds(random))
            await asyncio.to_thread(pair.rebuild_standby)

    async def read_only(self, random):
        async with self._turn["postgres"]:
            await asyncio.to_thread(configure, self._cluster.postgres, default_transaction_read_only="on")
            await asyncio.sleep(self._seconds(random))
            await asyncio.to_thread(configure, self._cluster.postgres, default_transaction_read_only="off")

    async def crash_pgbouncer(self, random):
        async with self._turn[self._cluster.pooler]:
            self._cluster.pooler.crash()
            await asyncio.sleep(self._seconds(random))
            await asyncio.to_thread(self._cluster.pooler.start)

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
        await _use_up(random.choice(self._cluster.servers).proxy, "replies_to_drop", random.randint(5, 25))

    async def drop_all_replies(self, random):
        """For so long that a remote client gives up, and not so long that it cannot take its debit back."""
        async with self._turn[proxy := random.choice(self._cluster.servers).proxy]:
            proxy.drops_all_replies = True
            await asyncio.sleep(IMPATIENT_SECONDS * random.uniform(1.2, 2))
            proxy.drops_all_replies = False

    async def drop_database_replies(self, random):
        async with self._turn["postgres"]:
            cluster = self._cluster
            proxy = random.choice((cluster.pooler_proxy, cluster.host_proxies[cluster.postgres]))
            await _use_up(proxy, "replies_to_drop", random.randint(1, 5))

    async def deliver_late(self, random):
        proxy = random.choice(self._cluster.servers).proxy
        proxy.delay_seconds = self._seconds(random)
        await _use_up(proxy, "requests_to_delay", random.randint(5, 25))
        await proxy.drain()

    async def lock_account(self, random):
        account, seconds = self._clients.busy_account(random), self._seconds(random)
        while not await asyncio.to_thread(self._dawdle_in_a_transaction, account, seconds):  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def new_policy(self, random):
        async with self._turn["policy"]:
            await self._cluster.apply_policy(random, self._round)

    async def prune(self, random):
        """Prunes the latest accounts as if the retention were over, up to the oldest key that is in use."""
        database = internals(self._cluster.async_ledger).database
        async with self._turn["pruning"]:
            for account in list(self._record.accounts.values())[-2 * BUSY_ACCOUNTS :]:
                start, now = account.pruned_before, time.time()
                recent = (job for job in account.jobs.values() if job.ended_at > now - LONGEST_DOUBT_SECONDS)
                end = round(min([now, *(job.needed_from for job in recent)]) - 0.01, 3)
                is_being_capped = account.own_cap.value and account.own_cap.answered_at > end
                if end <= start or is_being_capped:
                    continue
                account.pruned_before = end
                async with self._turn["postgres"]:  # a former primary would give a stale copy
                    account.archive += await entries_between(self._ways, account.name, start, end)
                before = datetime.fromtimestamp(end, UTC)
                # Pruning takes old events too, which a real retention gives weeks to be sent in.
                await drain(database, "outbox", OLD_EVENTS, account=account.name, before=before)
                prune = partial(_prune_account, database, account.name, before, ENTRIES_PER_PRUNING_STEP)
                while (await until_available(prune))["busy_accounts"]:
                    pass

    def _seconds(self, random):
        return self._round.longest_seconds * random.uniform(0.2, 1) ** 2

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
