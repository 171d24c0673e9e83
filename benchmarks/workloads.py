"""Our side of each throughput benchmark. All but `priced` run on the previous release too.

Each starts what it needs, yields a `Workload`, and requires a clean audit afterwards.
"""

import asyncio
import random
import sys
import threading
import time
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from apps import limited
from rig import (
    POLICY,
    Measure,
    fresh_ledger,
    in_tasks,
    on_ledger,
    open_accounts,
    our_service,
    require_clean_audit,
    uvicorn_app,
    wrk,
)

from quota_ledger.policy import RateLimit
from quota_ledger_api import embedded

try:
    from quota_ledger.gate.rate_limits import LocalLimiter, Outcome, Rule
except ModuleNotFoundError:  # the previous release
    from quota_ledger.rate_limits import LocalLimiter, Outcome, Rule

ACCOUNTS, MEMBERS, CONNECTIONS, TASKS, THREADS = 10_000, 50, 64, 256, 50


def with_daily_caps(*tags):
    caps = "".join(f'{{ limit = 100_000_000_000, per = "day", by = "{tag}" }}, ' for tag in tags)
    return POLICY.replace("caps = [", f"caps = [{caps}")


PRICED_POLICY = f"""
tags = ["team", "project", "key"]
{with_daily_caps("team", "project", "key")}
[resources.tokens.rates]
large = {{ input = 0.03, cached_input = 0.003, output = 0.064 }}
"""


class Workload(NamedTuple):
    rows: dict[str, Callable[..., Measure]]
    """By title. Each takes the seconds to run for."""
    url: str | None = None
    folder: Path | None = None
    redis_url: str | None = None
    worker_pid: int | None = None


def reserving(address, accounts, work="reserve"):
    load = partial(wrk, address, work)
    return {
        f"REST reserve, 64 connections, {accounts:,} accounts": partial(
            load, accounts=accounts, connections=64
        ),
        "REST reserve, 64 connections, one hot account": partial(load, accounts=1, connections=64),
        "REST reserve, one connection": partial(load, accounts=accounts, connections=1),
    }


@contextmanager
def rest(accounts=ACCOUNTS):
    with fresh_ledger() as (url, folder):
        open_accounts(url, accounts)
        with our_service(url) as (address, _):
            yield Workload(reserving(address, accounts), url, folder)
        require_clean_audit(url)


@contextmanager
def cycle(accounts=ACCOUNTS):
    with fresh_ledger(with_daily_caps("member")) as (url, folder):
        open_accounts(url, accounts, members=1)
        with our_service(url) as (address, _):
            load = partial(wrk, address, "cycle", accounts=accounts, members=1, connections=CONNECTIONS)
            yield Workload({f"REST reserve then commit, {accounts:,} accounts": load}, url, folder)
        require_clean_audit(url)


@contextmanager
def priced(accounts=ACCOUNTS):
    """The rows of `rest`, with a rate and three tags that each have a cap."""

    def open_account(ledger, number):
        tags = {"team": "team-0", "project": "project-0", "key": "key-0"}
        return ledger.reserve(f"acct-{number}", "tokens", 1, rate="large", tags=tags, key="first")

    with fresh_ledger(PRICED_POLICY) as (url, folder):
        on_ledger(url, lambda ledger: in_tasks(accounts, partial(open_account, ledger)))
        with our_service(url) as (address, _):
            yield Workload(reserving(address, accounts, "priced"), url, folder)
        require_clean_audit(url)


def in_a_loop(url, job, seconds):
    """Each task awaits `job(ledger)` again and again."""

    async def run(ledger):
        latencies, start = [], time.perf_counter()

        async def task():
            while (before := time.perf_counter()) < start + seconds:
                await job(ledger)
                latencies.append(time.perf_counter() - before)

        await asyncio.gather(*(task() for _ in range(TASKS)))
        return Measure.of(latencies, time.perf_counter() - start)

    return on_ledger(url, run)


@contextmanager
def _on_the_library(title, job, *, policy=POLICY, accounts=1):
    with fresh_ledger(policy) as (url, folder):
        open_accounts(url, accounts)
        yield Workload({title: partial(in_a_loop, url, job)}, url, folder)
        require_clean_audit(url)


async def _reserve_then_commit(ledger, account, member=None):
    key = str(uuid4())
    await ledger.reserve(account, "tokens", 4000, key=key, member=member)
    await ledger.commit(account, key, 1200)


def hot_charge():
    return _on_the_library(
        f"AsyncLedger.charge, {TASKS} tasks, one hot account",
        lambda ledger: ledger.charge("acct-0", "tokens", 1, key=str(uuid4())),
    )


def commits(accounts=ACCOUNTS):
    return _on_the_library(
        f"Reserve then commit, {TASKS} tasks, {accounts:,} accounts",
        lambda ledger: _reserve_then_commit(ledger, f"acct-{random.randrange(accounts)}"),
        accounts=accounts,
    )


def members():
    return _on_the_library(
        f"Reserve then commit, {TASKS} tasks, one account with {MEMBERS} members",
        lambda ledger: _reserve_then_commit(ledger, "acct-0", f"member-{random.randrange(MEMBERS)}"),
        policy=with_daily_caps("member"),
    )


@contextmanager
def _behind_the_middleware(title, rules):
    with fresh_ledger(POLICY + rules) as (url, folder), embedded.private_redis(folder) as redis_url:
        open_accounts(url, 1000)
        app = uvicorn_app("apps.limited:with_our_middleware", DATABASE_URL=url, REDIS_URL=redis_url)
        with app as (address, worker):
            load = partial(wrk, address, work="lookup", accounts=1000, connections=CONNECTIONS)
            yield Workload({title: load}, url, folder, redis_url, worker.pid)
        require_clean_audit(url)


def rules():
    return _behind_the_middleware("Middleware, two Redis rules", limited.RULES)


def rules_and_budget():
    return _behind_the_middleware("Middleware, two Redis rules and a budget", limited.RULES_AND_BUDGET)


def in_threads(hit, seconds):
    latencies, refused, start = [], [], threading.Barrier(THREADS + 1)

    def thread(key):
        start.wait()
        while (before := time.perf_counter()) < end:
            if not hit(key):
                refused.append(key)
            latencies.append(time.perf_counter() - before)

    threads = [threading.Thread(target=thread, args=(f"192.0.2.{number}",)) for number in range(THREADS)]
    for each in threads:
        each.start()
    end = time.perf_counter() + seconds
    start.wait()
    for each in threads:
        each.join()
    if refused:
        sys.exit("The run does not count, because a limiter refused.")
    return Measure.of(latencies, seconds + time.perf_counter() - end)


@contextmanager
def local_limiter():
    limiter, rules = LocalLimiter(), [Rule.of("minute", RateLimit(limit=limited.LIMIT, window="60s"))]

    def hit(key):
        return limiter.check(rules, {"ip": key}, 1, time.time_ns() // 1_000_000)[0].outcome is Outcome.PASSED

    yield Workload({f"In-process limiter, {THREADS} threads": partial(in_threads, hit)})
