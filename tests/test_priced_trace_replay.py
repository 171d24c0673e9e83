"""The priced replay, on a small synthetic trace."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "replay_priced_trace.py"


def test_every_charge_and_statement_agrees_with_a_sum_in_exact_decimals(tmp_path):
    seeded, trace = random.Random(1), tmp_path / "trace.csv"
    prompts = [*(seeded.randint(2, 8000) for _ in range(540)), *[4000, 4001] * 30]
    rows = "".join(f"{prompt},{seeded.randint(0, 1200)}\n" for prompt in prompts)
    trace.write_text("ContextTokens,GeneratedTokens\n" + rows)

    result = subprocess.run([sys.executable, SCRIPT, trace], capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
    charged = re.search(r"ok +([1-9][\d,]+) credits charged, of \1 owed", result.stdout)[1]
    assert result.stdout.count(f"lines add up to {charged},") == 4
