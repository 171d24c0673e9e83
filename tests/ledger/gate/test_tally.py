import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from quota_ledger.client import internals
from quota_ledger.errors import Unavailable
from quota_ledger.gate.records import tally
from quota_ledger.gate.records import traffic as queries
from quota_ledger.gate.records.tally import Tally

NOON = datetime(2026, 6, 15, 12, tzinfo=UTC)
MINUTE, HOUR, MONTH = timedelta(minutes=1), timedelta(hours=1), timedelta(days=30)


def ms(moment):
    return int(moment.timestamp() * 1000)


class Watched:
    """The real database, which counts its statements and can lose their replies."""

    def __init__(self, database):
        self._database, self.statements, self.loses_replies = database, 0, False

    async def run(self, query):
        self.statements += 1
        answer = await self._database.run(query)
        if self.loses_replies:
            raise Unavailable("The reply was lost.")
        return answer


@pytest.fixture
def database(async_ledger, clock):
    return Watched(internals(async_ledger).database)


@pytest.fixture
async def counter(database):
    counter = Tally(database, lambda: MONTH)
    yield counter
    await counter.close()


async def totals(database):
    found = await database.run(queries.totals(NOON - 2 * MONTH, NOON + HOUR, 5 * MINUTE))
    return {(total.at, total.plan): (total.requests, total.refused) for total in found}


async def busiest(database, top=10):
    found = await database.run(queries.busiest_addresses(NOON - 2 * MONTH, NOON + HOUR, top))
    return [(each.address, each.requests, each.refused) for each in found]


async def test_requests_are_counted_by_plan_and_five_minutes_in_one_statement(counter, database):
    for _ in range(1000):
        counter.count("free", "203.0.113.1", False, ms(NOON))
    counter.count("free", "203.0.113.1", True, ms(NOON + 5 * MINUTE) - 1)
    counter.count("free", "203.0.113.2", False, ms(NOON + 5 * MINUTE))
    counter.count(None, None, True, ms(NOON))
    assert database.statements == 0

    await counter.flush()

    assert database.statements == 1
    assert await totals(database) == {
        (NOON, "free"): (1001, 1),
        (NOON + 5 * MINUTE, "free"): (1, 0),
        (NOON, None): (1, 1),
    }
    assert await busiest(database) == [("203.0.113.1", 1001, 1), ("203.0.113.2", 1, 0)]


async def test_counts_are_written_unasked(counter, database, monkeypatch):
    monkeypatch.setattr(tally, "FLUSH_SECONDS", 0.01)
    counter.count("pro", None, False, ms(NOON))

    async with asyncio.timeout(20):
        while not (found := await totals(database)):  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    assert found == {(NOON, "pro"): (1, 0)}


async def test_processes_add_up(database):
    processes = [Tally(database, lambda: MONTH) for _ in range(4)]
    for process in processes:
        process.count("free", "203.0.113.1", False, ms(NOON))

    await asyncio.gather(*(process.close() for process in processes))

    assert await totals(database) == {(NOON, "free"): (4, 0)}


async def test_a_batch_whose_reply_was_lost_is_added_once(counter, database):
    counter.count("free", "203.0.113.1", False, ms(NOON))
    database.loses_replies = True
    await counter.flush()
    counter.count("free", "203.0.113.1", False, ms(NOON))
    await counter.flush()
    database.loses_replies = False

    await counter.flush()

    assert await totals(database) == {(NOON, "free"): (2, 0)}
    assert await busiest(database) == [("203.0.113.1", 2, 0)]


async def test_a_flood_of_addresses_takes_bounded_space_and_hides_no_busy_one(counter, database, clock):
    for number in range(50_000):
        counter.count("anonymous", f"2001:db8:{number:x}::/64", False, ms(NOON))
        if number % 100 == 0:
            counter.count("anonymous", "203.0.113.1", True, ms(NOON))

    await counter.flush()

    assert await totals(database) == {(NOON, "anonymous"): (50_500, 500)}
    assert len(await busiest(database, top=60_000)) <= tally.MAX_ADDRESSES
    clock.advance(hours=1)
    await database.run(queries.prune(MONTH))
    kept = await busiest(database, top=60_000)
    assert (len(kept), kept[0]) == (100, ("203.0.113.1", 500, 500))


async def test_whoever_writes_prunes_what_is_past_its_retention(database, monkeypatch):
    monkeypatch.setattr(tally, "PRUNE_SECONDS", 0)
    counter = Tally(database, lambda: MONTH)
    counter.count("free", "203.0.113.1", False, ms(NOON - MONTH - 2 * HOUR))
    counter.count("free", "203.0.113.2", False, ms(NOON - MONTH))

    await counter.close()

    assert await totals(database) == {(NOON - MONTH, "free"): (1, 0)}
    assert await busiest(database) == [("203.0.113.2", 1, 0)]
