"""Flask and Django under gunicorn, with threads and with workers forked from a loaded application."""

import os
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.gates import emptied, rule
from tests.support.ledgers import differences

pytestmark = pytest.mark.slow

POLICY = """
default_plan = "free"
[resources.requests]
[plans.free]
budgets.requests = { allowance = 300, per = "day" }
[gate]
exempt = ["/health"]
[operations.chat]
routes = ["/chat"]
resource = "requests"
cost = 6
hold = true
""" + rule("hourly", 1_000, "1h")


@contextmanager
def gunicorn(app, options, **environment):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--bind", f"fd://{listener.fileno()}", *options.split()]
        process = subprocess.Popen(
            [*command, "--timeout", "120", f"tests.ledger.gate.adapters.under_gunicorn:{app}"],
            pass_fds=[listener.fileno()],
            cwd=Path(__file__).parents[4],
            env=os.environ | environment,
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield url
    finally:
        process.terminate()
        process.wait()


@pytest.mark.parametrize("app", ["flask", "django"])
@pytest.mark.parametrize("options", ["--threads 8", "--preload --workers 3"])
def test_every_request_is_counted_once(
    app, options, ledger, use_policy, clock, sql, database_url, redis_url, tmp_path
):
    use_policy(POLICY)
    stores = {"DATABASE_URL": database_url, "REDIS_URL": emptied(redis_url) + "?socket_timeout=5"}

    def ask(number):
        answer = client.get("/chat?stream=2" if number % 2 else "/chat?used=6")
        return answer.json()["code"] if answer.status_code == 429 else answer.status_code

    with (
        gunicorn(app, options, HOME=str(tmp_path), **stores) as url,
        httpx.Client(
            base_url=url, headers={"X-Account": "acme", "Connection": "close"}, timeout=120
        ) as client,
        ThreadPoolExecutor(12) as threads,
    ):
        outcomes = Counter(threads.map(ask, range(100)))

    assert outcomes == {200: 50, "budget_exhausted": 50}
    allowance = ledger.balance("acme", "requests").allowance
    assert (allowance.used, allowance.held, differences(database_url)) == (300, 0, [])
    # Each worker wrote out its records as it exited.
    assert sql("SELECT sum(requests) AS requests FROM quota.traffic") == [{"requests": 100}]
    assert sql("SELECT sum(count) AS refusals FROM quota.refusals") == [{"refusals": 50}]
