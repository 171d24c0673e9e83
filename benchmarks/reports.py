"""Times `audit` and an all-accounts `statement` on a large journal, and on a tenth of it.

The journal is synthetic. A little of it is made by real calls, and then copied in SQL: across accounts
for one shape, and along one account's history for the other. A run counts only if the audit is clean
and the statement adds up.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time

import psycopg
from rig import copy_rows, fresh_ledger

from quota_ledger import Ledger

ENTRIES_PER_SEED = 10
NET_PER_SEED = 4 * 700 + 300 - 100
LONGEST_SECONDS, MOST_MEGABYTES, MOST_GROWTH = 60, 200, 12
COMMANDS = {
    "audit": ["audit"],
    "statement": ["statement", "--csv", "--from", "2000-01-01", "--to", "2100-01-01"],
}


def seed(url):
    with Ledger(url) as ledger:
        for key in "abcd":
            ledger.reserve("seed", "tokens", 1000, key=key, member=key)
            ledger.commit("seed", key, 700)
        ledger.charge("seed", "tokens", 300, key="e")
        ledger.refund("seed", "e", 100, key="back")


def fill(url, entries, one_account):
    """Also runs on the previous release, for migration.py."""
    seed(url)
    copies = entries // ENTRIES_PER_SEED - 1
    account = "account" if one_account else "account || n"
    earlier = " - n * interval '1 second'"
    with psycopg.connect(url, autocommit=True) as connection:
        copy_rows(
            connection, "entries", copies, account=account, at="at" + earlier, reservation="reservation || n"
        )
        copy_rows(
            connection,
            "reservations",
            copies,
            account=account,
            created_at="created_at" + earlier,
            id="id || n",
        )
        if one_account:
            connection.execute("UPDATE quota.counters SET used = used * %s", [copies + 1])
        else:
            copy_rows(connection, "accounts", copies, account=account)
            copy_rows(connection, "counters", copies, account=account)
        connection.execute("VACUUM ANALYZE")
        assert connection.execute("SELECT count(*) FROM quota.entries").fetchone() == (entries,)


def measure(url, arguments):
    """Seconds and peak megabytes of the whole command, start-up included, and a statement's total."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.monotonic()
        process = subprocess.Popen(
            [sys.executable, "-m", "quota_ledger_api", *arguments],
            env={**os.environ, "QUOTA_LEDGER_DATABASE_URL": url},
            stdout=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        if process.returncode:
            sys.exit(f"{arguments[0]} failed:\n{output.read(2000)}")
        net = sum(int(line["net"]) for line in csv.DictReader(output)) if "--csv" in arguments else None
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), net


def run(entries, one_account):
    with fresh_ledger() as (url, _):
        fill(url, entries, one_account)
        results = {name: measure(url, arguments) for name, arguments in COMMANDS.items()}
    if results["statement"][2] != entries // ENTRIES_PER_SEED * NET_PER_SEED:
        sys.exit("The statement does not add up.")
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    entries = parser.parse_args().entries
    if entries <= 0 or entries % 100:
        parser.error("--entries must be a multiple of 100")

    print(f"| Accounts | Command | {entries // 10:,} entries | {entries:,} entries | Growth | Peak memory |")
    print("|---|---|---|---|---|---|")
    passed = True
    for one_account in (False, True):
        small, large = run(entries // 10, one_account), run(entries, one_account)
        for name, (seconds, megabytes, _) in large.items():
            growth = seconds / small[name][0]
            passed &= seconds < LONGEST_SECONDS and megabytes < MOST_MEGABYTES and growth <= MOST_GROWTH
            shape = "one" if one_account else f"one per {ENTRIES_PER_SEED} entries"
            figures = f"{small[name][0]:.1f} s | {seconds:.1f} s | {growth:.1f} times | {megabytes:.0f} MB"
            print(f"| {shape} | `{name}` | {figures} |", flush=True)
    sys.exit(0 if passed else "A figure is over its limit.")


if __name__ == "__main__":
    main()
