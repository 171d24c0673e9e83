"""From a clone to the first refusal, for the last commit and for the previous release.

    python3 benchmarks/first_refusal.py [--rounds 5]

A run times `git clone`, `scripts/quota-ledger serve` on a new data folder, and the three curl lines of that
release's README, up to the 429. Both sides share pip's cache and the machine's servers, which one run of
each warms first and is not counted. Rounds alternate which side goes first. The figure is the median of
their ratios.

CPU seconds are those of every process that the run waited for: pip, initdb and the service among them, but
not the private servers, which detach. They move less than the wall's when the machine is busy.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from releases import PREVIOUS_COMMIT, ROOT

RESERVATIONS = "/v1/accounts/acme/reservations"
RESERVE = {"resource": "tokens", "amount": 80_000}


class Cost(NamedTuple):
    wall: float
    cpu: float

    def __str__(self):
        return f"{self.wall:.1f} s ({self.cpu:.1f} s of CPU)"


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def address_and_key(serve):
    printed = ""
    for line in serve.stdout:
        printed += line
        if found := re.search(r'curl -H "Authorization: Bearer (\S+)" (http://[^/]+)', line):
            return found[2], found[1]
    raise SystemExit(f"serve ended early:\n{printed}")


def spend_until_refused(address, key):
    def post(path, body, *headers):
        command = ["curl", "-s", address + path, "-H", f"Authorization: Bearer {key}", *headers]
        return json.loads(subprocess.check_output([*command, "-d", json.dumps(body)]))

    post(RESERVATIONS, RESERVE, "-H", "Idempotency-Key: job-1")
    post(f"{RESERVATIONS}/job-1/commit", {"amount": 61_200})
    answer = post(RESERVATIONS, RESERVE, "-H", "Idempotency-Key: job-2")
    if answer.get("code") != "budget_exhausted":
        raise SystemExit(f"The third call was not refused: {answer}")


def run(commit):
    unwanted = ("QUOTA_LEDGER_", "PYTHON", "VIRTUAL_ENV")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    with tempfile.TemporaryDirectory(prefix="quota-ledger-first-") as folder:
        clone = Path(folder, "clone")
        started, cpu_before = time.monotonic(), cpu_of_children()
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", "--detach", commit], cwd=clone, check=True)
        with subprocess.Popen(
            ["scripts/quota-ledger", "serve", "--port", "0", "--data-dir", Path(folder, "data")],
            cwd=clone,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as serve:
            try:
                spend_until_refused(*address_and_key(serve))
                wall = time.monotonic() - started
            finally:
                serve.terminate()
                serve.communicate()
        return Cost(wall, cpu_of_children() - cpu_before)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5, help="how many are counted")
    parser.add_argument("--warm", action="store_true", help="the caches are warm, so skip the uncounted runs")
    options = parser.parse_args()
    head = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True).strip()
    sides = [PREVIOUS_COMMIT, head]

    for commit in [] if options.warm else sides:
        print(f"Warming the caches: {commit} took {run(commit)}", flush=True)
    rounds = []
    for number in range(1, options.rounds + 1):
        rounds.append({commit: run(commit) for commit in (sides if number % 2 else reversed(sides))})
        print(f"Round {number}: " + "; ".join(f"{side} {rounds[-1][side]}" for side in sides), flush=True)

    for figure, title in (("wall", "Wall"), ("cpu", "CPU")):
        old, new = ([getattr(costs[side], figure) for costs in rounds] for side in sides)
        ratio = median(ours / theirs for ours, theirs in zip(new, old, strict=True))
        print(f"{title}: {median(new):.1f} s against {median(old):.1f} s, which is {ratio:.2f} of it")


if __name__ == "__main__":
    main()
