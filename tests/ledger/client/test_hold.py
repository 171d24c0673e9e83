import asyncio
from contextlib import suppress

import pytest

from quota_ledger import AsyncLedger, InvalidRequest, ReservationClosed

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


def test_a_block_that_joined_a_hold_and_fails_leaves_it_to_the_one_that_made_it(ledger):
    with ledger.hold("acme", "tokens", 50, key="job") as first:
        with suppress(KeyError), ledger.hold("acme", "tokens", 50, key="job") as second:
            work(second, None, fails=True)
        first.used = 40

    assert (first.reservation.committed, first.reservation.available) == (40, 60)


def test_of_two_blocks_that_share_a_key_the_first_to_end_is_charged_and_the_other_is_logged(ledger, caplog):
    with ledger.hold("acme", "tokens", 50, key="job") as first:
        with ledger.hold("acme", "tokens", 50, key="job") as second:
            second.used = 5
        first.used = 40

    assert (first.reservation.committed, first.reservation.available) == (5, 95)
    assert "'job' of 'acme' reported amount=40, which is not charged" in caplog.text


@pytest.mark.parametrize(("again", "warnings"), [(90, 1), (5, 1), (None, 0)])
def test_a_retry_under_a_committed_key_warns_if_its_usage_is_dropped(ledger, caplog, again, warnings):
    with suppress(KeyError), ledger.hold("acme", "tokens", 50, key="job") as hold:
        work(hold, 5, fails=True)
    with ledger.hold("acme", "tokens", 50, key="job") as hold:
        work(hold, again, fails=False)

    assert (hold.reservation.committed, caplog.text.count("a key of its own")) == (5, warnings)


def test_work_on_a_hold_that_another_has_released_raises_and_logs_its_usage(ledger, caplog):
    with pytest.raises(ReservationClosed), ledger.hold("acme", "tokens", 50, key="job") as hold:
        hold.used = ledger.release("acme", "job").reserved - 10

    assert "reported amount=40, which is not charged" in caplog.text


def test_a_block_that_fails_after_its_hold_expired_keeps_what_it_had_reported(ledger, clock):
    with suppress(KeyError), ledger.hold("acme", "tokens", 50, key="job") as hold:
        ledger.extend("acme", "job", 60, used=30)
        clock.advance(seconds=60)
        work(hold, None, fails=True)

    assert ledger.balance("acme", "tokens").available == 70


def test_an_exception_commits_what_extend_last_reported(ledger):
    with suppress(KeyError), ledger.hold("acme", "tokens", 50, key="job") as hold:
        ledger.extend("acme", "job", 60, used=30)
        work(hold, None, fails=True)

    assert (hold.reservation.state, hold.reservation.available) == ("committed", 70)
