"""One round: traffic under faults, then the books, then the verdict."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from random import Random

from quota_ledger.client import internals
from tests.faults.books import drain, read_books
from tests.faults.checker import check
from tests.faults.clients import SHORT_HOLD_SECONDS, Clients
from tests.faults.cluster import cluster
from tests.faults.faults import KINDS, WITH_A_STANDBY, Faults
from tests.faults.record import NEVER, Books, Record, Violation
from tests.faults.ways import ways_to


@dataclass(frozen=True)
class Round:
    calls: int
    faults: int
    seed: int
    clients: int = 64
    scale: int = 1  # each account has this many times the jobs and the limits
    kinds: tuple[str, ...] = KINDS
    longest_seconds: float = 6.0  # past the servers' timeout of 4
    is_upgrade: bool = False  # it starts on the previous release
    sabotage: tuple[str, ...] = ()

    @property
    def has_standby(self):
        return bool(WITH_A_STANDBY & {*self.kinds})


@dataclass
class Outcome:
    record: Record
    books: dict[str, Books]
    violations: list[Violation]
    audit_differences: list
    servers_log: str


async def run(round, record):
    """The `record` can be watched as it fills."""
    async with staged(round) as play:
        return await play(record)


@asynccontextmanager
async def staged(round):
    """Yields a function that plays the round. Each time it has new accounts, on the same servers."""
    seeds = (f"{round.seed}.{number}" for number in count())
    async with cluster(round, Random(round.seed)) as under_test:
        yield lambda record=None: _play(round, under_test, record or Record(), next(seeds))


async def _play(round, under_test, record, seed):
    record.policies, record.events = under_test.policies, under_test.events
    database = internals(under_test.async_ledger).database
    async with ways_to(under_test.servers, record, round) as ways:
        clients = Clients(ways, record, round, seed)
        faults = Faults(under_test, clients, ways, record, round)
        async with asyncio.TaskGroup() as working:
            for _ in range(round.clients):
                working.create_task(clients.work())
            upgrading = [faults.upgrade()] if round.is_upgrade else []
            await asyncio.gather(_inflict(round, faults, record, Random(seed)), *upgrading)
            await record.reach(round.calls)
            clients.stopping = True

        # The last abandoned holds fall due, and the last months end.
        ends = [account.month_ends_at for account in record.accounts.values()]
        await asyncio.sleep(max(SHORT_HOLD_SECONDS, *(end - time.time() for end in ends if end != NEVER), 0))
        await drain(database, "webhook_events")
        books = await read_books(ways, record.accounts, has_stock=not round.is_upgrade)
    await drain(database, "outbox")
    audit = await under_test.async_ledger.audit()
    differences = [*audit.differences, *audit.skipped]
    return Outcome(record, books, check(record, books), differences, under_test.log.read_text())


async def _inflict(round, faults, record, random):
    """Deals the kinds like cards, so that each comes equally often, at random points of the traffic."""
    deck = []
    async with asyncio.TaskGroup() as under_way:
        for number in range(round.faults):
            deck = deck or random.sample(round.kinds, len(round.kinds))
            await record.reach(round.calls * (number + random.uniform(0.1, 1)) / round.faults)
            under_way.create_task(faults.inflict(deck.pop(), Random(random.random())))
