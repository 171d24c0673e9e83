import asyncio
import threading
from datetime import timedelta

import pytest

from quota_ledger.billing.stripe.provider import refresh_subscription
from tests.support.billing import POLICY
from tests.support.services import in_process
from tests.support.stripe_stand_in import error
from tests.support.webhooks import DAY, NOON, SECRETS, checkout, deliver, item, stripe_event, subscription
from tests.support.webhooks import subscription_event as event

BARE_ITEM = {"price": {"id": "price_pro"}}


def with_items(*items, **fields):
    return subscription(items={"data": list(items)}, **fields)


@pytest.mark.parametrize(
    ("status", "plan"),
    [
        ("trialing", "pro"),
        ("active", "pro"),
        ("past_due", "pro"),
        ("incomplete", "free"),
        ("incomplete_expired", "free"),
        ("unpaid", "free"),
        ("paused", "free"),
        ("canceled", "free"),
    ],
)
async def test_each_status_gives_its_plan(shop, ledger, status, plan):
    await deliver(shop, event("updated", subscription(status)))

    assert ledger.get_account("acme").plan == plan


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(
            with_items(BARE_ITEM, current_period_start=NOON, current_period_end=NOON + 30 * DAY), id="old"
        ),
        pytest.param(with_items(item("price_pro")), id="new"),
        pytest.param(with_items(item("price_seats", days=365), item("price_pro")), id="an add-on first"),
        pytest.param(
            with_items({**item(""), "price": {"id": "p", "lookup_key": "pro_yearly"}}), id="lookup key"
        ),
    ],
)
async def test_the_period_is_read_wherever_it_is(shop, ledger, clock, shape):
    await deliver(shop, event("updated", {**shape, "cancel_at_period_end": True}))

    account = ledger.get_account("acme")
    assert (account.plan, account.plan_expires_at) == ("pro", clock.now + timedelta(days=30))


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (with_items(BARE_ITEM, cancel_at_period_end=True), "no current period"),
        (with_items(BARE_ITEM, status="past_due"), "no current period"),
        (with_items(item("price_pro", start=0)), "current_period_start: must be a time"),
        (with_items(), "no items"),
        (subscription(cancel_at=0), "cancel_at: must be a time"),
        (subscription("hibernating"), "'hibernating'"),
        (subscription(status=None), "status"),
        (subscription(account="a/b"), "quota_account"),
    ],
)
async def test_a_malformed_subscription_gives_no_downgrade_and_no_fresh_allowance(
    shop, ledger, clock, broken, cause
):
    await deliver(shop, event("created", subscription()))
    ledger.charge("acme", "tokens", 900, key="k")
    clock.advance(days=2)
    before = ledger.get_account("acme")

    receipt = await deliver(
        shop, event("updated", {**broken, "billing_cycle_anchor": NOON + DAY}, NOON + DAY)
    )

    assert receipt["state"] == "failed"
    assert cause in receipt["reason"]
    assert (ledger.get_account("acme"), ledger.balance("acme", "tokens").available) == (before, 100)


@pytest.mark.parametrize(
    ("fields", "days"),
    [({"cancel_at_period_end": True}, 30), ({"cancel_at": NOON + 9 * DAY}, 9), ({"status": "past_due"}, 7)],
)
async def test_a_plan_ends_on_time_with_no_event_and_no_job(shop, ledger, clock, fields, days):
    sent = event("updated", subscription(**fields))
    await deliver(shop, sent)

    clock.advance(days=days, seconds=-1)
    assert ledger.balance("acme", "tokens").plan == "pro"
    clock.advance(seconds=1)
    assert ledger.balance("acme", "tokens").plan == "free"

    history = (await shop.get("/v1/accounts/acme/plan-changes")).json()["items"]
    assert [(change["plan"], change["cause"]) for change in history] == [
        ("pro", f"stripe:customer.subscription.updated:{sent['id']}"),
        ("free", "expiry"),
    ]


@pytest.mark.parametrize("status", ["active", "trialing"])
async def test_a_plan_outlasts_a_late_renewal_event(shop, ledger, clock, status):
    await deliver(shop, event("created", subscription(status)))

    clock.advance(days=33)

    assert ledger.get_account("acme").plan == "pro"


async def test_the_anchor_starts_the_billing_month_once_it_is_paid_for(shop, ledger, clock):
    ledger.charge("acme", "tokens", 100, key="k")
    clock.advance(days=10)
    fields = {"start": NOON + 10 * DAY, "billing_cycle_anchor": NOON + 10 * DAY}

    await deliver(shop, event("created", subscription("incomplete", **fields)))
    assert ledger.balance("acme", "tokens").available == 0

    await deliver(shop, event("updated", subscription(**fields)))
    allowance = ledger.balance("acme", "tokens").allowance
    assert (allowance.remaining, allowance.starts_at) == (1000, clock.now)


async def test_the_best_of_several_subscriptions_wins_until_it_ends(shop, ledger):
    team = {"price": "price_team", "id": "sub_2"}
    await deliver(shop, event("created", subscription(**team)), event("created", subscription()))
    assert ledger.get_account("acme").plan == "team"

    await deliver(shop, event("deleted", subscription("canceled", **team)))
    assert ledger.get_account("acme").plan == "pro"


