"""Load through the remote clients: callers that each reserve and then commit, on one account's members."""

import asyncio
import json
import random
import subprocess
import sys
import time
from contextlib import contextmanager
from uuid import uuid4

from rig import HERE, KEY, Measure
from workloads import CONNECTIONS, MEMBERS

from quota_ledger import AsyncRemoteLedger

PACKAGE = HERE.parent / "clients" / "typescript"


@contextmanager
def in_python(address):
    """Yields the side, and the processes that it adds to this one."""

    async def run(seconds):
        latencies, start = [], time.perf_counter()

        async def caller():
            while (before := time.perf_counter()) < start + seconds:
                key, member = str(uuid4()), f"member-{random.randrange(MEMBERS)}"
                await ledger.reserve("acct-0", "tokens", 4000, key=key, member=member)
                reserved = time.perf_counter()
                await ledger.commit("acct-0", key, 1200)
                latencies.extend([reserved - before, time.perf_counter() - reserved])

        async with AsyncRemoteLedger(address, api_key=KEY) as ledger:
            await asyncio.gather(*(caller() for _ in range(CONNECTIONS)))
        return Measure.of(latencies, time.perf_counter() - start)

    yield lambda seconds: asyncio.run(run(seconds)), {}


@contextmanager
def in_typescript(address):
    """One Node.js process serves every round, so that its compiler stays warm."""

    def side(seconds):
        print(seconds, file=node.stdin, flush=True)
        if not (report := node.stdout.readline()):
            sys.exit("The run does not count, because a call of the TypeScript client failed.")
        return Measure.of(**json.loads(report))

    if not (PACKAGE / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent"], cwd=PACKAGE, check=True)
    subprocess.run(["npm", "run", "--silent", "build"], cwd=PACKAGE, check=True)
    command = ["node", HERE / "remote_client.mjs", address, KEY, str(CONNECTIONS), str(MEMBERS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:
        yield side, {"Load generator": node.pid}
