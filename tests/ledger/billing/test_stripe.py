import asyncio
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import stripe

from quota_ledger.billing.stripe.meters import MeterSender
from quota_ledger.billing.stripe.report import reconcile_stripe
from quota_ledger.errors import Unavailable
from tests.support.stripe_meters import Meters
from tests.support.stripe_stand_in import API_KEY, HangUp, error
from tests.support.webhooks import NOON, subscription

POLICY = """
default_plan = "free"
retention = { ledger = "35d" }
[resources.tokens]
stripe_meter = { event_name = "tokens", report = "usage" }
[plans.free]
budgets.tokens = { allowance = 100, per = "billing_month", overage = 10_000 }
[plans.pro]
stripe_prices = ["price_pro"]
"""
SENDER = """
import asyncio, sys, stripe
from quota_ledger import AsyncLedger
from quota_ledger.billing.stripe.meters import MeterSender
url, base, key = sys.argv[1:]
api = stripe.StripeClient(key, base_addresses={"api": base}, http_client=stripe.HTTPXClient())
async def main():
    sender = MeterSender(AsyncLedger(url, timeout=60), api)
    await sender.collect()
    await sender.send_due()
asyncio.run(main())
"""


@pytest.fixture(autouse=True)
def _customer(clock, use_policy, ledger):
    use_policy(POLICY)
    ledger.set_account("acme", stripe_customer="cus_1")


@pytest.fixture
def meters(stripe_stand_in, clock):
    return Meters(stripe_stand_in, clock)


@pytest.fixture
async def client(stripe_stand_in, meters):
    http = stripe.HTTPXClient()
    yield stripe.StripeClient(
        API_KEY, base_addresses={"api": stripe_stand_in.url}, http_client=http, max_network_retries=0
    )
    await http.close_async()


@pytest.fixture
def send(async_ledger, client, clock, sql):
    """One round of a new instance, a second later, with every backoff and lease run out."""

    async def one_instance():
        sender = MeterSender(async_ledger, client)
        await sender.collect()
        await sender.send_due()

    async def run(instances=1):
        clock.advance(seconds=1)
        sql("UPDATE quota.outbox SET due_at = '2000-01-01Z'")
        await asyncio.gather(*(one_instance() for _ in range(instances)))

    return run


@pytest.fixture
def findings(async_ledger, client):
    async def run():
        return [
            (each.kind, each.due, each.cause)
            for each in (await reconcile_stripe(async_ledger, client)).meters
        ]

    return run


def hang_up(request):
    raise HangUp


async def test_usage_goes_out_once_as_summed_signed_deltas(ledger, meters, send):
    ledger.charge("no customer", "tokens", 9, key="a")
    ledger.charge("acme", "tokens", 30, key="a")
    ledger.charge("acme", "tokens", 12, key="b")
    ledger.reserve("acme", "tokens", 7, key="held")
    await send(instances=4)
    ledger.refund("acme", "a", 5, key="back")
    await send(instances=4)
    await send()

    assert meters.values == [42, -5]
    assert (meters.events[0]["payload[stripe_customer_id]"], meters.events[0]["timestamp"]) == (
        "cus_1",
        str(NOON),
    )


async def test_usage_is_sent_whole_when_the_clock_steps_back(ledger, meters, send, clock, sql):
    clock.set(datetime.now(UTC) + timedelta(minutes=10))
    ledger.charge("acme", "tokens", 1, key="a")
    await send()
    sql("UPDATE quota.settings SET frozen_at = NULL")
    ledger.charge("acme", "tokens", 100, key="b")
    clock.advance(seconds=5)
    ledger.charge("acme", "tokens", 10, key="c")
    await send()

    assert sum(meters.values) == 111


async def test_a_meter_can_report_overage_alone(ledger, meters, send, use_policy, findings, clock):
    use_policy(POLICY.replace('"usage"', '"overage"'))
    ledger.charge("acme", "tokens", 130, key="a")
    await send()
    clock.advance(hours=2)

    assert meters.values == [30]
    assert await findings() == []


