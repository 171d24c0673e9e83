"""Measures quota-ledger beside each baseline, taking turns in one run, and prints medians and ratios.

Needs wrk, and Node.js with npm. A run counts only if every answer was a success and the audit is clean.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import contests
import remote_clients
import workloads
from contests import MANY_ACCOUNTS, ONE_ACCOUNT, ONE_CONNECTION, RESERVES, rest
from cpu import PARTS, Metered
from rig import Measure, print_heading, print_row, ratio_cell, take_turns

USUAL = {
    "cycle": partial(rest, MANY_ACCOUNTS),
    "hot": partial(rest, ONE_ACCOUNT),
    "reserve": partial(rest, RESERVES),
    "remote": partial(rest, ONE_ACCOUNT, client=remote_clients.in_python, note=", by `AsyncRemoteLedger`"),
    "typescript": partial(rest, ONE_ACCOUNT, client=remote_clients.in_typescript, note=", from TypeScript"),
    "rules": partial(contests.middleware, workloads.rules),
    "budget": partial(contests.middleware, workloads.rules_and_budget),
    "distant": partial(rest, MANY_ACCOUNTS, distant=True, note=", database 1 ms away"),
    "driver": partial(rest, MANY_ACCOUNTS, baseline="on_psycopg"),
}
ON_REQUEST = {
    "lone": partial(rest, ONE_CONNECTION),
    "charge": contests.hot_charge,
    "local": contests.in_process,
}


def print_throughput(rows, options):
    """Returns each row with its ratios."""
    results = []
    sides = ("Its calls a second", "Its p50, p99 ms", "Our calls a second", "Our p50, p99 ms")
    print_heading("Work", "Baseline", *sides, "Ratio (range)", words=2)
    for contest in rows:
        with contest() as row:
            *measures, ratios = take_turns(row.theirs, row.ours, options.rounds, options.seconds)
        figures = (f"{m.per_second:,.0f} | {m.p50_ms:.3g}, {m.p99_ms:.4g}" for m in measures)
        print_row(row.title, row.baseline, *figures, ratio_cell(ratios))
        results.append((row, ratios))
    return results


def print_cpu(rows):
    print_heading("CPU for each call, in µs", "Side", *PARTS, words=2)
    for row in rows:
        for name, side in ((row.baseline, row.theirs), ("Ours", row.ours)):
            used = side.microseconds_a_call()
            print_row(row.title, name, *(f"{used[part]:,.0f}" if part in used else "" for part in PARTS))


def print_start_up(rounds):
    def timed(*command, seconds):
        latencies, start = [], time.perf_counter()
        while (before := time.perf_counter()) < start + seconds or len(latencies) < 2:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            latencies.append(time.perf_counter() - before)
        return Measure.of(latencies, sum(latencies))

    theirs = partial(timed, sys.executable, "-c", "import fastapi, sqlalchemy")
    ours = partial(timed, Path(sys.executable).with_name("quota-ledger"), "--help")
    *measures, speeds = take_turns(theirs, ours, rounds, seconds=1)
    print_heading("Command", "Baseline", "Theirs, ms", "Ours, ms", "Share of its time (range)", words=2)
    print_row(
        "`quota-ledger --help`",
        '`python -c "import fastapi, sqlalchemy"`',
        *(f"{1000 / each.per_second:.0f}" for each in measures),
        ratio_cell([1 / speed for speed in speeds]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*USUAL, "help", *ON_REQUEST, "citus"])
    parser.add_argument("--citus-url", metavar="URL", help="an empty database on a coordinator; adds a row")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="for each side in each round")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the ratios")
    options = parser.parse_args()
    names = options.only or [*USUAL, "help", *(["citus"] if options.citus_url else [])]
    if "citus" in names and not options.citus_url:
        parser.error("the row `citus` needs --citus-url")

    known = USUAL | ON_REQUEST | {"citus": partial(contests.citus, options.citus_url)}
    rows = [known[name] for name in names if name in known]
    results = print_throughput(rows, options) if rows else []
    if metered := [row for row, _ in results if isinstance(row.ours, Metered)]:
        print_cpu(metered)
    if "help" in names:
        print_start_up(options.rounds)
    if options.chart and results:
        from chart import draw  # matplotlib would weigh on the collector of the remote client's process

        draw([(f"{row.title}\n{row.baseline}", median(ratios)) for row, ratios in results], options.chart)


if __name__ == "__main__":
    main()
