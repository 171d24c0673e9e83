"""A figure that is sent is the one in force, and nothing undoes, hides or outgrows what was recorded."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from quota_ledger import AmountTooLarge, BudgetExhausted

MOST = 2**53 - 1
POLICY = """
default_plan = "free"
retention.ledger = "35d"
resources.tokens = { alerts = [80, 100] }
plans.free.budgets.tokens = { allowance = 100, per = "day" }
plans.pro.budgets.tokens = { allowance = 10_000, per = "day" }
plans.capped.budgets.tokens = { allowance = 10_000, per = "month", caps = [{ limit = 5, per = "hour" }] }
plans.vast.budgets.tokens = { allowance = "unlimited", per = "lifetime" }
"""


@pytest.fixture
def books(books, use_policy):
    use_policy(POLICY)
    return books


@pytest.fixture
def thresholds(events):
    return lambda: sorted((each["limit"], each["threshold"]) for each in events("budget.threshold"))


def test_a_hold_that_is_committed_after_an_upgrade_is_not_measured_against_the_old_limit(books, thresholds):
    books.reserve("acme", "tokens", 100, key="job")
    books.set_account("acme", plan="pro")
    books.commit("acme", "job")

    assert thresholds() == []


def test_a_new_limit_has_thresholds_of_its_own(books, thresholds):
    books.charge("acme", "tokens", 100, key="free")
    books.set_account("acme", plan="pro")
    books.charge("acme", "tokens", 9_900, key="pro")

    assert thresholds() == [(100, 80), (100, 100), (10_000, 80), (10_000, 100)]


def test_a_limit_that_falls_is_announced_by_the_next_charge(books, thresholds):
    books.set_account("acme", plan="pro")
    books.charge("acme", "tokens", 85, key="pro")
    books.set_account("acme", plan="free")
    assert thresholds() == []

    books.charge("acme", "tokens", 1, key="free")
    assert thresholds() == [(100, 80)]


def test_what_is_spent_before_the_allowance_reaches_no_threshold(books, thresholds):
    books.set_account("acme", overrides={"tokens": {"bonus": {"amount": 50, "per": "day"}}})
    books.grant("acme", "tokens", 50, key="promotion", priority=25)
    books.charge("acme", "tokens", 179, key="job")

    assert thresholds() == []


def test_a_period_that_has_ended_announces_nothing(books, thresholds, clock):
    books.reserve("acme", "tokens", 100, key="job", hold_seconds=86400)
    clock.advance(hours=13)
    books.commit("acme", "job")

    assert thresholds() == []


def test_a_hold_expires_under_the_policy_of_that_moment_however_late_it_is_seen(books, use_policy, clock):
    books.reserve("acme", "tokens", 20, key="job", hold_seconds=60)
    clock.advance(hours=1)
    use_policy(POLICY.replace("alerts =", 'on_expiry = "commit", alerts ='))

    assert books.get_reservation("acme", "job").committed == 0


def test_a_clock_that_steps_back_does_not_change_the_past(books, clock, sql):
    ahead = datetime.now(UTC) + timedelta(minutes=10)
    clock.set(ahead - timedelta(hours=1))
    books.charge("acme", "tokens", 1, key="before")
    clock.set(ahead)
    past = books.statement("acme", ahead - timedelta(days=1), ahead)

    sql("UPDATE quota.settings SET frozen_at = NULL")
    later = books.charge("acme", "tokens", 50, key="after")

    assert later.created_at == ahead
    assert books.statement("acme", ahead - timedelta(days=1), ahead) == past


def test_a_clock_that_was_far_ahead_does_not_stop_time(books, clock, sql):
    clock.set(datetime.now(UTC) + timedelta(days=300))
    books.charge("acme", "tokens", 1, key="in the future")
    sql("UPDATE quota.settings SET frozen_at = NULL")

    assert books.charge("acme", "tokens", 1, key="now").created_at <= datetime.now(UTC)


async def test_costs_that_add_up_past_bigint_are_pruned(books, async_ledger, clock):
    ids = [str(number) for number in range(1030)]
    await asyncio.gather(*(async_ledger.reserve("acme", "tokens", 0, key=id) for id in ids))
    await asyncio.gather(*(async_ledger.commit("acme", id, MOST) for id in ids))
    start = clock.now - timedelta(hours=12)
    clock.advance(days=40)

    report = await async_ledger.prune()

    assert (report.reservations, report.skipped) == (1030, [])
    (line,) = (await async_ledger.statement("acme", start, clock.now)).lines
    assert line.uncovered == 1030 * MOST - 100


async def test_an_unlimited_counter_stops_at_the_top_and_its_holds_still_expire(books, async_ledger, clock):
    books.set_account("acme", plan="vast")
    books.reserve("acme", "tokens", 0, key="open", hold_seconds=60)
    books.extend("acme", "open", 60, used=MOST)
    await asyncio.gather(*(async_ledger.charge("acme", "tokens", MOST, key=str(n)) for n in range(1024)))
    with pytest.raises(AmountTooLarge):
        books.charge("acme", "tokens", MOST, key="one too many")
    clock.advance(minutes=2)

    expired = books.get_reservation("acme", "open")

    assert (expired.state, expired.committed - expired.uncovered) == ("expired", 1023)


def test_a_balance_has_the_live_grants_and_the_newest_spent_ones(books, terms):
    terms(allowance=0)
    for number in range(130):
        books.grant("acme", "tokens", 1, key=f"{number:03}")
    books.charge("acme", "tokens", 110, key="job")

    balance = books.balance("acme", "tokens")

    assert [grant.id for grant in balance.grants] == [f"{number:03}" for number in range(10, 130)]
    assert balance.available == 20


def test_the_wait_counts_only_those_of_many_grants_that_outlast_it(books, clock):
    books.charge("acme", "tokens", 100, key="today's")
    for hours in range(1, 41):  # the first twelve are gone at midnight
        books.grant("acme", "tokens", 1, key=str(hours), expires_at=clock.now + timedelta(hours=hours))

    def wait_for(amount):
        with pytest.raises(BudgetExhausted) as refused:
            books.charge("acme", "tokens", amount, key="job")
        return refused.value.retry_after

    assert [wait_for(128), wait_for(129)] == [12 * 3600, None]


def test_counters_that_have_ended_are_pruned_unless_a_reservation_names_them(books, clock, sql):
    books.set_account("acme", plan="capped")
    for hour in range(30):
        books.charge("acme", "tokens", 5, key=str(hour))
        clock.advance(hours=1)
    clock.advance(days=30)
    books.refund("acme", "25", 2, key="late")
    clock.advance(days=10)
    books.charge("acme", "tokens", 1, key="today's")

    books.prune()

    # Those that had not ended before the refunded one was made, and today's.
    assert sql("SELECT count(*) FROM quota.counters WHERE kind = 'cap'") == [{"count": 6 + 1}]
    assert books.refund("acme", "25", key="the rest").refunded == 5


def test_a_counter_whose_end_was_moved_back_outlives_the_reservations_on_it(books, terms, clock):
    terms(per="billing_month")
    books.charge("acme", "tokens", 1, key="opens the month")
    clock.advance(days=10)
    books.reserve("acme", "tokens", 5, key="job", hold_seconds=30 * 86400)
    books.set_cap("acme", "brief", resource="tokens", limit=50, per="day")
    books.delete_cap("acme", "brief")
    books.set_account("acme", billing_anchor=clock.now - timedelta(days=5))
    books.charge("acme", "tokens", 1, key="opens the next")
    clock.advance(days=29)
    books.extend("acme", "job", 30 * 86400)
    clock.advance(days=10)

    books.prune()

    assert books.commit("acme", "job").committed == 5


@pytest.mark.usefixtures("one_server")
async def test_a_batch_writes_each_counter_once_whatever_its_verbs_and_members(
    books, async_ledger, terms, sql
):
    terms(caps=[{"limit": 50, "per": "day", "by": "member"}])
    for member in "ab":
        books.reserve("acme", "tokens", 5, key=member, member=member)
    sql("""
        CREATE TABLE quota.written (kind text);
        CREATE FUNCTION quota.note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO quota.written VALUES (NEW.kind); RETURN NULL; END';
        CREATE TRIGGER note AFTER UPDATE ON quota.counters FOR EACH ROW EXECUTE FUNCTION quota.note()
    """)
    try:
        await asyncio.gather(
            *(async_ledger.charge("acme", "tokens", 1, key=str(n), member="ab"[n % 2]) for n in range(6)),
            async_ledger.commit("acme", "a", 3),
            async_ledger.release("acme", "b"),
        )
        written = sorted(row["kind"] for row in sql("SELECT kind FROM quota.written"))
    finally:
        sql("DROP FUNCTION quota.note CASCADE; DROP TABLE quota.written")

    assert written == ["allowance", "concurrency", "member_cap", "member_cap"]
