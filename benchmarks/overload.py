"""Offers REST reserve at half, twice and again half of what the service can serve.

wrk waits for each answer before it sends the next request, so it cannot overload anything. This client
sends on schedule whatever happens, and counts each latency from when the request was due.
"""

import argparse
import asyncio
import random
import time
from collections import defaultdict
from urllib.parse import urlsplit
from uuid import uuid4

import psutil
import uvloop
from rig import KEY, fresh_ledger, open_accounts, our_service, require_clean_audit, wrk

ACCOUNTS = 10_000
MAX_CONNECTIONS = 8000
BODY = '{"resource": "tokens", "amount": 100}'


class Connection(asyncio.Protocol):
    """Just enough HTTP to cost far less than the service does."""

    def __init__(self, idle):
        self.idle = idle

    def connection_made(self, transport):
        self.transport = transport
        self.idle.append(self)

    def send(self, due, latencies):
        self.due, self.latencies, self.reply = due, latencies, b""
        self.transport.write(
            f"POST /v1/accounts/acct-{random.randrange(ACCOUNTS)}/reservations HTTP/1.1\r\nHost: ledger\r\n"
            f"Authorization: Bearer {KEY}\r\nIdempotency-Key: {uuid4()}\r\n"
            f"Content-Length: {len(BODY)}\r\n\r\n{BODY}".encode()
        )

    def data_received(self, data):
        self.reply += data
        if self.reply.endswith(b"}"):
            self.latencies[self.reply[9:12].decode()].append(time.monotonic() - self.due)
            self.idle.append(self)


async def offer(idle, rate, seconds):
    """Latencies by status, and how many requests found every connection busy."""
    latencies, unsent, start = defaultdict(list), 0, time.monotonic()
    for number in range(int(rate * seconds)):
        if (due := start + number / rate) > time.monotonic():
            await asyncio.sleep(0.004)
        if idle:
            idle.pop().send(min(due, time.monotonic()), latencies)
        else:
            unsent += 1
    return latencies, unsent


async def phases(address, capacity, seconds, worker):
    idle, place = [], urlsplit(address)
    for _ in range(MAX_CONNECTIONS):
        await asyncio.get_running_loop().create_connection(
            lambda: Connection(idle), place.hostname, place.port
        )
    results = []
    for load in (0.5, 2, 0.5):
        results.append((load, *await offer(idle, load * capacity, seconds), worker.memory_info().rss / 1e6))
    await asyncio.sleep(5)  # for the last answers
    for load, latencies, unsent, megabytes in results:
        print(f"Offered {load * capacity:,.0f} a second ({load} of capacity)")
        for status, times in sorted(latencies.items()):
            p50, p99 = (1000 * sorted(times)[int(share * len(times))] for share in (0.5, 0.99))
            print(f"  {status}: {len(times) / seconds:,.0f} a second, p50 {p50:.0f} ms, p99 {p99:.0f} ms")
        print(f"  {unsent} not sent for want of a connection; the worker has {megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=15, help="for each phase")
    options = parser.parse_args()
    psutil.Process().rlimit(psutil.RLIMIT_NOFILE, [psutil.Process().rlimit(psutil.RLIMIT_NOFILE)[1]] * 2)

    with fresh_ledger() as (url, _):
        open_accounts(url, ACCOUNTS)
        with our_service(url) as (address, worker):
            capacity = wrk(address, "reserve", accounts=ACCOUNTS, connections=64, seconds=5).per_second
            uvloop.run(phases(address, capacity, options.seconds, psutil.Process(worker.pid)))
        require_clean_audit(url)


if __name__ == "__main__":
    main()
