"""Measures quota-ledger beside each baseline, taking turns in one run, and prints medians and ratios.

Needs wrk. A run counts only if every answer was a success and the audit is clean.
"""

import argparse
import asyncio
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple
from uuid import uuid4

import limits
import psycopg
import sqlalchemy
from apps import limited, textbook
from chart import draw
from rig import (
    POLICY,
    Measure,
    fresh_ledger,
    on_ledger,
    open_accounts,
    our_service,
    require_clean_audit,
    take_turns,
    uvicorn_app,
    wrk,
)

from quota_ledger.gate.rate_limits import LocalLimiter, Outcome, Rule
from quota_ledger.policy import RateLimit
from quota_ledger_api import embedded

ACCOUNTS = 10_000


def measure_of(latencies, seconds):
    percentiles = quantiles(latencies, n=100)
    return Measure(len(latencies) / seconds, percentiles[49] * 1000, percentiles[98] * 1000)


class Row(NamedTuple):
    """Each contest yields some. The sides are functions of the seconds to run for."""

    title: str
    baseline: str
    theirs: Callable[..., Measure]
    ours: Callable[..., Measure]


@contextmanager
def rest_reserve():
    with fresh_ledger() as (url, _):
        open_accounts(url, ACCOUNTS)
        with sqlalchemy.create_engine(
            textbook.driver_url(url), poolclass=sqlalchemy.NullPool
        ).begin() as connection:
            textbook.tables.create_all(connection)
            rows = [(f"acct-{number}", "tokens", 10**12, 10**12) for number in range(ACCOUNTS)]
            connection.execute(textbook.budgets.insert().values(rows))
        with (
            uvicorn_app("apps.textbook:create_app", DATABASE_URL=url) as (theirs, _),
            our_service(url) as (ours, _),
        ):

            def row(title, **load):
                sides = (partial(wrk, app, "reserve", **load) for app in (theirs, ours))
                return Row(f"REST reserve, {title}", "FastAPI and SQLAlchemy", *sides)

            yield [
                row("64 connections, 10,000 accounts", accounts=ACCOUNTS, connections=64),
                row("64 connections, one hot account", accounts=1, connections=64),
                row("one connection", accounts=ACCOUNTS, connections=1),
            ]
        require_clean_audit(url)


@contextmanager
def hot_charge():
    def pgbench(seconds):
        command = [
            embedded.postgres_bin_dir(folder) / "pgbench",
            "-n",
            "-c16",
            "-j2",
            "-Mprepared",
            f"-T{seconds}",
        ]
        update = b"UPDATE bare SET used = used + 1 WHERE id = 1 AND used + 1 <= size;"
        subprocess.run(
            [*command, "-l", "-f-", url], input=update, cwd=folder, capture_output=True, check=True
        )
        latencies = []
        for log in folder.glob("pgbench_log.*"):
            latencies += [int(line.split()[2]) / 1e6 for line in log.read_text().splitlines()]
            log.unlink()
        return measure_of(latencies, seconds)

    async def charge(seconds, ledger):
        latencies, start = [], time.perf_counter()

        async def task():
            while (before := time.perf_counter()) < start + seconds:
                await ledger.charge("hot", "tokens", 1, key=str(uuid4()))
                latencies.append(time.perf_counter() - before)

        await asyncio.gather(*(task() for _ in range(256)))
        return measure_of(latencies, time.perf_counter() - start)

    with fresh_ledger() as (url, folder):
        with psycopg.connect(url) as connection:
            connection.execute(
                "CREATE TABLE bare (id integer PRIMARY KEY, used bigint, size bigint) WITH (fillfactor = 50)"
            )
            connection.execute("INSERT INTO bare VALUES (1, 0, 1e12)")
        yield [
            Row(
                "AsyncLedger.charge, 256 tasks, one hot account",
                "pgbench, one bare UPDATE",
                pgbench,
                lambda seconds: on_ledger(url, partial(charge, seconds)),
            )
        ]
        require_clean_audit(url)


@contextmanager
def middleware(title, rules):
    with fresh_ledger(POLICY + rules) as (url, folder), embedded.private_redis(folder) as redis_url:
        open_accounts(url, 1000)
        stores = {"DATABASE_URL": url, "REDIS_URL": redis_url}
        with (
            uvicorn_app("apps.limited:with_slowapi_middleware", **stores) as (wrapped, _),
            uvicorn_app("apps.limited:with_slowapi_decorator", **stores) as (decorated, _),
            uvicorn_app("apps.limited:with_our_middleware", **stores) as (ours, _),
        ):
            load = partial(wrk, work="lookup", accounts=1000, connections=64)
            yield [
                Row(title, "slowapi's middleware", partial(load, wrapped), partial(load, ours)),
                Row(title, "slowapi's decorator", partial(load, decorated), partial(load, ours)),
            ]
        require_clean_audit(url)


@contextmanager
def in_process():
    def in_threads(hit, seconds):
        latencies, refused, start = [], [], threading.Barrier(51)

        def thread(key):
            start.wait()
            while (before := time.perf_counter()) < end:
                if not hit(key):
                    refused.append(key)
                latencies.append(time.perf_counter() - before)

        threads = [threading.Thread(target=thread, args=(f"192.0.2.{number}",)) for number in range(50)]
        for each in threads:
            each.start()
        end = time.perf_counter() + seconds
        start.wait()
        for each in threads:
            each.join()
        if refused:
            sys.exit("The run does not count, because a limiter refused.")
        return measure_of(latencies, seconds + time.perf_counter() - end)

    theirs, item = (
        limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage()),
        limits.parse(f"{limited.LIMIT}/minute"),
    )
    ours, rules = LocalLimiter(), [Rule.of("minute", RateLimit(limit=limited.LIMIT, window="60s"))]

    def our_hit(key):
        return ours.check(rules, {"ip": key}, 1, time.time_ns() // 1_000_000)[0].outcome is Outcome.PASSED

    yield [
        Row(
            "In-process limiter, 50 threads",
            "limits, in memory",
            partial(in_threads, partial(theirs.hit, item)),
            partial(in_threads, our_hit),
        )
    ]


CONTESTS = {
    "rest": rest_reserve,
    "charge": hot_charge,
    "rules": partial(middleware, "Middleware, two Redis rules", limited.RULES),
    "budget": partial(middleware, "Middleware, two Redis rules and a budget", limited.RULES_AND_BUDGET),
    "local": in_process,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=4, help="for each side in each round")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the ratios")
    options = parser.parse_args()

    print("| Work | Baseline | Theirs a second | p50, p99 ms | Ours a second | p50, p99 ms | Ratio (range) |")
    print("|---|---|--:|--:|--:|--:|--:|")
    bars = []
    for contest in map(CONTESTS.get, options.only):
        with contest() as rows:
            results = [take_turns(row.theirs, row.ours, options.rounds, options.seconds) for row in rows]
        for (title, baseline, *_), (theirs, ours, ratios) in zip(rows, results, strict=True):
            figures = " | ".join(
                f"{m.per_second:,.0f} | {m.p50_ms:.3g}, {m.p99_ms:.4g}" for m in (theirs, ours)
            )
            spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
            print(f"| {title} | {baseline} | {figures} | **{median(ratios):.1f}** ({spread}) |", flush=True)
            bars.append((f"{title}\nagainst {baseline}", median(ratios)))
    if options.chart:
        draw(bars, options.chart)


if __name__ == "__main__":
    main()
