"""What `reconcile stripe` finds of payments, quantities and meters, and how it bears Stripe's failures."""

import json
from contextlib import AsyncExitStack

import pytest

from quota_ledger.billing.stripe import api as stripe_api
from quota_ledger.billing.stripe.meters import MeterSender
from quota_ledger.billing.stripe.report import reconcile_stripe
from quota_ledger.errors import Unavailable
from tests.support.billing import POLICY
from tests.support.stripe_meters import Meters
from tests.support.stripe_stand_in import API_KEY, HangUp, error
from tests.support.webhooks import (
    DAY,
    NOON,
    checkout,
    deliver,
    invoice,
    invoice_payment,
    iso,
    item,
    movement,
    paddle_event,
    paddle_subscription,
    payment_intent,
    stripe_event,
    subscription,
    subscription_event,
)

SEATS = POLICY + '[addons.seat]\nstripe_prices = ["price_pro"]\nadds = { tokens = 7 }'
METERED = POLICY.replace(
    "[resources.tokens]", '[resources.tokens]\nstripe_meter = { event_name = "tokens", report = "usage" }'
)


@pytest.fixture
async def client(stripe_stand_in, shop, monkeypatch):
    monkeypatch.setattr(stripe_api, "PAUSES_SECONDS", (0, 0))
    async with AsyncExitStack() as clients:
        yield stripe_api.connect(API_KEY, stripe_stand_in.url, clients)


@pytest.fixture
def reconcile(async_ledger, client):
    return lambda **options: reconcile_stripe(async_ledger, client, **options)


@pytest.fixture
def found_and_fixed(reconcile):
    """What a run finds, having checked that `fix` mends it for good."""

    async def run():
        found, fixed, again = await reconcile(), await reconcile(fix=True), await reconcile()
        assert (found.ok, fixed.ok, again.plans, again.payments) == (False, True, [], [])
        return found

    return run


@pytest.fixture
def meters(stripe_stand_in, clock, use_policy, shop):
    use_policy(METERED)
    return Meters(stripe_stand_in, clock)


@pytest.fixture
def send(async_ledger, client, clock):
    async def run():
        clock.advance(seconds=1)
        sender = MeterSender(async_ledger, client)
        await sender.collect()
        await sender.send_due()

    return run


def available(ledger):
    return ledger.balance("acme", "tokens").available


def kinds(report):
    return [(each.kind, each.payment) for each in report.payments]


async def test_lost_purchases_are_found_and_given_once(stripe_stand_in, found_and_fixed, ledger, shop, sql):
    stripe_stand_in.put(
        checkout("credits"),
        payment_intent("credits"),
        payment_intent("credits", id="pi_2"),
        payment_intent("credits", id="pi_declined", status="requires_payment_method"),
        checkout("credits", payment="pi_unpaid", payment_status="unpaid"),
        checkout(payment="pi_mug", account="cart/7"),
    )

    assert kinds(await found_and_fixed()) == [("pack not given", "pi_1"), ("pack not given", "pi_2")]
    await deliver(shop, stripe_event("checkout.session.completed", checkout("credits")))
    assert (available(ledger), len(sql("SELECT * FROM quota.accounts"))) == (1100, 1)


def test_the_command_lists_a_lost_purchase_and_fixes_it(cli, stripe_stand_in, use_policy, clock, ledger):
    use_policy(POLICY)
    stripe_stand_in.put(checkout("credits"))

    found = cli("reconcile", "stripe", **stripe_stand_in.settings)
    fixed = cli("reconcile", "stripe", "--fix", **stripe_stand_in.settings)

    assert (found.returncode, "pack not given" in found.stdout) == (1, True)
    assert (fixed.returncode, "Payments fixed: 1." in fixed.stdout, available(ledger)) == (0, True, 600)


async def test_a_lost_checkout_that_alone_names_the_account_is_mended(
    stripe_stand_in, found_and_fixed, ledger
):
    stripe_stand_in.put(subscription(account=None), checkout(subscription="sub_1"))

    await found_and_fixed()

    assert ledger.get_account("acme").plan == "pro"


