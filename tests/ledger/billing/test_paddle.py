import time
from datetime import timedelta

import pytest

from quota_ledger.billing.biller import Delivery
from quota_ledger.billing.paddle.provider import Paddle
from tests.support import stories
from tests.support.webhooks import (
    DAY,
    NOON,
    deliver,
    from_paddle,
    iso,
    paddle_adjustment,
    paddle_event,
    paddle_subscription,
    paddle_transaction,
    subscription,
    subscription_event,
)


def changed(*arguments, at=NOON, **fields):
    return paddle_event("subscription.updated", paddle_subscription(*arguments, **fields), at)


def bought(one_time, *arguments, type="transaction.completed", **fields):
    return paddle_event(type, paddle_transaction(one_time, *arguments, **fields))


def adjusted(action, amount=1000, status="approved", *, at=NOON, **fields):
    adjustment = paddle_adjustment(
        action, {"pri_credits": amount}, status, **{"id": f"adj_{action}", **fields}
    )
    return paddle_event("adjustment.updated", adjustment, at)


def credits(ledger):
    return sum(grant.remaining for grant in ledger.balance("acme", "tokens").grants)


def test_any_one_of_several_signatures_will_do(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_700_000_000)
    right = "74ce2bddd8575630ba0e221e50c4f12a106d082c90f6da9c10ec91e8b05d9355"
    headers = {"paddle-signature": f"ts=1700000000;h1={'0' * 64};h1={right}"}

    assert Paddle("example").verify(Delivery(b'{"a":1}', headers, {})) is None


async def test_a_bad_signature_gets_400_and_stores_nothing(shop, sql):
    good = from_paddle(changed())
    spoiled = [
        from_paddle(changed(), secret="another"),
        from_paddle(changed(), signed_at=int(time.time()) - 400),
        good | {"content": good["content"] + " "},
        *(
            good | {"headers": {"paddle-signature": junk}}
            for junk in (b"", b"ts=\xb2;h1=\xe9", b"ts=" + b"9" * 5000)
        ),
    ]

    answers = [await shop.post(**each) for each in spoiled]

    assert {answer.status_code for answer in answers} == {400}
    assert sum("matches, but its time" in answer.text for answer in answers) == 1
    assert sql("SELECT * FROM quota.webhook_events") == []


@pytest.mark.parametrize(
    ("status", "plan"),
    [
        ("trialing", "pro"),
        ("active", "pro"),
        ("past_due", "pro"),
        ("paused", "free"),
        ("canceled", "free"),
        ("inactive", "free"),
    ],
)
async def test_each_status_gives_its_plan_and_never_a_stripe_customer(shop, ledger, status, plan):
    await deliver(shop, changed(status))

    account = ledger.get_account("acme")
    assert (account.plan, account.stripe_customer) == (plan, None)


@pytest.mark.parametrize(("action", "days"), [("cancel", 30), ("pause", 30), ("resume", None)])
async def test_a_scheduled_change_ends_the_plan_on_time(shop, ledger, clock, action, days):
    await deliver(shop, changed(scheduled_change={"action": action, "effective_at": iso(NOON + 30 * DAY)}))

    assert ledger.get_account("acme").plan_expires_at == (days and clock.now + timedelta(days=days))


@pytest.mark.parametrize(
    ("event", "state", "reason"),
    [
        (changed("hibernating"), "failed", "'hibernating'"),
        (changed(current_billing_period=None), "failed", "no current period"),
        (changed(account="a/b"), "failed", "quota_account"),
        (changed(account=None), "waiting", "none has the paddle customer 'ctm_1'"),
        (changed("active", {"pri_max": 1}), "waiting", "the price 'pri_max'"),
        (bought({"pri_mug": 1}, account=None), "waiting", "No pack in the policy has the price 'pri_mug'"),
        (bought({"pri_pro-month": 10**9}), "failed", "over a thousand years"),
        (adjusted("gift"), "failed", "'gift'"),
        (paddle_event("customer.created", {}), "ignored", ""),
    ],
)
async def test_what_cannot_be_applied_is_reported_and_changes_nothing(shop, sql, event, state, reason):
    receipt = await deliver(shop, event)

    assert (receipt["state"], reason in (receipt["reason"] or "")) == (state, True)
    assert sql("SELECT * FROM quota.accounts") == []


async def test_one_billers_customer_is_nothing_to_another(shop, ledger):
    ledger.set_account("other", stripe_customer="ctm_1")
    assert (await deliver(shop, changed(account=None)))["state"] == "waiting"

    await deliver(shop, bought({"pri_credits": 1}, customer_id="ctm_2"))
    by_stripe = await deliver(
        shop, subscription_event("created", subscription(account=None, customer="ctm_2"))
    )

    assert by_stripe["state"] == "waiting"


