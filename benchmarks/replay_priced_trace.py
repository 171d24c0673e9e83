"""Replays a trace of LLM calls as priced usage, and checks each charge and statement against its own sum.

FILE is as for replay_trace.py. The trace has only token counts, so the models, accounts, teams, keys, cached
shares and days are synthetic. Every price changes halfway, while some calls are held.
"""

import argparse
import asyncio
import math
import random
import sys
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import psycopg
from replay_trace import ROOM_FOR_THE_ANSWER, check, read_trace
from rig import fresh_ledger

from quota_ledger import AsyncLedger, parse_policy

ACCOUNTS = [f"org-{number}" for number in range(10)]
START, DAYS = datetime(2026, 6, 15, tzinfo=UTC), 3
CALLS_AT_ONCE = 100
LONG_CONTEXT_TOKENS = 4_000

# "long" is priced by "long, above" past LONG_CONTEXT_TOKENS. A unit that is missing costs as `input`.
FIRST_PRICES = {
    "large": {"input": "0.003", "cached_input": "0.0003", "output": "0.015"},
    "small": {"input": "0.000150000001", "output": "0.0006"},
    "long": {"input": "0.1", "cached_input": "0.01", "output": "0.7"},
    "long, above": {"input": "0.2", "cached_input": "0.02", "output": "1.1"},
}
SECOND_PRICES = {
    "large": {"input": "0.0025", "cached_input": "0.00125", "output": "0.01"},
    "small": {"input": "0.333333333333", "output": "0.666666666667"},
    "long": {"input": "0.07", "cached_input": "0.007", "output": "0.55"},
    "long, above": {"input": "0.14", "cached_input": "0.014", "output": "0.825"},
}


def policy(prices):
    def keys(name):
        return ", ".join(f"{unit} = {price}" for unit, price in prices[name].items())

    return f"""
        default_plan = "metered"
        tags = ["team", "key"]
        [resources.credits.rates]
        large = {{ {keys("large")} }}
        small = {{ {keys("small")} }}
        long = {{ {keys("long")}, above = {{ tokens = {LONG_CONTEXT_TOKENS}, {keys("long, above")} }} }}
        [plans.metered.budgets.credits]
        allowance = "unlimited"
        caps = [
            {{ limit = 1_000_000_000_000, per = "month", by = "team" }},
            {{ limit = 1_000_000_000_000, per = "day", by = "key" }},
        ]
    """


class Call(NamedTuple):
    id: str
    account: str
    rate: str
    tags: dict[str, str]
    usage: dict[str, int]

    def cost(self, prices):
        """Shares no code with the ledger. Decimal's 28 digits hold every product here exactly."""
        is_above = (
            self.rate == "long" and self.usage["input"] + self.usage["cached_input"] > LONG_CONTEXT_TOKENS
        )
        table = prices["long, above" if is_above else self.rate]
        return math.ceil(sum(Decimal(table.get(unit, table["input"])) * n for unit, n in self.usage.items()))


def spread(trace):
    seeded = random.Random(1)
    for number, (prompt, total) in enumerate(trace):
        cached, team = seeded.choice([0, prompt // 2, prompt * 9 // 10]), seeded.randrange(5)
        yield Call(
            id=f"call-{number}",
            account=seeded.choice(ACCOUNTS),
            rate=seeded.choice(["large", "small", "long"]),
            tags={"team": f"team-{team}", "key": f"key-{team}-{seeded.randrange(4)}"},
            usage={"input": prompt - cached, "cached_input": cached, "output": total - prompt},
        )


async def replay(ledger, calls, set_clock):
    """Yields each call with its day, what it should cost, and what it was charged."""

    def reserve(call):
        most = {"input": call.usage["input"] + call.usage["cached_input"], "output": ROOM_FOR_THE_ANSWER}
        return ledger.reserve(
            call.account, "credits", rate=call.rate, usage=most, tags=call.tags, key=call.id
        )

    prices = FIRST_PRICES
    for first in range(0, len(calls), CALLS_AT_ONCE):
        group, now = calls[first : first + CALLS_AT_ONCE], START + timedelta(days=DAYS * first / len(calls))
        set_clock(now)
        await asyncio.gather(*map(reserve, group))
        prices_at_the_reserve = prices
        if prices is FIRST_PRICES and first + len(group) >= len(calls) / 2:
            await ledger.apply_policy(parse_policy(policy(prices := SECOND_PRICES)))
        commits = await asyncio.gather(
            *(ledger.commit(call.account, call.id, usage=call.usage) for call in group)
        )
        for call, commit in zip(group, commits, strict=True):
            yield call, now.date(), call.cost(prices_at_the_reserve), commit.committed - commit.uncovered


async def check_statements(ledger, results):
    groupings = {
        "day": (lambda call, day: day, lambda line: line.day),
        "rate": (lambda call, day: call.rate, lambda line: line.rate),
        "team": (lambda call, day: call.tags["team"], lambda line: line.tags["team"]),
        "day,rate,team": (
            lambda call, day: (day, call.rate, call.tags["team"]),
            lambda line: (line.day, line.rate, line.tags["team"]),
        ),
    }
    for by, (of_call, of_line) in groupings.items():
        expected, stated = defaultdict(Counter), defaultdict(Counter)
        for call, day, cost, _ in results:
            expected[call.account, of_call(call, day)].update(call.usage, net=cost)
        async for line in ledger.statement_lines(START, START + timedelta(days=DAYS), by=by):
            stated[line.account, of_line(line)].update(line.usage, net=line.net)
        total = sum(figures["net"] for figures in stated.values())
        claim = (
            f"by {by}: {len(stated):,} lines add up to {total:,}, each with the expected credits and tokens"
        )
        yield check(stated == expected, claim)


async def run(url, calls):
    with psycopg.connect(url, autocommit=True) as connection:

        def set_clock(now):
            connection.execute("UPDATE quota.settings SET frozen_at = %s", [now])

        async with AsyncLedger(url, timeout=120) as ledger:
            started = time.monotonic()
            results = [result async for result in replay(ledger, calls, set_clock)]
            print(f"{len(results):,} calls reserved and committed in {time.monotonic() - started:.1f} s")
            owed = sum(cost for _, _, cost, _ in results)
            charged = sum(charged for _, _, _, charged in results)
            wrong = sum(cost != charged for _, _, cost, charged in results)
            report = await ledger.audit()
            return [
                check(
                    not wrong, f"{charged:,} credits charged, of {owed:,} owed; calls that differ: {wrong}"
                ),
                *[passed async for passed in check_statements(ledger, results)],
                check(
                    report.ok, f"audit: {len(report.differences)} differences in {report.accounts} accounts"
                ),
            ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    calls = list(spread(read_trace(parser.parse_args().file)))
    with fresh_ledger(policy(FIRST_PRICES)) as (url, _):
        sys.exit(0 if all(asyncio.run(run(url, calls))) else 1)


if __name__ == "__main__":
    main()
