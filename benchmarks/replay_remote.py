"""Charges a trace of LLM calls through each remote client, behind a proxy that drops replies.

FILE is as for replay_trace.py. One reply in twenty is dropped after the service has done the work.
It needs Node.js, and the TypeScript package built: `npm install && npm run build` in clients/typescript.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from aiohttp import ClientSession, web
from aiohttp.test_utils import RawTestServer
from replay_trace import CONNECTIONS, POLICY, ROOM_FOR_THE_ANSWER, check, read_trace
from rig import KEY, in_tasks, our_service, throw_away_folder

from quota_ledger import AsyncRemoteLedger, Ledger, RemoteLedger, parse_policy
from quota_ledger_api import embedded

DROP_EVERY = 20


class Call(NamedTuple):
    key: str
    amount: int
    used: int


async def awaited(url, account, calls):
    async def make(number):
        call = calls[number]
        async with ledger.hold(account, "tokens", call.amount, key=call.key) as hold:
            hold.used = call.used

    async with AsyncRemoteLedger(url, api_key=KEY) as ledger:
        await in_tasks(len(calls), make, tasks=CONNECTIONS)


async def blocking(url, account, calls):
    def make(call):
        with ledger.hold(account, "tokens", call.amount, key=call.key) as hold:
            hold.used = call.used

    with RemoteLedger(url, api_key=KEY) as ledger, ThreadPoolExecutor(CONNECTIONS) as threads:
        await asyncio.to_thread(list, threads.map(make, calls))


async def in_typescript(url, account, calls):
    command = ["node", Path(__file__).with_suffix(".mjs"), url, KEY, account, str(CONNECTIONS)]
    given = json.dumps([call._asdict() for call in calls])
    if (await asyncio.to_thread(subprocess.run, command, input=given, text=True)).returncode:
        sys.exit("A call of the TypeScript client failed.")


CLIENTS = {"AsyncRemoteLedger": awaited, "RemoteLedger": blocking, "TypeScript": in_typescript}


async def behind_the_proxy(address, name, calls):
    replies = Counter()

    async def forward(request):
        headers = {"Authorization": request.headers["Authorization"]}
        async with session.post(address + request.path, data=await request.read(), headers=headers) as reply:
            body = await reply.read()
        replies["all"] += 1
        if replies["all"] % DROP_EVERY == 1:
            replies["dropped"] += 1
            request.transport.close()
        return web.Response(status=reply.status, body=body)

    async with ClientSession() as session, RawTestServer(forward) as proxy:
        await CLIENTS[name](str(proxy.make_url("")), name, calls)
    return replies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    trace = read_trace(parser.parse_args().file)
    calls = [Call(str(n), prompt + ROOM_FOR_THE_ANSWER, total) for n, (prompt, total) in enumerate(trace)]
    owed, results = sum(total for _, total in trace), []
    with throw_away_folder() as folder, embedded.private_postgres(folder) as url, Ledger(url) as ledger:
        ledger.migrate()
        ledger.apply_policy(parse_policy(POLICY))
        with our_service(url) as (address, *_):
            for name in CLIENTS:
                started = time.monotonic()
                replies = asyncio.run(behind_the_proxy(address, name, calls))
                books = ledger.balance(name, "tokens").allowance
                claim = (
                    f"{name}: {books.used:,} of {owed:,} tokens charged and {books.held} held, "
                    f"in {time.monotonic() - started:.1f} s; "
                    f"{replies['dropped']:,} of {replies['all']:,} replies dropped"
                )
                results.append(check((books.used, books.held) == (owed, 0) and replies["dropped"] > 0, claim))
        results.append(check(ledger.audit().ok, "the audit finds no difference"))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
