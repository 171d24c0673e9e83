"""Rates, further resources, caps by tag, an account's own caps, and windows."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from quota_ledger import (
    AsyncLedger,
    BudgetExhausted,
    InvalidRequest,
    QuotaError,
    ReservationClosed,
    UnknownRate,
    UnknownResource,
)

POLICY = """
default_plan = "team"
tags = ["team", "key"]
retention.ledger = "35d"
resources.requests = {}
resources.projects = { stock = true }
[resources.credits.rates]
large = { input = 0.003, output = 0.015, above = { tokens = 1000, input = 0.006, output = 0.03 } }
small = { input = 0.1, output = 0.2 }
[plans.team]
budgets.credits = { allowance = 1000, per = "month" }
budgets.requests = { allowance = 3, per = "day" }
"""


@pytest.fixture
def books(books, use_policy):
    use_policy(POLICY)
    return books


def refusal(call, *arguments, **keywords):
    with pytest.raises(BudgetExhausted) as refused:
        call("acme", "credits", *arguments, key="refused", **keywords)
    return refused.value


def used(books, resource):
    allowance = books.balance("acme", resource).allowance
    return allowance.used, allowance.held


@pytest.mark.parametrize(
    ("rate", "usage", "cost"),
    [
        pytest.param(
            "small", {"input": 10, "output": 10}, 3, id="exact where floats give 3.0000000000000004"
        ),
        pytest.param("small", {"input": 1, "output": 1}, 1, id="rounded up once"),
        pytest.param("small", {"cached_input": 10, "cache_write_1h": 10}, 2, id="cache units cost as input"),
        pytest.param("small", {"images": 0}, 0, id="none of an unknown unit"),
        pytest.param("small", {}, 0, id="nothing"),
        pytest.param("large", {"input": 1000, "output": 1000}, 18, id="at the threshold"),
        pytest.param("large", {"input": 999, "cached_input": 2, "output": 1000}, 37, id="above it, whole"),
    ],
)
def test_the_price_of_usage(books, rate, usage, cost):
    assert books.charge("acme", "credits", rate=rate, usage=usage, key="job").committed == cost


@pytest.mark.parametrize(
    ("fields", "error", "cause"),
    [
        ({"rate": "huge", "usage": {"input": 1}}, UnknownRate, "rate: .*'huge'"),
        ({"rate": "huge", "amount": 1}, UnknownRate, "rate: .*'huge'"),
        ({"rate": "small", "usage": {"images": 1}}, UnknownRate, "usage.images"),
        ({"usage": {"input": 1}}, InvalidRequest, "usage: needs a `rate`"),
        ({"amount": 1, "rate": "small", "usage": {}}, InvalidRequest, "amount: cannot go with `usage`"),
        ({"amount": 1, "tags": {"project": "x"}}, InvalidRequest, "tags: .*'project'"),
        ({"amount": 1, "also": {"credits": 1}}, InvalidRequest, "also: .*main resource"),
        ({"amount": 1, "also": {"projects": 1}}, InvalidRequest, "also: 'projects' is stock"),
        ({"amount": 1, "also": {"minutes": 1}}, UnknownResource, "also: .*'minutes'"),
    ],
)
def test_bad_input_is_named_and_opens_nothing(books, sql, fields, error, cause):
    with pytest.raises(error, match=cause):
        books.charge("acme", "credits", key="job", **fields)

    assert sql("SELECT FROM quota.accounts") == sql("SELECT FROM quota.counters") == []


def test_a_reservation_keeps_its_prices_and_its_key_through_a_change_of_them(books, use_policy):
    request = {"rate": "small", "usage": {"input": 100}}
    for key in ("same", "new"):
        books.reserve("acme", "credits", key=key, **request)
    use_policy(POLICY.replace("small = { input = 0.1,", "tiny = { input = 0.5 }\nsmall = { input = 9,"))

    assert books.reserve("acme", "credits", key="same", **request).replayed
    assert books.commit("acme", "same", usage={"input": 50}).committed == 5
    assert books.commit("acme", "new", usage={"input": 50}, rate="tiny").committed == 25
    use_policy(POLICY)
    assert books.commit("acme", "new", usage={"input": 50}, rate="tiny").replayed
    with pytest.raises(ReservationClosed):
        books.commit("acme", "same", usage={"input": 49})


def test_a_late_commit_at_another_rate_takes_the_expiry_off_the_first(books, clock):
    books.reserve("acme", "credits", rate="small", usage={"input": 500}, key="job")
    books.extend("acme", "job", 60, usage={"input": 300})
    clock.advance(minutes=2)
    books.commit("acme", "job", rate="large", usage={"output": 1000})

    statement = books.statement(
        "acme", clock.now - timedelta(days=1), clock.now + timedelta(days=1), by="rate"
    )

    assert {line.rate: line.net for line in statement.lines} == {"small": 0, "large": 15}
    assert sum((Counter(line.usage) for line in statement.lines), Counter()) == {"output": 1000}


def test_a_late_commit_at_another_rate_takes_back_what_the_expiry_left_uncovered_once(books, clock):
    books.reserve("acme", "credits", rate="small", usage={"input": 500}, key="job")
    books.extend("acme", "job", 60, used=1_030)
    clock.advance(minutes=2)
    books.commit("acme", "job", 1_001, rate="large")

    statement = books.statement(
        "acme", clock.now - timedelta(days=1), clock.now + timedelta(days=1), by="rate"
    )

    assert {line.rate: line.uncovered for line in statement.lines} == {"small": 0, "large": 1}


def test_further_resources_live_and_end_with_their_reservation(books, clock):
    for key in ("committed", "released", "expired"):
        books.reserve("acme", "credits", 10, key=key, also={"requests": 1})
    assert refusal(books.charge, 10, also={"requests": 1}).resource == "requests"
    assert [used(books, "credits"), used(books, "requests")] == [(0, 30), (0, 3)]

    books.commit("acme", "committed", 4, also={"requests": 1})
    books.release("acme", "released")
    books.extend("acme", "expired", 1, used=2)
    clock.advance(seconds=1)
    assert [used(books, "credits"), used(books, "requests")] == [(6, 0), (2, 0)]

    books.refund("acme", "committed", 1, key="part")
    assert used(books, "requests") == (2, 0)
    books.refund("acme", "committed", key="whole")
    assert [used(books, "credits"), used(books, "requests")] == [(2, 0), (1, 0)]
    assert sorted(each.id for each in books.list_reservations("acme").items) == [
        "committed",
        "expired",
        "released",
    ]


def test_the_wait_is_enough_also_for_a_resource_that_fits_now(books, clock):
    books.charge("acme", "credits", 1000, key="all", also={"requests": 3})
    books.grant("acme", "credits", 10, key="brief", expires_at=clock.now + timedelta(minutes=1))

    error = refusal(books.charge, 10, also={"requests": 1})

    assert (error.resource, error.retry_after) == ("requests", (15 * 24 + 12) * 3600)


def test_a_cap_with_a_value_takes_the_place_of_the_general_one_only_in_its_own_set(books):
    by_team = {"per": "day", "by": "team"}
    caps = [{"limit": 10, **by_team}, {"limit": 30, "value": "search", **by_team}]
    books.set_account("acme", overrides={"credits": {"caps": caps}})
    books.set_cap("acme", "each", resource="credits", limit=20, **by_team)
    books.set_cap("acme", "ads", resource="credits", limit=500, value="ads", **by_team)

    def limit_of(team):
        error = refusal(books.charge, 25, tags={"team": team})
        return books.balance("acme", "credits", tags={"team": team}).available, error.blocked_by, error.cap

    assert limit_of("search") == (20, "team_cap", "each")
    assert limit_of("ads") == (10, "team_cap", None)


def test_an_accounts_cap_starts_from_its_periods_charges_and_holds(books, clock):
    books.charge("acme", "credits", 500, key="yesterday")
    clock.advance(days=1)
    books.charge("acme", "credits", 30, key="charged")
    books.reserve("acme", "credits", 50, key="held")

    def left():
        return books.balance("acme", "credits").available

    books.set_cap("acme", "daily", resource="credits", limit=100, per="day")
    assert left() == 20
    books.commit("acme", "held", 10)
    assert left() == 60
    books.refund("acme", "charged", key="refund")
    assert left() == 60

    books.delete_cap("acme", "daily")
    books.charge("acme", "credits", 200, key="meanwhile")
    books.set_cap("acme", "daily", resource="credits", limit=100, per="day")
    assert [(cap.used, cap.remaining) for cap in books.balance("acme", "credits").caps] == [(210, 0)]
    with pytest.raises(InvalidRequest, match="'daily' has the same"):
        books.set_cap("acme", "twin", resource="credits", limit=5, per="day")


def test_a_window_opens_with_its_first_unit_and_counts_real_cost(books, clock):
    books.set_account("acme", overrides={"credits": {"caps": [{"limit": 100, "per": "300m"}]}})

    def window():
        (cap,) = books.balance("acme", "credits").caps
        return cap.remaining, cap.resets_at

    books.charge("acme", "credits", 0, key="nothing")
    assert window() == (100, None)
    ends_at = clock.now + timedelta(hours=5)
    books.reserve("acme", "credits", 90, key="released")
    books.release("acme", "released")
    clock.advance(hours=1)
    books.reserve("acme", "credits", 90, key="job")
    books.commit("acme", "job", 40)
    assert window() == (60, ends_at)
    assert refusal(books.charge, 61).retry_after == 4 * 3600
    clock.set(ends_at)
    assert window() == (100, None)


async def test_racing_callers_pass_no_cap_at_any_level_and_a_refusal_moves_nothing(books, database_url):
    caps = [
        {"limit": limit, "per": "day", "by": by}
        for by, limit in {"team": 90, "member": 70, "key": 50}.items()
    ]
    books.set_account("acme", overrides={"credits": {"caps": caps}, "requests": {"allowance": 1000}})
    books.set_cap("acme", "all", resource="credits", limit=161, per="month")
    ledgers = [AsyncLedger(database_url, timeout=60) for _ in range(4)]

    def labels(n):
        return {"member": f"m{n % 3}", "tags": {"team": f"t{n % 2}", "key": f"k{n % 5}"}}

    answers = await asyncio.gather(
        *(
            ledgers[n % 4].charge("acme", "credits", 7, key=str(n), also={"requests": 1}, **labels(n))
            for n in range(240)
        ),
        return_exceptions=True,
    )
    await asyncio.gather(*(each.close() for each in ledgers))

    passed = [answer for answer in answers if not isinstance(answer, QuotaError)]
    spent = Counter(
        label for each in passed for label in (each.member, *each.tags.values()) for _ in range(7)
    )
    assert len(passed) == 161 // 7
    assert all(units <= {"t": 90, "m": 70, "k": 50}[label[0]] for label, units in spent.items())
    assert [used(books, "credits"), used(books, "requests")] == [(161, 0), (23, 0)]
    for n in range(30):
        balance = books.balance("acme", "credits", **labels(n))
        assert [cap.used for cap in balance.caps] == [
            spent[cap.value] if cap.value else 161 for cap in balance.caps
        ]


@pytest.mark.slow
async def test_thousands_of_rates_and_100_000_values_of_a_tag(books, async_ledger, use_policy, sql):
    rates = "".join(f"'vendor/model:{n}' = {{ input = {n} }}\n" for n in range(2000))
    use_policy(POLICY.replace("[plans.team]", f"{rates}[plans.team]"))
    caps = [{"limit": 1999, "per": "day", "by": "key"}]
    books.set_account("acme", overrides={"credits": {"allowance": "unlimited", "caps": caps}})
    books.charge("acme", "credits", 1, key="first", tags={"key": "k"})
    sql("""
        INSERT INTO quota.counters
        SELECT copy.* FROM quota.counters c, generate_series(1, 100000) n,
               jsonb_build_object('id', 10 + n, 'member', 'key/k' || n, 'used', 0) changes,
               jsonb_populate_record(c, changes) copy
         WHERE c.kind = 'cap'
    """)
    call = {"rate": "vendor/model:1999", "usage": {"input": 1}}

    charges = await asyncio.gather(
        *(
            async_ledger.charge("acme", "credits", key=str(n), tags={"key": f"k{n}"}, **call)
            for n in range(99_500, 100_500)
        )
    )

    assert {(each.committed, each.available) for each in charges} == {(1999, 0)}
    assert refusal(books.charge, tags={"key": "k99999"}, **call).blocked_by == "key_cap"
