"""A call whose answer is lost is made again, taken back or logged, and never charged twice."""

import asyncio
from itertools import cycle, repeat

import pytest

from quota_ledger import (
    BudgetExhausted,
    RemoteLedger,
    ReservationClosed,
    Unavailable,
)
from tests.support.servers import free_port
from tests.support.services import ADMIN_KEY

pytestmark = pytest.mark.slow

BUSY = {"status": 503, "headers": {"Retry-After": "3600"}}  # too long to wait for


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
