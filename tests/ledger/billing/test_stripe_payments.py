"""Stripe's payments reach the right account, or are reported."""

from functools import partial
from itertools import permutations

import pytest

from tests.support.billing import POLICY
from tests.support.services import in_process
from tests.support.stripe_stand_in import error
from tests.support.webhooks import (
    DAY,
    NOON,
    SECRETS,
    checkout,
    deliver,
    invoice,
    invoice_payment,
    movement,
    payment_intent,
    retold,
    standard_event,
    stripe_event,
    subscription,
    subscription_event,
)

SUBSCRIBED = subscription_event("created", subscription())
BOUGHT = stripe_event("checkout.session.completed", checkout("credits"))
BOUGHT_WITH_A_SUBSCRIPTION = stripe_event(
    "checkout.session.completed",
    checkout("credits", id="cs_1", payment_intent=None, subscription="sub_1", invoice="in_1"),
)
INVOICE_PAID = stripe_event("invoice.paid", invoice("paid"))
PAID_WITH = stripe_event("invoice_payment.paid", invoice_payment())
LOST = stripe_event("charge.dispute.closed", movement("dispute", "lost", id="dp_1"))


def refunded(total, at=NOON, **fields):
    charge = {"payment_intent": "pi_1", "amount": 1000, "amount_refunded": total, **fields}
    return stripe_event("charge.refunded", charge, at)


def credits(ledger, account="acme"):
    return sum(grant.remaining for grant in ledger.balance(account, "tokens").grants)


def lost_disputes(sql):
    return [row["data"] for row in sql("SELECT data FROM quota.outbox WHERE type = 'dispute.lost'")]


async def in_every_order(api, *events):
    """Yields the account that each order was about."""
    for number, order in enumerate(permutations(events)):
        await deliver(api, *retold(list(order), number))
        yield f"acme{number}"
    assert not await api.service.database.rows("SELECT * FROM quota.webhook_events WHERE state <> 'done'")


async def test_a_payment_intent_buys_a_pack_once_even_if_a_checkout_reports_it_too(shop, ledger):
    unnamed = payment_intent("credits", account=None, customer=None)

    async for account in in_every_order(shop, BOUGHT, stripe_event("payment_intent.succeeded", unnamed)):
        assert credits(ledger, account) == 500


async def test_a_payment_intent_goes_by_its_customer_and_can_be_refunded(shop, ledger):
    ledger.set_account("acme", stripe_customer="cus_1")

    await deliver(
        shop, stripe_event("payment_intent.succeeded", payment_intent("credits", account=None)), refunded(400)
    )

    assert credits(ledger) == 300


async def test_news_that_cannot_matter_is_not_stored(shop, sql):
    for type, object in (
        ("payment_intent.succeeded", payment_intent()),
        ("refund.updated", movement("refund", "succeeded")),
    ):
        assert (await deliver(shop, stripe_event(type, object)))["state"] == "ignored"
    assert sql("SELECT * FROM quota.webhook_events") == []


async def test_a_pack_has_its_priority(shop, ledger, use_policy):
    use_policy(POLICY.replace("amount = 500", "amount = 500\npriority = 10"))
    await deliver(shop, BOUGHT)

    ledger.charge("acme", "tokens", 60, key="k")

    assert (credits(ledger), ledger.balance("acme", "tokens").allowance.used) == (440, 0)


async def test_a_refund_never_undoes_an_admins_revocation(shop, ledger):
    await deliver(shop, BOUGHT)
    ledger.revoke("acme", ledger.balance("acme", "tokens").grants[0].id)

    await deliver(shop, refunded(100))
    assert credits(ledger) == 0
    await deliver(shop, stripe_event("refund.failed", movement("refund", "failed", 100), NOON + 1))
    assert credits(ledger) == 0


@pytest.mark.parametrize(
    "news", [[refunded(1000), PAID_WITH], [refunded(1000, invoice="in_1")]], ids=["new", "old"]
)
async def test_a_pack_in_a_subscriptions_checkout_is_taken_back(shop, ledger, news):
    async for account in in_every_order(shop, BOUGHT_WITH_A_SUBSCRIPTION, *news):
        assert credits(ledger, account) == 0
        assert ledger.get_account(account).stripe_customer


async def test_with_a_key_a_refunds_invoice_is_looked_up(fetching_shop, stripe_stand_in, ledger):
    stripe_stand_in.put(subscription(), invoice("paid"), invoice_payment())

    await deliver(fetching_shop, BOUGHT_WITH_A_SUBSCRIPTION, refunded(500))

    assert credits(ledger) == 250


async def test_a_key_that_may_not_read_invoices_still_serves(fetching_shop, stripe_stand_in, ledger):
    stripe_stand_in.put(subscription())
    stripe_stand_in.before = lambda request: (
        "invoice" in f"{request.path}{request.params}" and error(403, "No")
    )

    await deliver(fetching_shop, SUBSCRIBED, BOUGHT, refunded(500))

    assert (ledger.get_account("acme").plan, credits(ledger)) == ("pro", 250)


@pytest.mark.parametrize("type", ["refund.updated", "charge.refund.updated"])
async def test_a_refund_that_is_cancelled_gives_the_credits_back(shop, ledger, type):
    cancelled = stripe_event(type, movement("refund", "canceled", 600), NOON + 1)

    async for account in in_every_order(shop, BOUGHT, refunded(600), cancelled):
        assert credits(ledger, account) == 500


