import asyncio
from collections import Counter

import psycopg
import pytest

from quota_ledger.client import internals
from quota_ledger.db.retries import OUTBOX, GiveUp, RetryLater, drain

EMIT = "SELECT quota.emit(%s, 'note', '{}', now())"
PAUSE = "SELECT extract(epoch FROM due_at - now()) AS seconds FROM quota.outbox"


@pytest.fixture
def run(async_ledger):
    return lambda handler: drain(internals(async_ledger).database, OUTBOX, {"note": handler})


def raising(error):
    async def handler(row):
        raise error

    return handler


async def succeed(row):
    pass


async def test_many_instances_handle_each_message_once(run, sql):
    for number in range(120):
        sql(EMIT, f"account-{number % 7}")
    handled = Counter()

    async def count(row):
        handled[row["id"]] += 1

    await asyncio.gather(*(run(count) for _ in range(3)))

    assert list(handled.values()) == [1] * 120
    assert sql("SELECT DISTINCT state FROM quota.outbox") == [{"state": "done"}]


async def test_a_transaction_that_commits_late_is_not_skipped(run, sql, database_url):
    with psycopg.connect(database_url) as slow:
        slow.execute(EMIT, ["first"])
        sql(EMIT, "second")
        assert await run(succeed) == 1

    assert await run(succeed) == 1


async def test_a_message_is_leased_with_no_connection_held_and_outlives_a_crash(run, sql, async_ledger):
    sql(EMIT, "acme")
    started = asyncio.Event()

    async def hang(row):
        started.set()
        await asyncio.Future()

    crashing = asyncio.create_task(run(hang))
    await started.wait()
    assert internals(async_ledger).database.engine.pool.checkedout() == 0
    crashing.cancel()
    assert await run(succeed) == 0

    assert 0 < sql(PAUSE)[0]["seconds"] <= 60
    sql("UPDATE quota.outbox SET due_at = now()")
    assert await run(succeed) == 1


@pytest.mark.parametrize(
    ("attempts", "asked", "pause"), [(6, 0, 64), (7, 0, 128), (40, 0, 3600), (0, 300, 300), (0, 7200, 7200)]
)
async def test_the_pause_doubles_up_to_an_hour(run, sql, attempts, asked, pause):
    sql(EMIT, "acme")
    sql("UPDATE quota.outbox SET attempts = %s", attempts)

    await run(raising(RetryLater("busy", after_seconds=asked)))

    assert pause - 10 < sql(PAUSE)[0]["seconds"] <= pause * 1.2


@pytest.mark.parametrize(
    ("attempts", "error", "state", "reason"),
    [
        (0, GiveUp("gone"), "failed", "gone"),
        (OUTBOX.max_attempts - 2, RetryLater("busy"), "waiting", "busy"),
        (OUTBOX.max_attempts - 1, RetryLater("busy"), "failed", "busy"),
        (0, KeyError("a secret"), "waiting", "KeyError: the service's log has the cause."),
    ],
)
async def test_a_setback_is_kept_with_its_reason(run, sql, attempts, error, state, reason):
    sql(EMIT, "acme")
    sql("UPDATE quota.outbox SET attempts = %s", attempts)

    await run(raising(error))

    assert sql("SELECT state, reason FROM quota.outbox") == [{"state": state, "reason": reason}]


async def test_a_worker_whose_lease_was_taken_over_records_no_failure(run, sql):
    sql(EMIT, "acme")

    async def overtaken(row):
        sql("UPDATE quota.outbox SET attempts = attempts + 1")
        raise GiveUp("too late")

    await run(overtaken)

    assert sql("SELECT state FROM quota.outbox") == [{"state": "waiting"}]


async def test_a_type_with_no_handler_is_left_alone(run, sql):
    sql("SELECT quota.emit('acme', 'other', '{}', now())")

    assert await run(succeed) == 0


@pytest.mark.parametrize(("hours_so_far", "hours_asked", "state"), [(0, 80, "waiting"), (10, 80, "failed")])
async def test_a_receiver_cannot_keep_a_message_waiting_past_its_days(
    run, sql, hours_so_far, hours_asked, state
):
    sql(EMIT, "acme")
    sql("UPDATE quota.outbox SET first_tried_at = now() - make_interval(hours => %s)", hours_so_far)

    await run(raising(RetryLater("busy", after_seconds=hours_asked * 3600)))

    assert sql("SELECT state FROM quota.outbox") == [{"state": state}]


async def test_a_long_backlog_of_one_account_does_not_hold_up_another(run, sql):
    sql("SELECT quota.emit('busy', 'note', '{}', now()) FROM generate_series(1, 300)")
    sql(EMIT, "quiet")
    order, heard = [], asyncio.Event()

    async def note(row):
        order.append(row["account"])
        if row["account"] == "quiet":
            heard.set()

    draining = asyncio.create_task(run(note))
    await heard.wait()
    draining.cancel()
    await asyncio.wait([draining])

    assert order.index("quiet") < 20


@pytest.mark.parametrize("accounts", [["stuck"] * 5, list("abcde")], ids=["one account", "five accounts"])
async def test_receivers_that_hang_do_not_hold_up_a_later_message(run, sql, accounts):
    for account in accounts:
        sql(EMIT, account)
    hanging, heard = asyncio.Event(), asyncio.Event()

    async def hang_or_note(row):
        if row["account"] != "quiet":
            hanging.set()
            await heard.wait()
        heard.set()

    draining = asyncio.create_task(run(hang_or_note))
    await hanging.wait()
    sql(EMIT, "quiet")

    assert await asyncio.wait_for(draining, timeout=10) == 6


async def test_an_account_whose_rows_cannot_be_updated_stops_no_other(run, sql, caplog):
    sql("SELECT quota.emit('broken', 'note', '{}', now()) FROM generate_series(1, 101)")
    sql("UPDATE quota.outbox SET attempts = 2147483647")  # counting one more overflows
    sql(EMIT, "acme")

    assert await run(succeed) == 1

    assert "'broken'" in caplog.text
