"""A round as one of many, in a process of its own."""

import asyncio
import gc
import signal
import sys
import traceback

import uvloop

from tests.faults.harness import run
from tests.faults.record import Record
from tests.faults.summary import Summary, keep_evidence, summarise

PROGRESS_SECONDS = 60


def play(round, evidence):
    """Gives its `Summary`, and fills the folder `evidence` if anything is wrong."""
    gc.set_threshold(100_000)  # the record only grows, and looking through it would stall the clients
    try:
        outcome = uvloop.run(_run_with_progress(round))
    except Exception:
        return Summary(problems=[f"The round with seed {round.seed} broke off: {traceback.format_exc()}"])
    summary = summarise(outcome)
    if summary.problems:
        keep_evidence(outcome, evidence)
        summary.problems.append(f"The evidence is in {evidence}")
    return summary


async def _run_with_progress(round):
    record = Record()
    running = asyncio.create_task(run(round, record))
    for number in (signal.SIGTERM, signal.SIGINT):  # so that it stops its servers, and only once
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: running.cancelling() or running.cancel()
        )
    while not (await asyncio.wait([running], timeout=PROGRESS_SECONDS))[0]:
        print(f"  seed {round.seed}: {record.calls:,} calls, {len(record.faults)} faults", file=sys.stderr)
    if running.cancelled():
        sys.exit("Stopped.")
    return running.result()
