"""Measures this checkout beside the previous release, taking turns in one run, and prints three tables.

Needs wrk, and the project's history. Each release has an interpreter and servers of its own.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from releases import CURRENT, PREVIOUS_COMMIT, previous_release
from rig import print_heading, ratio_cell, take_turns
from workloads import ACCOUNTS

WORKLOADS = [
    "cycle",
    "rest",
    "hot_charge",
    "commits",
    "members",
    "rules",
    "rules_and_budget",
    "local_limiter",
]
ON_MANY_ACCOUNTS = {"cycle", "rest", "commits", "priced"}
# The title, and the larger size. The other is a tenth of it.
STRAINS = {
    "refused_debit": ("A refused debit, by live grants", 1000),
    "beside_debits": ("A neighbour's longest wait beside 64 debits, by live grants", 10_000),
    "balance_size": ("A balance, by spent grants", 5000),
    "counter_rows": ("Counters after a prune, by days under an hourly cap", 500),
    "expiring_holds": ("The next charge, by holds that expire together", 50_000),
    "behind_webhooks": ("A neighbour's longest wait, by webhooks for a locked account", 200),
    "behind_events": ("A neighbour's event, by events ahead of it", 300),
    "behind_hanging_events": ("A neighbour's event, by events whose receiver hangs", 50),
}


def together(*calls):
    """For setting up and tidying, which are not measured."""
    with ThreadPoolExecutor() as threads:
        return [future.result() for future in [threads.submit(call) for call in calls]]


@contextmanager
def stopping(*sides):
    try:
        yield
    finally:
        together(*(partial(side, "sides:stop") for side in sides))


def starter(side, workload, options):
    size = {"accounts": ACCOUNTS // options.shrink} if workload in ON_MANY_ACCOUNTS else {}
    return partial(side, "sides:start", workload, **size)


def race(baseline, ours, titles, options):
    for title in titles:
        sides = (partial(side, "sides:measure", title) for side in (baseline, ours))
        *measures, ratios = take_turns(*sides, options.rounds, options.seconds)
        figures = " | ".join(f"{each.per_second:,.0f} | {each.p99_ms:.4g}" for each in measures)
        print(f"| {title} | {figures} | {ratio_cell(ratios)} |", flush=True)


def compare_throughput(old, new, workloads, options):
    print_heading("Work", f"{options.against} a second", "p99 ms", "Now a second", "p99 ms", "Ratio (range)")
    for workload in workloads:
        with stopping(old, new):
            titles, _ = together(starter(old, workload, options), starter(new, workload, options))
            race(old, new, titles, options)


def compare_priced(priced, options):
    print_heading("Work", "Plain a second", "p99 ms", "Priced a second", "p99 ms", "Ratio (range)")
    with CURRENT.interpreter() as plain, stopping(plain, priced):
        titles, _ = together(starter(plain, "rest", options), starter(priced, "priced", options))
        race(plain, priced, [title for title in titles if "64 connections" in title], options)


def compare_growth(old, new, strains, options):
    print_heading("Figure", "Sizes", options.against, "At ten times", "Now", "At ten times")
    with stopping(old, new):
        templates = together(partial(old, "sides:start_template"), partial(new, "sides:start_template"))
        for name in strains:
            title, large = STRAINS[name]
            small = max(large // options.shrink // 10, 1)
            figures = [
                str(side("sides:strain", template, name, size))
                for side, template in zip((old, new), templates, strict=True)
                for size in (small, 10 * small)
            ]
            print(f"| {title} | {small:,} and {10 * small:,} | {' | '.join(figures)} |", flush=True)


def main():
    everything = [*WORKLOADS, "priced", *STRAINS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--against", default=PREVIOUS_COMMIT, metavar="COMMIT")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=int, default=2, help="for each side in each round")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide sizes by N, for a trial")
    options = parser.parse_args()

    with (
        previous_release(options.against) as previous,
        previous.interpreter() as old,
        CURRENT.interpreter() as new,
    ):
        if workloads := [name for name in options.only if name in WORKLOADS]:
            compare_throughput(old, new, workloads, options)
        if "priced" in options.only:
            compare_priced(new, options)
        if strains := [name for name in options.only if name in STRAINS]:
            compare_growth(old, new, strains, options)


if __name__ == "__main__":
    main()
