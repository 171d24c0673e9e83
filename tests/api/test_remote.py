"""The remote ledgers against a real service, behind a proxy that loses, keeps or replaces its replies."""

import asyncio
import inspect
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import cycle, repeat

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import RawTestServer
from psycopg import AsyncConnection

from quota_ledger import (
    AccountErased,
    AsyncLedger,
    AsyncRemoteLedger,
    BudgetExhausted,
    InvalidRequest,
    Ledger,
    QuotaError,
    RemoteLedger,
    ReservationClosed,
    Unauthorized,
    Unavailable,
)
from quota_ledger.client.remote.batches import LANES, MAX_BATCH
from tests.support.servers import free_port
from tests.support.services import ADMIN_KEY, AS_ADMIN
from tests.support.threaded import serving_on_a_thread
from tests.test_docs import ROOT, examples

pytestmark = pytest.mark.slow

POLICY = """
default_plan = "free"
tags = ["team"]
resources.tokens.rates."a/b:c" = { input = 2 }
resources.projects.stock = true
plans.free.budgets.tokens = { allowance = 900, per = "day" }
plans.free.budgets.projects = { allowance = 1 }
"""
READS_OF_AN_ACCOUNT = (
    *("get_account", "balances", "features"),
    *("list_entries", "list_reservations", "list_grants", "list_caps", "list_plan_changes"),
)
BUSY = {"status": 503, "headers": {"Retry-After": "3600"}}  # too long to wait for


@pytest.fixture(scope="module")
def url(postgres_url, admin):
    with serving_on_a_thread(postgres_url) as url:
        yield url


@pytest.fixture(autouse=True)
def _policy(use_policy, clock):
    use_policy(POLICY)


@pytest.fixture
def remote(url):
    with RemoteLedger(url, api_key=ADMIN_KEY, timeout=90) as remote:
        yield remote


@pytest.fixture
def spent(ledger):
    return lambda: 900 - ledger.balance("acme", "tokens").available


class Proxy:
    """Forwards batches. Each of `replies` is "pass", "drop", or the arguments of one to send instead."""

    def __init__(self, session, url):
        self._session, self._url = session, url
        self.batches, self.replies = [], iter([])
        self.arrived, self.may_forward = asyncio.Event(), asyncio.Event()
        self.may_forward.set()

    def client(self, **options):
        return AsyncRemoteLedger(self.address, api_key=ADMIN_KEY, **{"timeout": 90} | options)

    async def forward(self, request):
        self.batches.append((await request.json())["calls"])
        reply = next(self.replies, "pass")
        self.arrived.set()
        await self.may_forward.wait()
        async with self._session.post(self._url + request.path, data=await request.read()) as real:
            body = await real.read()
        if reply == "drop":
            request.transport.close()
        return web.Response(**reply if isinstance(reply, dict) else {"status": real.status, "body": body})


@pytest.fixture
async def proxy(url):
    async with ClientSession(headers=AS_ADMIN) as session:
        proxy = Proxy(session, url)
        async with RawTestServer(proxy.forward) as server:
            proxy.address = str(server.make_url(""))
            yield proxy
            proxy.may_forward.set()


def run_python(code, **variables):
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"KEY": ADMIN_KEY} | variables, check=True)


@pytest.mark.parametrize(("local", "remote"), [(Ledger, RemoteLedger), (AsyncLedger, AsyncRemoteLedger)])
def test_only_the_methods_that_the_manual_names_are_missing(local, remote):
    def methods(kind):
        return {
            name: list(inspect.signature(getattr(kind, name)).parameters)
            for name in dir(kind)
            if name[0] != "_"
        }

    missing = methods(local).keys() - methods(remote).keys()

    assert methods(remote).items() <= methods(local).items()
    assert [name for name in missing if f"`{name}`" not in (ROOT / "docs/remote.md").read_text()] == []


