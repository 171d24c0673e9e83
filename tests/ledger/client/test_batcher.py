"""Concurrent calls share statements, and one call's trouble stays its own."""

import asyncio
import random
from contextlib import ExitStack, contextmanager

import pytest
from sqlalchemy import text

from quota_ledger import AmountTooLarge, AsyncLedger, Reservation, Unavailable
from quota_ledger.client import batcher, internals


async def outcomes(*calls):
    return await asyncio.gather(*calls, return_exceptions=True)


async def test_concurrent_calls_go_in_a_few_statements_and_keep_their_order(async_ledger):
    sizes = []
    internals(async_ledger).batcher.on_batch = sizes.append

    answers = await outcomes(*(async_ledger.charge("acme", "tokens", 1, key=str(n)) for n in range(100)))

    assert [answer.available for answer in answers] == list(range(99, -1, -1))
    assert sum(sizes) == 100
    assert len(sizes) <= 4


async def test_a_call_that_breaks_its_statement_fails_alone(async_ledger, sql):
    await async_ledger.set_account("full", overrides={"tokens": {"allowance": "unlimited"}})
    await async_ledger.charge("full", "tokens", 1, key="first")
    sql("UPDATE quota.counters SET used = 9223372036854775000 WHERE kind = 'allowance'")
    calls = [("acme", 1), ("full", 1), ("full", 10**6), ("full", 1), ("zenith", 1)]

    answers = await outcomes(
        *(
            async_ledger.charge(account, "tokens", amount, key=str(n))
            for n, (account, amount) in enumerate(calls)
        )
    )

    assert list(map(type, answers)) == [Reservation, Reservation, AmountTooLarge, Reservation, Reservation]


async def test_more_locked_accounts_than_connections_stall_no_other(ledger, async_ledger, engine):
    locked = [f"locked-{n}" for n in range(15)]
    with ExitStack() as slow:
        for account in locked:
            ledger.charge(account, "tokens", 1, key="slow", connection=slow.enter_context(engine.begin()))
        waiting = asyncio.gather(
            *(async_ledger.charge(account, "tokens", 1, key="next") for account in locked)
        )

        for n in range(50):
            await async_ledger.charge("acme", "tokens", 1, key=str(n))

        assert (await async_ledger.balance("acme", "tokens")).available == 50
        assert not waiting.done()
    assert [answer.available for answer in await waiting] == [98] * 15


async def test_a_call_on_a_locked_account_gives_up_and_can_be_retried(ledger, engine, database_url):
    async with AsyncLedger(database_url, timeout=1) as impatient:
        with engine.begin() as slow:
            ledger.charge("acme", "tokens", 1, key="slow", connection=slow)
            with pytest.raises(Unavailable):
                await impatient.charge("acme", "tokens", 10, key="job")

    assert ledger.charge("acme", "tokens", 10, key="job").available == 89


async def test_cancelling_one_caller_does_not_cancel_its_batch(async_ledger):
    await async_ledger.set_account("acme")
    first, second = (asyncio.create_task(async_ledger.charge("acme", "tokens", 10, key=key)) for key in "ab")
    for _ in range(2):  # both are queued, then taken
        await asyncio.sleep(0)

    first.cancel()

    assert (await second).available == 80


async def test_callers_that_have_gone_do_not_put_an_account_in_a_batch_twice(async_ledger):
    await async_ledger.reserve("acme", "tokens", 50, key="job")
    all_but_two_places = range(batcher.MIN_SPLIT - 2)
    others = [async_ledger.charge("zenith", "tokens", 1, key=str(n)) for n in all_but_two_places]
    own = [
        async_ledger.extend("acme", "job", hold_seconds=60),
        async_ledger.charge("acme", "tokens", 1, key="gone"),
        async_ledger.commit("acme", "job", 30),
    ]
    *_, gone, _ = tasks = [asyncio.create_task(call) for call in others + own]
    await asyncio.sleep(0)  # all are queued

    gone.cancel()
    await outcomes(*tasks)

    assert (await async_ledger.get_reservation("acme", "job")).state == "committed"
    assert (await async_ledger.balance("acme", "tokens")).available == 70
    assert (await async_ledger.audit()).ok


