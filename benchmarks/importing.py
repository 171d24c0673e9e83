"""Time and memory of `quota-ledger import`, for accounts that fill in every column."""

import argparse
import csv
import resource
import sys
import time
from datetime import UTC, datetime, timedelta

import psutil
import psycopg
from rig import fresh_ledger, run_command

POLICY = """
default_plan = "free"
[resources.tokens]
alerts = [80, 100]
[plans.free]
budgets.tokens = { allowance = 1_000, per = "month" }
[plans.pro]
budgets.tokens = { allowance = 1_000_000, per = "billing_month", caps = [{ limit = 500_000, per = "week" }] }
"""
USED = "SELECT sum(used) FROM quota.counters WHERE kind = 'allowance'"


def used_by(number):
    return 1 + number * 37 % 1_200_000  # some are over their limit


def write_accounts(path, count):
    now = datetime.now(UTC).replace(microsecond=0)
    rows = (
        {
            "account": f"acct-{number}",
            "plan": "pro",
            "plan_expires_at": now + timedelta(days=30, minutes=number),
            "billing_anchor": now - timedelta(minutes=number),
            "timezone": "Europe/Berlin",
            "stripe_customer": f"cus_{number}",
            "resource": "tokens",
            "used": used_by(number),
            "credits": 5_000,
            "credits_expire_at": now + timedelta(days=365, minutes=number),
        }
        for number in range(count)
    )
    with path.open("w", newline="") as file:
        first = next(rows)
        writer = csv.DictWriter(file, first)
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)


def cpu_seconds(server):
    """With its processes that have ended."""
    times = [each.cpu_times() for each in (server, *server.children())]
    return sum(each.user + each.system + each.children_user + each.children_system for each in times)


def measure(name, url, server, *arguments):
    before, server_before = resource.getrusage(resource.RUSAGE_CHILDREN), cpu_seconds(server)
    started = time.perf_counter()
    run_command(url, "import", *arguments)
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    own = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    peak = after.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6  # of the largest so far
    print(
        f"| {name} | {seconds:.0f} | {own:.0f} | {cpu_seconds(server) - server_before:.0f} | {peak:.0f} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, default=50_000)
    count = parser.parse_args().accounts
    with fresh_ledger(POLICY) as (url, folder):
        write_accounts(path := folder / "accounts.csv", count)
        server = psutil.Process(int(next(folder.rglob("postmaster.pid")).read_text().split()[0]))
        print(f"| {count:,} accounts | Seconds | Its CPU seconds | PostgreSQL's | Peak MB |")
        print("|---|--:|--:|--:|--:|")
        measure("Import", url, server, path)
        measure("The same file again", url, server, path)
        with psycopg.connect(url) as connection:
            (used,) = connection.execute(USED).fetchone()
        if used != sum(map(used_by, range(count))):
            sys.exit("The ledger's usage is not the file's.")