async def test_an_event_that_names_no_account_goes_by_its_linked_customer(shop, ledger):
    await deliver(shop, bought({"pri_credits": 1}, account=None), changed(account=42))

    assert ledger.balance("42", "tokens").available == 1500


async def test_a_pack_counts_its_quantity_once_and_a_renewal_buys_none(shop, ledger, clock):
    cart = {"pri_credits": 3, "pri_pro-month": 2}

    await deliver(
        shop,
        bought(cart, ["pri_team"], type="transaction.paid"),
        bought(cart, ["pri_team"], subscription_id="sub_1"),
        bought({}, ["pri_team"], id="txn_2", origin="subscription_recurring", subscription_id="sub_1"),
    )

    (grant,) = ledger.balance("acme", "tokens").grants
    assert (grant.amount, grant.expires_at) == (1500, clock.now + timedelta(days=365))
    assert ledger.get_account("acme").plan_expires_at == clock.now + timedelta(days=60)


async def test_an_unknown_price_holds_up_no_other_pack_in_the_cart(shop, ledger):
    receipt = await deliver(shop, *[bought({"pri_mug": 1, "pri_credits": 1})] * 2)

    assert (receipt["state"], credits(ledger)) == ("waiting", 500)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("adjustments", "left"),
    [
        pytest.param([adjusted("refund", status="pending_approval")], 500, id="a pending refund"),
        pytest.param([adjusted("refund", status="rejected")], 500, id="a rejected one"),
        pytest.param(
            [adjusted("refund", 400, "pending_approval"), adjusted("refund", 400)], 300, id="approved"
        ),
        pytest.param(
            [adjusted("refund", items=[{"item_id": "item_pri_pro", "totals": {"total": "1000"}}])],
            500,
            id="another line",
        ),
        pytest.param([adjusted("refund", items=[])], 0, id="the whole transaction"),
        pytest.param(
            [adjusted("credit", 200), adjusted("credit_reverse", 200)], 500, id="a credit, reversed"
        ),
        pytest.param([adjusted("chargeback_warning")], 0, id="a warning, which returns the money"),
        pytest.param(
            [adjusted("chargeback"), adjusted("chargeback", status="reversed", at=NOON + 1)], 500, id="won"
        ),
        pytest.param(
            [
                adjusted("refund", 400),
                adjusted("chargeback", 600),
                adjusted("chargeback", 600, "reversed", at=NOON + 1),
                adjusted("chargeback_reverse", 600, at=NOON + 1),
            ],
            300,
            id="won and told twice, which gives back once",
        ),
    ],
)
async def test_an_adjustment_takes_its_share_of_the_line_that_it_names(
    shop, ledger, adjustments, left, order
):
    await deliver(shop, *[bought({"pri_credits": 1}, ["pri_pro"]), *adjustments][::order])

    assert credits(ledger) == left


async def test_a_chargeback_on_a_subscription_is_announced(shop, sql):
    await deliver(shop, adjusted("chargeback", subscription_id="sub_1"), changed())

    (event,) = sql("SELECT account, data FROM quota.outbox WHERE type = 'dispute.lost'")
    assert (event["account"], event["data"]["provider"], event["data"]["subscription"]) == (
        "acme",
        "paddle",
        "sub_1",
    )


async def test_weekly_renewals_do_not_each_start_a_month(shop, ledger, clock):
    weekly = {"billing_cycle": {"interval": "week", "frequency": 1}, "first_billed_at": iso(NOON)}
    await deliver(shop, changed(end=NOON + 7 * DAY, **weekly))
    ledger.charge("acme", "tokens", 1000, key="k")
    clock.advance(days=7)

    await deliver(shop, changed(start=NOON + 7 * DAY, end=NOON + 14 * DAY, at=NOON + 7 * DAY, **weekly))

    assert ledger.balance("acme", "tokens").available == 0


async def test_months_that_began_on_a_31st_after_a_pause_keep_to_it(shop, clock, use_policy):
    use_policy(stories.POLICY)
    story = [
        stories.On("01-01", stories.Is("active"), stories.Is("paused")),
        stories.On("01-31", stories.Is("active", since="01-31")),
        stories.On("02-28", stories.Is("active", since="02-28", until="03-31"), spend=1000),
        stories.On("03-30", available=0, resets="03-31"),
    ]
    await stories.play(shop, clock, story, stories.PaddleTeller)