async def test_usage_from_before_the_meter_or_the_subscription_is_not_sent(
    ledger, meters, send, use_policy, clock
):
    use_policy(POLICY.replace("stripe_meter", "# "))
    ledger.charge("acme", "tokens", 1, key="before the meter")
    clock.advance(days=1)
    use_policy(POLICY)
    ledger.charge("late", "tokens", 2, key="before the subscription")
    clock.advance(days=1)
    ledger.set_account("late", stripe_customer="cus_2", billing_anchor=clock.now)
    ledger.charge("late", "tokens", 4, key="after")
    await send()

    assert meters.values == [4]


async def test_429s_errors_and_lost_replies_change_no_total(ledger, meters, send, stripe_stand_in, sql):
    ledger.charge("acme", "tokens", 10, key="a")
    for stripe_stand_in.before in (lambda _: error(429, "Slow down"), lambda _: error(500, "Oops"), hang_up):
        await send()
    stripe_stand_in.before, stripe_stand_in.after = lambda _: None, hang_up
    await send()
    stripe_stand_in.after = lambda _: None
    await send()

    assert meters.values == [10]
    assert len({request.params["identifier"] for request in stripe_stand_in.requests}) == 1
    assert sql("SELECT state::text, attempts FROM quota.outbox") == [{"state": "done", "attempts": 5}]


@pytest.mark.slow
async def test_killing_the_sender_before_and_after_each_call_leaves_the_totals_equal(
    ledger, meters, send, stripe_stand_in, database_url, clock, sql
):
    ledger.charge("acme", "tokens", 30, key="a")
    clock.advance(minutes=15)
    ledger.refund("acme", "a", 4, key="back")
    clock.advance(minutes=15)
    killed = set()

    def kill_once(moment):
        def hook(request):
            if (point := (moment, request.params["identifier"])) not in killed:
                killed.add(point)
                process.kill()
                raise HangUp

        return hook

    stripe_stand_in.before, stripe_stand_in.after = kill_once("before"), kill_once("after")
    for _ in range(4):
        sql("UPDATE quota.outbox SET due_at = occurred_at")
        process = subprocess.Popen([sys.executable, "-c", SENDER, database_url, stripe_stand_in.url, API_KEY])  # noqa: ASYNC220
        assert await asyncio.to_thread(process.wait) == -9
    await send()

    assert len(killed) == 4
    assert meters.values == [30, -4]
    assert sql("SELECT DISTINCT state::text FROM quota.outbox") == [{"state": "done"}]


@pytest.mark.parametrize(("arrived", "due"), [(True, []), (False, [("charge due", 10)])])
async def test_a_send_older_than_the_deduplication_window_is_not_repeated(
    ledger, meters, send, stripe_stand_in, clock, findings, arrived, due
):
    ledger.charge("acme", "tokens", 10, key="a")
    setattr(stripe_stand_in, "after" if arrived else "before", hang_up)
    await send()
    stripe_stand_in.before = stripe_stand_in.after = lambda _: None
    clock.advance(hours=25)
    await send()

    assert len(stripe_stand_in.requests) == 1
    assert [finding[:2] for finding in await findings()] == due


async def test_an_event_never_spans_the_end_of_a_billing_period(ledger, meters, send, clock):
    ledger.set_account("acme", billing_anchor="2026-05-15T12:07:30Z")
    ledger.charge("acme", "tokens", 1, key="old period")
    clock.set("2026-06-15T12:07:30Z")
    ledger.charge("acme", "tokens", 2, key="new period")
    await send()

    assert [int(event["timestamp"]) - NOON for event in meters.events] == [0, 450]


@pytest.mark.parametrize(("refund", "kind", "due"), [(1, "charge due", 9), (30, "credit due", -20)])
async def test_usage_of_an_invoiced_period_is_reported_and_not_sent(
    ledger, meters, send, clock, findings, refund, kind, due
):
    ledger.charge("acme", "tokens", 50, key="sent")
    await send()
    ledger.charge("acme", "tokens", 10, key="late")
    ledger.refund("acme", "sent", refund, key="back")
    clock.advance(days=60)
    await send()

    assert meters.values == [50]
    assert await findings() == [(kind, due, f"Withheld: {due}. Its period has been invoiced.")]


