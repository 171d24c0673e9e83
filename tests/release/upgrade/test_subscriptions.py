"""Both releases take a subscription's events, and each reads what the other stored."""

import time

import pytest

from tests.support.services import in_process
from tests.support.webhooks import DAY, SECRETS, from_stripe, subscription, subscription_event

pytestmark = pytest.mark.slow


async def test_the_releases_may_take_turns_on_one_subscription(old, new, start_old_service, blank_url):
    start = int(time.time()) - 20 * DAY

    def sent(status, day, **fields):
        state = subscription(status, account=None, start=start, billing_cycle_anchor=start, **fields)
        return from_stripe(subscription_event("updated", state, start + day * DAY))

    def plan():
        account = new.get_account("acme")
        return account.plan, account.plan_expires_at and (account.plan_expires_at.timestamp() - start) / DAY

    old_api = start_old_service(**SECRETS).client
    old_api.put("/v1/accounts/acme", json={"stripe_customer": "cus_1"})
    old_api.post(**sent("active", 0))
    new.migrate()

    async with in_process(blank_url, **SECRETS) as api:
        receipts = [await api.post(**sent("past_due", 15))]
        assert plan() == ("pro", 22)
        receipts.append(old_api.post(**sent("active", 1)))  # late, so it works from what this release stored
        assert plan() == ("pro", 22)
        receipts.append(old_api.post(**sent("active", 16)))
        assert plan() == ("pro", None)
        receipts.append(await api.post(**sent("past_due", 18)))
        assert plan() == ("pro", 25)
        receipts.append(old_api.post(**sent("canceled", 19)))
        receipts.append(await api.post(**sent("active", 17)))

    assert plan() == ("free", None)
    assert {receipt.json()["state"] for receipt in receipts} == {"done"}
