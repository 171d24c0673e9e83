import signal
import subprocess
import sys
from pathlib import Path

import pytest

from examples.export_jobs import worker
from examples.export_jobs.app import create_app
from examples.export_jobs.jobs import connect
from tests.support.gates import client_of

DYING_WORKER = """
import os, signal
from examples.export_jobs import worker
worker.export = lambda job: os.kill(os.getpid(), signal.SIGKILL)
worker.work_once(worker.Ledger(os.environ["DATABASE_URL"]), worker.connect(os.environ["DATABASE_URL"]))
"""


@pytest.fixture
async def client(database_url, clock, sql, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", database_url)
    app = create_app()
    async with app.router.lifespan_context(app), client_of(app) as client:
        client.headers["X-API-Key"] = "demo-acme"
        yield client
    sql("DROP TABLE export_jobs")


@pytest.fixture
def work(ledger, database_url):
    engine = connect(database_url)
    yield lambda: worker.work_once(ledger, engine)
    engine.dispose()


@pytest.fixture
def crash_a_worker(client):
    root = Path(__file__).parents[2]
    return lambda: subprocess.run([sys.executable, "-c", DYING_WORKER], cwd=root).returncode


async def order(client, rows):
    return await client.post("/exports", params={"rows": rows})


async def status(client, ordered):
    return tuple((await client.get(f"/exports/{ordered.json()['id']}")).json().values())


def rows_used(ledger):
    return ledger.balance("acme", "rows").allowance.used


async def test_an_export_is_charged_once_and_run(client, work, ledger):
    ordered = await order(client, 1000)
    assert await status(client, ordered) == ("open", 0)

    work()

    assert (await status(client, ordered), rows_used(ledger)) == (("done", 1), 1000)


async def test_a_refused_export_is_not_queued(client, sql):
    answers = [(await order(client, rows)).json().get("code") for rows in (50_001, 50_000, 50_000, 1)]

    assert answers == ["amount_too_large", None, None, "budget_exhausted"]
    assert len(sql("SELECT * FROM export_jobs")) == 2


async def test_an_export_that_cannot_be_queued_is_not_charged(client, sql, ledger):
    sql("ALTER TABLE export_jobs ADD CHECK (false)")

    assert ((await order(client, 1000)).status_code, rows_used(ledger)) == (500, 0)


async def test_polling_has_its_own_limit(client):
    path = f"/exports/{(await order(client, 1)).json()['id']}"

    assert [(await client.get(path)).status_code for _ in range(31)] == [200] * 30 + [429]
    assert (await order(client, 1)).status_code == 202
    assert (await client.get(path, headers={"X-API-Key": "demo-other"})).status_code == 404


async def test_an_export_that_keeps_failing_is_refunded(client, work, ledger, monkeypatch):
    monkeypatch.setattr(worker, "export", lambda job: 1 / 0)
    ordered = await order(client, 1000)

    for _ in range(5):
        work()

    assert (await status(client, ordered), rows_used(ledger)) == (("failed", 3), 0)


@pytest.mark.slow
async def test_a_killed_workers_slot_and_job_come_back(client, crash_a_worker, work, ledger, clock):
    first = await order(client, 1000)
    assert crash_a_worker() == -signal.SIGKILL
    second = await order(client, 1000)
    work()
    assert [await status(client, each) for each in (first, second)] == [("open", 1), ("open", 0)]

    clock.advance(minutes=10)
    work()

    assert [await status(client, each) for each in (first, second)] == [("done", 2), ("done", 1)]
    assert rows_used(ledger) == 2000
