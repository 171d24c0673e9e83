"""Who pays, what brakes, and what a refusal says."""

from datetime import timedelta

import psycopg
import pytest

from quota_ledger import BudgetExhausted, IdempotencyConflict, InvalidRequest, NotInPlan, UnknownGrant

HOUR = 3600


def spent(books):
    balance = books.balance("acme", "tokens")
    return [payer.used for payer in (balance.allowance, *balance.grants, balance.overage)]


def test_the_allowance_pays_then_grants_by_expiry_then_overage_and_refunds_go_back_in_reverse(
    books, terms, clock
):
    terms(overage=50)
    books.grant("acme", "tokens", 30, key="for ever")
    books.grant("acme", "tokens", 20, key="soon", expires_at=clock.now + timedelta(hours=1))

    books.charge("acme", "tokens", 110, key="first")
    assert spent(books) == [100, 10, 0, 0]
    assert books.charge("acme", "tokens", 60, key="second").available == 30
    assert spent(books) == [100, 20, 30, 20]
    books.refund("acme", "second", 25, key="refund")
    assert spent(books) == [100, 20, 25, 0]


def test_a_spent_grant_is_in_the_balance_but_out_of_a_debits_way(books, sql):
    books.grant("acme", "exports", 5, key="spent")
    books.grant("acme", "exports", 1, key="last")
    books.charge("acme", "exports", 5, key="a")

    focused = (
        "quota.focus(NULL, (SELECT a FROM quota.account a WHERE account = 'acme'), 'exports', '{}', now())"
    )
    loaded = f"SELECT counter FROM unnest(({focused}).slots)"
    assert sql(f"SELECT id FROM quota.grants WHERE counter IN ({loaded})") == [{"id": "last"}]
    assert [grant.id for grant in books.balance("acme", "exports").grants] == ["spent", "last"]
    books.charge("acme", "exports", 1, key="b")
    with pytest.raises(BudgetExhausted):
        books.charge("acme", "exports", 1, key="c")
    assert books.refund("acme", "a", 2, key="back").available == 2


def test_bought_credits_outlive_a_downgrade_until_they_expire(books, clock):
    books.grant("acme", "exports", 5, key="pack", expires_at=clock.now + timedelta(days=1))

    assert books.charge("acme", "exports", 3, key="a").available == 2
    assert [balance.resource for balance in books.balances("acme")] == ["exports", "tokens"]
    clock.advance(days=1)
    with pytest.raises(NotInPlan):
        books.charge("acme", "exports", 1, key="b")


def test_a_revoked_grant_keeps_what_was_spent_and_does_not_come_back_with_a_release(books, available):
    books.grant("acme", "tokens", 50, key="pack")
    books.charge("acme", "tokens", 110, key="spent")
    books.reserve("acme", "tokens", 15, key="held")

    revoked = books.revoke("acme", "pack")
    books.release("acme", "held")

    assert (revoked.used, revoked.held, revoked.revoked, revoked.remaining) == (10, 15, 25, 0)
    assert available() == 0
    assert books.revoke("acme", "pack").replayed


def test_a_grant_is_given_once_per_key(books, available, clock):
    assert [books.grant("acme", "tokens", 50, key="pack").replayed for _ in range(2)] == [False, True]
    assert available() == 150
    with pytest.raises(IdempotencyConflict):
        books.grant("acme", "tokens", 51, key="pack")
    with pytest.raises(InvalidRequest, match="expires_at"):
        books.grant("acme", "tokens", 1, key="stale", expires_at=clock.now)
    with pytest.raises(UnknownGrant):
        books.revoke("acme", "other")


def test_a_cap_brakes_whatever_pays_and_a_refusal_moves_no_counter(books, terms):
    terms(overage=500, caps=[{"limit": 120, "per": "day"}])
    books.grant("acme", "tokens", 500, key="pack")
    books.charge("acme", "tokens", 110, key="a")

    with pytest.raises(BudgetExhausted, match="Its cap is 120 per day"):
        books.charge("acme", "tokens", 11, key="b")
    assert spent(books) == [100, 10, 0]