@pytest.mark.parametrize("name", ["acme", "..", ".", ' "é" %2F?#+\\ ', '""', "{id}", "k" * 255])
def test_results_are_the_local_ledgers(remote, ledger, clock, name):
    assert remote.set_account(name, overrides={"tokens": {"allowance": 50}}) == ledger.get_account(name)
    grants = [remote.grant(name, "tokens", 5, key=name) for _ in range(2)]
    assert [(grant.id, grant.replayed) for grant in grants] == [(name, False), (name, True)]
    labels = {"member": name, "rate": "a/b:c", "tags": {"team": name}}
    with remote.hold(name, "tokens", 40, key=name, keep_alive=True, metadata={"a": None}, **labels) as hold:
        hold.usage = {"input": 6}
    assert hold.reservation == remote.get_reservation(name, name) == ledger.get_reservation(name, name)
    assert remote.commit(name, name, usage={"input": 6}).replayed
    assert remote.refund(name, name, 2, key=name).refunded == 2
    assert remote.adjust(name, "tokens", 1, key=name, reason="Why") == ledger.balance(name, "tokens")
    assert [remote.set_cap(name, name, "tokens", 70, per="5h")] == ledger.list_caps(name).items
    assert [remote.set_item(name, "projects", name)] == ledger.list_items(name, "projects").items

    reads = [
        *(lambda it, method=method: getattr(it, method)(name) for method in READS_OF_AN_ACCOUNT),
        lambda it: it.balance(name, "tokens", **labels),
        lambda it: it.list_items(name, "projects"),
        lambda it: it.list_accounts(search=name, suspended=False),
        lambda it: it.list_entries(name, cursor=it.list_entries(name, limit=1).next_cursor, from_=clock.now),
        lambda it: it.statement(
            name, clock.now, clock.now + timedelta(days=1), by=["day", "team"]
        ).model_dump(),
        lambda it: it.plans(),
    ]
    assert [read(remote) for read in reads] == [read(ledger) for read in reads]

    assert remote.revoke(name, name) == ledger.list_grants(name).items[0]
    assert (remote.delete_cap(name, name), remote.delete_item(name, "projects", name)) == (None, None)
    assert ledger.list_caps(name).items == ledger.list_items(name, "projects").items == []


@pytest.mark.parametrize(
    "call",
    [
        lambda it: it.charge("acme", "tokens", 901, key="job"),
        lambda it: it.charge("acme", "tokens", 2, key="paid"),
        lambda it: it.charge("acme", "tokns", 1, key="job"),
        lambda it: it.charge("a/b", "tokens", 1, key="job"),
        lambda it: it.charge("acme", "tokens", -1, key="job"),
        lambda it: it.release("acme", "paid"),
        lambda it: it.commit("acme", "none"),
        lambda it: it.get_reservation("acme", "a/commit"),
        lambda it: it.get_account("nobody"),
        lambda it: it.set_account("acme", plan="gold"),
        lambda it: it.set_item("acme", "projects", "site", 2),
        lambda it: it.list_entries("acme", cursor="junk"),
    ],
)
def test_refusals_are_the_local_ledgers(remote, ledger, call):
    def refusal(client):
        with pytest.raises(QuotaError) as raised:
            call(client)
        return type(raised.value), raised.value.problem()

    ledger.charge("acme", "tokens", 1, key="paid")

    assert refusal(remote) == refusal(ledger)


@pytest.mark.parametrize(
    "given",
    [
        {"url": "127.0.0.1:8400"},
        {"url": "http://user:secret@127.0.0.1"},
        {"url": "http://127.0.0.1:secret"},
        {"url": "http://127.0.0.1:84000"},
        {"api_key": None},
        {"api_key": "secret\nkey"},
        {"timeout": 0},
        {"timeout": "5"},
    ],
)
def test_a_bad_argument_is_named_and_not_quoted(url, given):
    with pytest.raises(InvalidRequest, match=f"^{next(iter(given))}: (?!.*secret)"):
        RemoteLedger(**{"url": url, "api_key": ADMIN_KEY} | given)


