"""Replays a trace of LLM calls through the REST API, and checks what the ledger charged.

FILE is a CSV with the columns ContextTokens and GeneratedTokens, as in the Azure LLM inference traces.
Each call reserves its prompt plus 1,000 tokens and commits its real total. The trace has no customers,
so accounts, repeats, abandoned calls and refunds are synthetic.

With --upgrade, the previous release makes the ledger and serves alone at first. This one migrates it
under that load, and from then on the two take the requests in turn, also those of one call.
"""

import argparse
import asyncio
import csv
import json
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import aiohttp
from releases import previous_release
from rich.console import Console
from rich.progress import Progress
from rig import KEY, in_tasks, our_service, run_command, throw_away_folder

from quota_ledger_api import embedded

CONNECTIONS = 64
ROOM_FOR_THE_ANSWER = 1000
ABANDONED_HOLD_SECONDS = 1
POLICY = """
default_plan = "metered"
[resources.tokens]
[plans.metered]
budgets.tokens = { allowance = "unlimited", per = "lifetime" }
"""


def read_trace(path):
    """The prompt and the total of each call."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = [(int(row["ContextTokens"]), int(row["GeneratedTokens"])) for row in csv.DictReader(file)]
    except KeyError as error:
        sys.exit(f"{path}: has no column {error}")
    except (OSError, TypeError, ValueError) as error:
        sys.exit(f"{path}: {error}")
    return [(prompt, prompt + answer) for prompt, answer in rows] or sys.exit(f"{path}: has no calls")


class Services:
    """The addresses that take the requests in turn."""

    def __init__(self, address):
        self.requests = Counter({address: 0})
        self._turns = cycle([address])

    def next_address(self):
        self.requests[address := next(self._turns)] += 1
        return address

    async def before_call(self, number, total):
        pass

    def checks(self):
        return []


class Upgrading(Services):
    """Migrates when 40% of the calls have begun. The last 40% wait until both releases serve."""

    def __init__(self, address, start_this_release):
        super().__init__(address)
        self._start_this_release, self._upgrade = start_this_release, None

    async def before_call(self, number, total):
        if self._upgrade is None and number >= 0.4 * total:
            self._upgrade = asyncio.create_task(self._add_this_release())
        elif self._upgrade and not self._upgrade.done():
            # Slower, so that the load outlasts the new release's start.
            await (self._upgrade if number >= 0.6 * total else asyncio.sleep(CONNECTIONS * 50 / total))

    async def _add_this_release(self):
        self._old_alone = self.requests.total()
        address = await asyncio.to_thread(self._start_this_release)
        self._meanwhile = self.requests.total() - self._old_alone
        self._turns = cycle([address, *self.requests])

    def checks(self):
        old, new = self.requests.values()
        claim = (
            f"the previous release served {self._old_alone:,} requests, {self._meanwhile:,} while this one "
            f"migrated and started, and {old - self._old_alone - self._meanwhile:,} beside its {new:,}"
        )
        return [check(min(self._old_alone, self._meanwhile, new) > 0, claim)]


class Replay:
    def __init__(self, session, services, trace, accounts, twice_every=0, abandon_every=0, refund_every=0):
        self.session, self.services, self.trace, self.accounts = session, services, trace, accounts
        self.every = {"twice": twice_every, "abandon": abandon_every, "refund": refund_every}
        self.tally = Counter()
        self.owed = Counter()  # by account, from the trace and the answers alone

    def account_of(self, number):
        return self.accounts[number % len(self.accounts)]

    def is_due(self, what, number, offset=0):
        # Shifted by the round, so that the same accounts are not picked every time.
        return self.every[what] and (number + number // len(self.accounts)) % self.every[what] == offset

    async def send(self, method, path, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        async with self.session.request(
            method, f"{self.services.next_address()}/v1/accounts/{path}", json=body or None, headers=headers
        ) as reply:
            answer = await reply.json()
        if not reply.ok and answer["code"] != "budget_exhausted":
            sys.exit(f"{method} {path}: {answer}")
        return answer if reply.ok else None

    async def call(self, number):
        (prompt, total), account, key = self.trace[number], self.account_of(number), f"call-{number}"
        copies = 2 if self.is_due("twice", number) else 1
        abandoned = self.is_due("abandon", number, offset=1)  # never one that is sent twice
        self.tally["sent twice"] += copies - 1

        async def post(path, key=None, **body):
            answers = await asyncio.gather(
                *(self.send("POST", f"{account}/{path}", key, **body) for _ in range(copies))
            )
            return any(answers)

        hold = {"hold_seconds": ABANDONED_HOLD_SECONDS} if abandoned else {}
        if not await post(
            "reservations", key, resource="tokens", amount=prompt + ROOM_FOR_THE_ANSWER, **hold
        ):
            self.tally["refused"] += 1
        elif abandoned:
            self.tally["abandoned"] += 1
        else:
            await post(f"reservations/{key}/commit", amount=total)
            self.tally["committed"] += 1
            self.owed[account] += total
            if self.is_due("refund", number):
                await post(f"reservations/{key}/refund", key, amount=total // 2)
                self.tally["half refunded"] += 1
                self.owed[account] -= total // 2

    async def run(self, title):
        """Returns each account's balance, once the abandoned holds are due."""
        print(f"\n{title}")
        started = time.monotonic()
        with Progress(console=Console(stderr=True), transient=True) as progress:
            bar = progress.add_task("Replaying", total=len(self.trace))

            async def step(number):
                await self.services.before_call(number, len(self.trace))
                await self.call(number)
                progress.advance(bar)

            await in_tasks(len(self.trace), step, tasks=CONNECTIONS)
        counts = ", ".join(f"{count:,} {what}" for what, count in self.tally.items() if count)
        print(f"  {len(self.trace):,} calls in {time.monotonic() - started:.1f} s: {counts}")
        await asyncio.sleep(ABANDONED_HOLD_SECONDS)
        return {account: await self.send("GET", f"{account}/balances/tokens") for account in self.accounts}