async def test_calls_past_the_queues_bound_are_refused_at_once_and_only_for_their_account(
    async_ledger, monkeypatch
):
    monkeypatch.setattr(batcher, "MAX_QUEUED_PER_ACCOUNT", 10)
    flood = [async_ledger.charge("acme", "tokens", 1, key=str(n)) for n in range(12)]

    answers = await outcomes(*flood, async_ledger.charge("zenith", "tokens", 1, key="calm"))

    assert list(map(type, answers)) == [Reservation] * 10 + [Unavailable] * 2 + [Reservation]


@pytest.fixture
async def stuck(async_ledger, engine):
    """In its block, calls on the account `heavy` take long, as those of a very large one do."""
    await async_ledger.charge("heavy", "tokens", 1, key="first")

    @contextmanager
    def for_a_while():
        with engine.begin() as other:
            other.execute(text("SELECT FROM quota.counters WHERE account = 'heavy' FOR UPDATE"))
            yield

    return for_a_while


async def test_a_statement_that_takes_long_is_overtaken_and_its_account_stays_in_order(async_ledger, stuck):
    with stuck():
        first = asyncio.create_task(async_ledger.charge("heavy", "tokens", 1, key="a"))
        await asyncio.sleep(0.01)
        second = asyncio.create_task(async_ledger.charge("heavy", "tokens", 1, key="b"))

        assert (await asyncio.wait_for(async_ledger.charge("acme", "tokens", 1, key="a"), 5)).available == 99
        assert not first.done()
    assert [(await first).available, (await second).available] == [98, 97]


async def test_a_burst_on_one_account_shares_no_statement(async_ledger, stuck):
    with stuck():
        burst = asyncio.gather(*(async_ledger.charge("heavy", "tokens", 1, key=str(n)) for n in range(20)))
        neighbour = asyncio.create_task(async_ledger.charge("acme", "tokens", 1, key="a"))
        others = asyncio.gather(*(async_ledger.charge(f"x{n}", "tokens", 1, key="a") for n in range(40)))

        assert (await asyncio.wait_for(neighbour, 5)).available == 99
    assert [answer.available for answer in await burst] == list(range(98, 78, -1))
    await others


@pytest.mark.usefixtures("one_server")
async def test_an_account_that_was_slow_shares_no_statement_until_it_is_quick(async_ledger, stuck):
    sizes = []
    with stuck():
        slow = asyncio.create_task(async_ledger.charge("heavy", "tokens", 1, key="slow"))
        await asyncio.sleep(0.01)
        await asyncio.wait_for(async_ledger.charge("acme", "tokens", 1, key="overtakes"), 5)
    await slow

    with stuck():
        both = [
            asyncio.create_task(async_ledger.charge(each, "tokens", 1, key="b")) for each in ("heavy", "acme")
        ]
        assert (await asyncio.wait_for(both[1], 5)).available == 98
    await both[0]

    internals(async_ledger).batcher.on_batch = sizes.append
    for n in range(40):
        await outcomes(*(async_ledger.charge(each, "tokens", 1, key=str(n)) for each in ("heavy", "acme")))
    assert 2 in sizes


async def test_each_accounts_calls_stay_in_order_when_every_statement_counts_as_slow(
    async_ledger, monkeypatch
):
    for name in ("SLOW_SECONDS", "SLOW_SECONDS_PER_CALL", "SLOW_TIMES_USUAL"):
        monkeypatch.setattr(batcher, name, 0)
    generator, calls = random.Random(7), {account: [] for account in "abcdefgh"}

    for n in range(400):
        account = generator.choice("aabbcdefgh")
        calls[account].append(asyncio.create_task(async_ledger.charge(account, "tokens", 1, key=str(n))))
        if generator.random() < 0.2:
            await asyncio.sleep(generator.random() / 200)

    for made in calls.values():
        assert [answer.available for answer in await asyncio.gather(*made)] == list(
            range(99, 99 - len(made), -1)
        )


async def test_an_account_that_slows_two_shared_batches_is_then_sent_alone(async_ledger, stuck):
    def charge(account, key):
        return asyncio.create_task(async_ledger.charge(account, "tokens", 1, key=key))

    for key in "ab":
        with stuck():
            shared = [charge("heavy", key), charge(f"beside {key}", key)]
            await asyncio.sleep(0.01)
            await asyncio.wait_for(charge("overtakes", key), 5)
        await asyncio.gather(*shared)

    with stuck():
        heavy, neighbour = charge("heavy", "c"), charge("beside a", "c")
        assert (await asyncio.wait_for(neighbour, 5)).available == 98
    assert (await heavy).available == 96
