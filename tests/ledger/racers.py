"""What each process of test_guarantees.py does. Every thread has a connection of its own."""

import asyncio
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from quota_ledger import AsyncLedger, BudgetExhausted, Ledger, QuotaError, Unavailable


def at_once(url, barrier, calls):
    """Makes each (method, arguments, keywords) as soon as all processes are ready. Gives answers or codes."""

    def call(method, arguments, keywords):
        with Ledger(url, timeout=30) as ledger:
            ledger.balances("opens the connection")
            barrier.wait()
            try:
                return getattr(ledger, method)(*arguments, **keywords)
            except QuotaError as refusal:
                return refusal.code

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(call, *zip(*calls, strict=True)))


def churn(url, seed, rounds):
    """Four workers on shared accounts and members, with a sweeper. Gives what each account was charged."""
    charged = Counter()

    async def worker(number):
        dice = random.Random(f"{seed}-{number}")
        async with AsyncLedger(url, timeout=60) as ledger:
            for round in range(rounds):
                key = f"{seed}-{number}-{round}"
                await asyncio.gather(*(job(ledger, dice, account, key) for account in dice.sample("abcd", 3)))
                await ledger.set_account(dice.choice("abcd"), plan=dice.choice(["small", "large"]))
                await ledger.sweep()

    async def job(ledger, dice, account, key):
        try:
            await ledger.reserve(account, "tokens", 10, key=key, member=dice.choice("xy"), hold_seconds=1)
        except BudgetExhausted:
            return
        if dice.random() < 0.8:
            done = await ledger.commit(account, key, dice.randint(0, 14))
            charged[account] += done.committed - done.uncovered

    async def workers():
        await asyncio.gather(*map(worker, range(4)))

    asyncio.run(workers())
    return charged


def charge_until_the_crash(url, name):
    """Gives the keys that were acknowledged."""
    acknowledged = []
    deadline = time.monotonic() + 60
    with Ledger(url) as ledger, suppress(Unavailable):
        while time.monotonic() < deadline:
            acknowledged.append(ledger.charge("acme", "tokens", 1, key=f"{name}-{len(acknowledged)}").id)
    return acknowledged