def check(holds, claim):
    print(f"  {'ok    ' if holds else 'FAILED'} {claim}")
    return holds


def check_exactly_once(replay, balances):
    used = {account: balance["allowance"]["used"] for account, balance in balances.items()}
    held = sum(balance["allowance"]["held"] + balance["held_reservations"] for balance in balances.values())
    wrong = sum(used[account] != replay.owed[account] for account in used)
    return [
        check(
            not wrong,
            f"{sum(used.values()):,} tokens charged; accounts that differ from their commits: {wrong}",
        ),
        check(held == 0, f"{held} still held"),
    ]


async def with_room_for_all(session, services, trace, refund_every):
    replay = Replay(session, services, trace, [f"roomy-{n}" for n in range(10)], refund_every=refund_every)
    balances = await replay.run("With room for all")
    in_trace = sum(total for _, total in trace)
    every_call_passed = replay.tally["committed"] == len(trace)
    return [
        *check_exactly_once(replay, balances),
        check(every_call_passed, f"{in_trace:,} tokens in the trace, all committed"),
        *services.checks(),
    ]


async def at_half_the_demand(session, services, trace, count):
    replay = Replay(
        session, services, trace, [f"tight-{n}" for n in range(count)], twice_every=10, abandon_every=50
    )
    demand = Counter()
    for number, (_, total) in enumerate(trace):
        demand[replay.account_of(number)] += total
    for account, tokens in demand.items():
        await replay.send("PUT", account, overrides={"tokens": {"allowance": tokens // 2}})

    balances = await replay.run(f"{count} synthetic accounts, each with a budget of half its demand")
    spent = [balances[account]["allowance"]["used"] / (tokens // 2) for account, tokens in demand.items()]
    return [
        *check_exactly_once(replay, balances),
        check(min(spent) >= 0.9, f"the account that spent least spent {min(spent):.2%} of its budget"),
        check(max(spent) <= 1, f"the account that spent most spent {max(spent):.2%} of its budget"),
    ]


async def replay_both(services, trace, options):
    connector = aiohttp.TCPConnector(limit=CONNECTIONS)
    async with aiohttp.ClientSession(
        connector=connector, headers={"Authorization": f"Bearer {KEY}"}
    ) as session:
        return [
            *await with_room_for_all(session, services, trace, options.refund_every),
            *await at_half_the_demand(session, services, trace, options.accounts),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--accounts", type=int, default=100, help="in the second run")
    parser.add_argument(
        "--refund-every", type=int, default=0, metavar="N", help="half refund one call in N, in the first run"
    )
    parser.add_argument("--data-dir", type=Path, help="a new folder in which to keep the ledger afterwards")
    parser.add_argument("--upgrade", action="store_true", help="in the middle of the first run")
    options = parser.parse_args()
    trace = read_trace(options.file)
    if options.data_dir and (options.data_dir / "postgres").exists():
        parser.error(f"{options.data_dir} already has a ledger")

    with ExitStack() as stack:
        folder = options.data_dir or stack.enter_context(throw_away_folder())
        url = stack.enter_context(embedded.private_postgres(folder))
        previous = stack.enter_context(previous_release()) if options.upgrade else None
        (policy := stack.enter_context(throw_away_folder()) / "quota.toml").write_text(POLICY)
        run_command(url, "migrate", release=previous)
        run_command(url, "policy", "apply", policy, release=previous)

        def start(release=None):
            """`serve` migrates as it starts."""
            return stack.enter_context(our_service(url, release=release))[0]

        services = Upgrading(start(previous), start) if previous else Services(start())
        results = asyncio.run(replay_both(services, trace, options))
        print("\nAudit")
        report = json.loads(run_command(url, "audit", "--json"))
        differences = len(report["differences"])
        results.append(check(not differences, f"{differences} differences in {report['accounts']} accounts"))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
