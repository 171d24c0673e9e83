"""One `Gate` serves any thread, event loop or forked worker."""

import asyncio
import multiprocessing
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from quota_ledger import AsyncLedger, Gate, Identity, parse_policy
from tests.support.gates import PLANS, emptied, outcomes, rule

POLICY = PLANS.replace("allowance = 3,", "allowance = 10,") + rule("r", 15, "1h")


@pytest.fixture
def gate(database_url, redis_url, use_policy, clock):
    use_policy(POLICY)
    return Gate(AsyncLedger(database_url, redis_url=emptied(redis_url) + "?socket_timeout=5", timeout=20))


def from_four_threads(gate):
    together = threading.Barrier(4, timeout=60)

    def ask(_):
        together.wait()
        return asyncio.run(outcomes(gate, 3, "lookup", identity=Identity("acme")))

    with ThreadPoolExecutor(4) as threads:
        return Counter(outcome for some in threads.map(ask, range(8)) for outcome in some)


def recorded(sql):
    (row,) = sql(
        "SELECT (SELECT sum(requests) FROM quota.traffic) AS requests,"
        " (SELECT sum(count) FROM quota.refusals) AS refusals,"
        " (SELECT sum(count) FROM quota.refusal_totals WHERE minutes = 5) AS totals"
    )
    return row


def test_threads_with_a_loop_each_share_the_rate_limits(redis_url):
    gate = Gate(policy=parse_policy(POLICY), redis_url=emptied(redis_url))

    assert from_four_threads(gate) == {"allowed": 15, "rate_limited": 9}


def test_they_share_a_ledger_too_and_each_loop_writes_its_records_before_it_ends(gate, sql):
    assert from_four_threads(gate) == {"allowed": 10, "budget_exhausted": 5, "rate_limited": 9}
    assert (recorded(sql), gate.stats()) == ({"requests": 24, "refusals": 14, "totals": 14}, (0, False, 0))


def test_forked_workers_count_each_request_once(gate, sql):
    async def serve():
        assert await outcomes(gate, 5) == ["rate_limited"] * 5
        await gate.close()

    # The parent's loop stays open, with its connections and with records that it has yet to write.
    with asyncio.Runner() as parent:
        assert parent.run(outcomes(gate, 16))[-2:] == ["allowed", "rate_limited"]
        forking = multiprocessing.get_context("fork")
        workers = [forking.Process(target=lambda: asyncio.run(serve()), daemon=True) for _ in range(2)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(60)
        parent.run(serve())

    assert [worker.exitcode for worker in workers] == [0, 0]
    assert (recorded(sql), gate.stats()) == ({"requests": 31, "refusals": 16, "totals": 16}, (0, False, 0))
