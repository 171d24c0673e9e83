"""Gates on the test's database and an emptied Redis, following the test clock."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import pytest
import redis

from quota_ledger import AsyncLedger, Gate, parse_policy
from quota_ledger.client import internals

IP = "203.0.113.7"
PLANS = """
default_plan = "free"
[resources.requests]
[plans.free]
budgets.requests = { allowance = 3, per = "day" }
[plans.pro]
budgets.requests = { allowance = 1000, per = "day" }
[plans.unlimited]
budgets.requests = { allowance = "unlimited", per = "day" }
[operations.lookup]
routes = ["/lookup/*"]
resource = "requests"
[operations.ping]
routes = ["/ping"]
"""
PRICED = """
default_plan = "free"
tags = ["team", "key"]
[resources.requests]
[resources.credits]
rates.large = { input = 0.003, output = 0.015 }
rates.small = { input = 0.0002, output = 0.001 }
[plans.free]
budgets.requests = { allowance = 3, per = "day" }
budgets.credits = { allowance = 1000, per = "month", caps = [{ limit = 300, per = "day", by = "team" }] }
[plans.team]
features = ["sso"]
budgets.requests = { allowance = "unlimited" }
[addons.security]
features = ["sso"]
[gate]
free_statuses = ["4xx"]
[operations]
image = { routes = ["/image"], resource = "credits", cost = 40, also.requests = 1 }
export = { routes = ["/export"], resource = "requests", requires = "sso" }
sign-on = { routes = ["/sign-on"], requires = "sso" }
[operations.chat]
routes = ["/chat"]
resource = "credits"
cost = 100
hold = true
rate = "large"
also = { requests = 1 }
"""


def rule(name, limit, window="60s", *more):
    return "\n".join([f"[rate_limits.{name}]", f"limit = {limit}", f'window = "{window}"', *more, ""])


def emptied(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        client.flushdb()
    return redis_url


@asynccontextmanager
async def gate_maker(database_url, default_redis_url):
    """Yields `make(policy)`, which gives a gate with its `.ledger`. Each call is one more instance."""
    async with AsyncExitStack() as stack:

        async def make(policy=None, *, redis_url=default_redis_url, **options):
            ledger = await stack.enter_async_context(
                AsyncLedger(database_url, redis_url=redis_url, timeout=20)
            )
            if policy:
                await ledger.apply_policy(parse_policy(policy))
            gate = Gate(ledger, **{"clock": internals(ledger).frozen_time, **options})
            gate.ledger = ledger
            stack.push_async_callback(gate.close)
            return gate

        yield make


async def outcomes(gate, times, operation="ping", ip=IP, **request):
    return [(await gate.admit(operation, ip=ip, **request)).outcome for _ in range(times)]


def client_of(app, peer=IP):
    transport = httpx.ASGITransport(app, client=(peer, 5000), raise_app_exceptions=False)
    return httpx.AsyncClient(transport=transport, base_url="http://app.test")


def start(app, path, kind="http", **scope):
    """Calls the app as a server would. Gives its task, and the queues to and from it."""
    incoming, outgoing = asyncio.Queue(), asyncio.Queue()
    incoming.put_nowait({"type": {"http": "http.request", "websocket": "websocket.connect"}[kind]})
    scope = {"type": kind, "path": path, "query_string": b"", "headers": [], "client": (IP, 1), **scope}
    if kind == "http":
        scope.setdefault("method", "GET")
    return asyncio.create_task(app(scope, incoming.get, outgoing.put)), incoming, outgoing


async def spent(gate):
    allowance = (await gate.ledger.balance("acme", "requests")).allowance
    assert allowance.held == 0
    return allowance.used


async def recovery(gate):
    async with asyncio.timeout(30):
        while gate.stats().redis_is_down:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


@pytest.fixture
async def make_gate(database_url, redis_url, clock):
    async with gate_maker(database_url, emptied(redis_url)) as make:
        yield make