async def test_later_news_of_a_failed_refund_does_not_cancel_the_next(shop, ledger):
    failed = movement("refund", "failed", 600)

    await deliver(
        shop,
        BOUGHT,
        stripe_event("refund.failed", failed, NOON + 1),
        refunded(600, NOON + 2),
        stripe_event("refund.updated", failed, NOON + 3),
    )

    assert credits(ledger) == 200


async def test_a_lost_dispute_on_a_subscription_is_announced_once(shop, sql, ledger):
    paid = stripe_event("invoice.paid", invoice("paid", payment_intent="pi_1"))

    async for account in in_every_order(shop, SUBSCRIBED, paid, LOST):
        assert [each["account"] for each in lost_disputes(sql)].count(account) == 1
        assert ledger.get_account(account).plan == "pro"


async def test_a_lost_dispute_waits_until_its_payment_is_known(shop, sql):
    assert "no pack or subscription has that payment" in (await deliver(shop, SUBSCRIBED, LOST))["reason"]

    await deliver(shop, PAID_WITH, INVOICE_PAID, {**LOST, "id": "evt_again"})

    ids = {"dispute": "dp_1", "payment": "pi_1", "subscription": "sub_1"}
    assert lost_disputes(sql) == [{"account": "acme", "provider": "stripe", "amount": 1000, **ids}]
    assert sql("SELECT DISTINCT state::text FROM quota.webhook_events") == [{"state": "done"}]


async def test_with_a_key_a_disputes_subscription_is_looked_up(fetching_shop, stripe_stand_in, sql):
    stripe_stand_in.put(subscription(), invoice("paid"), invoice_payment())

    await deliver(fetching_shop, SUBSCRIBED, LOST)

    assert [each["subscription"] for each in lost_disputes(sql)] == ["sub_1"]


async def test_a_checkout_whose_bank_debit_fails_starts_the_grace(shop, ledger):
    failed = checkout(subscription="sub_1", payment_status="unpaid")

    await deliver(shop, SUBSCRIBED, stripe_event("checkout.session.async_payment_failed", failed, NOON + DAY))

    assert ledger.get_account("acme").plan_expires_at.timestamp() == NOON + 8 * DAY


@pytest.mark.parametrize(
    ("changes", "key", "reason"),
    [
        (
            {"type": "v1.checkout.session.completed", "object": "v2.core.event", "data": None},
            None,
            "thin event",
        ),
        ({"type": "v1.customer.subscription.updated", "data": None}, "sk_live_x", "thin event"),
        ({"type": "v1.payment_intent.succeeded", "data": None}, None, "thin event"),
        ({"account": "acct_1", "livemode": False}, None, "connected account 'acct_1'"),
        ({"account": "acct_1", "livemode": True}, "sk_live_x", "connected account 'acct_1'"),
        ({"livemode": False}, "rk_live_x", "The event is in test mode, and the API key in live mode."),
        ({"livemode": True}, "sk_test_x", "The event is in live mode, and the API key in test mode."),
    ],
)
async def test_a_payment_that_must_not_be_applied_is_stored_and_reported(
    database_url, use_policy, stripe_stand_in, sql, changes, key, reason
):
    use_policy(POLICY)
    async with in_process(
        database_url, **SECRETS, **stripe_stand_in.settings | {"stripe_api_key": key}
    ) as api:
        receipt = await deliver(api, BOUGHT | changes)

    assert (receipt["state"], reason in receipt["reason"]) == ("failed", True)
    assert (len(sql("SELECT * FROM quota.webhook_events")), sql("SELECT * FROM quota.accounts")) == (1, [])


async def test_a_sale_of_something_else_opens_no_account(shop, sql):
    other = partial(subscription, price="price_magazine", account=None)

    await deliver(
        shop,
        stripe_event("checkout.session.completed", checkout(account="cart_1")),
        stripe_event("checkout.session.completed", checkout(account="cart_2", subscription="sub_1")),
        subscription_event("created", other()),
        subscription_event("deleted", other("canceled"), NOON + 1),
    )

    assert sql("SELECT * FROM quota.accounts") == []


async def test_a_checkout_that_sells_nothing_still_links_an_account_that_is_open(shop, ledger):
    ledger.set_account("acme")

    await deliver(shop, stripe_event("checkout.session.completed", checkout(mode="setup")))

    assert ledger.get_account("acme").stripe_customer == "cus_1"


async def test_a_plan_change_may_carry_addons_and_otherwise_leaves_them(shop, ledger, use_policy):
    use_policy(POLICY + "[addons.seat]\nadds = { tokens = 7 }")
    changed = partial(standard_event, "plan.changed", account="acme")
    events = [
        changed(NOON, plan="pro", addons={"seat": 9}),
        changed(NOON + 1, plan="pro", addons={"seat": 2}),
        changed(NOON + 2, plan="team"),
    ]

    async for account in in_every_order(shop, *events):
        assert ledger.balance(account, "tokens").available == 10_014
    assert (await deliver(shop, changed(plan="pro", addons={"desk": 1})))["state"] == "waiting"