def test_an_account_is_erased(remote):
    remote.charge("acme", "tokens", 1, key="job")

    remote.erase_account("acme")

    with pytest.raises(AccountErased):
        remote.charge("acme", "tokens", 1, key="another")


def test_a_wrong_api_key_and_a_transaction_are_refused(url, remote, admin):
    with RemoteLedger(url, api_key="wrong") as stranger, pytest.raises(Unauthorized):
        stranger.charge("acme", "tokens", 1, key="job")
    with pytest.raises(InvalidRequest, match="connection"):
        remote.charge("acme", "tokens", 1, key="job", connection=admin)


async def test_concurrent_calls_share_a_batch_in_which_each_stands_alone(proxy):
    async with proxy.client() as remote:
        calls = (remote.charge("acme", "tokens", n, key=str(n)) for n in (1, 901, 2))
        first, refused, last = await asyncio.gather(*calls, return_exceptions=True)

    assert (first.committed, type(refused), last.committed, len(proxy.batches)) == (1, BudgetExhausted, 2, 1)


async def test_a_call_waits_only_for_a_lane_and_is_joined_by_those_that_come_meanwhile(proxy, monkeypatch):
    monkeypatch.setattr("quota_ledger.client.remote.batches.SLOW_SECONDS", 3600)
    proxy.may_forward.clear()
    async with proxy.client() as remote, asyncio.TaskGroup() as calls:
        for number in range(LANES + 5):
            proxy.arrived.clear()
            calls.create_task(remote.charge("acme", "tokens", 1, key=str(number)))
            await (proxy.arrived.wait() if number < LANES else asyncio.sleep(0.01))
        proxy.may_forward.set()

    assert list(map(len, proxy.batches)) == [1] * LANES + [5]


async def test_a_locked_account_does_not_take_every_lane(proxy, async_ledger, database_url):
    connecting = AsyncConnection.connect(database_url)
    async with proxy.client() as remote, asyncio.TaskGroup() as calls, await connecting as transaction:
        await async_ledger.charge("locked", "tokens", 1, key="first", connection=transaction)
        for number in range(LANES):
            proxy.arrived.clear()
            stuck = calls.create_task(remote.charge("locked", "tokens", 1, key=str(number)))
            await proxy.arrived.wait()

        await remote.charge("acme", "tokens", 1, key="job")
        assert (stuck.done(), len(proxy.batches)) == (False, LANES + 1)


async def test_a_burst_is_split_into_batches_that_a_proxy_takes(proxy):
    async with proxy.client() as remote:  # the proxy's limit is 1 MiB
        for start, notes in ((0, {}), (1000, {"text": "x" * 4000})):
            keys = map(str, range(start, start + 600))
            await asyncio.gather(*(remote.charge("acme", "tokens", 0, key=k, metadata=notes) for k in keys))

    assert (max(map(len, proxy.batches)), sum(map(len, proxy.batches))) == (MAX_BATCH, 1200)


@pytest.mark.parametrize(
    "failure",
    ["drop", {"status": 502}, {"status": 429}, {"text": "<html>"}, {"text": '{"results": [{}]}'}],
    ids=str,
)
async def test_a_call_is_repeated_with_its_key_and_charged_once(proxy, spent, failure):
    proxy.replies = cycle([failure, "pass"])
    async with proxy.client() as remote, remote.hold("acme", "tokens", 5, key="job") as hold:
        assert not hold.reservation.replayed
        hold.used = 3

    assert (len(proxy.batches), proxy.batches[::2], spent()) == (4, proxy.batches[1::2], 3)


async def test_an_attempt_that_hangs_is_made_again(proxy, spent):
    proxy.may_forward.clear()
    async with proxy.client(timeout=12) as remote:
        call = asyncio.create_task(remote.charge("acme", "tokens", 5, key="job"))
        while len(proxy.batches) < 2:
            proxy.arrived.clear()
            await proxy.arrived.wait()
        proxy.may_forward.set()

        assert ((await call).committed, spent()) == (5, 5)