@pytest.mark.parametrize(
    ("at_stripe", "kind", "left"),
    [
        (
            [movement("refund", "succeeded", 200), movement("refund", "succeeded", 600, id="re_2")],
            "refund differs",
            200,
        ),
        ([movement("refund", "canceled", 200)], "refund differs", 600),
        ([movement("dispute", "lost", 800, created=NOON - 90 * DAY)], "dispute differs", 100),
    ],
)
async def test_lost_refunds_and_disputes_are_found_and_applied(
    shop, stripe_stand_in, found_and_fixed, ledger, at_stripe, kind, left
):
    refunded = {"payment_intent": "pi_1", "amount": 1000, "amount_refunded": 200}
    await deliver(
        shop,
        stripe_event("checkout.session.completed", checkout("credits")),
        stripe_event("charge.refunded", refunded),
    )
    stripe_stand_in.put(*at_stripe, movement("refund", "succeeded", id="re_mug", payment="pi_mug"))

    assert kinds(await found_and_fixed()) == [(kind, "pi_1")]
    assert available(ledger) == left


async def test_a_lost_dispute_on_a_subscription_is_a_finding_that_no_fix_hides(
    shop, stripe_stand_in, reconcile, sql
):
    stripe_stand_in.put(subscription(), invoice("paid"), invoice_payment(), movement("dispute", "lost"))
    await deliver(shop, subscription_event("created", subscription()))

    for fix in (False, True, False):
        report = await reconcile(fix=fix)
        assert (report.ok, kinds(report)) == (False, [("dispute lost", "pi_1")])
    assert len(sql("SELECT * FROM quota.outbox WHERE type = 'dispute.lost'")) == 1


@pytest.mark.parametrize(
    ("changes", "told", "days"),
    [
        ({"latest_invoice": "in_1"}, "first payment bounced", 7),
        ({"pause_collection": {"behavior": "void"}}, "collection paused", 30),
        ({"status": "past_due", "items": {"data": [item("price_team")]}}, "past_due, team", 30),
    ],
)
async def test_an_unpaid_subscription_is_found(
    shop, stripe_stand_in, found_and_fixed, ledger, changes, told, days
):
    await deliver(shop, subscription_event("created", subscription(), NOON - 1))
    stripe_stand_in.put(subscription() | changes, invoice("void", status_transitions={"voided_at": NOON}))

    assert told in (await found_and_fixed()).plans[0].stripe

    account = ledger.get_account("acme")
    assert (account.plan, account.plan_expires_at.timestamp()) == ("pro", NOON + days * DAY)


async def test_a_new_rule_for_pauses_reaches_those_already_paused(
    shop, stripe_stand_in, found_and_fixed, ledger, use_policy
):
    stripe_stand_in.put(paused := subscription(pause_collection={"behavior": "void"}))
    await deliver(shop, subscription_event("updated", paused))
    use_policy(POLICY + '[billing]\npaused = "keep"')

    await found_and_fixed()

    assert ledger.get_account("acme").plan_expires_at is None


@pytest.mark.parametrize("by", ["its next event", "a fix"])
async def test_a_subscription_of_the_first_release_keeps_its_plan_and_gains_its_seats(
    shop, stripe_stand_in, found_and_fixed, ledger, use_policy, sql, by
):
    use_policy(SEATS)
    await deliver(
        shop, subscription_event("created", subscription(items={"data": [item("price_pro", quantity=0)]}))
    )
    as_it_stored_it = {
        "id": "sub_1",
        "payer": {"account": "acme", "stripe_customer": "cus_1"},
        "status": "active",
        "standing": "paid",
        "prices": ["price_pro"],
        "plan": "pro",
        "period_start": iso(NOON),
        "cancel_at": None,
        "anchor": iso(NOON),
    }
    latest = {"subscription": as_it_stored_it, "as_of": iso(NOON), "fetched": False, "before": None}
    sql("UPDATE quota.subscriptions SET latest = %s", json.dumps(latest))
    sql("DELETE FROM quota.subscription_histories")
    ledger.charge("acme", "tokens", 100, key="k")
    await deliver(shop, subscription_event("deleted", subscription("canceled", "price_team", id="sub_2")))
    assert available(ledger) == 900

    stripe_stand_in.put(five_seats := subscription(items={"data": [item("price_pro", quantity=5)]}))
    await (
        found_and_fixed()
        if by == "a fix"
        else deliver(shop, subscription_event("updated", five_seats, NOON + 1))
    )

    assert available(ledger) == 935


