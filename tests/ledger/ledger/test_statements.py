import asyncio

import pytest

from quota_ledger.client import internals
from quota_ledger.errors import InvalidRequest, UnknownAccount
from quota_ledger.ledger.ranges import between
from quota_ledger.ledger.statement_models import FIGURES
from quota_ledger_api.cli.ranges import read_range
from tests.support.statements import lines, statement

POLICY = """
default_plan = "basic"
[resources.tokens]
[resources.exports]
on_expiry = "commit"
[plans.basic]
budgets.tokens = { allowance = 100, per = "month", overage = 50 }
budgets.exports = { allowance = 10, per = "month" }
"""
JUNE = between("2026-06-01T00:00:00Z", "2026-07-01T00:00:00Z")
JULY = between("2026-07-01T00:00:00Z", "2026-08-01T00:00:00Z")


@pytest.fixture(autouse=True)
def _policy(clock, use_policy):
    use_policy(POLICY)


async def figures(ledger, period):
    """The figures that are not zero, by resource."""
    found = await statement(ledger, "acme", period)
    return {
        line.resource: {name: value for name in FIGURES if (value := getattr(line, name))}
        for line in found.lines
    }


async def test_net_is_split_by_who_paid_and_uncovered_usage_is_apart(ledger, async_ledger):
    ledger.grant("acme", "tokens", 30, key="pack")
    ledger.reserve("acme", "tokens", 10, key="job")
    ledger.commit("acme", "job", 200)
    ledger.refund("acme", "job", 20, key="sorry")

    assert await figures(async_ledger, JUNE) == {
        "tokens": {
            "charged": 180,
            "refunded": 20,
            "net": 160,
            "uncovered": 20,
            "from_allowance": 100,
            "from_grants": 30,
            "from_overage": 30,
        }
    }


async def test_holds_releases_grants_and_adjustments_are_not_billed(ledger, async_ledger):
    ledger.reserve("acme", "tokens", 10, key="held")
    ledger.reserve("acme", "tokens", 10, key="released")
    ledger.release("acme", "released")
    ledger.grant("acme", "tokens", 30, key="pack")
    ledger.adjust("acme", "tokens", used=5, key="import", reason="import")

    assert await figures(async_ledger, JUNE) == {}


async def test_usage_is_dated_by_its_commit_and_a_refund_by_its_own_time(ledger, async_ledger, clock):
    clock.set("2026-06-30T23:59:59.999999Z")
    ledger.charge("acme", "tokens", 7, key="june")
    ledger.reserve("acme", "tokens", 20, key="across")
    clock.set("2026-07-01T00:00:00Z")
    ledger.commit("acme", "across")
    ledger.refund("acme", "june", key="back")

    assert await figures(async_ledger, JUNE) == {"tokens": {"charged": 7, "net": 7, "from_allowance": 7}}
    assert await figures(async_ledger, JULY) == {
        "tokens": {"charged": 20, "refunded": 7, "net": 13, "from_allowance": 13}
    }


async def test_an_overdue_hold_is_dated_at_its_expiry_and_corrected_in_the_present(
    ledger, async_ledger, clock
):
    ledger.reserve("acme", "exports", 4, key="stuck")
    clock.set("2026-07-10T00:00:00Z")
    june = await figures(async_ledger, JUNE)
    ledger.commit("acme", "stuck", 1)

    assert (
        june
        == await figures(async_ledger, JUNE)
        == {"exports": {"charged": 4, "net": 4, "from_allowance": 4}}
    )
    assert await figures(async_ledger, JULY) == {"exports": {"refunded": 3, "net": -3, "from_allowance": -3}}


async def test_a_statement_waits_for_a_charge_that_is_dated_but_not_yet_committed(async_ledger, clock):
    await async_ledger.set_account("acme")
    async with internals(async_ledger).database.transaction() as connection:
        await async_ledger.charge("acme", "tokens", 5, key="slow", connection=connection)
        clock.set("2026-07-02T00:00:00Z")
        june = asyncio.create_task(figures(async_ledger, JUNE))
        await asyncio.wait([june], timeout=0.3)

    assert (await june)["tokens"]["net"] == 5


async def test_by_member_has_a_line_for_each_and_one_for_calls_that_named_none(ledger, async_ledger):
    for index, member in enumerate(["bo", None, "ana", "bo"]):
        ledger.charge("acme", "tokens", 2**index, key=str(index), member=member)

    found = await statement(async_ledger, "acme", JUNE, by_member=True)

    assert [(line.member, line.net) for line in found.lines] == [(None, 2), ("ana", 4), ("bo", 9)]


async def test_all_accounts_are_listed_once_across_pages_with_progress(async_ledger):
    accounts = [f"a{number:03}" for number in range(260)]
    await asyncio.gather(*(async_ledger.charge(account, "tokens", 1, key="k") for account in accounts))
    progress = []

    found = [
        line async for line in lines(async_ledger, JUNE, on_progress=lambda *told: progress.append(told))
    ]

    assert [(line.account, line.net) for line in found] == [(account, 1) for account in accounts]
    assert progress == [(250, 260), (260, 260)]


async def test_a_statement_opens_no_account(async_ledger, sql):
    with pytest.raises(UnknownAccount):
        await statement(async_ledger, "nobody", JUNE)
    assert sql("SELECT * FROM quota.accounts") == []


def typed(month=None, from_=None, to=None, timezone="UTC"):
    return str(read_range(month=month, from_=from_, to=to, timezone=timezone))


def test_a_month_or_a_date_starts_at_local_midnight():
    assert typed("2026-12") == "2026-12-01T00:00:00Z to 2027-01-01T00:00:00Z"
    assert typed("2026-10", timezone="Europe/Berlin") == "2026-09-30T22:00:00Z to 2026-10-31T23:00:00Z"
    assert typed(None, "2026-06-01", "2026-06-02T01:00:00+01:00", "America/Sao_Paulo") == (
        "2026-06-01T03:00:00Z to 2026-06-02T00:00:00Z"
    )


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "either --month, or both"),
        ({"from_": "2026-06-01"}, "either --month, or both"),
        ({"month": "2026-06", "to": "2026-07-01"}, "either --month, or both"),
        ({"month": "2026-13"}, "such as 2026-11"),
        ({"month": "1000-01"}, "years 1970 to 8999"),
        ({"month": "2026-06", "timezone": "Europe/Berlim"}, "did you mean 'Europe/Berlin'"),
        ({"from_": "01/02/2026", "to": "2026-07-01"}, "from: must be an RFC 3339 time"),
        ({"from_": "2026-06-01T00:00:00", "to": "2026-07-01"}, "from: .*timezone"),
        ({"from_": "2026-07-01", "to": "2026-06-01"}, "to: must not be before `from`"),
    ],
)
def test_a_bad_range_is_refused_with_its_cause(given, cause):
    with pytest.raises(InvalidRequest, match=cause):
        typed(**given)