async def test_an_address_that_is_not_the_ledgers_is_not_tried_again(url, proxy):
    proxy.replies = repeat({"status": 404})
    async with proxy.client() as remote:
        with pytest.raises(Unavailable, match=r"HTTP 404.*`url`"):
            await remote.charge("acme", "tokens", 5, key="job")

    assert len(proxy.batches) == 1


def test_a_debit_that_never_connected_has_nothing_to_give_up(caplog):
    with (
        RemoteLedger(f"http://127.0.0.1:{free_port()}", api_key=ADMIN_KEY, timeout=2) as remote,
        pytest.raises(Unavailable),
    ):
        remote.charge("acme", "tokens", 5, key="job")

    assert "taken back" not in caplog.text


@pytest.mark.parametrize(
    ("method", "give_up", "cost"), [("reserve", True, 0), ("charge", True, 0), ("charge", False, 10)]
)
async def test_a_debit_that_landed_unanswered_is_taken_back(proxy, spent, method, give_up, cost):
    proxy.replies = iter([BUSY])
    async with proxy.client(give_up=give_up) as remote:
        with pytest.raises(Unavailable, match="HTTP 503"):
            await getattr(remote, method)("acme", "tokens", 10, key="job")

    assert spent() == cost


async def test_a_refused_retry_gives_up_too_so_that_the_first_attempt_cannot_land_late(proxy, ledger):
    proxy.replies = iter(["drop"])
    async with proxy.client() as remote:
        with pytest.raises(BudgetExhausted):
            await remote.charge("acme", "tokens", 901, key="job")

    ledger.grant("acme", "tokens", 100, key="more")
    with pytest.raises(ReservationClosed):
        ledger.charge("acme", "tokens", 901, key="job")


async def test_giving_up_leaves_another_charge_under_the_key_alone(proxy, ledger, spent):
    ledger.charge("acme", "tokens", 7, key="job")
    proxy.replies = iter([BUSY])
    async with proxy.client() as remote:
        with pytest.raises(Unavailable):
            await remote.charge("acme", "tokens", 10, key="job")

    assert spent() == 7


@pytest.mark.parametrize(
    ("call", "line"),
    [
        (
            lambda it: it.commit("acme", "job", 12),
            "commit of {'account': 'acme', 'id': 'job'} with {'amount': 12}",
        ),
        (
            lambda it: it.refund("acme", "job", key="why"),
            "refund of {'account': 'acme', 'id': 'job', 'key': 'why'}",
        ),
        (lambda it: it.charge("acme", "tokens", 1, key="job"), "charge 'job' of 'acme' may have landed"),
    ],
)
async def test_what_stays_unanswered_is_raised_and_logged(proxy, caplog, call, line):
    proxy.replies = repeat(BUSY)
    async with proxy.client() as remote:
        with pytest.raises(Unavailable):
            await call(remote)

    assert line in caplog.text
    assert ADMIN_KEY not in caplog.text


@pytest.mark.parametrize(("id", "cost"), [("job", 12), ("unknown", 40)])
async def test_a_settlement_outlives_its_caller_and_its_refusal_is_logged(
    proxy, ledger, spent, caplog, id, cost
):
    ledger.reserve("acme", "tokens", 40, key="job")
    async with proxy.client() as remote:
        commit = asyncio.create_task(remote.commit("acme", id, 12))
        await asyncio.sleep(0)  # it is queued, and not yet sent
        commit.cancel()

    assert (spent(), "may not have been made" in caplog.text) == (cost, id == "unknown")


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
    run_python(FORKING, URL=url)

    assert spent() == 31


def test_the_manuals_examples_work_and_load_no_driver(url, spent):
    code = "".join(block["text"] for block in examples(ROOT / "docs/remote.md"))
    check = "import sys; assert not {'alembic', 'psycopg', 'redis', 'sqlalchemy'} & sys.modules.keys()"

    run_python(code.replace("http://127.0.0.1:8400", url) + check)

    assert spent() == 112
