"""The six guarantees, with four processes racing on real connections."""

import multiprocessing
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import pytest
from sqlalchemy import create_engine

from quota_ledger import Ledger, Reservation
from quota_ledger.db.urls import sqlalchemy_url
from tests.ledger import racers
from tests.support.ledgers import differences, prepare
from tests.support.servers import wait_until

PROCESSES = 4
POLICY = """
default_plan = "small"
resources.tokens = {}
resources.requests = {}
plans.small.budgets.requests = { allowance = 1, per = "day" }
plans.small.budgets.tokens = { allowance = 100, per = "lifetime" }
[plans.large.budgets.tokens]
allowance = 1_000_000
per = "lifetime"
caps = [{ limit = 900_000, per = "lifetime" }, { limit = 500_000, per = "lifetime", by = "member" }]
"""
SPAWN = multiprocessing.get_context("spawn")


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(PROCESSES, SPAWN) as pool:
        yield pool


@pytest.fixture(scope="module")
def manager():
    with SPAWN.Manager() as manager:
        yield manager


@pytest.fixture(autouse=True)
def _policy(use_policy):
    use_policy(POLICY)


@pytest.fixture
def race(processes, manager, database_url):
    def run(calls):
        barrier = manager.Barrier(len(calls), timeout=90)
        shares = [
            processes.submit(racers.at_once, database_url, barrier, calls[n::PROCESSES])
            for n in range(PROCESSES)
        ]
        return [answer for share in shares for answer in share.result()]

    return run


def passed(answers):
    return [answer for answer in answers if isinstance(answer, Reservation)]


def test_never_overspent(race, ledger):
    answers = race([("reserve", ("acme", "tokens", 30), {"key": str(n)}) for n in range(50)])

    assert (len(passed(answers)), answers.count("budget_exhausted")) == (3, 47)
    assert ledger.balance("acme", "tokens").available == 10


def test_never_overspent_by_a_new_accounts_first_calls(race, clock):
    answers = race([("reserve", ("new", "requests", 1), {"key": str(n)}) for n in range(8)])

    assert (len(passed(answers)), answers.count("budget_exhausted")) == (1, 7)


def test_never_twice_even_with_a_key_that_was_once_refused(race, ledger):
    call = ("reserve", ("acme", "tokens", 10), {"key": "K"})
    ledger.set_account("acme", overrides={"tokens": {"allowance": 5}})
    assert race([call] * 4) == ["budget_exhausted"] * 4
    ledger.set_account("acme", overrides=None)

    answers = race([call] * 20)

    assert sorted(answer.replayed for answer in answers) == [False] + [True] * 19
    assert {answer.available for answer in answers} == {90}


def test_never_refunded_twice_and_never_both_committed_and_released(race, ledger):
    ledger.charge("acme", "tokens", 50, key="charged")
    ledger.reserve("acme", "tokens", 20, key="held")
    refunds = [("refund", ("acme", "charged", 20), {"key": str(n % 4)}) for n in range(8)]

    race(refunds + [("commit", ("acme", "held"), {})] * 4 + [("release", ("acme", "held"), {})] * 4)

    assert ledger.get_reservation("acme", "charged").refunded == 40
    settled = ledger.get_reservation("acme", "held")
    assert (settled.state, settled.available) in [("committed", 70), ("released", 90)]


@pytest.mark.slow
def test_never_stuck_behind_a_killed_client_with_no_sweeper(race, ledger, database_url, clock):
    program = (
        "import os, sys, quota_ledger\n"
        "quota_ledger.Ledger(sys.argv[1]).reserve('acme', 'tokens', 60, key='doomed', hold_seconds=2)\n"
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, database_url]).returncode == -signal.SIGKILL
    assert ledger.balance("acme", "tokens").available == 40
    clock.advance(seconds=2)

    answers = race([("reserve", ("acme", "tokens", 100), {"key": str(n)}) for n in range(8)])

    assert len(passed(answers)) == 1


def test_never_lost_in_a_crash_of_postgresql(processes, own_postgres):
    url = prepare(own_postgres.url, POLICY)
    with Ledger(url) as ledger:
        ledger.set_account("acme", plan="large")
        clients = [processes.submit(racers.charge_until_the_crash, url, n) for n in range(PROCESSES)]
        wait_until(lambda: ledger.balance("acme", "tokens").allowance.used > 200, seconds=60)

        own_postgres.crash()
        acknowledged = [key for client in clients for key in client.result()]
        own_postgres.start()

        assert len(acknowledged) > 200 - PROCESSES
        assert {ledger.get_reservation("acme", key).state for key in acknowledged} == {"committed"}
    assert differences(url) == []


def test_always_provable_and_free_of_deadlocks_under_shared_traffic(processes, ledger, database_url, sql):
    deadlocks = "SELECT sum(deadlocks) FROM pg_stat_database"
    before = sql(deadlocks)

    clients = [processes.submit(racers.churn, database_url, seed, 20) for seed in range(PROCESSES)]
    while not all(client.done() for client in clients):
        assert differences(database_url) == []
        time.sleep(0.1)

    acknowledged = sum((client.result() for client in clients), Counter())
    journal = sql("SELECT account, sum(net) FROM quota.journal GROUP BY account")
    assert {row["account"]: row["sum"] for row in journal} == acknowledged
    assert {account: ledger.balance(account, "tokens").allowance.used for account in "abcd"} == acknowledged
    assert (differences(database_url), sql(deadlocks)) == ([], before)


def test_no_neighbour_stalls_you(race, ledger, database_url):
    engine = create_engine(sqlalchemy_url(database_url))
    with engine.begin() as slow:
        ledger.charge("slow", "tokens", 1, key="job", connection=slow)

        answers = race([("charge", (f"account-{n % 3}", "tokens", 1), {"key": str(n)}) for n in range(12)])
    engine.dispose()

    assert len(passed(answers)) == 12
