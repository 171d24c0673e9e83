"""Bytes on disk per reservation: its row, its journal entries, and the indexes of both."""

from uuid import uuid4

import psycopg
from rig import fresh_ledger, in_tasks, on_ledger

from quota_ledger.db.calls import acting_api_key

ACCOUNTS, ROUNDS, PER_ROUND = 100, 10, 2000
TABLES = ("quota.reservations", "quota.entries")


async def charged(ledger, account, key):
    await ledger.charge(account, "tokens", 1200, key=key)


async def reserved_and_committed(ledger, account, key):
    await ledger.reserve(account, "tokens", 4000, key=key)
    await ledger.commit(account, key, 1200)


def bytes_each(life):
    async def one_round(ledger):
        acting_api_key.set("0123abcd")  # as over REST
        await in_tasks(
            PER_ROUND, lambda n: life(ledger, f"acct-{1000 + n % ACCOUNTS}", str(uuid4())), tasks=64
        )

    with fresh_ledger() as (url, _), psycopg.connect(url, autocommit=True) as connection:
        # As on a ledger with some history, since entries name their counters in decimal.
        connection.execute("SELECT setval('quota.counters_id_seq', 1000000)")
        for _ in range(ROUNDS):
            on_ledger(url, one_round)
            connection.execute("VACUUM")  # as autovacuum would, on a run too short for it
        sizes = connection.execute(
            "SELECT relname, pg_table_size(oid) FROM pg_class WHERE oid = ANY(%(tables)s::regclass[]) "
            "OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = ANY(%(tables)s::regclass[])) ORDER BY 1",
            {"tables": list(TABLES)},
        )
        return {name: size / (ROUNDS * PER_ROUND) for name, size in sizes}


if __name__ == "__main__":
    for life in (charged, reserved_and_committed):
        sizes = bytes_each(life)
        parts = ", ".join(f"{name} {size:.0f}" for name, size in sizes.items())
        print(f"{life.__name__.replace('_', ' ')}: {sum(sizes.values()):.0f} bytes ({parts})")
