"""The remote ledgers in whole programs: event loops, threads and forks."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from quota_ledger import (
    AsyncRemoteLedger,
)
from tests.support.services import ADMIN_KEY

pytestmark = pytest.mark.slow


def test_a_settlement_outlives_the_end_of_asyncio_run(url, ledger, spent):
    async def main():
        commit = asyncio.create_task(
            AsyncRemoteLedger(url, api_key=ADMIN_KEY, timeout=90).commit("acme", "job", 12)
        )
        await asyncio.sleep(0)
        return commit

    ledger.reserve("acme", "tokens", 40, key="job")

    assert (asyncio.run(main()).cancelled(), spent()) == (True, 12)


def test_one_ledger_serves_many_threads_and_loops(url, remote, spent):
    awaited = AsyncRemoteLedger(url, api_key=ADMIN_KEY, timeout=90)

    def work(number):
        remote.reserve("acme", "tokens", 5, key=str(number))
        return asyncio.run(awaited.commit("acme", str(number), 2)).id

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(work, range(48))) == list(map(str, range(48)))
    assert spent() == 96


FORKING = """
import multiprocessing, os
from quota_ledger import RemoteLedger

def work(name):
    for number in range(10):
        assert ledger.charge("acme", "tokens", 1, key=f"{name}-{number}").id == f"{name}-{number}"
    ledger.close()

ledger = RemoteLedger(os.environ["URL"], api_key=os.environ["KEY"], timeout=90)
ledger.charge("acme", "tokens", 1, key="before")
children = [multiprocessing.get_context("fork").Process(target=work, args=[name]) for name in "ab"]
for child in children:
    child.start()
work("parent")
for child in children:
    child.join()
"""


def test_a_ledger_that_is_in_use_serves_forked_workers(url, spent):
    subprocess.run(
        [sys.executable, "-c", FORKING], env=os.environ | {"KEY": ADMIN_KEY, "URL": url}, check=True
    )

    assert spent() == 31
