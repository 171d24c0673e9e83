"""A primary and its synchronous standby, behind a URL that names both."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from quota_ledger import AsyncLedger, Ledger, Unavailable, parse_policy
from quota_ledger.billing.inbox import Inbox
from quota_ledger.client import internals
from quota_ledger.db.database import Database
from quota_ledger.db.engines import Pool
from quota_ledger.db.retries import OUTBOX, drain
from quota_ledger.db.urls import sqlalchemy_url
from quota_ledger.ledger import accounts
from tests.support.ledgers import differences, prepare
from tests.support.servers import wait_until
from tests.support.services import in_process
from tests.support.standbys import ask, configure, with_standby
from tests.support.webhooks import STANDARD_SECRET, from_standard, standard_event

POLICY = """
default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 100, per = "lifetime" }
plans.pro.budgets.tokens = { allowance = 1000, per = "lifetime" }
plans.pro.features = ["export"]
"""
WAITING_FOR_THE_STANDBY = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def pair(own_postgres):
    prepare(own_postgres.url, POLICY)
    with with_standby(own_postgres) as pair:
        yield pair


def charge(ledger, key="job"):
    return ledger.charge("acme", "tokens", 1, key=key)


def test_a_repeat_is_not_acknowledged_until_the_standby_has_the_first(pair):
    def start_calls():
        calls = [
            threads.submit(charge, ledger),
            threads.submit(ledger.grant, "gifted", "tokens", 10, key="gift"),
            threads.submit(ledger.set_account, "upgraded", plan="pro"),
            threads.submit(ledger.apply_policy, parse_policy(POLICY)),
        ]
        waiting = f"SELECT count(*) {WAITING_FOR_THE_STANDBY}"
        wait_until(lambda: ask(pair.primary, waiting) + sum(call.done() for call in calls) == len(calls))
        return calls

    pair.standby.stop()
    with ThreadPoolExecutor(4) as threads, Ledger(pair.url, timeout=30) as ledger:
        first = start_calls()
        pair.primary.crash()
        assert all(isinstance(call.exception(), Unavailable) for call in first)
        pair.primary.start()  # it now shows what only it has

        repeats = start_calls()
        assert not any(call.done() for call in repeats)
        pair.standby.start()
        assert [call.result().replayed for call in repeats[:2]] == [True, True]
        assert [call.exception() for call in repeats[2:]] == [None, None]
        pair.primary.crash()
        pair.promote()

        left = [ledger.balance(account, "tokens").available for account in ("acme", "gifted", "upgraded")]
    assert left == [99, 110, 1000]
    assert differences(pair.url) == []


async def test_a_repeated_webhook_waits_for_the_standby_too(pair):
    event = standard_event("plan.changed", account="acme", plan="pro")

    async def deliver(url, **settings):
        async with in_process(url, standard_webhook_secret=STANDARD_SECRET, **settings) as api:
            return await api.post(**from_standard(event))

    pair.standby.stop()
    configure(pair.primary, synchronous_standby_names="")
    assert (await deliver(pair.url)).json()["state"] == "done"  # on the primary alone
    configure(pair.primary, synchronous_standby_names="*")

    assert (await deliver(pair.url, timeout_seconds=1)).status_code == 503


async def test_a_webhook_is_not_done_while_only_the_primary_says_so(pair, monkeypatch):
    async def another_instance_applies_it(inbox, policy_version):
        pair.standby.stop()
        with psycopg.connect(pair.primary.url, options="-c synchronous_commit=local") as connection:
            connection.execute("UPDATE quota.webhook_events SET state = 'done', finished_at = now()")
        return []

    monkeypatch.setattr(Inbox, "_wake", another_instance_applies_it)  # the last step before the answer
    event = standard_event("plan.changed", account="acme", plan="not-yet-in-the-policy")

    async with in_process(pair.url, standard_webhook_secret=STANDARD_SECRET, timeout_seconds=2) as api:
        assert (await api.post(**from_standard(event))).status_code == 503


async def test_no_event_goes_out_for_what_only_the_primary_has(pair):
    configure(pair.primary, synchronous_commit="local")
    pair.standby.stop()
    ask(pair.primary, "SELECT quota.emit('acme', 'note', '{}', now())")
    sent = []

    async def send(row):
        sent.append(row)

    database = Database(Pool(sqlalchemy_url(pair.url), size=4, timeout=1, prepared_statements=True))
    with pytest.raises(Unavailable):
        await drain(database, OUTBOX, {"note": send})
    await database.close()

    assert sent == []


def test_a_weaker_default_does_not_spare_a_call_the_wait(pair):
    pair.standby.stop()
    for default in ("local", "off"):
        configure(pair.primary, synchronous_commit=default)

        with Ledger(pair.url, timeout=1) as ledger, pytest.raises(Unavailable):
            charge(ledger, key=default)


def test_a_wait_that_an_operator_cancels_is_no_acknowledgement(pair):
    pair.standby.stop()
    with Ledger(pair.url, timeout=30) as ledger, ThreadPoolExecutor() as thread:
        charging = thread.submit(charge, ledger)
        wait_until(
            lambda: ask(pair.primary, f"SELECT count(pg_cancel_backend(pid)) {WAITING_FOR_THE_STANDBY}")
        )

        with pytest.raises(Unavailable, match="standby"):
            charging.result()


async def test_both_clients_leave_a_primary_that_turns_read_only(pair):
    with Ledger(pair.url) as blocking, Ledger(pair.url) as reading:
        async with in_process(pair.url) as api:
            awaited = api.service.ledger
            charge(blocking, "a")
            await charge(awaited, "b")
            assert reading.balance("acme", "tokens").available == 98

            configure(pair.primary, default_transaction_read_only="on")
            assert (await api.get("/readyz")).status_code == 503
            pair.promote()

            assert charge(blocking, "c").available == 97
            assert (await charge(awaited, "d")).available == 96
            assert reading.balance("acme", "tokens").available == 96
            assert (await api.get("/readyz")).status_code == 200


def switch_over_and_upgrade(pair):
    configure(pair.primary, default_transaction_read_only="on")
    pair.promote()
    with Ledger(pair.url) as ledger:
        ledger.set_account("acme", plan="pro")


async def test_no_idle_connection_answers_from_a_former_primary(pair, monkeypatch):
    monkeypatch.setattr("quota_ledger.db.database._STALE_WITHIN_SECONDS", 30)  # for a busy machine

    async def plans_on_several_connections():
        answers = await asyncio.gather(*(ledger.get_account("acme") for _ in range(8)))
        return {account.plan for account in answers}

    async with AsyncLedger(pair.url) as ledger:
        await charge(ledger)
        assert await plans_on_several_connections() == {"free"}

        switch_over_and_upgrade(pair)

        assert await plans_on_several_connections() == {"pro"}


def test_a_feature_bought_just_after_a_switchover_counts_at_once(pair):
    with Ledger(pair.url) as ledger:
        assert ledger.features("acme") == []

        switch_over_and_upgrade(pair)

        assert ledger.features("acme") == ["export"]


def test_a_former_primary_behind_one_name_decides_no_access(pair):
    with Ledger(pair.primary.url) as ledger:
        charge(ledger)
        assert internals(ledger).run(accounts.tier("acme")).cache_seconds > 0

        switch_over_and_upgrade(pair)

        with pytest.raises(Unavailable, match="read-only"):
            ledger.features("acme")
        assert internals(ledger).run(accounts.tier("acme")).cache_seconds == 0
        assert ledger.balance("acme", "tokens").available == 99


async def test_without_its_standby_backends_do_not_pile_up_and_readyz_says_so(pair):
    async with in_process(pair.url, timeout_seconds=1, pool_size=4) as api:
        pair.standby.stop()
        with Ledger(pair.url, timeout=0.3) as blocking:
            for number in range(6):
                with pytest.raises(Unavailable):
                    blocking.charge(f"account-{number}", "tokens", 1, key="job")
        async with AsyncLedger(pair.url, timeout=0.3) as awaited:
            for number in range(6):
                with pytest.raises(Unavailable):
                    await awaited.charge(f"other-{number}", "tokens", 1, key="job")
        wait_until(lambda: ask(pair.primary, f"SELECT count(*) {WAITING_FOR_THE_STANDBY}") == 0, seconds=5)

        answer = await api.get("/readyz")
        assert answer.status_code == 503
        assert "synchronous standby" in answer.json()["detail"]

        pair.standby.start()
        async with asyncio.timeout(30):
            while (await api.get("/readyz")).status_code != 200:
                pass


def test_with_no_standby_a_repeat_writes_nothing(own_postgres):
    with Ledger(prepare(own_postgres.url, POLICY)) as ledger, psycopg.connect(own_postgres.url) as watcher:
        charge(ledger)
        before = watcher.execute("SELECT pg_current_snapshot()::text").fetchone()

        assert charge(ledger).replayed

        assert watcher.execute("SELECT pg_current_snapshot()::text").fetchone() == before
