"""Bytes on disk per reservation: its row, its journal entries, and the indexes of both."""

from secrets import token_urlsafe
from uuid import uuid4

import psycopg
from rig import fresh_ledger, in_tasks, on_ledger

from quota_ledger.commands import acting_api_key

ACCOUNTS, ROUNDS, PER_ROUND = 100, 20, 1500
KEYS = {
    "Keys of 16 characters": lambda: token_urlsafe(12),
    "UUIDs": lambda: str(uuid4()),
    "Other keys of 36": lambda: token_urlsafe(27),
}
SIZE = "SELECT pg_total_relation_size('quota.reservations') + pg_total_relation_size('quota.entries')"


async def charged(ledger, account, key):
    await ledger.charge(account, "tokens", 1200, key=key)


async def held(ledger, account, key):
    await ledger.reserve(account, "tokens", 4000, key=key)


async def committed(ledger, account, key):
    await held(ledger, account, key)
    await ledger.commit(account, key, 1200)


def bytes_each(life, new_key):
    async def one_round(ledger):
        acting_api_key.set("0123abcd")  # as over REST
        await in_tasks(
            PER_ROUND,
            lambda n: life(ledger, f"acct-{1000 + n % ACCOUNTS}", new_key()),
            tasks=64,
        )

    with fresh_ledger() as (url, _), psycopg.connect(url, autocommit=True) as connection:
        for _ in range(ROUNDS):
            on_ledger(url, one_round)
            connection.execute("VACUUM")  # as autovacuum would, on a run too short for it
        return connection.execute(SIZE).fetchone()[0] / (ROUNDS * PER_ROUND)


if __name__ == "__main__":
    print("| Bytes per reservation", *KEYS, sep=" | ", end=" |\n|---|--:|--:|--:|\n")
    for life in (committed, held, charged):
        figures = [round(bytes_each(life, new_key)) for new_key in KEYS.values()]
        print(f"| {life.__name__}", *figures, sep=" | ", end=" |\n", flush=True)
