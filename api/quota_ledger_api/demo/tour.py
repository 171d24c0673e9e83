"""The guarantees, one after another, told as they happen."""

import asyncio
import sys

from quota_ledger import AsyncLedger, BudgetExhausted, Reservation, parse_policy
from quota_ledger_api.cli.common import out

_POLICY = """
default_plan = "starter"
[resources.tokens]
[plans.starter]
budgets.tokens = { allowance = 1_000, per = "lifetime" }
"""
_CRASHING_WORKER = """
import os, signal, sys
from quota_ledger import Ledger
Ledger(sys.argv[1]).reserve("acme", "tokens", 500, key="doomed", hold_seconds=3)
os.kill(os.getpid(), signal.SIGKILL)
"""


async def tour(url: str) -> bool:
    """Returns whether the closing audit was clean."""
    async with AsyncLedger(url) as ledger:
        await ledger.migrate()
        await ledger.apply_policy(parse_policy(_POLICY))

        await _heading("1. Fifty clients race for 300 tokens each. The account has 1,000.")
        first, *others = await _race(url)
        for other in others:
            await ledger.release("acme", other.id)
        await _report(ledger, f"{first.id} goes on to do its work, and the others release their holds.")

        await _heading(f"2. {first.id} never saw its answer, and asks again with the same key.")
        again = await ledger.reserve("acme", "tokens", 300, key=first.id)
        await _report(ledger, f"It gets the same reservation (replayed: {again.replayed}).")
        done = await ledger.commit("acme", first.id, 120)
        await _report(ledger, f"The work really cost {done.committed}, and the rest of the hold returns.")

        await _heading("3. The answer was poor, so support refunds 50. The button is clicked twice.")
        for _ in range(2):
            refunded = await ledger.refund("acme", first.id, 50, key="ticket-1", reason="poor answer")
            await _report(ledger, f"Refunded in all: {refunded.refunded}.")

        await _heading("4. A worker holds 500 for three seconds, and is killed with SIGKILL.")
        worker = await asyncio.create_subprocess_exec(sys.executable, "-c", _CRASHING_WORKER, url)
        await worker.wait()
        await _report(ledger, f"Its reservation is {(await ledger.get_reservation('acme', 'doomed')).state}.")
        await asyncio.sleep(3)
        state = (await ledger.get_reservation("acme", "doomed")).state
        await _report(ledger, f"Three seconds later, with no background job running, it is {state}.")

        await _heading("5. The audit recomputes every counter from the journal.")
        report = await ledger.audit()
        out.print(f"   {'The audit is clean.' if report.ok else report.differences}")
        return report.ok


async def _race(url: str) -> list[Reservation]:
    async def client(number: int) -> Reservation | BudgetExhausted:
        async with AsyncLedger(url) as own:  # a connection each, as separate machines would have
            try:
                return await own.reserve("acme", "tokens", 300, key=f"job-{number}")
            except BudgetExhausted as refusal:
                return refusal

    outcomes = await asyncio.gather(*map(client, range(1, 51)))
    held = [outcome for outcome in outcomes if isinstance(outcome, Reservation)]
    refusals = [outcome for outcome in outcomes if isinstance(outcome, BudgetExhausted)]
    out.print(f"   {len(held)} got a hold, and {len(refusals)} were refused:")
    out.print(f"   {refusals[0].detail}", style="dim")
    return held


async def _heading(text: str) -> None:
    if out.is_terminal:
        await asyncio.sleep(3)  # time to read the last step
    out.print(f"\n{text}", style="bold")


async def _report(ledger: AsyncLedger, text: str) -> None:
    out.print(f"   {text} Available: {(await ledger.balance('acme', 'tokens')).available:,}.")