async def test_simultaneous_events_of_one_account_all_count(shop, ledger):
    old = [event("deleted", subscription("canceled", "price_team", id=f"old_{n}")) for n in range(6)]
    started = [event("created", subscription("active", "price_team", id=f"old_{n}")) for n in range(6)]

    await asyncio.gather(
        *(deliver(shop, each) for each in [*started, event("created", subscription()), *old])
    )

    assert ledger.get_account("acme").plan == "pro"


async def test_a_cancellation_leaves_a_plan_that_was_set_directly(shop, ledger):
    ledger.set_account("acme", plan="pro")

    await deliver(shop, event("deleted", subscription("canceled", "price_team")))

    assert ledger.get_account("acme").plan == "pro"


async def test_a_subscription_that_moves_leaves_its_old_account(shop, ledger):
    await deliver(
        shop, event("created", subscription()), event("updated", subscription(account="b"), NOON + 1)
    )

    assert (ledger.get_account("acme").plan, ledger.get_account("b").plan) == ("free", "pro")


async def test_a_price_that_left_the_policy_keeps_its_subscribers_and_can_still_end(shop, ledger, use_policy):
    await deliver(shop, event("created", subscription()))
    use_policy(POLICY.replace('"price_pro", ', ""))

    await deliver(shop, event("updated", subscription(cancel_at=NOON + DAY), NOON + 1))

    account = ledger.get_account("acme")
    assert (account.plan, account.plan_expires_at.timestamp()) == ("pro", NOON + DAY)


async def test_with_a_key_stripes_present_state_wins_over_the_events(fetching_shop, stripe_stand_in, ledger):
    stripe_stand_in.put(subscription(price="price_team"))

    await deliver(fetching_shop, event("deleted", subscription("canceled"), NOON + DAY))

    assert ledger.get_account("acme").plan == "team"


async def test_with_a_key_a_checkout_alone_upgrades(fetching_shop, stripe_stand_in, ledger):
    stripe_stand_in.put(subscription(account=None))

    await deliver(fetching_shop, stripe_event("checkout.session.completed", checkout(subscription="sub_1")))

    assert ledger.get_account("acme").plan == "pro"


async def test_a_slow_fetch_cannot_overwrite_a_newer_one(fetching_shop, stripe_stand_in, ledger):
    has_read, may_answer = threading.Event(), threading.Event()

    def hold_up_the_first(request):
        if not has_read.is_set():
            has_read.set()
            may_answer.wait(30)

    stripe_stand_in.after = hold_up_the_first
    stripe_stand_in.put(subscription())
    slow = asyncio.create_task(deliver(fetching_shop, event("updated", subscription())))
    await asyncio.to_thread(has_read.wait, 30)
    assert fetching_shop.service.database.engine.pool.checkedout() == 0

    stripe_stand_in.put(subscription(price="price_team"))
    await deliver(fetching_shop, event("updated", subscription()))
    may_answer.set()

    assert (await slow)["state"] == "done"
    assert ledger.get_account("acme").plan == "team"


async def test_an_event_waits_while_stripe_is_down(fetching_shop, stripe_stand_in, ledger, sql):
    stripe_stand_in.put(subscription())
    stripe_stand_in.before = lambda request: error(500, "Down")

    receipt = await deliver(fetching_shop, event("created", subscription()))
    assert receipt == {"state": "waiting", "reason": "Could not fetch 'sub_1' from Stripe: it answered 500."}

    stripe_stand_in.before = lambda request: None
    sql("UPDATE quota.webhook_events SET due_at = now()")
    await fetching_shop.service.payments.inbox.retry_due()
    assert ledger.get_account("acme").plan == "pro"


async def test_a_refresh_mends_what_a_lost_event_left(fetching_shop, stripe_stand_in, ledger):
    stripe_stand_in.put(subscription())
    service = fetching_shop.service

    account = await refresh_subscription(service.ledger, service.payments.stripe, "sub_1", cause="reconcile")

    assert ledger.get_account(account).plan == "pro"


@pytest.mark.parametrize("order", [1, -1])
async def test_a_customers_second_account_gets_what_its_checkout_bought(shop, ledger, order):
    ledger.set_account("first", stripe_customer="cus_1")
    events = [
        event("created", subscription(account=None)),
        stripe_event("checkout.session.completed", checkout(account="second", subscription="sub_1")),
    ]

    await deliver(shop, *events[::order])

    assert (ledger.get_account("first").plan, ledger.get_account("second").plan) == ("free", "pro")


async def test_a_wrong_api_key_reaches_neither_the_reason_nor_the_log(database_url, stripe_stand_in, caplog):
    caplog.set_level("INFO")
    settings = {**SECRETS, **stripe_stand_in.settings, "stripe_api_key": "sk_test_mistyped"}

    async with in_process(database_url, **settings) as api:
        receipt = await deliver(api, event("created", subscription()))

    assert receipt["reason"].endswith("it answered 401.")
    assert "mistyped" not in caplog.text
