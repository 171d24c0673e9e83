"""However many webhooks there are, and whatever they wait for, they leave the pool to the ledger's calls."""

import asyncio
from contextlib import contextmanager

import pytest
from sqlalchemy import create_engine, event, make_url

from tests.support.billing import POLICY
from tests.support.services import in_process
from tests.support.webhooks import NOON, SECRETS, deliver, standard_event


def upgrade(account, at=NOON):
    return standard_event("plan.changed", at, account=account, plan="pro")


@contextmanager
def locked(ledger, database_url, account):
    engine = create_engine(make_url(database_url).set(drivername="postgresql+psycopg"))
    with engine.begin() as connection:
        ledger.charge(account, "tokens", 1, key="a slow transaction", connection=connection)
        yield
    engine.dispose()


def connections_in_use(api):
    """Fills with the count at each checkout."""
    pool, counts = api.service.database.engine.sync_engine.pool, []
    event.listen(pool, "checkout", lambda *_: counts.append(pool.checkedout()))
    return counts


async def test_a_locked_accounts_events_hold_up_no_call_and_no_other_event(shop, ledger, database_url, sql):
    counts = connections_in_use(shop)
    with locked(ledger, database_url, "slow"):
        stuck = [asyncio.create_task(deliver(shop, upgrade("slow", NOON + n))) for n in range(12)]
        while len(sql("SELECT FROM quota.webhook_events WHERE attempts > 0")) < 12:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

        assert (await deliver(shop, upgrade("neighbour")))["state"] == "done"
        await shop.service.ledger.charge("neighbour", "tokens", 1000, key="k")
        assert not any(each.done() for each in stuck)

    assert {receipt["state"] for receipt in await asyncio.gather(*stuck)} == {"done"}
    assert max(counts) <= 5


async def test_an_event_whose_account_stays_locked_waits_and_is_applied_later(
    database_url, use_policy, ledger, sql
):
    use_policy(POLICY)
    async with in_process(database_url, **SECRETS, timeout_seconds=1.5) as api:
        with locked(ledger, database_url, "slow"):
            receipt = await deliver(api, upgrade("slow"))
        sql("UPDATE quota.webhook_events SET due_at = now()")
        await api.service.payments.inbox.retry_due()

    assert receipt == {"state": "waiting", "reason": "The account 'slow' is locked by a slow transaction."}
    assert ledger.get_account("slow").plan == "pro"


@pytest.mark.slow
async def test_200_at_once_take_under_half_of_the_pool(shop, sql):
    counts = connections_in_use(shop)

    receipts = await asyncio.gather(*(deliver(shop, upgrade(f"acme{n}")) for n in range(200)))

    assert {receipt["state"] for receipt in receipts} == {"done"}
    assert max(counts) <= 5


async def test_an_event_that_gets_no_turn_in_time_is_kept_and_applied_later(database_url, use_policy, ledger):
    use_policy(POLICY)
    async with in_process(database_url, **SECRETS, timeout_seconds=1, pool_size=4) as api:
        inbox = api.service.payments.inbox
        async with inbox._applying.one():
            assert (await deliver(api, upgrade("acme")))["state"] == "waiting"
        await inbox.retry_due()

    assert ledger.get_account("acme").plan == "pro"


async def test_an_event_does_not_queue_behind_another_accounts_burst(database_url, use_policy, sql):
    async def send(api, account, count):
        stored = len(sql("SELECT FROM quota.webhook_events")) + count
        sent = [asyncio.create_task(deliver(api, upgrade(account, NOON + n))) for n in range(count)]
        while len(sql("SELECT FROM quota.webhook_events")) < stored:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return sent

    use_policy(POLICY)
    async with in_process(database_url, **SECRETS, timeout_seconds=60, pool_size=4) as api:
        async with api.service.payments.inbox._applying.one():
            burst = await send(api, "busy", 20)
            (neighbour,) = await send(api, "neighbour", 1)
        await neighbour
        answered_first = sum(each.done() for each in burst)
        await asyncio.gather(*burst)

    assert answered_first < 10
