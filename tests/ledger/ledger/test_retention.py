import asyncio
import random
from contextlib import suppress

import pytest

from quota_ledger.client import internals
from quota_ledger.errors import InvalidRequest, QuotaError, UnknownReservation
from quota_ledger.ledger.audit import audit
from quota_ledger.ledger.lists import EntryFilter, list_entries
from quota_ledger.ledger.ranges import between
from quota_ledger.ledger.retention import prune
from quota_ledger_api.cli.ranges import read_range
from tests.support.statements import lines, statement

POLICY = """
timezone = "America/Sao_Paulo"
default_plan = "basic"
retention = { ledger = "35d", refusals = "1d" }
[resources.tokens]
[resources.exports]
on_expiry = "commit"
[plans.basic]
budgets.exports = { allowance = 100_000, per = "lifetime", concurrency = 50 }
[plans.basic.budgets.tokens]
allowance = 300
per = "day"
overage = 200
caps = [{ limit = 400, per = "day", by = "member" }]
"""


@pytest.fixture(autouse=True)
def _policy(clock, use_policy):
    use_policy(POLICY)


@pytest.fixture
def database(async_ledger):
    return internals(async_ledger).database


def random_call(ledger, generator, step, made):
    account, key = generator.choice("ab"), f"k{step}"
    resource, amount = generator.choice(["tokens", "exports"]), generator.randint(0, 150)
    member = generator.choice([None, "ana", "bo"])
    owner, id = generator.choice(made[-12:] or [(account, key)])
    match generator.choice(
        ["charge", "reserve"] * 3 + ["commit", "refund"] * 2 + ["release", "grant", "adjust"]
    ):
        case "charge":
            ledger.charge(account, resource, amount, key=key, member=member)
        case "reserve":
            hold_seconds = generator.choice([60, 86400, 20 * 86400])
            ledger.reserve(account, resource, amount, key=key, member=member, hold_seconds=hold_seconds)
        case "commit":
            return ledger.commit(owner, id, amount * 3)
        case "refund":
            return ledger.refund(owner, id, generator.choice([None, 1, 9]), key=key)
        case "release":
            return ledger.release(owner, id)
        case "grant":
            return ledger.grant(account, resource, amount + 1, key=key)
        case "adjust":
            return ledger.adjust(account, resource, used=amount - 75, key=key, reason="test")
    return made.append((account, key))


@pytest.mark.parametrize(("seed", "rows_per_step"), [pytest.param(1, 3, marks=pytest.mark.slow), (2, 1000)])
async def test_audit_balances_and_monthly_statements_are_unchanged(
    ledger, async_ledger, database, clock, seed, rows_per_step
):
    generator, made = random.Random(seed), []
    clock.set("2026-05-29T00:00:00Z")
    ledger.set_account("a", timezone="Asia/Kolkata", billing_anchor="2026-04-30T17:20:11Z")
    for step in range(300):
        clock.advance(minutes=generator.choice([0, 1, 70]))
        with suppress(QuotaError):
            random_call(ledger, generator, step, made)

    async def everything():
        months = [
            read_range(month=month, from_=None, to=None, timezone=zone)
            for month in ("2026-05", "2026-06")
            for zone in ("UTC", "America/Sao_Paulo")
        ]
        own = [
            read_range(month="2026-06", from_=None, to=None, timezone="Asia/Kolkata"),
            between("2026-05-30T17:20:11Z", "2026-06-30T17:20:11Z"),
        ]
        return (
            [[line async for line in lines(async_ledger, month, by_member=True)] for month in months],
            [await statement(async_ledger, "a", month) for month in own],
            [ledger.balances(account, member="ana") for account in "ab"],
        )

    for now in ("2026-07-05T09:00:00Z", "2026-07-07T09:00:00Z", "2026-09-01T00:00:00Z"):
        clock.set(now)
        before = await everything()

        report = await prune(database, rows_per_step=rows_per_step)

        assert report.entries > 0
        assert report.reservations > 0
        assert await everything() == before
        assert (await audit(database)).differences == []
    assert (await prune(database)).entries == 0


async def test_a_day_folds_to_a_checkpoint_a_member_however_many_steps_it_takes(ledger, database, clock, sql):
    ledger.grant("a", "exports", 5, key="pack")
    for number in range(20):
        clock.advance(seconds=1)
        ledger.charge("a", "exports", 2, key=str(number), member=["ana", "bo"][number % 2])
    ledger.refund("a", "0", 1, key="back")
    ledger.release("a", "never reserved")
    clock.advance(days=36)

    report = await prune(database, rows_per_step=3)

    entries = (await database.run(list_entries("a", EntryFilter()))).items
    assert (report.entries, report.reservations) == (21, 21)
    assert [(entry.kind, entry.member, entry.net) for entry in entries] == [
        ("grant", None, 0),
        ("checkpoint", "ana", 20),
        ("checkpoint", "bo", 20),
        ("checkpoint", "ana", -1),
    ]
    assert sql("SELECT * FROM quota.keys") == []


async def test_one_step_is_bounded(ledger, clock, sql):
    for number in range(30):
        clock.advance(seconds=1)
        ledger.charge("a", "exports", 1, key=str(number))

    assert sql("SELECT * FROM quota.prune('a', '2027-01-01Z', 10)") == [
        {"entries": 11, "reservations": 11, "done": False}
    ]


