"""Migrating the first release's database while it is in use."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from quota_ledger import Ledger, Unavailable
from quota_ledger.db.database import Database
from quota_ledger.db.engines import Pool
from quota_ledger.db.urls import sqlalchemy_url
from tests.release.dump import DUMPS
from tests.support.ledgers import differences
from tests.support.servers import wait_until

WAITING = """
SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'
"""
# What the first release sends.
CHARGE = {"op": "charge", "id": "during", "resource": "tokens", "amount": 1, "fingerprint": 1}
CALLS = [
    ("SELECT quota.run('acme', %s::jsonb, 200)", [CHARGE]),
    ("SELECT quota.run_batch(%s::jsonb)", [["other", [CHARGE]]]),
    ("SELECT quota.read('acme', %s::jsonb, 200)", [{"op": "balances", "resource": "tokens"}]),
]


@pytest.fixture
def old_url(blank_url):
    with psycopg.connect(blank_url) as connection:
        connection.execute((DUMPS / "0001.sql").read_text(encoding="utf-8"))
    return blank_url


@pytest.fixture
def threads():
    with ThreadPoolExecutor(8) as threads:
        yield threads


def ask(url, sql, *arguments):
    with psycopg.connect(url, autocommit=True, options="-c statement_timeout=20s") as connection:
        return connection.execute(sql, [json.dumps(each) for each in arguments] or None).fetchone()[0]


def test_calls_that_arrive_during_the_migration_wait_and_are_answered(old_url, threads):
    with psycopg.connect(old_url) as brake:
        brake.execute("SELECT FROM quota.alembic_version FOR UPDATE")  # the last thing that it writes
        migrating = threads.submit(Ledger(old_url).migrate)
        wait_until(lambda: ask(old_url, WAITING) == 1)
        calls = [threads.submit(ask, old_url, *call) for call in CALLS]
        wait_until(lambda: ask(old_url, WAITING) == 1 + len(CALLS), seconds=10)
    migrating.result()

    for call in calls:
        assert "tokens" in json.dumps(call.result())
        assert "refused" not in json.dumps(call.result())
    assert differences(old_url) == []


def test_a_long_transaction_delays_the_migration_and_neither_deadlocks_nor_stops_calls(
    old_url, threads, monkeypatch
):
    monkeypatch.setattr("quota_ledger.db.live_calls.PAUSE_SECONDS", 0.1)
    with psycopg.connect(old_url) as report:
        report.execute("SELECT count(*) FROM quota.entries")
        migrating = threads.submit(Ledger(old_url).migrate)
        wait_until(lambda: ask(old_url, WAITING) == 1)

        report.execute("SELECT quota.now()")  # it takes its locks in the other order
        for call in CALLS:
            assert "tokens" in json.dumps(ask(old_url, *call))
        assert not migrating.done()
    migrating.result()

    assert differences(old_url) == []


def test_a_migration_that_gives_up_names_the_cause_and_can_be_run_again(old_url, monkeypatch):
    monkeypatch.setattr("quota_ledger.db.live_calls.PAUSE_SECONDS", 0)
    with psycopg.connect(old_url) as report, monkeypatch.context() as impatient:
        impatient.setattr("quota_ledger.db.live_calls.PATIENCE_SECONDS", 0.3)
        report.execute("SELECT count(*) FROM quota.entries")

        with pytest.raises(Unavailable, match=f"process {report.info.backend_pid}.*migrate again"):
            Ledger(old_url).migrate()

    assert "tokens" in json.dumps(ask(old_url, *CALLS[0]))
    Ledger(old_url).migrate()
    assert ask(old_url, "SELECT count(*) FROM pg_proc WHERE proname ~ 'before_migration'") == 0


async def test_a_statement_prepared_before_a_later_migration_still_runs(blank_url):
    Ledger(blank_url).migrate()
    database = Database(Pool(sqlalchemy_url(blank_url), size=1, timeout=20, prepared_statements=True))
    for _ in range(3):
        await database.rows("SELECT * FROM quota.settings")
    with psycopg.connect(blank_url) as later_release:
        later_release.execute("ALTER TABLE quota.settings ADD COLUMN added_later integer")

    assert "added_later" in (await database.rows("SELECT * FROM quota.settings"))[0]
    await database.close()
