"""Measures quota-ledger beside each baseline, taking turns in one run, and prints medians and ratios.

Needs wrk. A run counts only if every answer was a success and the audit is clean.
"""

import argparse
import subprocess
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import limits
import psycopg
import sqlalchemy
import workloads
from apps import limited, textbook
from chart import draw
from rig import Measure, ratio_cell, take_turns, uvicorn_app, wrk

from quota_ledger_api import embedded


class Row(NamedTuple):
    """Each contest yields some. The sides are functions of the seconds to run for."""

    title: str
    baseline: str
    theirs: Callable[..., Measure]
    ours: Callable[..., Measure]


@contextmanager
def rest_reserve():
    with workloads.rest() as ours:
        engine = sqlalchemy.create_engine(textbook.driver_url(ours.url), poolclass=sqlalchemy.NullPool)
        with engine.begin() as connection:
            textbook.tables.create_all(connection)
            rows = [(f"acct-{number}", "tokens", 10**12, 10**12) for number in range(workloads.ACCOUNTS)]
            connection.execute(textbook.budgets.insert().values(rows))
        with uvicorn_app("apps.textbook:create_app", DATABASE_URL=ours.url) as (address, _):
            theirs = workloads.reserving(address, workloads.ACCOUNTS)
            yield [Row(title, "FastAPI and SQLAlchemy", theirs[title], ours.rows[title]) for title in theirs]


@contextmanager
def hot_charge():
    def pgbench(seconds):
        command = [
            embedded.postgres_bin_dir(ours.folder) / "pgbench",
            "-n",
            "-c16",
            "-j2",
            "-Mprepared",
            f"-T{seconds}",
        ]
        update = b"UPDATE bare SET used = used + 1 WHERE id = 1 AND used + 1 <= size;"
        subprocess.run(
            [*command, "-l", "-f-", ours.url], input=update, cwd=ours.folder, capture_output=True, check=True
        )
        latencies = []
        for log in ours.folder.glob("pgbench_log.*"):
            latencies += [int(line.split()[2]) / 1e6 for line in log.read_text().splitlines()]
            log.unlink()
        return Measure.of(latencies, seconds)

    with workloads.hot_charge() as ours:
        with psycopg.connect(ours.url) as connection:
            connection.execute(
                "CREATE TABLE bare (id integer PRIMARY KEY, used bigint, size bigint) WITH (fillfactor = 50)"
            )
            connection.execute("INSERT INTO bare VALUES (1, 0, 1e12)")
        yield [Row(title, "pgbench, one bare UPDATE", pgbench, side) for title, side in ours.rows.items()]


@contextmanager
def middleware(workload):
    with workload() as ours:
        stores = {"DATABASE_URL": ours.url, "REDIS_URL": ours.redis_url}
        with (
            uvicorn_app("apps.limited:with_slowapi_middleware", **stores) as (wrapped, _),
            uvicorn_app("apps.limited:with_slowapi_decorator", **stores) as (decorated, _),
        ):
            ((title, side),) = ours.rows.items()
            yield [
                Row(title, "slowapi's middleware", partial(wrk, wrapped, **side.keywords), side),
                Row(title, "slowapi's decorator", partial(wrk, decorated, **side.keywords), side),
            ]


@contextmanager
def in_process():
    limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())
    theirs = partial(workloads.in_threads, partial(limiter.hit, limits.parse(f"{limited.LIMIT}/minute")))
    with workloads.local_limiter() as ours:
        yield [Row(title, "limits, in memory", theirs, side) for title, side in ours.rows.items()]


CONTESTS = {
    "rest": rest_reserve,
    "charge": hot_charge,
    "rules": partial(middleware, workloads.rules),
    "budget": partial(middleware, workloads.rules_and_budget),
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
            print(f"| {title} | {baseline} | {figures} | {ratio_cell(ratios)} |", flush=True)
            bars.append((f"{title}\nagainst {baseline}", median(ratios)))
    if options.chart:
        draw(bars, options.chart)


if __name__ == "__main__":
    main()
