"""REST reserve on 10,000 new accounts, and on 100,000 with a million past reservations, taking turns."""

import argparse
from functools import partial
from statistics import median
from uuid import uuid4

import psycopg
from rig import (
    copy_rows,
    fresh_ledger,
    in_tasks,
    on_ledger,
    open_accounts,
    our_service,
    require_clean_audit,
    take_turns,
    wrk,
)

SEED_ACCOUNTS, PAST_EACH = 1000, 10
# A page's first change after a checkpoint logs the whole page, which costs the large ledger far more.
# So by default the rounds span PostgreSQL's five minutes between checkpoints, and the first are shown apart.
FIRST_ROUNDS = 5


def write_history(url):
    async def one(ledger, number):
        account, key = f"acct-{number % SEED_ACCOUNTS}", str(uuid4())
        await ledger.reserve(account, "tokens", 4000, key=key)
        await ledger.commit(account, key, 1200)

    on_ledger(url, lambda ledger: in_tasks(SEED_ACCOUNTS * PAST_EACH, partial(one, ledger)))


def copy_accounts(url, total):
    """Repeats the first accounts' rows under new names, which is far quicker than making the calls."""
    renamed = f"'acct-' || substr(account, 6)::int + n * {SEED_ACCOUNTS}"
    with psycopg.connect(url, autocommit=True) as connection:
        for table in ("accounts", "counters", "reservations", "entries"):
            copy_rows(connection, table, total // SEED_ACCOUNTS - 1, interleaved=True, account=renamed)
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
        return connection.execute(
            "SELECT count(DISTINCT account), count(*) FROM quota.reservations"
        ).fetchone()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seconds", type=int, default=5)
    options = parser.parse_args()

    with fresh_ledger() as (small_url, _), fresh_ledger() as (large_url, _):
        open_accounts(small_url, SEED_ACCOUNTS)
        open_accounts(large_url, SEED_ACCOUNTS)
        write_history(large_url)
        sizes = [copy_accounts(small_url, 10_000), copy_accounts(large_url, 100_000)]
        with our_service(small_url) as (small, _), our_service(large_url) as (large, _):
            sides = [
                partial(wrk, address, "reserve", accounts=accounts, connections=64)
                for address, (accounts, _) in zip((small, large), sizes, strict=True)
            ]
            *measures, ratios = take_turns(*sides, options.rounds, options.seconds)
        require_clean_audit(small_url)
        require_clean_audit(large_url)
    for (accounts, past), measure in zip(sizes, measures, strict=True):
        print(f"{accounts:,} accounts, {past:,} reservations: {measure.per_second:,.0f} a second")
    for name, some in (("all rounds", ratios), (f"the first {FIRST_ROUNDS}", ratios[:FIRST_ROUNDS])):
        print(f"Large to small, {name}: {median(some):.2f} ({min(some):.2f} to {max(some):.2f})")


if __name__ == "__main__":
    main()
