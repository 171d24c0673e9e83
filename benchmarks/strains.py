"""One account that has grown large, and what that costs it and its neighbour. Runs on both releases.

Each function takes a migrated, empty database and a size. It gives one figure, where less is better.
"""

import asyncio
import json
import secrets
import sys
import threading
import time
from base64 import b64encode
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median
from typing import NamedTuple
from uuid import uuid4

import aiohttp
import psycopg
from rig import KEY, in_tasks, on_ledger, our_service, run_command
from sqlalchemy import NullPool, create_engine, make_url
from standardwebhooks import Webhook

from quota_ledger import AsyncLedger, BudgetExhausted, Ledger, Unavailable

POLICY = """
default_plan = "free"
retention.ledger = "35d"
[resources.credits]
[resources.tokens]
[plans.free]
budgets.credits = { allowance = 1, per = "month" }
[plans.free.budgets.tokens]
allowance = 1_000_000_000
per = "month"
caps = [{ limit = 1_000_000, per = "hour" }]
[plans.pro]
[packs.top-up]
resource = "credits"
amount = 10
"""
SECRET = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
START = datetime(2026, 6, 15, 12, tzinfo=UTC)
PATIENCE_SECONDS, PATIENCE_FOR_EXPIRY_SECONDS = 8, 60
LOCK_SECONDS, RECEIVER_SECONDS = 3, 0.1


class Figure(NamedTuple):
    value: float
    unit: str
    cut_short: bool = False
    """The true figure is larger."""

    def __str__(self):
        places = 1 if self.unit == "ms" and self.value < 100 else 0
        return f"{'over ' if self.cut_short else ''}{self.value:,.{places}f} {self.unit}"


def _waited(seconds, patience=PATIENCE_SECONDS):
    return Figure(1000 * min(seconds, patience), "ms", cut_short=seconds >= patience)


def _set_clock(url, moment):
    with psycopg.connect(url) as connection:
        connection.execute("UPDATE quota.settings SET frozen_at = %s", [moment])


def _give_grants(url, count, amount):
    def grant(ledger, number):
        expiry = datetime.now(UTC) + timedelta(days=1, hours=number)
        return ledger.grant("large", "credits", amount, key=f"grant-{number}", expires_at=expiry)

    on_ledger(url, lambda ledger: in_tasks(count, lambda number: grant(ledger, number)))


async def _longest_wait(call, until):
    """Of `call()`, which says whether it was served. It is repeated until the future `until` is done."""
    waits = []
    while not (waits and until.done()):
        started = time.perf_counter()
        while not await call():
            pass
        waits.append(time.perf_counter() - started)
        await asyncio.wait([until], timeout=0.01)
    return _waited(max(waits))


async def _charge(ledger, account, resource="tokens", key=None):
    with suppress(Unavailable):
        return await ledger.charge(account, resource, 1, key=key or str(uuid4()))


def refused_debit(url, grants):
    _give_grants(url, grants, 10)
    with Ledger(url, timeout=60) as ledger:

        def refusal():
            started = time.perf_counter()
            with suppress(BudgetExhausted):
                ledger.charge("large", "credits", 10 * grants + 2, key="too-much")
                sys.exit("The debit was not refused.")
            return time.perf_counter() - started

        return _waited(median(refusal() for _ in range(3)))


def beside_debits(url, grants):
    async def run():
        async with AsyncLedger(url) as ledger:
            await asyncio.gather(_charge(ledger, "large", "credits"), _charge(ledger, "neighbour"))
            debits = asyncio.gather(*(_charge(ledger, "large", "credits") for _ in range(64)))
            return await _longest_wait(lambda: _charge(ledger, "neighbour"), debits)

    _give_grants(url, grants, 1000)
    return asyncio.run(run())


def balance_size(url, spent_grants):
    _give_grants(url, spent_grants, 10)
    with Ledger(url, timeout=60) as ledger:
        ledger.charge("large", "credits", 10 * spent_grants + 1, key="all")
        return Figure(len(ledger.balance("large", "credits").model_dump_json()), "bytes")


