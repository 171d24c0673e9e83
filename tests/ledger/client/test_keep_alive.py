"""A hold lasts as long as its work. The test clock decides what has expired; renewals follow the real one."""

import asyncio
import time
from datetime import timedelta

import pytest

from quota_ledger import InvalidRequest, Unavailable
from quota_ledger.client import keep_alive
from quota_ledger.client.keep_alive import KeepAlive


@pytest.fixture(autouse=True)
def _renew_often(monkeypatch):
    monkeypatch.setattr(keep_alive, "RENEWALS_PER_LENGTH", 3000)  # every 20 ms, for a minute's hold


def wait_for_a_renewal(ledger, clock):
    deadline = time.monotonic() + 20
    while ledger.get_reservation("acme", "job").expires_at != clock.now + timedelta(seconds=60):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def outlast_the_hold(ledger, clock):
    for _ in range(3):
        clock.advance(seconds=40)
        wait_for_a_renewal(ledger, clock)


def test_a_block_outlives_its_hold_seconds(ledger, clock):
    with ledger.hold("acme", "tokens", 60, key="job", hold_seconds=60, keep_alive=True) as hold:
        outlast_the_hold(ledger, clock)
        assert ledger.balance("acme", "tokens").available == 40
        hold.used = 10

    assert hold.reservation.available == 90


async def test_a_crash_would_charge_the_usage_so_far(async_ledger, ledger, clock):
    async with async_ledger.hold("acme", "tokens", 60, key="job", hold_seconds=60, keep_alive=True) as hold:
        hold.used = 25
        await asyncio.to_thread(outlast_the_hold, ledger, clock)
        clock.advance(days=1)  # as if no renewal had come

        expired = ledger.get_reservation("acme", "job")

    assert (expired.state, expired.committed) == ("expired", 25)


async def test_a_renewal_that_fails_is_tried_again_and_none_reaches_past_the_limit(
    ledger, monkeypatch, caplog
):
    monkeypatch.setattr(keep_alive, "LONGEST_SECONDS", 1)
    ledger.reserve("acme", "tokens", 1, key="job", hold_seconds=60)
    asked = []

    async def renew(seconds):
        asked.append(seconds)
        raise Unavailable("down")

    alive = KeepAlive(ledger.reserve("acme", "tokens", 1, key="job", hold_seconds=60), renew)
    async with asyncio.timeout(20):
        while "now expires" not in caplog.text:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    alive.stop()

    assert len(asked) > 1
    assert set(asked) == {1}


async def test_renewals_end_with_the_block(async_ledger):
    async with async_ledger.hold("acme", "tokens", 1, key="job", hold_seconds=60, keep_alive=True):
        await asyncio.sleep(0.05)

    assert not [task for task in asyncio.all_tasks() if "KeepAlive" in repr(task)]


def test_it_is_refused_inside_a_transaction(ledger, engine):
    with (
        engine.begin() as connection,
        pytest.raises(InvalidRequest, match="keep_alive"),
        ledger.hold("acme", "tokens", 1, key="job", keep_alive=True, connection=connection),
    ):
        pass

    assert ledger.balance("acme", "tokens").available == 100
