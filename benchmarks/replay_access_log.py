"""Replays a web server's log through /v1/admit, and compares each algorithm's refusals with a model's.

    python -m benchmarks.replay_access_log access.log.gz

The log is gzipped, in the common or combined format. Exits 1 if the service and a model disagree.
"""

import asyncio
import gzip
import re
import sys
from collections import Counter, defaultdict
from datetime import UTC, datetime
from fractions import Fraction

import aiohttp
from rich.progress import track

from tests.support.servers import throw_away_data_dir
from tests.support.services import AS_ADMIN, serving

LIMIT, WINDOW = 10, 60


# Each model gets the seconds at which one address was let through so far, and says whether it is again.
def fixed_window(passed, now):
    opened = None
    for hit in [*passed, now]:
        opened = hit if opened is None or hit >= opened + WINDOW else opened
    return sum(hit >= opened for hit in passed) < LIMIT


def sliding_log(passed, now):
    return sum(hit > now - WINDOW for hit in passed) < LIMIT


def sliding_counter(passed, now):
    opened = None
    for hit in [*passed, now]:
        is_idle = opened is None or hit >= opened + 2 * WINDOW
        opened = hit if is_idle else hit - (hit - opened) % WINDOW
    earlier = sum(opened - WINDOW <= hit < opened for hit in passed)
    return (
        earlier * Fraction(opened + WINDOW - now, WINDOW) + sum(hit >= opened for hit in passed) + 1 <= LIMIT
    )


def token_bucket(passed, now):
    tokens, last = LIMIT, 0
    for hit in [*passed, now]:
        tokens, last = min(LIMIT, tokens + Fraction((hit - last) * LIMIT, WINDOW)) - 1, hit
    return tokens >= 0


MODELS = {model.__name__: model for model in (fixed_window, sliding_log, sliding_counter, token_bucket)}
POLICY = "".join(
    f'[operations.{name}]\n[rate_limits.{name}]\noperations = ["{name}"]\nalgorithm = "{name}"\n'
    f'limit = {LIMIT}\nwindow = "{WINDOW}s"\n'
    for name in MODELS
)


def read_log(path):
    """The addresses seen in each second, in order of time."""
    seconds = defaultdict(list)
    with gzip.open(path, "rt", errors="replace") as lines:
        for line in lines:
            address, time = re.match(r"(\S+) .*?\[(.*?)\]", line).groups()
            seconds[int(datetime.strptime(time, "%d/%b/%Y:%H:%M:%S %z").timestamp())].append(address)
    return sorted(seconds.items())


def modelled_refusals(log):
    passed, refusals = defaultdict(list), Counter()
    for now, addresses in log:
        for address in addresses:
            for name, passes in MODELS.items():
                if passes(passed[name, address], now):
                    passed[name, address].append(now)
                else:
                    refusals[name, now, address] += 1
    return refusals


async def served_refusals(url, log):
    refusals = Counter()
    async with aiohttp.ClientSession(url, headers=AS_ADMIN) as client:

        async def admit(name, now, address):
            async with client.post("/v1/admit", json={"operation": name, "ip": address}) as answer:
                if answer.status == 429:
                    refusals[name, now, address] += 1
                else:
                    answer.raise_for_status()

        for now, addresses in track(log, "Replaying"):
            time = {"now": datetime.fromtimestamp(now, UTC).isoformat()}
            async with client.put("/v1/test-clock", json=time, raise_for_status=True):
                pass
            await asyncio.gather(*(admit(name, now, address) for address in addresses for name in MODELS))
    return refusals


def main(path):
    log = read_log(path)
    with throw_away_data_dir() as folder:
        (policy := folder / "quota.toml").write_text(POLICY)
        with serving("--test-clock", "--policy", policy, "--data-dir", folder) as server:
            served = asyncio.run(served_refusals(server.url, log))
    modelled = modelled_refusals(log)
    differing = (served - modelled) + (modelled - served)
    print(f"{sum(len(addresses) for _, addresses in log)} requests, at {LIMIT} in {WINDOW} s by address")
    for name in MODELS:
        counts = [
            sum(n for key, n in each.items() if key[0] == name) for each in (served, modelled, differing)
        ]
        print("{:16} refused {:5}  model {:5}  differing {}".format(name, *counts))
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