@pytest.mark.parametrize("fault", [429, 500, "hangs up"])
async def test_every_call_is_tried_again(stripe_stand_in, meters, reconcile, ledger, fault):
    stripe_stand_in.put(subscription(), checkout("credits"))

    def fail_every_other(request):
        if len(stripe_stand_in.requests) % 2 == 0:
            return None
        if fault == "hangs up":
            raise HangUp
        return error(fault, "Not now")

    stripe_stand_in.before = fail_every_other
    report = await reconcile(fix=True)

    assert (report.ok, report.customers, available(ledger)) == (True, 1, 1500)


async def test_one_customers_failure_is_one_finding_and_an_outage_is_none(
    stripe_stand_in, meters, reconcile, ledger
):
    for number in range(6):
        ledger.set_account(f"acme{number}", stripe_customer=f"cus_{number}")
    stripe_stand_in.before = lambda request: (
        request.params.get("customer") == "cus_1" and error(429, "Slow down")
    )

    report = await reconcile()

    assert [(each.kind, each.customer, each.cause) for each in report.meters] == [
        ("not compared", "cus_1", "Stripe answered 429.")
    ]
    assert report.customers == 6
    stripe_stand_in.before = lambda request: "customer" in request.params and error(500, "Down")
    with pytest.raises(Unavailable, match="not finished"):
        await reconcile()


async def test_what_a_restricted_key_may_not_list_is_named(stripe_stand_in, reconcile):
    stripe_stand_in.put(subscription())
    stripe_stand_in.before = lambda request: (
        (request.path == "/v1/refunds" or "expand[0]" in request.params) and error(403, "Not permitted")
    )

    report = await reconcile(fix=True)

    assert (report.ok, len(report.plans), report.unreadable) == (True, 1, ["refunds"])


async def test_usage_from_before_a_trial_is_not_sent(
    shop, meters, send, ledger, clock, reconcile, stripe_stand_in
):
    ledger.charge("acme", "tokens", 1, key="before")
    clock.advance(days=1)
    trial = subscription("trialing", start=NOON + DAY, billing_cycle_anchor=NOON + 15 * DAY)
    stripe_stand_in.put(trial)
    await deliver(shop, subscription_event("created", trial, NOON + DAY))
    ledger.charge("acme", "tokens", 2, key="during")
    await send()
    clock.advance(hours=2)

    assert (meters.values, (await reconcile()).ok) == ([2], True)


async def test_an_anchor_that_is_set_by_hand_starts_the_meter_only_once_it_has_come(
    meters, send, ledger, clock
):
    ledger.charge("acme", "tokens", 1, key="before")
    ledger.set_account("acme", stripe_customer="cus_1", billing_anchor=iso(NOON + 14 * DAY))
    await send()
    ledger.set_account("acme", billing_anchor=clock.now)
    ledger.charge("acme", "tokens", 2, key="after")
    await send()

    assert meters.values == [2]


async def test_another_billers_customer_never_reaches_a_meter(shop, meters, send, ledger, stripe_stand_in):
    await deliver(shop, paddle_event("subscription.created", paddle_subscription()))
    ledger.charge("acme", "tokens", 5, key="k")

    await send()

    assert stripe_stand_in.requests == []


async def test_a_value_of_16_digits_is_split(meters, send, ledger):
    ledger.set_account("acme", stripe_customer="cus_1", overrides={"tokens": {"allowance": "unlimited"}})
    ledger.charge("acme", "tokens", 2 * 10**15, key="vast")
    await send()
    ledger.refund("acme", "vast", 10**15, key="back")
    await send()

    assert sorted(meters.values) == [-(10**15 - 1), -1, 2, 10**15 - 1, 10**15 - 1]


@pytest.mark.parametrize("setting", ["customer_mapping", "value_settings"])
async def test_a_meter_with_other_payload_keys_is_named(meters, reconcile, setting):
    meters.payload_keys[setting] = "other"

    (found,) = (await reconcile()).meters

    assert (found.kind, "reads the payload key 'other'" in found.cause) == ("unusable meter", True)


async def test_one_accounts_failure_stops_no_others_usage(meters, send, ledger, sql):
    for account in ("a", "b"):
        ledger.set_account(account, stripe_customer=f"cus_{account}")
        ledger.charge(account, "tokens", 5, key="k")
    sql("ALTER TABLE quota.metered ADD CONSTRAINT broken CHECK (account <> 'a')")
    try:
        await send()
    finally:
        sql("ALTER TABLE quota.metered DROP CONSTRAINT broken")

    assert [event["payload[stripe_customer_id]"] for event in meters.events] == ["cus_b"]
