"""What is under test: two servers, a PostgreSQL and a Redis, all the harness's own.

clients ─► proxy ─► server ─┬─► proxy ─► PostgreSQL
        └► proxy ─► server ─┴─► Redis
"""

import asyncio
import subprocess
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import aiohttp

from quota_ledger import Ledger, Unavailable, parse_policy
from quota_ledger_api.embedded.postgres import PostgresServer
from quota_ledger_api.embedded.redis import RedisServer
from tests.faults.proxy import Proxy
from tests.faults.record import AppliedPolicy
from tests.support.servers import free_port, own_server
from tests.support.services import ADMIN_KEY, COMMAND, environment

START_SECONDS = 180

POLICY = """
default_plan = "tight"

[resources.tokens]

[plans.tight.budgets.tokens]
allowance = {allowance}
per = "lifetime"
overage = {overage}
concurrency = {concurrency}
caps = [{{ limit = {cap}, per = "lifetime" }}, {{ limit = {member_cap}, per = "lifetime", by = "member" }}]

[operations.lookup]
resource = "tokens"

[rate_limits.burst]
plans = ["tight"]
by = "account"
limit = 30
window = "1s"
"""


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
    def __init__(self, postgres, redis, database_proxy, ledger):
        self.postgres, self.redis, self.database_proxy, self.ledger = postgres, redis, database_proxy, ledger
        self.log = postgres.data_dir / "servers.log"
        through_proxy = f"postgresql://postgres@127.0.0.1:{database_proxy.port}/postgres"
        self.servers = [Server(self.log, database_url=through_proxy, redis_url=redis.url) for _ in range(2)]

    async def apply_policy(self, limits):
        policy, sent_at = parse_policy(POLICY.format(**limits._asdict())), time.time()
        while True:
            with suppress(Unavailable):
                await asyncio.to_thread(self.ledger.apply_policy, policy)
                return AppliedPolicy(limits, sent_at, time.time())
            await asyncio.sleep(0.1)

    async def start_servers(self):
        await asyncio.gather(*(server.start() for server in self.servers))


@asynccontextmanager
async def cluster():
    """With the database migrated, and the servers not yet started."""
    async with AsyncExitStack() as stack:
        postgres = stack.enter_context(own_server(PostgresServer))
        redis = stack.enter_context(own_server(RedisServer))
        socket = str(PostgresServer(postgres.data_dir).socket_path)
        proxy = Proxy(partial(asyncio.open_unix_connection, socket))
        await stack.enter_async_context(proxy.listening())
        ledger = stack.enter_context(Ledger(postgres.url))
        ledger.migrate()

        whole = Cluster(postgres, redis, proxy, ledger)
        for server in whole.servers:
            await stack.enter_async_context(server.proxy.listening())
            stack.callback(server.kill)
        yield whole