async def test_a_key_is_honoured_for_the_retention_from_its_last_use(ledger, database, clock):
    ledger.charge("a", "exports", 10, key="job")
    ledger.grant("a", "exports", 5, key="payment")
    clock.advance(days=35)
    await prune(database)
    assert ledger.charge("a", "exports", 10, key="job").replayed
    ledger.refund("a", "job", 4, key="back")

    clock.advance(days=35)
    await prune(database)
    assert ledger.refund("a", "job", 4, key="back").replayed
    assert (await audit(database)).ok

    clock.advance(days=1)
    await prune(database)
    with pytest.raises(UnknownReservation):
        ledger.get_reservation("a", "job")
    assert not ledger.charge("a", "exports", 3, key="job").replayed
    assert ledger.grant("a", "exports", 5, key="payment").replayed
    assert (await audit(database)).ok


async def test_a_reservation_that_is_still_held_stays_and_can_be_committed(ledger, database, clock):
    ledger.reserve("a", "exports", 10, key="long", hold_seconds=30 * 86400)
    clock.advance(days=29)
    ledger.extend("a", "long", hold_seconds=30 * 86400)
    clock.advance(days=20)

    assert (await prune(database)).entries == 1
    assert (await audit(database)).ok
    assert ledger.commit("a", "long", 6).available == 100_000 - 6
    assert (await audit(database)).ok


async def test_a_range_that_would_split_a_checkpoint_is_refused(ledger, async_ledger, database, clock):
    ledger.charge("a", "exports", 1, key="noon")
    clock.advance(hours=2)
    ledger.charge("a", "exports", 2, key="two")
    clock.advance(days=40)
    await prune(database)

    whole = await statement(async_ledger, "a", between("2026-06-15T12:00:00Z", "2026-06-15T14:00:00.000001Z"))
    assert whole.lines[0].net == 3
    with pytest.raises(
        InvalidRequest, match=r"to: the usage of 'a' from 2026-06-15T12:00:00Z to .*T14:00:00Z"
    ):
        await statement(async_ledger, "a", between("2026-06-01T00:00:00Z", "2026-06-15T14:00:00Z"))
    with pytest.raises(InvalidRequest, match="from: the usage of 'a'"):
        await anext(lines(async_ledger, between("2026-06-15T13:00:00Z", "2026-07-01T00:00:00Z")))


async def test_pruning_does_not_hide_a_fault(ledger, database, clock, sql):
    ledger.charge("a", "exports", 1, key="kept")
    ledger.charge("a", "exports", 2, key="lost")
    sql("DELETE FROM quota.entries WHERE reservation = 'lost'")
    clock.advance(days=40)
    await prune(database)

    assert [(d.field, d.stored, d.journal) for d in (await audit(database)).differences] == [("used", 3, 1)]


async def test_two_pruners_under_traffic_lose_nothing(async_ledger, database, clock):
    for number in range(60):
        clock.advance(minutes=40)
        await async_ledger.charge("a", "exports", 10, key=f"old{number}")
    clock.advance(days=40)

    async def traffic():
        refunded = 0
        for number in reversed(range(60)):
            await async_ledger.charge("a", "exports", 1, key=f"new{number}")
            with suppress(UnknownReservation):
                refunded += (await async_ledger.refund("a", f"old{number}", 3, key=str(number))).refunded
            assert number % 10 or (await audit(database)).ok
        return refunded

    refunded, *reports = await asyncio.gather(traffic(), *(prune(database, rows_per_step=2) for _ in "12"))

    found = await statement(async_ledger, "a", between("2026-01-01T00:00:00Z", "2027-01-01T00:00:00Z"))
    assert sum(report.entries for report in reports) == 60
    assert (
        found.lines[0].net
        == 660 - refunded
        == 100_000 - (await async_ledger.balance("a", "exports")).available
    )


async def test_a_locked_account_is_left_for_the_next_run(async_ledger, database, clock):
    for account in "ab":
        await async_ledger.charge(account, "exports", 1, key="old")
    clock.advance(days=40)

    async with database.transaction() as connection:
        await async_ledger.charge("a", "exports", 1, key="slow", connection=connection)
        first = await prune(database)

    assert (first.entries, first.busy_accounts) == (1, 1)
    assert (await prune(database)).entries == 1


async def test_refusals_go_at_their_own_age(database, clock, sql):
    for age in ("25 hours", "23 hours"):
        sql(
            "INSERT INTO quota.refusals (at, last_at, id, count, dry_run, code) "
            "SELECT at, at, gen_random_uuid(), 1, false, %s FROM (SELECT %s - %s::interval AS at) t",
            *(age, clock.now, age),
        )

    assert (await prune(database)).refusals == 1
    assert sql("SELECT code FROM quota.refusals") == [{"code": "23 hours"}]


async def test_webhook_events_go_at_their_own_age_unless_they_are_open(database, clock, sql):
    for state, age in (("done", 91), ("dismissed", 91), ("failed", 91), ("waiting", 91), ("done", 89)):
        sql(
            "INSERT INTO quota.webhook_events (provider, id, type, body, state, received_at) "
            "VALUES ('stripe', %s, 'any', '', %s, %s - make_interval(days => %s))",
            *(f"{state} {age}", state, clock.now, age),
        )

    assert (await prune(database)).webhook_events == 2
    assert {row["id"] for row in sql("SELECT id FROM quota.webhook_events")} == {
        "failed 91",
        "waiting 91",
        "done 89",
    }
