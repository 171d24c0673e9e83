"""The replays that the manual's figures come from, on a small synthetic trace."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.typescript.package import built

pytestmark = pytest.mark.slow

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
SEEDED = random.Random(1)
CALLS = [(SEEDED.randint(2000, 4000), SEEDED.randint(900, 1000)) for _ in range(1000)]
TOTAL = sum(map(sum, CALLS))


@pytest.fixture
def replay(tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("ContextTokens,GeneratedTokens\n" + "".join(f"{a},{b}\n" for a, b in CALLS))

    def run(script, *flags):
        result = subprocess.run(
            [sys.executable, BENCHMARKS / script, trace, *flags], capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("flags", [[], ["--upgrade"]], ids=["alone", "upgrading"])
def test_the_ledger_charges_exactly_what_the_trace_adds_up_to(replay, flags):
    output = replay("replay_trace.py", "--accounts", "2", *flags)

    assert f"ok     {TOTAL:,} tokens charged" in output
    assert ("ok     the previous release served" in output) == bool(flags)


def test_each_remote_client_charges_exactly_that_behind_a_proxy_that_drops_replies(replay):
    built()

    output = replay("replay_remote.py")

    for client in ("AsyncRemoteLedger", "RemoteLedger", "TypeScript"):
        assert f"ok     {client}: {TOTAL:,} of {TOTAL:,} tokens charged and 0 held" in output
