"""What is under test. All of it is the harness's own.

clients ─► proxy ─► server 0 ─► a proxy for each host in its URL ─┬─► PostgreSQL ─► standby
        └► proxy ─► server 1 ─► PgBouncer ─► proxy ───────────────┘

Both servers also reach one Redis, and one receiver of events.
"""

import asyncio
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import aiohttp
from aiohttp import web

from benchmarks.releases import previous_release
from quota_ledger import AsyncLedger, Ledger, Unavailable, parse_policy
from quota_ledger_api.embedded.postgres import PostgresServer
from quota_ledger_api.embedded.redis import RedisServer
from tests.faults.policies import draw_policy, first_release_policy
from tests.faults.proxy import Proxy
from tests.faults.record import AppliedPolicy
from tests.faults.sabotage import sabotage_database, server_command
from tests.support.poolers import pgbouncer
from tests.support.servers import free_port, own_server
from tests.support.services import ADMIN_KEY, environment
from tests.support.standbys import with_standby
from tests.support.webhooks import STANDARD_SECRET

START_SECONDS = 300


class Server:
    """One `quota-ledger serve`, which comes back on the same port."""

    def __init__(self, command, log, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.proxy = Proxy(partial(asyncio.open_connection, "127.0.0.1", self.port))
        self.old_release = None
        self._command, self._log, self._settings = command, log, settings
        self._process = None

    @property
    def url_for_clients(self):
        """Through the proxy only while it has harm to do: relaying costs as much as serving."""
        return self.proxy.url if self.proxy.is_armed else self.url

    async def start(self):
        """Like a supervisor, tries again if it exits, as it does when it starts with PostgreSQL down."""
        async with asyncio.timeout(START_SECONDS), aiohttp.ClientSession() as session:
            while True:
                if self._process is None or self._process.poll() is not None:
                    self._launch()
                with suppress(aiohttp.ClientError):
                    async with session.get(f"{self.url}/readyz") as answer:
                        if answer.ok:
                            return
                await asyncio.sleep(0.1)

    async def stop(self):
        self._process.terminate()
        await asyncio.to_thread(self._process.wait, START_SECONDS)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _launch(self):
        variables = environment(admin_key=ADMIN_KEY, instances=2, **self._settings)
        if self.old_release:  # which does not notice PgBouncer
            variables |= {"QUOTA_LEDGER_PREPARED_STATEMENTS": "false", **self.old_release.variables}
        with self._log.open("a") as log:
            command = [*self._command, "serve", "--port", str(self.port)]
            self._process = subprocess.Popen(command, env=variables, stdout=log, stderr=log)


class Cluster:
    def __init__(self, postgres, pair, redis):
        self.pair, self.redis, self._first_postgres = pair, redis, postgres
        self.log = postgres.data_dir / "servers.log"
        hosts = (pair.primary, pair.standby) if pair else (postgres,)
        self.host_proxies = {host: Proxy(partial(_connect, host)) for host in hosts}
        self.pooler_proxy = Proxy(lambda: _connect(self.postgres))
        self.pooler = None
        url = pair.url if pair else postgres.url
        self.ledger, self.async_ledger = Ledger(url), AsyncLedger(url)
        self.servers = []
        self.policies = []
        self.events = {}

    @property
    def postgres(self):
        return self.pair.primary if self.pair else self._first_postgres

    async def apply_policy(self, random, round):
        (text, limits, prices), sent_at = draw_policy(random, round), time.time()
        await until_available(partial(self.async_ledger.apply_policy, parse_policy(text)))
        self.policies.append(AppliedPolicy(limits, prices, sent_at, time.time()))

    async def migrate(self):
        await until_available(partial(asyncio.to_thread, self.ledger.migrate))

    def install(self, release, random, round):
        """Has the previous release make the schema and apply a policy, and the servers run it."""
        text, limits = first_release_policy(random, round)
        instance = "tests.release.upgrade.old_instance:instance"
        with release.interpreter() as call:
            call(f"{instance}.open", self.postgres.url, self.redis.url)
            call(f"{instance}.migrate")
            call(f"{instance}.apply_policy", text)
            call(f"{instance}.close")
        self.policies.append(AppliedPolicy(limits, {}, 0, 0))
        for server in self.servers:
            server.old_release = release


def _connect(postgres):
    return asyncio.open_unix_connection(str(PostgresServer(postgres.data_dir).socket_path))


async def _supervise(pooler):
    """Version 1.18 has several ways to crash on a cancel request."""
    while True:
        await asyncio.sleep(0.2)
        if pooler.has_failed:
            print("PgBouncer crashed by itself, and is started again.", file=sys.stderr)
            pooler.start()


async def until_available(work):
    async with asyncio.timeout(START_SECONDS):
        while True:
            with suppress(Unavailable):
                return await work()
            await asyncio.sleep(0.1)


@asynccontextmanager
async def receiver(events):
    """Yields the URL of a server that keeps each event under its id."""

    async def keep(request):
        with suppress(ConnectionError):  # its sender was killed
            events[request.headers["webhook-id"]] = await request.json()
        return web.Response()

    runner, port = web.ServerRunner(web.Server(keep)), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def cluster(round, random):
    """Yields it once it serves."""
    async with AsyncExitStack() as stack:
        postgres = stack.enter_context(own_server(PostgresServer))
        pair = stack.enter_context(with_standby(postgres)) if round.has_standby else None
        whole = Cluster(postgres, pair, stack.enter_context(own_server(RedisServer)))
        stack.enter_context(whole.ledger)
        await stack.enter_async_context(whole.async_ledger)
        for proxy in (whole.pooler_proxy, *whole.host_proxies.values()):
            await stack.enter_async_context(proxy.listening())
        whole.pooler = stack.enter_context(
            pgbouncer(postgres, host="127.0.0.1", port=whole.pooler_proxy.port, pool_size=8)
        )
        stack.callback(asyncio.create_task(_supervise(whole.pooler)).cancel)
        release = stack.enter_context(previous_release()) if round.is_upgrade else None

        hosts = ",".join(f"127.0.0.1:{proxy.port}" for proxy in whole.host_proxies.values())
        settings = {
            "redis_url": whole.redis.url,
            "events_url": await stack.enter_async_context(receiver(whole.events)),
            "events_secret": STANDARD_SECRET,
            "standard_webhook_secret": STANDARD_SECRET,
        }
        for url in (f"postgresql://postgres@{hosts}/postgres", whole.pooler.url):
            server = Server(server_command(round.sabotage), whole.log, database_url=url, **settings)
            whole.servers.append(server)
            await stack.enter_async_context(server.proxy.listening())
            stack.callback(server.kill)

        if release:
            whole.install(release, random, round)
        else:
            await whole.migrate()
            await whole.apply_policy(random, round)
            sabotage_database(postgres.url, round.sabotage)
        await asyncio.gather(*(server.start() for server in whole.servers))
        yield whole
