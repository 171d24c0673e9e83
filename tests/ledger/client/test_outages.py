"""With PostgreSQL stopped or silent, calls end in `Unavailable`, and resume unaided."""

import asyncio
import time

import pytest

from quota_ledger import AsyncLedger, InvalidRequest, Ledger, Unavailable
from tests.ledger.client.conftest import POLICY
from tests.support.ledgers import prepare


@pytest.mark.parametrize(("fail", "recover"), [("stop", "start"), ("pause", "resume")])
async def test_both_clients_give_up_in_time_and_recover(own_postgres, fail, recover):
    url = prepare(own_postgres.url, POLICY)
    with Ledger(url, timeout=2) as blocking:
        async with AsyncLedger(url, timeout=2) as awaited:

            def charge_on_both(key):
                in_thread = asyncio.to_thread(blocking.charge, "acme", "tokens", 1, key=f"blocking {key}")
                return asyncio.gather(
                    in_thread, awaited.charge("acme", "tokens", 1, key=key), return_exceptions=True
                )

            await charge_on_both("before")
            getattr(own_postgres, fail)()
            started = time.monotonic()
            assert all(isinstance(outcome, Unavailable) for outcome in await charge_on_both("during"))
            assert time.monotonic() - started < 4

            getattr(own_postgres, recover)()
            await charge_on_both("during")
            assert blocking.balance("acme", "tokens").available == 96


def test_a_restart_between_calls_goes_unnoticed(own_postgres):
    with Ledger(prepare(own_postgres.url, POLICY)) as ledger:
        ledger.charge("acme", "tokens", 1, key="before")
        own_postgres.stop()
        own_postgres.start()

        assert ledger.charge("acme", "tokens", 1, key="after").available == 98


def test_a_change_of_plan_stands_while_redis_is_down(database_url, own_redis):
    own_redis.stop()

    with Ledger(database_url, redis_url=own_redis.url) as ledger:
        assert ledger.set_account("acme", plan="free").plan == "free"


@pytest.mark.parametrize(
    "url", ["mysql://user:hunter2@localhost/db", "hunter2", "postgresql://u:hunter2@h:port/db"]
)
def test_a_bad_url_is_named_without_its_password(url):
    with pytest.raises(InvalidRequest, match="postgresql://") as refused:
        Ledger(url)

    assert "hunter2" not in str(refused.value)
