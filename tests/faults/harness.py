"""One round: traffic under faults, then the books, then the verdict."""

import asyncio
import time
from dataclasses import dataclass
from random import Random

import aiohttp
import psycopg

from tests.faults.checker import check
from tests.faults.clients import GIVE_UP_SECONDS, SHORT_HOLD_SECONDS, Clients
from tests.faults.cluster import cluster
from tests.faults.faults import KINDS, Faults
from tests.faults.record import NEVER, Books, Record, Violation
from tests.faults.sabotage import sabotage
from tests.support.ledgers import differences
from tests.support.services import AS_ADMIN

ATTEMPT_SECONDS = 10


@dataclass(frozen=True)
class Round:
    calls: int
    faults: int
    seed: int
    clients: int = 128
    kinds: tuple[str, ...] = KINDS
    longest_seconds: float = 6.0  # past the servers' timeout of 4
    sabotage: tuple[str, ...] = ()


@dataclass
class Outcome:
    record: Record
    books: dict[str, Books]
    violations: list[Violation]
    audit_differences: list
    servers_log: str
    traffic_seconds: float


async def run(round, record=None):
    """Pass a `record` to watch it fill."""
    record = record or Record()
    async with (
        cluster(record.events, has_standby="failover" in round.kinds) as under_test,
        _session() as session,
    ):
        record.policies.append(await under_test.apply_policy(Random(round.seed)))
        for name in round.sabotage:
            sabotage(under_test.postgres.url, name)
        await under_test.start_servers()

        started = time.monotonic()
        clients = Clients(session, under_test.servers, record, round.seed)
        async with asyncio.TaskGroup() as working:
            for _ in range(round.clients):
                working.create_task(clients.work())
            await _inflict(round, Faults(under_test, clients, record, round.longest_seconds), record)
            await record.reach(round.calls)
            clients.stopping = True
        seconds = time.monotonic() - started

        # The last abandoned holds fall due, and the last months end.
        ends = [account.month_ends_at for account in record.accounts.values()]
        await asyncio.sleep(max(SHORT_HOLD_SECONDS, *(end - time.time() for end in ends if end != NEVER), 0))
        books = await _read_books(session, under_test.servers, record.accounts)
        await _wait_for_the_events(under_test.postgres.url)
        audited, log = differences(under_test.postgres.url), under_test.log.read_text()
    return Outcome(record, books, check(record, books), audited, log, seconds)


def _session():
    return aiohttp.ClientSession(
        headers={**AS_ADMIN, "Content-Type": "application/json"},
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=ATTEMPT_SECONDS),
    )


async def _inflict(round, faults, record):
    """Deals the kinds like cards, so that each comes equally often, at random points of the traffic."""
    random = Random(round.seed)
    deck = []
    async with asyncio.TaskGroup() as under_way:
        for number in range(round.faults):
            deck = deck or random.sample(round.kinds, len(round.kinds))
            await record.reach(round.calls * (number + random.uniform(0.1, 1)) / round.faults)
            under_way.create_task(faults.inflict(deck.pop(), Random(random.random())))


async def _wait_for_the_events(database_url):
    """A server that was killed leaves leases of a minute, which this cuts short."""
    hurry = "UPDATE quota.outbox SET due_at = now() WHERE state = 'waiting'"
    async with (
        asyncio.timeout(GIVE_UP_SECONDS),
        await psycopg.AsyncConnection.connect(database_url, autocommit=True) as connection,
    ):
        while (await connection.execute(hurry)).rowcount:  # noqa: ASYNC110
            await asyncio.sleep(0.25)


async def _read_books(session, servers, accounts):
    async def get(url, **query):
        async with asyncio.timeout(GIVE_UP_SECONDS):
            while True:
                async with session.get(url, params=query, timeout=aiohttp.ClientTimeout()) as response:
                    if response.status != 503:
                        return await response.json()
                await asyncio.sleep(0.5)

    async def every_item(url, **query):
        items = []
        while (page := await get(url, limit=1000, **query)).get("code") != "unknown_account":
            items += page["items"]
            if (cursor := page["next_cursor"]) is None:
                break
            query["cursor"] = cursor
        return items

    async def read_from(server):
        while unread:
            url = f"{server.url}/v1/accounts/{(account := unread.pop())}"
            books[account] = Books(
                await every_item(f"{url}/entries"),
                await get(f"{url}/balances/tokens"),
                await every_item(f"{url}/reservations", state="held"),
                await every_item(f"{url}/items/projects"),
            )

    books, unread = {}, sorted(accounts)
    await asyncio.gather(*map(read_from, servers))
    return books