def test_each_member_has_a_cap_and_calls_without_one_share_another(books, terms, available):
    terms(caps=[{"limit": 30, "per": "day", "by": "member"}])
    books.charge("acme", "tokens", 25, key="a", member="first")
    books.charge("acme", "tokens", 10, key="b")

    assert [available("first"), available("second"), available()] == [5, 30, 20]


def test_an_unlimited_allowance_is_counted_and_never_refused(books, terms):
    terms(allowance="unlimited")

    assert books.charge("acme", "tokens", 2**53 - 1, key="a").available is None
    allowance = books.balance("acme", "tokens").allowance
    assert (allowance.limit, allowance.used, allowance.remaining) == (None, 2**53 - 1, None)


def test_flipping_plans_mints_nothing(books, available):
    books.charge("acme", "tokens", 80, key="a")

    assert [books.set_account("acme", plan=plan) and available() for plan in ("pro", "free", "pro")] == [
        920,
        20,
        920,
    ]


def test_a_hold_larger_than_the_new_plan_still_settles(books, available):
    books.set_account("acme", plan="pro")
    books.reserve("acme", "tokens", 900, key="job")
    books.set_account("acme", plan="free")

    assert (books.commit("acme", "job").uncovered, available()) == (0, 0)


@pytest.mark.parametrize(
    ("by", "used"),
    [
        (25, 55),
        (-10, 20),
        pytest.param(500, 80, id="stops at the limit"),
        pytest.param(-500, 0, id="stops at zero"),
    ],
)
def test_an_adjustment_moves_usage_once_and_is_not_billed(books, sql, by, used):
    books.charge("acme", "tokens", 30, key="a")
    books.reserve("acme", "tokens", 20, key="b")

    answers = [books.adjust("acme", "tokens", by, key="import", reason="migration") for _ in range(2)]

    assert [(answer.allowance.used, answer.replayed) for answer in answers] == [(used, False), (used, True)]
    assert sql("SELECT sum(net) FROM quota.journal") == [{"sum": 30}]


def test_a_refund_after_usage_was_adjusted_away_lowers_the_bill_but_mints_nothing(books, sql):
    books.reserve("acme", "tokens", 30, key="a")
    books.commit("acme", "a", 50)
    books.adjust("acme", "tokens", -15, key="goodwill", reason="outage")

    assert books.refund("acme", "a", key="refund").available == 100
    assert sql("SELECT sum(net) FROM quota.journal") == [{"sum": 0}]


@pytest.mark.parametrize(
    ("keys", "asked", "blocked_by", "retry_after"),
    [
        pytest.param({}, 61, "allowance", 12 * HOUR, id="until the reset"),
        pytest.param({}, 101, "allowance", None, id="more than a whole period holds"),
        pytest.param({"per": "lifetime"}, 61, "allowance", None, id="never resets"),
        pytest.param({"caps": [{"limit": 50, "per": "hour"}]}, 11, "cap", HOUR, id="a cap"),
        pytest.param(
            {"caps": [{"limit": 70, "per": "hour"}]}, 61, "allowance", 12 * HOUR, id="the later of two"
        ),
        pytest.param({"caps": [{"limit": 70, "per": "week", "by": "member"}]}, 61, "member_cap", 156 * HOUR),
    ],
)
def test_retry_after_is_the_shortest_wait_that_is_sure(
    books, terms, clock, keys, asked, blocked_by, retry_after
):
    terms(**keys)
    books.reserve("acme", "tokens", 40, key="its expiry is not counted", hold_seconds=60)

    with pytest.raises(BudgetExhausted) as refused:
        books.charge("acme", "tokens", asked, key="job")

    assert (refused.value.blocked_by, refused.value.retry_after) == (blocked_by, retry_after)
    if retry_after:
        books.commit("acme", "its expiry is not counted")
        clock.advance(seconds=retry_after - 1)
        with pytest.raises(BudgetExhausted):
            books.charge("acme", "tokens", asked, key="job")
        clock.advance(seconds=1)
        assert books.charge("acme", "tokens", asked, key="job").committed == asked


def test_the_database_itself_refuses_an_overspent_counter(books, sql):
    books.charge("acme", "tokens", 100, key="a")

    with pytest.raises(psycopg.errors.CheckViolation):
        sql("UPDATE quota.counters SET used = used + 1 WHERE kind = 'allowance'")
