"""When a counter starts afresh."""

from datetime import datetime

import pytest


def at(text):
    return text and datetime.fromisoformat(f"{text}Z")


def running(books):
    allowance = books.balance("acme", "tokens").allowance
    return allowance.starts_at, allowance.resets_at


@pytest.mark.parametrize(
    ("per", "zone", "now", "starts", "resets"),
    [
        ("hour", "Asia/Kathmandu", "2026-06-15T12:00", "2026-06-15T11:15", "2026-06-15T12:15"),
        ("day", "America/Sao_Paulo", "2026-06-15T02:59:59", "2026-06-14T03:00", "2026-06-15T03:00"),
        ("day", "America/Sao_Paulo", "2026-06-15T03:00", "2026-06-15T03:00", "2026-06-16T03:00"),
        ("week", "UTC", "2026-06-21T23:59", "2026-06-15T00:00", "2026-06-22T00:00"),
        ("month", "Asia/Tokyo", "2028-02-29T14:59", "2028-01-31T15:00", "2028-02-29T15:00"),
        ("lifetime", "UTC", "2026-06-15T12:00", None, None),
        pytest.param(
            "day",
            "America/New_York",
            "2026-03-08T12:00",
            "2026-03-08T05:00",
            "2026-03-09T04:00",
            id="23 hours",
        ),
        pytest.param(
            "day",
            "America/New_York",
            "2026-11-01T12:00",
            "2026-11-01T04:00",
            "2026-11-02T05:00",
            id="25 hours",
        ),
        pytest.param(
            "hour",
            "America/New_York",
            "2026-11-01T05:30",
            "2026-11-01T05:00",
            "2026-11-01T06:00",
            id="hour twice",
        ),
        pytest.param(
            "day",
            "America/Sao_Paulo",
            "2017-10-15T12:00",
            "2017-10-15T03:00",
            "2017-10-16T02:00",
            id="no midnight",
        ),
        pytest.param(
            "day",
            "America/Havana",
            "2023-11-05T04:30",
            "2023-11-05T04:00",
            "2023-11-06T05:00",
            id="the first of two midnights",
        ),
        ("day", "America/Havana", "2026-10-31T12:00", "2026-10-31T04:00", "2026-11-01T04:00"),
        ("day", "America/Havana", "2026-11-01T05:30", "2026-11-01T04:00", "2026-11-02T05:00"),
        ("month", "America/Havana", "2026-11-01T04:30", "2026-11-01T04:00", "2026-12-01T05:00"),
        pytest.param(
            "day",
            "America/St_Johns",
            "2010-11-07T03:00",
            "2010-11-07T02:30",
            "2010-11-08T03:30",
            id="back over midnight",
        ),
        ("day", "America/Sao_Paulo", "2018-02-18T02:30", "2018-02-17T02:00", "2018-02-18T03:00"),
        ("year", "Asia/Tokyo", "2026-12-31T15:00", "2026-12-31T15:00", "2027-12-31T15:00"),
        pytest.param(
            "day",
            "CET",
            "2026-06-15T12:00",
            "2026-06-14T22:00",
            "2026-06-15T22:00",
            id="a zone named like an offset",
        ),
    ],
)
def test_calendar_periods_follow_the_accounts_zone(books, clock, per, zone, now, starts, resets):
    clock.set(at(now))
    books.set_account("acme", timezone=zone, overrides={"tokens": {"per": per}})

    assert running(books) == (at(starts), at(resets))


def test_the_policys_zone_is_the_default(books, use_policy):
    use_policy("""
    timezone = "Asia/Tokyo"
    default_plan = "free"
    resources.tokens = {}
    plans.free.budgets.tokens = { allowance = 1, per = "day" }
    """)

    assert running(books) == (at("2026-06-14T15:00"), at("2026-06-15T15:00"))


def test_billing_months_do_not_drift_after_a_short_one(books, terms, clock):
    clock.set("2028-01-31T10:00Z")
    terms(per="billing_month")
    resets = []
    for month in range(4):
        assert books.charge("acme", "tokens", 100, key=str(month)).available == 0
        resets.append(running(books)[1])
        clock.set(resets[-1])

    assert resets == [at(f"2028-{day}T10:00") for day in ("02-29", "03-31", "04-30", "05-31")]


def test_a_refund_goes_back_to_its_own_period(books, clock, available):
    clock.set("2026-06-15T23:59:59Z")
    books.charge("acme", "tokens", 10, key="yesterday")
    clock.advance(seconds=2)
    books.charge("acme", "tokens", 30, key="today")

    books.refund("acme", "yesterday", key="refund")

    assert available() == 70


def test_a_hold_stays_in_its_period_and_only_the_excess_touches_the_next(books, clock):
    clock.set("2026-06-15T23:59:59Z")
    books.reserve("acme", "tokens", 60, key="job")
    clock.advance(seconds=2)

    assert books.commit("acme", "job", 65).available == 95


def test_a_new_zone_waits_for_the_running_period_and_never_overlaps_it(books, clock, available):
    books.charge("acme", "tokens", 100, key="a")

    books.set_account("acme", timezone="Pacific/Kiritimati")

    assert (available(), running(books)[1]) == (0, at("2026-06-16T00:00"))
    clock.set("2026-06-16T00:00Z")
    assert running(books) == (at("2026-06-16T00:00"), at("2026-06-16T10:00"))


@pytest.mark.parametrize(
    ("anchor", "left", "resets"),
    [
        pytest.param("2026-06-15T12:00", 20, "2026-07-15T12:00", id="the same"),
        pytest.param("2026-06-01T00:00", 20, "2026-07-15T12:00", id="before the month's start"),
        pytest.param("2026-06-20T12:00", 100, "2026-07-20T12:00", id="after it"),
        pytest.param("2026-06-30T00:00", 20, "2026-06-30T00:00", id="still to come"),
    ],
)
def test_only_a_later_anchor_begins_a_new_billing_month(books, terms, clock, available, anchor, left, resets):
    terms(per="billing_month")
    books.charge("acme", "tokens", 80, key="a")
    clock.advance(days=5)

    books.set_account("acme", billing_anchor=at(anchor))

    assert (available(), running(books)[1]) == (left, at(resets))


def test_a_clock_that_goes_back_finds_the_old_period(books, clock, available):
    books.charge("acme", "tokens", 10, key="monday")
    clock.advance(days=1)
    books.charge("acme", "tokens", 30, key="tuesday")

    clock.advance(days=-1)

    assert available() == 90
