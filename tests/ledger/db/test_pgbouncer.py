"""Behind a real PgBouncer in transaction mode, with fewer server connections than clients."""

import asyncio

import pytest
from psycopg.conninfo import conninfo_to_dict

from quota_ledger import AsyncLedger, Ledger, Unavailable
from tests.support.ledgers import differences, prepare
from tests.support.poolers import pgbouncer
from tests.support.services import in_process, run_command

pytestmark = pytest.mark.slow

POLICY = """
default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 100, per = "lifetime" }
"""


@pytest.fixture
def bounced_url(own_postgres):
    server = conninfo_to_dict(own_postgres.url)
    for folder in (own_postgres.data_dir, own_postgres.data_dir / "postgres"):
        folder.chmod(0o711)
    with pgbouncer(own_postgres, host=server["host"], port=server["port"], pool_size=3) as bouncer:
        yield bouncer.url


async def test_migrating_spending_and_reading_need_no_session(bounced_url, own_postgres):
    await asyncio.to_thread(prepare, bounced_url, POLICY)

    async def client(api, n):
        path = f"/v1/accounts/account-{n % 4}"
        body = {"resource": "tokens", "amount": 10}
        reserved = await api.post(f"{path}/reservations", json=body, headers={"Idempotency-Key": str(n)})
        if reserved.status_code == 201:
            (await api.post(f"{path}/reservations/{n}/commit")).raise_for_status()
        (await api.get(f"{path}/entries")).raise_for_status()
        return reserved.status_code

    async with (
        in_process(bounced_url, prepared_statements=False) as one,
        in_process(bounced_url, prepared_statements=False) as other,
    ):
        statuses = await asyncio.gather(*(client(one if n % 3 else other, n) for n in range(80)))

    assert (statuses.count(201), statuses.count(429)) == (40, 40)
    with Ledger(bounced_url, prepared_statements=False) as ledger:
        assert [ledger.balance(f"account-{n}", "tokens").available for n in range(4)] == [0] * 4
    assert differences(own_postgres.url) == []


async def test_it_works_with_no_setting_changed(bounced_url):
    await asyncio.to_thread(prepare, bounced_url, POLICY)

    async def spend(account):
        async with AsyncLedger(bounced_url, timeout=20) as ledger:
            for number in range(5):
                await ledger.charge(account, "tokens", 1, key=str(number))
                balance = await ledger.balance(account, "tokens")
        return balance.available

    assert await asyncio.gather(*(spend(f"account-{n}") for n in range(4))) == [95] * 4


async def test_calls_that_time_out_do_not_take_it_down(bounced_url, own_postgres):
    await asyncio.to_thread(prepare, bounced_url, POLICY)
    with Ledger(bounced_url, timeout=3) as blocking:
        async with AsyncLedger(bounced_url, timeout=3) as awaited:

            def charges(key):
                yield asyncio.to_thread(blocking.charge, "acme", "tokens", 1, key=f"blocking-{key}")
                yield awaited.charge("other", "tokens", 1, key=f"awaited-{key}")

            await asyncio.gather(*charges("to connect"), return_exceptions=True)
            own_postgres.pause()
            failures = await asyncio.gather(*charges("frozen"), return_exceptions=True)
            await asyncio.sleep(0.5)  # for it to notice any who have hung up
            own_postgres.resume()
            await asyncio.sleep(1)  # for the cancel requests to get through

    assert all(isinstance(failure, Unavailable) for failure in failures)
    with Ledger(bounced_url, timeout=20) as ledger:
        assert ledger.charge("later", "tokens", 1, key="job").available == 99


def test_a_server_without_the_tls_that_the_url_requires_is_named(bounced_url):
    with pytest.raises(Unavailable, match=r"does not support SSL.*`sslmode`"):
        Ledger(f"{bounced_url}?sslmode=require").migrate()


def test_a_backup_is_refused_before_its_settings_can_reach_other_clients(bounced_url, tmp_path):
    result = run_command("backup", tmp_path / "ledger.dump", database_url=bounced_url)

    assert (result.returncode, "the URL of PostgreSQL itself" in result.stderr) == (2, True)