async def test_a_period_that_ends_below_zero_is_a_credit_due(ledger, send, clock, findings):
    ledger.charge("acme", "tokens", 50, key="june")
    await send()
    clock.set("2026-07-20T00:00:00Z")
    ledger.refund("acme", "june", key="back")
    await send()
    assert await findings() == []
    clock.set("2026-08-16T00:00:00Z")

    assert [finding[:2] for finding in await findings()] == [("credit due", -50)]


async def test_a_lost_meter_event_is_named_once_stripe_has_had_time(
    ledger, async_ledger, client, meters, send, clock, findings
):
    for account, customer in (("sibling", "cus_1"), ("other", "cus_2")):
        ledger.set_account(account, stripe_customer=customer)
        ledger.charge(account, "tokens", 7, key="a")
    await send()
    ledger.charge("acme", "tokens", 10, key="lost")
    assert await findings() == []
    await send()
    meters.events.pop()
    assert await findings() == []
    clock.advance(minutes=11)

    (found,) = (await reconcile_stripe(async_ledger, client)).meters

    assert (found.kind, found.customer, found.accounts) == ("charge due", "cus_1", ["acme", "sibling"])
    assert (found.ledger, found.sent, found.stripe, found.due) == (17, 17, 7, 10)


async def test_a_stopped_sender_and_an_unusable_meter_are_named(ledger, meters, clock, findings):
    ledger.charge("acme", "tokens", 10, key="a")
    clock.advance(hours=2)
    assert [finding[:2] for finding in await findings()] == [("unsent", 10)]
    meters.formula = "last"
    assert [finding[0] for finding in await findings()] == ["unusable meter"]


async def test_pruning_keeps_unsent_usage(ledger, async_ledger, send, clock, sql):
    ledger.charge("acme", "tokens", 1, key="sent")
    await send()
    ledger.charge("acme", "tokens", 2, key="unsent")
    clock.advance(days=40)

    assert (await async_ledger.prune()).entries == 1
    await send()
    assert (await async_ledger.prune()).entries == 1
    assert sql("SELECT state::text, data -> 'value' AS value FROM quota.outbox") == [
        {"state": "failed", "value": 2}
    ]


async def test_a_lost_webhook_is_named_on_any_page_and_mended_only_on_request(
    ledger, async_ledger, client, stripe_stand_in
):
    stripe_stand_in.put(subscription())
    stripe_stand_in.put(
        subscription(price="price_of_another_product", id="sub_other", account=None, customer="cus_9")
    )
    for number in range(120):
        stripe_stand_in.put(subscription("canceled", id=f"sub_old{number}"))

    async def run(fix=False):
        report = await reconcile_stripe(async_ledger, client, fix=fix)
        assert report.subscriptions == 122
        return (
            report.ok,
            [(each.account, each.fixed) for each in report.plans],
            ledger.get_account("acme").plan,
        )

    assert await run() == (False, [("acme", False)], "free")
    assert await run(fix=True) == (True, [("acme", True)], "pro")
    stripe_stand_in.put(subscription(start=NOON + 30 * 86400))
    assert await run() == (True, [], "pro")
    stripe_stand_in.put(subscription("canceled"))
    assert await run() == (False, [("acme", False)], "pro")
    assert await run(fix=True) == (True, [("acme", True)], "free")
    assert {request.method for request in stripe_stand_in.requests} == {"GET"}


async def test_what_cannot_be_mended_stays_a_finding_with_its_reason(async_ledger, client, stripe_stand_in):
    stripe_stand_in.put(subscription(id="sub_gone"))
    await reconcile_stripe(async_ledger, client, fix=True)
    stripe_stand_in.subscriptions.clear()
    stripe_stand_in.put(subscription(account=None, customer="cus_stranger"))

    report = await reconcile_stripe(async_ledger, client, fix=True)

    assert not report.ok
    assert "none has the stripe_customer 'cus_stranger'" in report.plans[0].note
    assert (report.plans[1].subscription, report.plans[1].stripe) == ("sub_gone", "not found")


async def test_a_failure_at_stripe_is_not_taken_for_a_clean_result(async_ledger, client, stripe_stand_in):
    stripe_stand_in.before = lambda _: error(401, f"Invalid API Key provided: {API_KEY}")

    with pytest.raises(Unavailable, match=r"^Stripe answered 401\. The comparison was not finished\.$"):
        await reconcile_stripe(async_ledger, client)
