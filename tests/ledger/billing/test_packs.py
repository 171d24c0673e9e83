import asyncio
from datetime import timedelta

import pytest

from tests.support.ledgers import differences
from tests.support.webhooks import (
    DAY,
    NOON,
    checkout,
    deliver,
    standard_event,
    stripe_event,
    subscription,
    subscription_event,
)


def bought(pack="credits", **fields):
    return stripe_event("checkout.session.completed", checkout(pack, **fields))


def refunded(total, at=NOON, payment="pi_1"):
    charge = {"payment_intent": payment, "amount": 1000, "amount_refunded": total}
    return stripe_event("charge.refunded", charge, at)


def disputed(status, amount=1000, at=NOON):
    dispute = {"id": "dp_1", "payment_intent": "pi_1", "amount": amount, "status": status}
    return stripe_event("charge.dispute.closed", dispute, at)


def refund_failed(amount, at):
    refund = {"id": "re_1", "payment_intent": "pi_1", "amount": amount, "status": "failed"}
    return stripe_event("refund.failed", refund, at)


def credits(ledger, account="acme"):
    return sum(grant.remaining for grant in ledger.balance(account, "tokens").grants)


def days_left(ledger, clock):
    account = ledger.get_account("acme")
    return (account.plan_expires_at - clock.now) / timedelta(days=1) if account.plan == "pro" else 0


@pytest.mark.parametrize(("status", "granted"), [("paid", 500), ("no_payment_required", 500), ("unpaid", 0)])
async def test_only_a_paid_checkout_grants(shop, ledger, status, granted):
    await deliver(shop, bought(payment_status=status))

    assert credits(ledger) == granted


async def test_a_payment_grants_once_whatever_its_events_ids(shop, ledger, clock):
    await asyncio.gather(*(deliver(shop, bought()) for _ in range(6)))

    (grant,) = ledger.balance("acme", "tokens").grants
    assert (grant.amount, grant.expires_at) == (500, clock.now + timedelta(days=365))


async def test_a_payment_grants_once_after_its_event_was_pruned(shop, ledger, sql):
    await deliver(shop, event := bought())
    sql("DELETE FROM quota.webhook_events")

    await deliver(shop, event)

    assert credits(ledger) == 500


@pytest.mark.parametrize("first", ["purchase", "reversals"])
@pytest.mark.parametrize(
    ("reversals", "left"),
    [
        pytest.param([refunded(1000)], 0, id="a whole refund"),
        pytest.param([refunded(333)], 334, id="a third, rounded for the customer"),
        pytest.param([refunded(500), refunded(200)], 250, id="totals out of order in one second"),
        pytest.param([disputed("lost")], 0, id="a lost dispute"),
        pytest.param([disputed("lost", 1200)], 0, id="a dispute for more than the price"),
        pytest.param([disputed("won")], 500, id="a won dispute"),
        pytest.param([disputed("won", at=NOON + 1), disputed("lost")], 500, id="a dispute won late"),
        pytest.param([refunded(200), disputed("lost", 400)], 200, id="both"),
        pytest.param([refunded(600), refund_failed(400, NOON + 1)], 400, id="a refund that failed"),
        pytest.param([refund_failed(400, NOON), refunded(400, NOON + 1)], 300, id="and was made again"),
        pytest.param([refunded(1000, payment="pi_other")], 500, id="another payment's"),
    ],
)
async def test_money_that_goes_back_takes_credits_in_proportion(shop, ledger, reversals, left, first):
    await deliver(shop, *([bought(), *reversals] if first == "purchase" else [*reversals, bought()]))

    assert credits(ledger) == left


async def test_a_refund_takes_only_what_is_unspent(shop, ledger, database_url):
    await deliver(shop, bought())
    ledger.charge("acme", "tokens", 100 + 150, key="the allowance, then credits")

    await deliver(shop, refunded(500))
    assert credits(ledger) == 100
    await deliver(shop, refunded(1000, NOON + 1))
    assert (credits(ledger), differences(database_url)) == (0, [])


async def test_a_renewal_or_change_of_plan_leaves_bought_credits(shop, ledger, clock):
    await deliver(shop, subscription_event("created", subscription()), bought())
    grants = ledger.balance("acme", "tokens").grants
    clock.advance(days=31)
    renewed = NOON + 30 * DAY

    await deliver(
        shop,
        subscription_event("updated", subscription(start=renewed), renewed),
        subscription_event("updated", subscription(price="price_team", start=renewed), renewed + 1),
        subscription_event("deleted", subscription("canceled", start=renewed), renewed + 2),
    )

    assert ledger.balance("acme", "tokens").grants == grants != []


async def test_bought_time_stacks_and_then_lapses(shop, ledger, clock):
    await deliver(shop, bought("pro-month"))
    clock.advance(days=20)
    await deliver(shop, bought("pro-month", payment="pi_2"))
    assert days_left(ledger, clock) == 40

    clock.advance(days=50)
    assert days_left(ledger, clock) == 0
    await deliver(shop, bought("pro-month", payment="pi_3"))
    assert days_left(ledger, clock) == 30


@pytest.mark.parametrize(
    ("day", "total", "left"),
    [
        pytest.param(10, 1000, 30, id="the unspent 20 days"),
        pytest.param(10, 500, 35, id="half of the pack"),
        pytest.param(40, 1000, 20, id="nothing, once it has been spent"),
    ],
)
async def test_refunding_time_never_shortens_the_next_pack(shop, ledger, clock, day, total, left):
    await deliver(shop, bought("pro-month"), bought("pro-month", payment="pi_2"))
    clock.advance(days=day)

    await deliver(shop, refunded(total))

    assert days_left(ledger, clock) == left


async def test_time_that_was_refunded_first_never_starts(shop, sql):
    await deliver(shop, refunded(1000), bought("pro-month"))

    assert sql("SELECT * FROM quota.plan_changes") == []


async def test_a_plan_for_life_ends_only_with_a_whole_refund(shop, ledger):
    await deliver(shop, bought("pro-for-life"), refunded(500))
    account = ledger.get_account("acme")
    assert (account.plan, account.plan_expires_at) == ("pro", None)

    await deliver(shop, refunded(1000))
    assert ledger.get_account("acme").plan == "free"


async def test_a_standard_payments_id_is_its_accounts_own(shop, ledger):
    for account in ("acme", "b" * 255):
        await deliver(
            shop, standard_event("pack.purchased", account=account, pack="credits", payment="1" * 255)
        )

        assert credits(ledger, account) == 500
