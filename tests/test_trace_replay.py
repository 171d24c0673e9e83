"""The replay that the manual's figures come from, on a small synthetic trace."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "replay_trace.py"


@pytest.mark.parametrize("flags", [[], ["--upgrade"]], ids=["alone", "upgrading"])
def test_the_ledger_charges_exactly_what_the_trace_adds_up_to(tmp_path, flags):
    seeded, trace = random.Random(1), tmp_path / "trace.csv"
    calls = [(seeded.randint(2000, 4000), seeded.randint(900, 1000)) for _ in range(1000)]
    trace.write_text("ContextTokens,GeneratedTokens\n" + "".join(f"{a},{b}\n" for a, b in calls))

    result = subprocess.run(
        [sys.executable, SCRIPT, trace, "--accounts", "2", *flags], capture_output=True, text=True
    )

    assert result.returncode == 0, result.stdout + result.stderr
    assert f"ok     {sum(map(sum, calls)):,} tokens charged" in result.stdout
    assert ("ok     the previous release served" in result.stdout) == bool(flags)
