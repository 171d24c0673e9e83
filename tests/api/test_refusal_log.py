"""Whichever way a call comes, its refusal is logged once, with the figures of that moment."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from quota_ledger import AsyncLedger, BudgetExhausted, Ledger, QuotaError, parse_policy
from quota_ledger.client import refusal_log
from tests.support.servers import wait_until

POLICY = """
default_plan = "free"
tags = ["team"]
[resources.requests]
[resources.images]
[resources.tokens]
max_amount = 9000
rates.large = { input = 2 }
[plans.free]
budgets.requests = { allowance = 1, per = "day" }
[plans.free.budgets.tokens]
allowance = 1000
per = "day"
concurrency = 1
[operations.lookup]
resource = "requests"
[operations.ping]
[rate_limits.burst]
operations = ["ping"]
limit = 2
window = "minute"
"""
MIDNIGHT = "2026-06-16T00:00:00Z"
TOO_MUCH = {"resource": "tokens", "amount": 5000}


@pytest.fixture(autouse=True)
def policy(use_policy, clock):
    use_policy(POLICY)
    assert clock.now == datetime(2026, 6, 15, 12, tzinfo=UTC)


async def logged(api):
    await api.service.gate.flush()
    return (await api.get("/v1/refusals")).json()["items"]


async def reserve(api, key="job", **body):
    return await api.post("/v1/accounts/acme/reservations", json=body, headers={"Idempotency-Key": key})


async def test_each_way_in_logs_a_refusal_once(api, database_url):
    await reserve(api, **TOO_MUCH)
    await api.post(
        "/v1/batch", json={"calls": [{"op": "charge", "account": "batch", "key": "k", **TOO_MUCH}]}
    )
    await api.post(
        "/v1/admit", json={"operation": "lookup", "account": "gate", "amount": 2, "ip": "192.0.2.1"}
    )
    async with AsyncLedger(database_url) as awaited:
        with pytest.raises(BudgetExhausted):
            await awaited.charge("awaited", **TOO_MUCH, key="k")
    with Ledger(database_url) as blocking:
        with pytest.raises(BudgetExhausted), blocking.hold("hold", **TOO_MUCH, key="k"):
            pass
        with pytest.raises(BudgetExhausted), psycopg.connect(database_url) as rolled_back:
            blocking.reserve("transaction", **TOO_MUCH, key="k", connection=rolled_back)

    assert sorted((row["account"], row["command"], row["count"]) for row in await logged(api)) == [
        ("acme", "reserve", 1),
        ("awaited", "charge", 1),
        ("batch", "charge", 1),
        ("gate", None, 1),
        ("hold", "reserve", 1),
        ("transaction", "reserve", 1),
    ]
    assert (await api.get("/v1/usage")).json()["todays_429s"] == 6


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        pytest.param(
            TOO_MUCH,
            {"rule": "allowance", "amount": 5000, "limit": 1000, "available": 600, "lifts_at": None},
            id="more than a whole period gives",
        ),
        pytest.param(
            {"resource": "tokens", "rate": "large", "usage": {"input": 350}},
            {"amount": 700, "terms": "An allowance of 1,000 per day", "lifts_at": MIDNIGHT},
            id="priced, and more than is left",
        ),
        pytest.param(
            {"resource": "tokens", "amount": 60, "tags": {"team": "search"}, "member": "ann"},
            {
                "member": "ann",
                "limit": 50,
                "terms": "Its own cap 'small' of 50 per day for team 'search'",
                "rule": "team_cap",
            },
            id="a cap",
        ),
        pytest.param(
            {"resource": "requests", "amount": 1, "also": {"tokens": 601}},
            {"resource": "tokens", "amount": 601, "limit": 1000, "lifts_at": MIDNIGHT},
            id="a further resource",
        ),
        pytest.param(
            {"resource": "tokens", "amount": 5},
            {"code": "concurrency_exceeded", "amount": 5, "limit": 1, "lifts_at": None},
            id="too many holds",
        ),
        pytest.param(
            {"resource": "requests", "amount": 1, "also": {"images": 3}},
            {"code": "not_in_plan", "resource": "images", "amount": 3, "limit": None},
            id="not in the plan",
        ),
        pytest.param({"resource": "tokens", "amount": 9001}, {"code": "amount_too_large"}, id="the ceiling"),
    ],
)
async def test_a_row_says_what_was_asked_what_refused_it_and_when_it_lifts(api, ledger, asked, expected):
    ledger.reserve("acme", "tokens", 400, key="earlier")
    ledger.set_cap("acme", "small", "tokens", 50, per="day", by="team", value="search")

    await reserve(api, **asked)

    (row,) = await logged(api)
    expected = {"at": "2026-06-15T12:00:00Z", "plan": "free", "resource": "tokens", **expected}
    assert {name: row[name] for name in expected} == expected


async def test_a_customer_who_has_no_account_or_is_suspended_is_logged(api, use_policy, ledger):
    use_policy(POLICY.replace('default_plan = "free"', ""))
    await reserve(api, resource="tokens", amount=1)
    ledger.set_account("acme", plan="free", suspended=True)
    await reserve(api, resource="tokens", amount=1)

    assert {(row["code"], row["account"], row["plan"], row["at"]) for row in await logged(api)} == {
        ("unknown_account", "acme", None, "2026-06-15T12:00:00Z"),
        ("account_suspended", "acme", "free", "2026-06-15T12:00:00Z"),
    }


def test_a_blocking_ledger_writes_its_refusals_while_it_stays_open(ledger, sql):
    for count in (1, 2):
        with pytest.raises(BudgetExhausted):
            ledger.charge("acme", **TOO_MUCH, key="k")
        wait_until(lambda count=count: sql("SELECT count FROM quota.refusals") == [{"count": count}])


async def test_mistakes_reused_keys_and_other_verbs_are_not_refusals(api):
    await reserve(api, resource="tokens", amount=1)
    answers = [
        await reserve(api, resource="tokens", amount=2),
        await reserve(api, key="other", resource="gold", amount=2),
        await api.get("/v1/accounts/nobody"),
    ]

    assert [each.status_code for each in answers] == [422, 422, 404]
    assert await logged(api) == []


async def test_a_rules_refusal_keeps_the_terms_of_its_moment(api, clock):
    clock.advance(seconds=20)
    for limit in (2, 3):
        await api.service.ledger.apply_policy(parse_policy(POLICY.replace("limit = 2", f"limit = {limit}")))
        for _ in range(3):
            await api.post("/v1/admit", json={"operation": "ping", "ip": "192.0.2.1"})
        clock.advance(seconds=1)

    assert [(row["count"], row["limit"], row["terms"]) for row in await logged(api)] == [
        (2, 3, "3 requests per minute for each address"),
        (1, 2, "2 requests per minute for each address"),
    ]


@pytest.mark.parametrize("operation", ["ping", "lookup"])
async def test_the_same_request_passes_when_it_lifts_and_not_before(api, clock, operation):
    async def admit():
        return await api.post("/v1/admit", json={"operation": operation, "account": "a", "ip": "192.0.2.1"})

    while (await admit()).status_code == 200:
        clock.advance(seconds=7)
    (row,) = await logged(api)

    clock.set(datetime.fromisoformat(row["lifts_at"]) - timedelta(milliseconds=1))
    assert (await admit()).status_code == 429
    clock.advance(milliseconds=1)
    assert (await admit()).status_code == 200


async def test_one_accounts_flood_is_bounded_and_leaves_room_for_the_others(api, monkeypatch):
    monkeypatch.setattr(refusal_log, "DETAILED_ROWS_PER_CALLER", 3)
    for account, amount in [*(("noisy", 2000 + each) for each in range(10)), ("quiet", 5000)]:
        with pytest.raises(QuotaError):
            await api.service.ledger.charge(account, "tokens", amount, key="k")

    assert {(row["account"], row["amount"], row["limit"], row["count"]) for row in await logged(api)} == {
        *(("noisy", amount, 1000, 1) for amount in (2000, 2001, 2002)),
        ("noisy", None, 1000, 7),
        ("quiet", 5000, 1000, 1),
    }
