"""Charges a trace of LLM calls through each remote Python client, behind a proxy that drops replies.

FILE is as for replay_trace.py. One reply in twenty is dropped after the service has done the work.
"""

import argparse
import asyncio
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aiohttp import ClientSession, web
from aiohttp.test_utils import RawTestServer
from replay_trace import CONNECTIONS, POLICY, ROOM_FOR_THE_ANSWER, check, read_trace
from rig import KEY, in_tasks, our_service, throw_away_folder

from quota_ledger import Ledger, parse_policy
from quota_ledger.client.remote.ledgers import AsyncRemoteLedger, RemoteLedger
from quota_ledger_api import embedded

DROP_EVERY = 20


async def awaited(url, trace):
    async def call(number):
        prompt, total = trace[number]
        async with ledger.hold("awaited", "tokens", prompt + ROOM_FOR_THE_ANSWER, key=str(number)) as hold:
            hold.used = total

    async with AsyncRemoteLedger(url, api_key=KEY) as ledger:
        await in_tasks(len(trace), call, tasks=CONNECTIONS)


async def blocking(url, trace):
    def call(number):
        prompt, total = trace[number]
        with ledger.hold("blocking", "tokens", prompt + ROOM_FOR_THE_ANSWER, key=str(number)) as hold:
            hold.used = total

    with RemoteLedger(url, api_key=KEY) as ledger, ThreadPoolExecutor(CONNECTIONS) as threads:
        await asyncio.to_thread(list, threads.map(call, range(len(trace))))


async def behind_the_proxy(address, client, trace):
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
        await client(str(proxy.make_url("")), trace)
    return replies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    trace = read_trace(parser.parse_args().file)
    owed, results = sum(total for _, total in trace), []
    with throw_away_folder() as folder, embedded.private_postgres(folder) as url, Ledger(url) as ledger:
        ledger.migrate()
        ledger.apply_policy(parse_policy(POLICY))
        with our_service(url) as (address, *_):
            for client in (awaited, blocking):
                started = time.monotonic()
                replies = asyncio.run(behind_the_proxy(address, client, trace))
                books = ledger.balance(client.__name__, "tokens").allowance
                claim = (
                    f"{client.__name__}: {books.used:,} of {owed:,} tokens charged and {books.held} held, "
                    f"in {time.monotonic() - started:.1f} s; "
                    f"{replies['dropped']:,} of {replies['all']:,} replies dropped"
                )
                results.append(check((books.used, books.held) == (owed, 0), claim))
        results.append(check(ledger.audit().ok, "the audit finds no difference"))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
