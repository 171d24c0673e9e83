import asyncio
import inspect
from contextlib import suppress

import pytest

from quota_ledger import AsyncLedger, InvalidRequest, Ledger

ENDINGS = pytest.mark.parametrize(
    ("used", "fails", "state", "left"),
    [
        pytest.param(None, False, "committed", 50, id="a clean exit commits all"),
        pytest.param(None, True, "released", 100, id="an exception releases"),
        pytest.param(30, False, "committed", 70, id="what was used"),
        pytest.param(30, True, "committed", 70, id="what was used, despite an exception"),
        pytest.param(0, False, "committed", 100, id="zero is a cost"),
    ],
)


def work(hold, used, fails):
    if used is not None:
        hold.used += used
    if fails:
        raise KeyError


@ENDINGS
def test_how_a_hold_ends(ledger, used, fails, state, left):
    with suppress(KeyError), ledger.hold("acme", "tokens", 50, key="job") as hold:
        work(hold, used, fails)

    assert (hold.reservation.state, ledger.balance("acme", "tokens").available) == (state, left)


@ENDINGS
async def test_how_an_async_hold_ends(async_ledger, ledger, used, fails, state, left):
    with suppress(KeyError):
        async with async_ledger.hold("acme", "tokens", 50, key="job") as hold:
            work(hold, used, fails)

    assert (hold.reservation.state, ledger.balance("acme", "tokens").available) == (state, left)


@pytest.mark.parametrize("cancellations", [1, 5])
async def test_a_stream_that_is_cancelled_pays_for_what_it_used_once(database_url, ledger, cancellations):
    streaming = asyncio.Event()

    async def stream():
        async with own.hold("acme", "tokens", 50, key="job") as hold:
            hold.used = 30
            streaming.set()
            await asyncio.Event().wait()

    async with AsyncLedger(database_url) as own:
        task = asyncio.create_task(stream())
        await streaming.wait()
        for _ in range(cancellations):
            task.cancel()
            await asyncio.sleep(0)
        with pytest.raises(asyncio.CancelledError):
            await task

    allowance = ledger.balance("acme", "tokens").allowance
    assert (allowance.used, allowance.held) == (30, 0)


def test_a_job_that_runs_again_after_its_commit_is_not_charged_again(ledger):
    for used in (30, 35):
        with ledger.hold("acme", "tokens", 50, key="job") as hold:
            hold.used = used

    assert (hold.reservation.committed, hold.reservation.available) == (30, 70)


def test_a_settlement_that_fails_does_not_hide_why_the_work_failed(ledger, caplog):
    with pytest.raises(KeyError), ledger.hold("acme", "tokens", 50, key="job") as hold:
        work(hold, ledger.release("acme", "job").reserved, fails=True)

    assert "could not settle" in caplog.text


def test_a_bad_cost_is_refused_where_it_is_set(ledger):
    with pytest.raises(InvalidRequest, match="integer"), ledger.hold("acme", "tokens", 50, key="job") as hold:
        hold.used = 1.5

    assert hold.reservation.state == "released"


def test_both_clients_have_the_same_methods_and_arguments():
    def arguments(client, name):
        _, *parameters = inspect.signature(getattr(client, name)).parameters.values()
        return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters]

    for name in ["__init__", *(name for name in vars(Ledger) if not name.startswith("_"))]:
        assert arguments(AsyncLedger, name) == arguments(Ledger, name), name
