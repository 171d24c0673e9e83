"""The steps in a subscription's life that only Stripe has. Basic gives 100 a month, and Pro 1,000."""

from functools import partial

import pytest

from tests.support.stories import POLICY, Invoice, Is, On, StripeTeller, anew, play, seconds
from tests.support.webhooks import DAY, NOON, deliver, item, subscription, subscription_event

paused = partial(Is, "active", stripe={"pause_collection": {"behavior": "void", "resumes_at": None}})


def invoiced(status, id, items="pro", **fields):
    return Is(status, items, stripe={"latest_invoice": id}, **fields)


STORIES = {
    "the first payment needs a second try": [
        On("01-01", Is("incomplete"), plan="free", available=6),
        On("01-01", Is("active"), plan="pro", available=1000),
    ],
    "the first payment is never made": [
        On("01-01", Is("incomplete"), Is("incomplete_expired"), plan="free", available=6, customer=None),
    ],
    "a first payment by bank debit bounces": [
        On("01-01", Is("active")),
        On("01-05", Invoice("void", "subscription_create"), Is("active"), plan="pro", ends="01-12"),
        On("02-01", Is("active", since="02-01"), plan="free"),
        On("02-04", Invoice("paid", "subscription_cycle", "in_2"), plan="pro", ends=None, available=1000),
    ],
    "the bounce is heard of first, and an upgrade follows it": [
        On(
            "01-05", Is("active", "basic"), Invoice("void", "subscription_create"), plan="basic", ends="01-12"
        ),
        On("01-06", Is("active"), plan="basic", ends="01-12"),
    ],
    "a pending update expires, which voids its invoice": [
        On("01-01", Is("active", "basic")),
        On(
            "01-10",
            Is("active", "basic", stripe={"pending_update": {"subscription_items": [item("pro")]}}),
            Invoice("void", "subscription_update"),
            plan="basic",
            ends=None,
        ),
    ],
    "collection is paused, and resumes": [
        On("01-01", Is("active"), spend=100),
        On("01-10", paused(), plan="pro", available=900, ends="02-01"),
        On("02-01", paused(since="02-01"), Invoice("void", "subscription_cycle"), plan="free", available=10),
        On("03-01", paused(since="03-01"), plan="free"),
        On("04-01", Is("active", since="04-01"), plan="pro", available=1000, ends=None),
        On("04-15", paused(since="04-01"), ends="05-01"),
    ],
    "an upgrade waits for paused collection to resume": [
        On("01-01", Is("active", "basic")),
        On("01-10", paused("basic")),
        On("01-12", paused("pro"), plan="basic", available=100, ends="02-01"),
        On("01-20", Is("active"), plan="pro", ends=None),
    ],
    "an upgrade comes with the pause": [
        On("01-01", Is("active", "basic")),
        On("01-10", paused("pro"), plan="basic", ends="02-01"),
        On("02-01", plan="free"),
    ],
    "seats go up and down while collection is paused": [
        On("01-01", Is("active", {"team": 2})),
        On("01-10", paused({"team": 2})),
        On("01-12", paused({"team": 9}), addons={"seat": 2}),
        On("01-14", paused({"team": 1}), addons={"seat": 1}),
        On("01-16", paused("basic"), plan="basic", addons={}),
    ],
    "a new billing day starts no month while collection is paused": [
        On("01-01", Is("active"), spend=1000),
        On("01-10", paused(since="01-10", billed_from="01-10", began="01-01"), available=0, ends="02-01"),
        On("01-12", paused(since="01-12", billed_from="01-12", began="01-01"), available=0, ends="02-01"),
    ],
    "a pause does not make a declined upgrade good": [
        On("01-01", Is("active", "basic")),
        On("01-05", Is("past_due"), plan="basic"),
        On("01-06", paused(), plan="basic", ends="02-01"),
    ],
    "the retries run out, and the invoice is paid at last": [
        On("01-01", Is("active")),
        On("02-01", Is("past_due", since="02-01"), spend=300),
        On("02-04", Is("unpaid", since="02-01"), plan="free"),
        On("02-20", Is("active", since="02-01"), plan="pro", available=700),
    ],
    "the retries of a declined upgrade run out in the month that was paid": [
        On("01-01", Is("active", "basic")),
        On("01-02", Is("past_due")),
        On("01-16", Is("unpaid"), plan="basic", ends="02-01"),
        On(
            "01-17",
            Is("canceled", stripe={"cancellation_details": {"reason": "payment_failed"}}),
            plan="basic",
        ),
        On("02-01", plan="free"),
    ],
    "a declined upgrade is cancelled outright": [
        On("01-01", Is("active", "basic"), Is("past_due"), Is("canceled"), plan="free"),
    ],
    "an invoice with terms falls due, after an upgrade that was not yet billed": [
        On("01-01", invoiced("active", "in_1", "basic")),
        On("01-05", invoiced("active", "in_1"), plan="pro"),
        On("01-15", invoiced("past_due", "in_1"), plan="basic", ends="01-22"),
    ],
    "an upgrade that was paid for stands when another invoice fails": [
        On("01-01", invoiced("active", "in_1", "basic")),
        On("01-05", invoiced("active", "in_2"), Invoice("paid", "subscription_update", "in_2")),
        On("01-15", invoiced("past_due", "in_3"), plan="pro", ends="01-22"),
    ],
    "a trial ends with no card, and one is added": [
        On("01-01", Is("trialing", until="01-15"), spend=1000),
        On("01-15", Is("paused", until="01-15", billed_from="01-15"), plan="free"),
        On("01-20", anew("01-20"), available=1000, resets="02-20"),
    ],
    "a free stretch is added to a paid month": [
        On("01-01", Is("active"), spend=1000),
        On("01-10", Is("trialing", since="01-10", until="02-15"), available=0, resets="02-15"),
    ],
    "a fixed billing day": [
        On(
            "01-20",
            Is("active", since="01-20", until="02-01", billed_from="02-01"),
            available=1000,
            spend=1000,
        ),
        On(
            "02-01",
            Is("active", since="02-01", billed_from="02-01", began="01-20"),
            available=1000,
            resets="03-01",
        ),
    ],
    "a trial, then a paid part of a month up to a fixed day": [
        On(
            "01-01",
            Is("trialing", until="01-15", stripe={"billing_cycle_anchor": seconds("02-01")}),
            spend=1000,
        ),
        On(
            "01-15",
            Is("active", since="01-15", until="02-01", billed_from="02-01", began="01-01"),
            available=1000,
            resets="02-01",
        ),
    ],
    "a backdated subscription renews on time": [
        On("01-01", Is("active", since="2025-12-10", billed_from="2025-12-10"), resets="01-10", spend=900),
        On("01-10", available=1000),
    ],
    "a schedule's phases": [
        On("01-01", Is("active", "basic", stripe={"schedule": "sub_sched_1"}), spend=100),
        On("02-01", Is("active", {"team": 2}, since="02-01", cancel_at="03-01"), available=50_000),
        On("03-01", plan="free", addons={}),
    ],
}