def counter_rows(url, days):
    """Two hours of each day see a call, and `prune` runs at the end."""
    with Ledger(url, timeout=60) as ledger, psycopg.connect(url, autocommit=True) as connection:
        for hours in range(0, 24 * days, 12):
            connection.execute("UPDATE quota.settings SET frozen_at = %s", [START + timedelta(hours=hours)])
            ledger.charge("large", "tokens", 1, key=str(hours))
        run_command(url, "prune")
        return Figure(connection.execute("SELECT count(*) FROM quota.counters").fetchone()[0], "rows")


def expiring_holds(url, holds):
    """Until the account's next charge is served, trying again after each 503."""

    async def run():
        async with AsyncLedger(url) as ledger:
            started = time.perf_counter()
            while time.perf_counter() < started + PATIENCE_FOR_EXPIRY_SECONDS:
                if await _charge(ledger, "large", key="next"):
                    break
            return _waited(time.perf_counter() - started, PATIENCE_FOR_EXPIRY_SECONDS)

    _set_clock(url, START)
    on_ledger(
        url, lambda ledger: in_tasks(holds, lambda n: ledger.reserve("large", "tokens", 1, key=f"hold-{n}"))
    )
    _set_clock(url, START + timedelta(minutes=10))
    return asyncio.run(run())


def _purchase(account):
    now, id = datetime.now(UTC), str(uuid4())
    data = {"account": account, "pack": "top-up", "payment": id}
    body = json.dumps({"type": "pack.purchased", "timestamp": now.isoformat(), "data": data})
    signature = Webhook(SECRET).sign(id, now, body)
    headers = {
        "webhook-id": id,
        "webhook-timestamp": f"{int(now.timestamp())}",
        "webhook-signature": signature,
    }
    return {"url": "/v1/webhooks/standard", "data": body, "headers": headers}


def behind_webhooks(url, webhooks):
    """The neighbour sends a webhook of its own, then a charge, while another's transaction holds the lock."""

    async def run(address, unlock):
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(address, connector=connector) as session:

            async def post(**request):
                async with session.post(**request) as reply:
                    return reply.ok

            async def neighbour():
                headers = {"Authorization": f"Bearer {KEY}", "Idempotency-Key": str(uuid4())}
                body = {"resource": "tokens", "amount": 1}
                return await post(**_purchase("neighbour")) and await post(
                    url="/v1/accounts/neighbour/charges", json=body, headers=headers
                )

            if not await neighbour():
                sys.exit("The neighbour was not served even alone.")
            deliveries = asyncio.gather(*(post(**_purchase("large")) for _ in range(webhooks)))
            asyncio.get_running_loop().call_later(LOCK_SECONDS, unlock)
            wait = await _longest_wait(neighbour, asyncio.create_task(asyncio.sleep(LOCK_SECONDS)))
            await deliveries
            return wait

    engine = create_engine(make_url(url).set(drivername="postgresql+psycopg"), poolclass=NullPool)
    with (
        our_service(url, standard_webhook_secret=SECRET) as (address, _),
        Ledger(url) as ledger,
        engine.connect() as connection,
    ):
        ledger.charge("large", "tokens", 1, key="opens")
        ledger.charge("large", "tokens", 1, key="locks", connection=connection)
        return asyncio.run(run(address, connection.rollback))


@contextmanager
def _receiver(seconds_for_the_large):
    """Yields its URL, and an event that is set when the neighbour's message arrives."""
    arrived, closing = threading.Event(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if message["data"]["account"] == "neighbour":
                arrived.set()
            else:
                closing.wait(seconds_for_the_large)
            with suppress(ConnectionError):
                self.send_response(204)
                self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", arrived
        finally:
            closing.set()
            server.shutdown()


def behind_events(url, events, seconds_each=RECEIVER_SECONDS):
    """From the neighbour's change of plan until its event arrives."""
    with (
        _receiver(seconds_each) as (receiver, arrived),
        our_service(url, events_url=receiver, events_secret=SECRET) as (_, process),
        Ledger(url) as ledger,
    ):
        for number in range(events):
            ledger.set_account("large", plan="free" if number % 2 else "pro")
        time.sleep(1)  # so that the sender is busy with them
        ledger.set_account("neighbour", plan="pro")
        started = time.perf_counter()
        arrived.wait(PATIENCE_SECONDS)
        process.kill()
        return _waited(time.perf_counter() - started)


def behind_hanging_events(url, events):
    return behind_events(url, events, seconds_each=None)
