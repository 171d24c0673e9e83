"""One ledger object works after a fork, on several threads, and on one event loop after another."""

import asyncio
import gc
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from quota_ledger import AsyncLedger, BudgetExhausted, Ledger

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def in_forked_workers(work, accounts):
    fork = multiprocessing.get_context("fork")
    results = fork.Queue()
    workers = [fork.Process(target=lambda each=each: results.put((each, work(each)))) for each in accounts]
    for worker in workers:
        worker.start()
    try:
        return dict(results.get(timeout=20) for _ in workers)
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def accepted(outcomes):
    assert all(isinstance(each, BudgetExhausted) or not isinstance(each, Exception) for each in outcomes)
    return sum(not isinstance(each, Exception) for each in outcomes)


def test_forked_workers_each_get_their_own_answers(database_url, redis_url):
    def work(account):
        yes = 0
        for n in range(30):
            try:
                yes += ledger.charge(account, "tokens", 1, key=str(n)).id == str(n)
            except BudgetExhausted:
                continue
        ledger.set_account(account, plan="free")  # Redis, and the background thread
        ledger.close()
        return yes

    with Ledger(database_url, redis_url=redis_url, timeout=10) as ledger:
        ledger.set_account("full", plan="free")
        ledger.charge("empty", "tokens", 100, key="all")

        assert in_forked_workers(work, ["empty", "full"]) == {"empty": 0, "full": 30}
        assert ledger.balance("full", "tokens").available == 70


async def charge_many(ledger, account):
    await ledger.set_account(account, plan="free")
    calls = (ledger.charge(account, "tokens", 1, key=str(n)) for n in range(30))
    reads = (ledger.balance(account, "tokens") for _ in range(5))  # more than the pool, so that some wait
    return accepted(await asyncio.gather(*calls, *reads, return_exceptions=True)) - 5


def test_an_async_ledger_that_was_used_before_a_fork_works_on_both_sides(database_url, redis_url):
    ledger = AsyncLedger(database_url, redis_url=redis_url, pool_size=2, timeout=10)
    with asyncio.Runner() as parent:
        parent.run(ledger.charge("empty", "tokens", 100, key="all"))
        parent.run(charge_many(ledger, "before"))

        told_yes = in_forked_workers(lambda each: asyncio.run(charge_many(ledger, each)), ["empty", "full"])

        assert told_yes == {"empty": 0, "full": 30}
        assert parent.run(charge_many(ledger, "after")) == 30


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_an_async_ledger_serves_many_loops_and_leaves_no_connection_behind(database_url, redis_url, sql):
    url = database_url + ("&" if "?" in database_url else "?") + "application_name=loops"
    ledger = AsyncLedger(url, redis_url=redis_url, pool_size=2, timeout=10)

    with ThreadPoolExecutor(4) as threads:
        told_yes = list(threads.map(lambda each: asyncio.run(charge_many(ledger, each)), "abcdefgh"))

    assert told_yes == [30] * 8
    wait_until(lambda: not sql("SELECT FROM pg_stat_activity WHERE application_name = 'loops'"))


@pytest.mark.parametrize("closed", [True, False], ids=["closed", "forgotten"])
def test_the_background_thread_ends_with_its_ledger(database_url, closed):
    before = set(threading.enumerate())
    ledger = Ledger(database_url)
    assert ledger.list_accounts().items == []
    (thread,) = (each for each in set(threading.enumerate()) - before if each.name == "quota-ledger")

    if closed:
        ledger.close()
    else:
        del ledger
        gc.collect()

    wait_until(lambda: not thread.is_alive())


async def test_a_blocking_ledger_works_inside_a_running_loop(ledger):
    ledger.charge("acme", "tokens", 1, key="job")

    assert (len(ledger.list_entries("acme").items), ledger.audit().ok) == (1, True)


@pytest.mark.slow
def test_a_script_ends_quietly_with_its_ledger_open_and_a_statement_half_read(ledger, database_url):
    for account in "ab":
        ledger.charge(account, "tokens", 1, key="job")
    script = """
import sys
from quota_ledger import Ledger
lines = Ledger(sys.argv[1]).statement_lines("2000-01-01T00:00:00Z", "2999-01-01T00:00:00Z")
print(next(lines).account)
"""
    ended = subprocess.run(
        [sys.executable, "-c", script, database_url], capture_output=True, text=True, timeout=30
    )

    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "a\n", "")


def test_a_statement_that_is_dropped_half_read_gives_its_connection_back(ledger, database_url):
    for account in "ab":
        ledger.charge(account, "tokens", 1, key="job")

    with Ledger(database_url, pool_size=1, timeout=10) as small:
        firsts = [
            next(small.statement_lines("2000-01-01T00:00:00Z", "2999-01-01T00:00:00Z")) for _ in range(3)
        ]

    assert [line.account for line in firsts] == ["a"] * 3


def test_a_progress_callback_that_would_wait_for_itself_is_told_so(ledger):
    ledger.set_account("acme")

    with pytest.raises(RuntimeError, match="on_progress"):
        ledger.audit(on_progress=lambda done, total: ledger.list_accounts())
