from collections import Counter

import pytest

from quota_ledger.billing.comparison.usage import reconcile_usage
from quota_ledger.errors import UnknownResource
from quota_ledger.ledger.ranges import between

POLICY = """
default_plan = "basic"
[resources.tokens]
[resources.exports]
[plans.basic]
budgets.tokens = { allowance = 1000, per = "month", overage = 500 }
budgets.exports = { allowance = 10, per = "month" }
"""
JUNE = between("2026-06-01T00:00:00Z", "2026-07-01T00:00:00Z")


@pytest.fixture(autouse=True)
def _policy(clock, use_policy):
    use_policy(POLICY)


@pytest.fixture
def compare(async_ledger):
    async def run(tokens, **options):
        export = Counter({key if isinstance(key, tuple) else (key, "tokens"): n for key, n in tokens.items()})
        return await reconcile_usage(async_ledger, export, JUNE, **options)

    return run


def listed(report):
    return [(d.kind, d.account, d.ledger, d.billed, d.difference) for d in report.differences]


async def test_a_missing_an_extra_and_an_off_by_one_line_are_named_and_nothing_else(ledger, compare):
    for account in ("a", "b", "c", "d", "refunded"):
        ledger.charge(account, "tokens", 100, key="job")
    ledger.refund("refunded", "job", key="back")
    ledger.set_account("idle")

    right = await compare({"a": 100, "b": 100, "c": 100, "d": 100, "idle": 0})
    wrong = await compare({"a": 100, "c": 101, "d": 100, "ghost": 5})

    assert (right.ok, right.matched) == (True, 5)
    assert listed(wrong) == [
        ("missing", "b", 100, 0, -100),
        ("different", "c", 100, 101, 1),
        ("extra", "ghost", 0, 5, 5),
    ]
    assert [d.cause for d in wrong.differences] == [
        None,
        None,
        "the ledger has no such account or Stripe customer",
    ]
    assert (wrong.ok, wrong.matched) == (False, 2)


async def test_a_stripe_customer_stands_for_its_account_or_for_all_that_share_it(ledger, compare):
    for account, customer in (("a", "cus_1"), ("b", "cus_2"), ("c", "cus_2")):
        ledger.set_account(account, stripe_customer=customer)
        ledger.charge(account, "tokens", 100, key="job")

    assert (await compare({"cus_1": 60, "a": 40, "cus_2": 200})).ok
    assert (await compare({"a": 100, "b": 100, "c": 100})).ok
    assert listed(await compare({"cus_1": 99, "cus_2": 100})) == [
        ("different", "a", 100, 99, -1),
        ("different", "cus_2", 200, 100, -100),
    ]


@pytest.mark.parametrize("order", [1, -1])
async def test_an_accent_matches_composed_or_not_unless_both_are_accounts(ledger, compare, order):
    ours, theirs = ["Jos\u00e9", "Jose\u0301"][::order]
    ledger.charge(ours, "tokens", 100, key="job")
    assert (await compare({theirs: 100})).ok

    ledger.charge(theirs, "tokens", 5, key="job")
    assert (await compare({ours: 100, theirs: 5})).matched == 2


async def test_overage_or_some_resources_can_be_compared_alone(ledger, compare):
    ledger.charge("a", "tokens", 1200, key="job")
    ledger.charge("a", "exports", 1, key="export")

    assert (await compare({"a": 200}, figure="from_overage")).ok
    assert (await compare({("a", "Tokens"): 1200}, resources=["tokens"])).ok
    assert listed(await compare({"a": 1200})) == [("missing", "a", 1, 0, -1)]
    with pytest.raises(UnknownResource, match="did you mean 'tokens'"):
        await compare({}, resources=["token"])


@pytest.mark.parametrize(
    ("billed", "cause"),
    [
        (1470 + 400, "billed for 400 of uncovered usage"),
        (1470 + 30, "the bill leaves out 30 refunded in the period"),
        (1470 - 55, "a refund made after the period: refund of 'big' at 2026-07-03T00:00:00Z"),
        (1470 + 11, "includes usage just after the period's end: commit of 'across' at 2026-07-01T00:00:02Z"),
        (
            1470 + 11 + 13,
            "just after the period's end: commit of 'across' at 2026-07-01T00:00:02Z, and 1 more",
        ),
        (1470 - 7, "leaves out usage just before the period's end: charge of 'last'"),
        (1470 + 3, "includes usage just before the period's start: charge of 'may'"),
        (1470 - 5, "leaves out usage just after the period's start: charge of 'first'"),
        (470, "billed for overage only"),
        (2 * 1470, "billed twice"),
        (1470 + 1, None),
    ],
)
async def test_the_journal_gives_the_likely_cause(ledger, clock, compare, billed, cause):
    clock.set("2026-05-31T23:59:00Z")
    ledger.charge("a", "tokens", 3, key="may")
    clock.set("2026-06-01T00:00:00Z")
    ledger.charge("a", "tokens", 5, key="first")
    clock.set("2026-06-30T20:00:00Z")
    ledger.reserve("a", "tokens", 7, key="room", hold_seconds=86400)
    ledger.reserve("a", "tokens", 100, key="big")
    ledger.commit("a", "big", 1888)
    ledger.refund("a", "big", 30, key="in june")
    ledger.release("a", "room")
    clock.set("2026-06-30T23:59:59Z")
    ledger.charge("a", "tokens", 7, key="last")
    ledger.reserve("a", "tokens", 11, key="across")
    clock.set("2026-07-01T00:00:02Z")
    ledger.commit("a", "across")
    ledger.charge("a", "tokens", 13, key="july")
    clock.set("2026-07-03T00:00:00Z")
    ledger.refund("a", "big", 55, key="in july")

    (difference,) = (await compare({"a": billed})).differences

    assert difference.ledger == 1470
    assert difference.cause is None if cause is None else cause in difference.cause
