"""Overdue holds come back, with or without the sweeper."""

import asyncio

from sqlalchemy import create_engine

from quota_ledger import AsyncLedger
from quota_ledger.db.urls import sqlalchemy_url


async def abandon(ledger, accounts, each):
    await asyncio.gather(
        *(ledger.reserve(account, "tokens", 0, key=str(n)) for account in accounts for n in range(each))
    )


def states(sql):
    rows = sql("SELECT state::text, count(*) FROM quota.reservations GROUP BY 1")
    return {row["state"]: row["count"] for row in rows}


async def test_sweepers_running_together_expire_each_hold_once(books, async_ledger, clock, sql, database_url):
    await abandon(async_ledger, [f"account-{n}" for n in range(20)], each=5)
    books.reserve("account-0", "tokens", 1, key="not due", hold_seconds=301)
    clock.advance(minutes=5)

    async def sweeper():
        async with AsyncLedger(database_url, timeout=30) as own:
            await own.sweep()

    await asyncio.gather(*(sweeper() for _ in range(4)))

    assert states(sql) == {"expired": 100, "held": 1}
    assert sql("SELECT count(*) FROM quota.entries WHERE kind = 'expire'") == [{"count": 100}]


async def test_a_call_works_off_a_backlog_of_any_length(books, async_ledger, terms, clock, sql):
    terms(concurrency=250)
    await abandon(async_ledger, ["acme"], each=250)
    clock.advance(minutes=5)

    await async_ledger.reserve("acme", "tokens", 100, key="next")

    assert states(sql) == {"expired": 250, "held": 1}


async def test_the_sweeper_passes_over_a_locked_account(books, async_ledger, clock, sql, database_url):
    await abandon(async_ledger, ["locked", "other"], each=1)
    engine = create_engine(sqlalchemy_url(database_url))
    with engine.begin() as slow:
        books.charge("locked", "tokens", 0, key="slow", connection=slow)
        clock.advance(minutes=5)

        assert await async_ledger.sweep() == 1
    engine.dispose()

    assert await async_ledger.sweep() == 1
    assert states(sql) == {"expired": 2, "committed": 1}


def test_a_hold_that_is_shortened_expires_at_its_new_time(books, clock, available):
    books.reserve("acme", "tokens", 60, key="job", hold_seconds=3600)
    books.extend("acme", "job", 5)

    clock.advance(seconds=5)

    assert available() == 100
