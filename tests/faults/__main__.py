"""Runs the ledger under faults, and checks its books. Exits with 1 if a guarantee was broken."""

import argparse
import multiprocessing
import signal
import sys
import tempfile
import time
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, as_completed, wait
from math import ceil
from pathlib import Path

from tests.faults.faults import IN_AN_UPGRADE, KINDS
from tests.faults.harness import Round
from tests.faults.rounds import play
from tests.faults.sabotage import SABOTAGES
from tests.faults.summary import Summary

CALLS_PER_ROUND = 100_000  # a round's record is kept in memory until it is checked
CALLS_PER_UPGRADE = 6000


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    option = parser.add_argument
    option("--calls", type=int, default=20_000, help="at least this many; retries do not count")
    option("--faults", type=int, default=len(KINDS))
    option("--upgrades", type=int, default=0, help="further rounds, which start on the previous release")
    option("--seed", type=int, default=1, help="of the first round; the others count on from it")
    option("--at-once", type=int, default=3, help="rounds: while one waits for a fault, others use the cores")
    option("--clients", type=int, default=512, help="in each round")
    option("--scale", type=int, default=16, help="an account gets this many hundred jobs")
    option("--kinds", nargs="+", choices=KINDS, default=KINDS, metavar="KIND", help="%(choices)s")
    option("--sabotage", nargs="+", choices=SABOTAGES, default=(), help="the check must then fail")
    return parser.parse_args()


def plan_rounds(options):
    count = ceil(options.calls / CALLS_PER_ROUND)
    for number in range(count):
        yield Round(
            calls=ceil(options.calls / count),
            faults=ceil(options.faults / count),
            seed=options.seed + number,
            **{name: getattr(options, name) for name in ("clients", "scale", "kinds", "sabotage")},
        )
    kinds = tuple(kind for kind in options.kinds if kind in IN_AN_UPGRADE)
    for number in range(count, count + options.upgrades):
        seed, sabotage = options.seed + number, options.sabotage
        yield Round(CALLS_PER_UPGRADE, len(kinds), seed, kinds=kinds, is_upgrade=True, sabotage=sabotage)


def as_played(pool, rounds, at_once, evidence):
    """Hands a round to the pool only when it can start, since a waiting one would outlive an interruption."""
    playing = set()
    for round in rounds:
        if len(playing) == at_once:
            ended, playing = wait(playing, return_when=FIRST_COMPLETED)
            yield from ended
        playing.add(pool.submit(play, round, evidence / f"seed-{round.seed}"))
    yield from as_completed(playing)


def main():
    options, whole, started = parse_options(), Summary(), time.monotonic()
    rounds, evidence = list(plan_rounds(options)), Path(tempfile.mkdtemp(prefix="quota-ledger-faults-"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ProcessPoolExecutor(options.at_once, max_tasks_per_child=1) as pool:
        try:
            for done, played in enumerate(as_played(pool, rounds, options.at_once, evidence), start=1):
                whole.add(summary := played.result())
                totals = (
                    f"{whole.total(title):,} {title.lower()}" for title in ("Calls", "Faults", "Violations")
                )
                progress = (
                    f"{time.monotonic() - started:.0f} s, {done} of {len(rounds)} rounds: {', '.join(totals)}"
                )
                print(progress, *summary.problems, sep="\n", file=sys.stderr)
        except KeyboardInterrupt:
            whole.problems.append("It was interrupted. Only the rounds that had ended are counted.")
            for process in multiprocessing.active_children():
                process.terminate()

    print(f"Seeds {rounds[0].seed} to {rounds[-1].seed}, in {time.monotonic() - started:.0f} s")
    print(*whole.lines(), sep="\n")
    if not any(evidence.iterdir()):
        evidence.rmdir()
    sys.exit(1 if whole.problems else 0)


if __name__ == "__main__":
    main()
