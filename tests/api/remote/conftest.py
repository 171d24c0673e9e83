"""A real service for the remote ledgers, and a proxy that loses, keeps or replaces its replies."""

import asyncio

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import RawTestServer

from quota_ledger import (
    AsyncRemoteLedger,
    RemoteLedger,
)
from tests.support.services import ADMIN_KEY, AS_ADMIN
from tests.support.threaded import serving_on_a_thread

POLICY = """
default_plan = "free"
tags = ["team"]
resources.tokens.rates."a/b:c" = { input = 2 }
resources.projects.stock = true
plans.free.budgets.tokens = { allowance = 900, per = "day" }
plans.free.budgets.projects = { allowance = 1 }
"""


@pytest.fixture(scope="module")
def url(postgres_url, admin):
    with serving_on_a_thread(postgres_url) as url:
        yield url


@pytest.fixture(autouse=True)
def _policy(use_policy, clock):
    use_policy(POLICY)


@pytest.fixture
def remote(url):
    with RemoteLedger(url, api_key=ADMIN_KEY, timeout=90) as remote:
        yield remote


@pytest.fixture
def spent(ledger):
    return lambda: 900 - ledger.balance("acme", "tokens").available


class Proxy:
    """Forwards batches. Each of `replies` is "pass", "drop", or the arguments of one to send instead."""

    def __init__(self, session, url):
        self._session, self._url = session, url
        self.batches, self.replies = [], iter([])
        self.arrived, self.may_forward = asyncio.Event(), asyncio.Event()
        self.may_forward.set()

    def client(self, **options):
        return AsyncRemoteLedger(self.address, api_key=ADMIN_KEY, **{"timeout": 90} | options)

    async def forward(self, request):
        self.batches.append((await request.json())["calls"])
        reply = next(self.replies, "pass")
        self.arrived.set()
        await self.may_forward.wait()
        async with self._session.post(self._url + request.path, data=await request.read()) as real:
            body = await real.read()
        if reply == "drop":
            request.transport.close()
        return web.Response(**reply if isinstance(reply, dict) else {"status": real.status, "body": body})


@pytest.fixture
async def proxy(url):
    async with ClientSession(headers=AS_ADMIN) as session:
        proxy = Proxy(session, url)
        async with RawTestServer(proxy.forward) as server:
            proxy.address = str(server.make_url(""))
            yield proxy
            proxy.may_forward.set()
