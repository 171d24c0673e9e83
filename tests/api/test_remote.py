"""The remote ledgers against a real service, behind a proxy that loses replies."""

import asyncio
import os
import subprocess
import sys
from itertools import cycle, repeat
from pathlib import Path

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import RawTestServer

from quota_ledger import BudgetExhausted, Unavailable
from quota_ledger.client.remote.ledgers import AsyncRemoteLedger, RemoteLedger
from tests.support.services import ADMIN_KEY, AS_ADMIN, serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url(postgres_url, admin):
    with serving(database_url=postgres_url) as server:
        yield server.url


@pytest.fixture(autouse=True)
def _policy(use_policy, clock):
    use_policy(
        'default_plan = "a"\nresources.tokens = {}\nplans.a.budgets.tokens = { allowance = 900, per = "day" }'
    )


@pytest.fixture
async def proxy(url):
    """Forwards batches. `loses` says of each whether its reply is dropped. The first `busy` get a 503."""

    async def forward(request):
        async with session.post(url + request.path, data=await request.read()) as reply:
            body = await reply.read()
        server.requests += 1
        if server.requests <= server.busy:
            return web.Response(status=503, headers={"Retry-After": "3600"})
        if next(server.loses):
            request.transport.close()
        return web.Response(status=reply.status, body=body)

    async with ClientSession(headers=AS_ADMIN) as session, RawTestServer(forward) as server:
        server.requests, server.loses, server.busy = 0, repeat(False), 0
        server.address = str(server.make_url(""))
        yield server


@pytest.mark.parametrize("name", ["acme", "..", ".", ' "é" %2F?#+ ', "k" * 255])
def test_results_and_refusals_are_the_local_ledgers(url, ledger, name):
    with RemoteLedger(url, api_key=ADMIN_KEY) as remote:
        assert remote.set_account(name, overrides={"tokens": {"allowance": 50}}) == ledger.get_account(name)
        grants = [remote.grant(name, "tokens", 5, key=name) for _ in range(2)]
        assert [(grant.id, grant.replayed) for grant in grants] == [(name, False), (name, True)]
        with remote.hold(name, "tokens", 40, key=name, keep_alive=True) as hold:
            hold.used = 12
        assert hold.reservation == remote.get_reservation(name, name) == ledger.get_reservation(name, name)
        for method in ("balances", "list_entries", "list_reservations", "list_grants", "features"):
            assert getattr(remote, method)(name) == getattr(ledger, method)(name)
        assert remote.plans().model_dump() == ledger.plans().model_dump()
        with pytest.raises(BudgetExhausted) as refusal:
            remote.charge(name, "tokens", 44, key="too-much")
        assert refusal.value.blocked_by == "allowance"


async def test_concurrent_calls_share_batches_and_are_charged_once_despite_lost_replies(proxy, ledger):
    async def work(key):
        async with remote.hold("acme", "tokens", 5, key=key) as hold:
            assert not hold.reservation.replayed
            hold.used = 3

    proxy.loses = cycle([True, False])
    async with AsyncRemoteLedger(proxy.address, api_key=ADMIN_KEY, timeout=60) as remote:
        await asyncio.gather(*(work(f"job-{number}") for number in range(100)))
        proxy.loses, proxy.requests = repeat(False), 0
        await asyncio.gather(*(remote.charge("acme", "tokens", 1, key=str(n)) for n in range(100)))

    assert (ledger.balance("acme", "tokens").available, proxy.requests) == (500, 1)


@pytest.mark.parametrize(
    ("method", "give_up", "left"), [("reserve", 1, 900), ("charge", 1, 900), ("charge", 0, 890)]
)
async def test_a_debit_that_landed_unanswered_is_taken_back(proxy, ledger, method, give_up, left):
    proxy.busy = 1
    async with AsyncRemoteLedger(proxy.address, api_key=ADMIN_KEY, give_up=give_up) as remote:
        with pytest.raises(Unavailable, match="HTTP 503"):
            await getattr(remote, method)("acme", "tokens", 10, key="job")

    assert ledger.balance("acme", "tokens").available == left


async def test_a_settlement_with_no_answer_is_raised_and_logged(proxy, caplog):
    proxy.loses = repeat(True)
    async with AsyncRemoteLedger(proxy.address, api_key=ADMIN_KEY, timeout=0.5) as remote:
        with pytest.raises(Unavailable):
            await remote.commit("acme", "job", 12)

    assert "commit of {'account': 'acme', 'id': 'job'} with {'amount': 12}" in caplog.text
    assert ADMIN_KEY not in caplog.text


def test_the_manuals_example_works_and_loads_no_driver(url, ledger):
    page = (Path(__file__).parents[2] / "docs/remote.md").read_text()
    example = page.split("```python\n")[1].split("```")[0].replace("http://127.0.0.1:8400", url)
    check = "import sys; assert not {'alembic', 'psycopg', 'redis', 'sqlalchemy'} & sys.modules.keys()"

    subprocess.run([sys.executable, "-c", example + check], env=os.environ | {"KEY": ADMIN_KEY}, check=True)

    assert ledger.balance("acme", "tokens").available == 888
