"""Every order of a story's events, with a duplicate, ends in the same state."""

import random
from itertools import permutations

import pytest

from tests.support.webhooks import (
    DAY,
    NOON,
    checkout,
    deliver,
    retold,
    standard_event,
    stripe_event,
    subscription,
)
from tests.support.webhooks import subscription_event as event

START = NOON - 33 * DAY
RENEWAL = NOON - 3 * DAY


def sub(status="active", price="price_pro", **fields):
    return subscription(status, price, **{"start": START, "billing_cycle_anchor": START, **fields})


def refund(total, at):
    return stripe_event(
        "charge.refunded", {"payment_intent": "pi_1", "amount": 1000, "amount_refunded": total}, at
    )


CREATED = event("created", sub("incomplete"), START)
PAID = event("updated", sub(), START + 1)
FAILED = event("updated", sub("past_due", start=RENEWAL), RENEWAL + 3600)
GRACE_ENDS = FAILED["created"] + 7 * DAY
DELETED = event("deleted", sub("canceled"), START + DAY)
BOUGHT = stripe_event("checkout.session.completed", checkout("credits"))


def state(plan, ends=None, anchor=START, credits=0):
    return {"plan": plan, "ends": ends, "anchor": anchor, "credits": credits}


STRIPE = {
    "subscribe": ([CREATED, PAID], state("pro")),
    "subscribe within a second": ([CREATED, event("updated", sub(), START)], state("pro")),
    "subscribe by a checkout that names the account": (
        [
            event("created", sub("incomplete", account=None), START),
            event("updated", sub(account=None), START),
            stripe_event("checkout.session.completed", checkout(subscription="sub_1"), START),
        ],
        state("pro"),
    ),
    "upgrade": ([CREATED, PAID, event("updated", sub(price="price_team"), START + 9)], state("team")),
    "downgrade": (
        [event("created", sub(price="price_team"), START), event("updated", sub(), START + 9)],
        state("pro"),
    ),
    "fail to pay": (
        [PAID, event("updated", sub(start=RENEWAL), RENEWAL), FAILED],
        state("pro", ends=GRACE_ENDS),
    ),
    "never pay": ([PAID, FAILED, event("updated", sub("unpaid", start=RENEWAL), NOON)], state("free")),
    "recover": ([PAID, FAILED, event("updated", sub(start=RENEWAL), NOON)], state("pro")),
    "cancel": ([CREATED, PAID, DELETED], state("free")),
    "cancel within a second": (
        [CREATED, event("updated", sub(), START), event("deleted", sub("canceled"), START)],
        state("free"),
    ),
    "cancel at the period's end": (
        [PAID, event("updated", sub(start=RENEWAL, cancel_at_period_end=True), NOON)],
        state("pro", ends=RENEWAL + 30 * DAY),
    ),
    "resubscribe": (
        [
            PAID,
            DELETED,
            event("created", sub(id="sub_2", start=RENEWAL, billing_cycle_anchor=RENEWAL), RENEWAL),
        ],
        state("pro", anchor=RENEWAL),
    ),
    "buy": (
        [
            stripe_event("checkout.session.completed", checkout("credits", payment_status="unpaid")),
            stripe_event("checkout.session.async_payment_succeeded", checkout("credits"), NOON + 1),
        ],
        state("free", anchor=NOON, credits=500),
    ),
    "refund": (
        [BOUGHT, refund(200, NOON + 1), refund(600, NOON + 2)],
        state("free", anchor=NOON, credits=200),
    ),
}
OTHER_BILLERS = {
    "change plans": (
        [
            standard_event(
                "plan.changed", START, account="acme", plan="team", plan_expires_at="2027-01-01T00:00:00Z"
            ),
            standard_event(
                "plan.changed", START + 1, account="acme", plan=None, billing_anchor="2026-05-13T12:00:00Z"
            ),
            standard_event("plan.changed", START + 2, account="acme", plan="pro"),
        ],
        state("pro"),
    ),
    "buy twice and refund once": (
        [
            standard_event("pack.purchased", account="acme", pack="credits", payment="pi_1"),
            standard_event("pack.purchased", account="acme", pack="credits", payment="pi_2"),
            standard_event("pack.refunded", account="acme", pack="credits", payment="pi_1"),
        ],
        state("free", anchor=NOON, credits=500),
    ),
}


async def state_of(ledger, account):
    found, balance = await ledger.get_account(account), await ledger.balance(account, "tokens")
    ends = found.plan_expires_at and found.plan_expires_at.timestamp()
    credits = sum(grant.remaining for grant in balance.grants)
    return state(found.plan, ends, found.billing_anchor.timestamp(), credits)


async def check_every_order(api, events, expected, stand_in=None):
    dice = random.Random(4)
    for number, order in enumerate(permutations(range(len(events)))):
        story = retold(events, number)
        for each in story if stand_in else ():
            if each["type"].startswith("customer.subscription."):
                stand_in.put(each["data"]["object"])
        # One change can come as two events, so the second duplicate has an id of its own.
        repeats = [dice.choice(story), {**dice.choice(story), "id": f"again_{number}"}]

        await deliver(api, *(story[index] for index in order), *repeats)

        assert await state_of(api.service.ledger, f"acme{number}") == expected, order
    assert not await api.service.database.rows("SELECT * FROM quota.webhook_events WHERE state <> 'done'")


@pytest.mark.parametrize("story", STRIPE)
async def test_stripe_events_agree_in_every_order_without_an_api_key(shop, story):
    await check_every_order(shop, *STRIPE[story])


@pytest.mark.slow
@pytest.mark.parametrize("story", STRIPE)
async def test_stripe_events_agree_in_every_order_with_an_api_key(fetching_shop, stripe_stand_in, story):
    await check_every_order(fetching_shop, *STRIPE[story], stripe_stand_in)


@pytest.mark.parametrize("story", OTHER_BILLERS)
async def test_standard_events_agree_in_every_order(shop, story):
    await check_every_order(shop, *OTHER_BILLERS[story])


@pytest.mark.parametrize(("first", "second"), [("pro", "team"), ("team", "pro")])
async def test_changes_within_one_second_are_ordered_by_what_each_replaced(shop, first, second):
    before, after = sub(price=f"price_{first}"), sub(price=f"price_{second}")
    events = [
        event("updated", before, START, previous={"status": "trialing"}),
        event("updated", after, START, previous={"items": before["items"]}),
    ]
    await check_every_order(shop, events, state(second))


async def test_a_second_unpaid_period_does_not_start_the_grace_again(shop):
    events = [event("updated", sub("past_due"), START + 3600), FAILED]
    await check_every_order(shop, events, state("free"))


async def test_a_period_that_was_paid_late_does_not_shorten_the_next_grace(shop):
    events = [event("updated", sub("past_due"), START), PAID, FAILED]
    await check_every_order(shop, events, state("pro", ends=GRACE_ENDS))
