"""What is under test: two servers, a PostgreSQL and a Redis, all the harness's own.

clients ─► proxy ─► server ─┬─► proxy ─► PostgreSQL ─► standby, in a round with failovers
        └► proxy ─► server ─┴─► Redis, and the receiver of events
"""

import asyncio
import subprocess
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import aiohttp
from aiohttp import web

from quota_ledger import Ledger, Unavailable, parse_policy
from quota_ledger_api.embedded.postgres import PostgresServer
from quota_ledger_api.embedded.redis import RedisServer
from tests.faults.policies import draw_policy
from tests.faults.proxy import Proxy
from tests.faults.record import AppliedPolicy
from tests.support.servers import free_port, own_server
from tests.support.services import ADMIN_KEY, COMMAND, environment
from tests.support.standbys import with_standby
from tests.support.webhooks import STANDARD_SECRET

START_SECONDS = 180


class Server:
    """One `quota-ledger serve`, which comes back on the same port."""

    def __init__(self, log, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.proxy = Proxy(partial(asyncio.open_connection, "127.0.0.1", self.port))
        self._log, self._settings = log, settings
        self._process = None

    @property
    def url_for_clients(self):
        """Through the proxy only while it has harm to do: relaying costs as much as serving."""
        armed = self.proxy.replies_to_drop or self.proxy.requests_to_delay
        return f"http://127.0.0.1:{self.proxy.port}" if armed else self.url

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

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _launch(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                [*COMMAND, "serve", "--port", str(self.port)],
                env=environment(admin_key=ADMIN_KEY, instances=2, **self._settings),
                stdout=log,
                stderr=log,
            )


class Cluster:
    def __init__(self, postgres, pair, redis):
        self.pair, self.redis, self._first_postgres = pair, redis, postgres
        self.log = postgres.data_dir / "servers.log"
        self.database_proxy = Proxy(self._connect_to_the_primary)
        self.ledger = Ledger(pair.url if pair else postgres.url)
        self.servers = []

    @property
    def postgres(self):
        return self.pair.primary if self.pair else self._first_postgres

    async def apply_policy(self, random):
        (text, limits, prices), sent_at = draw_policy(random), time.time()
        while True:
            with suppress(Unavailable):
                await asyncio.to_thread(self.ledger.apply_policy, parse_policy(text))
                return AppliedPolicy(limits, prices, sent_at, time.time())
            await asyncio.sleep(0.1)

    async def start_servers(self):
        await asyncio.gather(*(server.start() for server in self.servers))

    def _connect_to_the_primary(self):
        return asyncio.open_unix_connection(str(PostgresServer(self.postgres.data_dir).socket_path))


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
async def cluster(events, *, has_standby):
    """With the database migrated, and the servers not yet started."""
    async with AsyncExitStack() as stack:
        postgres = stack.enter_context(own_server(PostgresServer))
        pair = stack.enter_context(with_standby(postgres)) if has_standby else None
        whole = Cluster(postgres, pair, stack.enter_context(own_server(RedisServer)))
        await stack.enter_async_context(whole.database_proxy.listening())
        stack.enter_context(whole.ledger).migrate()
        settings = {
            "database_url": f"postgresql://postgres@127.0.0.1:{whole.database_proxy.port}/postgres",
            "redis_url": whole.redis.url,
            "events_url": await stack.enter_async_context(receiver(events)),
            "events_secret": STANDARD_SECRET,
        }
        for _ in range(2):
            whole.servers.append(server := Server(whole.log, **settings))
            await stack.enter_async_context(server.proxy.listening())
            stack.callback(server.kill)
        yield whole
