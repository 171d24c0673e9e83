"""Runs the ledger under faults, and checks its books. Exits with 1 if a guarantee was broken."""

import argparse
import asyncio
import gc
import signal
import sys
from collections import Counter

import uvloop

from tests.faults.faults import KINDS
from tests.faults.harness import Round, run
from tests.faults.record import Record
from tests.faults.sabotage import SABOTAGES

PROGRESS_SECONDS = 15
EXAMPLES_PER_RULE = 5


def parse_round():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--calls", type=int, default=20_000, help="at least this many; retries do not count")
    parser.add_argument("--faults", type=int, default=len(KINDS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--clients", type=int, default=Round.clients)
    parser.add_argument(
        "--kinds", nargs="+", choices=KINDS, default=KINDS, metavar="KIND", help="%(choices)s"
    )
    parser.add_argument(
        "--sabotage", nargs="+", choices=SABOTAGES, default=(), help="the check must then fail"
    )
    return Round(**vars(parser.parse_args()))


async def run_with_progress(round):
    record = Record()
    running = asyncio.create_task(run(round, record))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    while not (await asyncio.wait([running], timeout=PROGRESS_SECONDS))[0]:
        print(f"{record.calls:,} calls, {record.faults.total()} faults", file=sys.stderr)
    return running.result()


def report(round, outcome):
    def show(title, counts):
        parts = ", ".join(f"{name} {count:,}" for name, count in counts.most_common())
        print(f"{title}: {counts.total():,}" + (f" ({parts})" if parts else ""))

    record = outcome.record
    calls = [call for job in record.jobs for call in job.calls]
    print(f"Seed {round.seed}, {round.clients} clients, {outcome.traffic_seconds:.0f} s of traffic")
    show("Faults", record.faults)
    show("Calls", Counter(call.op for call in calls))
    show("Attempts", record.attempts)
    print(f"Calls that were retried: {sum(call.in_doubt for call in calls):,}")
    print(f"Retries that found the work done: {record.landed_unseen:,}")
    print(f"Accounts: {len(outcome.books):,}")
    show("Entries", Counter(entry["kind"] for books in outcome.books.values() for entry in books.entries))
    print(f"Tracebacks in the servers' log: {outcome.servers_log.count('Traceback')}")
    print(f"Differences in the ledger's own audit: {len(outcome.audit_differences):,}")
    rules = Counter(violation.rule for violation in outcome.violations)
    show("Violations", rules)
    for rule in rules:
        for violation in [each for each in outcome.violations if each.rule == rule][:EXAMPLES_PER_RULE]:
            print(f"  {rule}: {violation.account}: {violation.detail}")
    if (start := outcome.servers_log.find("Traceback")) >= 0:
        print(outcome.servers_log[start : start + 8000], file=sys.stderr)


def main():
    gc.set_threshold(100_000)  # the record only grows, and looking through it would stall the clients
    round = parse_round()
    outcome = uvloop.run(run_with_progress(round))
    report(round, outcome)
    sys.exit(1 if outcome.violations or outcome.audit_differences else 0)


if __name__ == "__main__":
    main()