@pytest.mark.parametrize("story", STORIES)
async def test_without_an_api_key(shop, clock, use_policy, story):
    use_policy(POLICY)
    await play(shop, clock, STORIES[story], StripeTeller)


@pytest.mark.slow
@pytest.mark.parametrize("story", STORIES)
async def test_with_an_api_key(fetching_shop, stripe_stand_in, clock, use_policy, story):
    use_policy(POLICY)
    await play(fetching_shop, clock, STORIES[story], partial(StripeTeller, stand_in=stripe_stand_in))


async def test_a_pause_can_be_free_service(shop, clock, use_policy):
    use_policy(POLICY + '[billing]\npaused = "keep"')
    story = [
        On("01-10", paused(), ends=None),
        On("02-01", paused(since="02-01"), Invoice("void", "subscription_cycle"), ends=None, available=1000),
    ]
    await play(shop, clock, story, StripeTeller)


async def test_a_declined_upgrade_is_known_by_what_its_event_replaced(shop, ledger):
    previous = {"status": "active", "items": subscription()["items"]}

    await deliver(shop, subscription_event("updated", subscription("past_due", "price_team"), NOON, previous))

    account = ledger.get_account("acme")
    assert (account.plan, account.plan_expires_at.timestamp()) == ("pro", NOON + 30 * DAY)


async def test_the_grace_runs_from_the_event_however_late_the_fetch(
    fetching_shop, stripe_stand_in, ledger, clock
):
    stripe_stand_in.put(subscription("past_due"))
    clock.advance(days=5)

    await deliver(fetching_shop, subscription_event("updated", subscription("past_due"), NOON + 2 * DAY))

    assert ledger.get_account("acme").plan_expires_at.timestamp() == NOON + 9 * DAY


async def test_a_price_that_left_the_policy_keeps_its_seats_and_their_number_can_change(
    shop, clock, use_policy
):
    use_policy(POLICY)
    teller = StripeTeller("acme")
    await deliver(shop, teller.tell(Is("active", {"team": 5}), NOON))
    use_policy(POLICY.replace('stripe_prices = ["team"]', ""))

    await deliver(shop, teller.tell(Is("active", {"team": 3, "boost": 1}), NOON + 1))

    account = await shop.service.ledger.get_account("acme")
    assert (account.plan, account.total_addons) == ("team", {"seat": 3, "boost": 1})


async def test_items_that_an_event_leaves_out_are_fetched_or_reported(
    shop, fetching_shop, stripe_stand_in, use_policy, ledger
):
    use_policy(POLICY)
    items = [item(price, id=price, subscription="sub_1", quantity=2) for price in ("team", "boost")]
    cut_short = subscription(items={"data": items[:1], "has_more": True})
    stripe_stand_in.put(cut_short, *items)

    assert (
        "leaves out some of the items"
        in (await deliver(shop, subscription_event("created", cut_short)))["reason"]
    )
    await deliver(fetching_shop, subscription_event("created", cut_short))

    assert ledger.get_account("acme").total_addons == {"seat": 2, "boost": 2}
