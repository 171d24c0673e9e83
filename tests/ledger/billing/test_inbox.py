import asyncio
import subprocess
import sys
import time

import pytest

from quota_ledger import parse_policy
from quota_ledger.billing import inbox
from quota_ledger.billing.applying import apply
from quota_ledger.errors import InvalidRequest
from tests.support.billing import POLICY
from tests.support.services import in_process
from tests.support.webhooks import (
    checkout,
    deliver,
    from_standard,
    from_stripe,
    standard_event,
    stripe_event,
    subscription,
    subscription_event,
)

UPGRADES = [
    pytest.param(from_stripe, subscription_event("created", subscription()), id="stripe"),
    pytest.param(from_standard, standard_event("plan.changed", account="acme", plan="pro"), id="standard"),
]
SPOILERS = {
    "another secret": lambda sign, event: sign(event, secret="whsec_b3RoZXI="),
    "stale": lambda sign, event: sign(event, signed_at=int(time.time()) - 400),
    "changed": lambda sign, event: sign(event) | {"content": sign(event)["content"] + " "},
    "not text": lambda sign, event: sign(event) | {"content": b"\xff\xfe"},
    "unsigned": lambda sign, event: sign(event) | {"headers": {}},
    "junk": lambda sign, event: (
        sign(event) | {"headers": dict.fromkeys(sign(event)["headers"], b"t=1,v1=\xe9")}
    ),
}


@pytest.mark.parametrize(("sign", "event"), UPGRADES)
async def test_a_bad_signature_gets_400_and_stores_nothing(shop, sql, sign, event):
    for name, spoil in SPOILERS.items():
        response = await shop.post(**spoil(sign, event))

        assert (response.status_code, response.json()["code"]) == (400, "bad_signature"), name
    assert sql("SELECT * FROM quota.webhook_events") == sql("SELECT * FROM quota.accounts") == []


@pytest.mark.parametrize(
    ("spoiler", "cause"),
    [("unsigned", "is missing"), ("changed", "does not match"), ("stale", "matches, but its time")],
)
async def test_a_bad_signature_from_stripe_is_told_its_own_cause(shop, spoiler, cause):
    response = await shop.post(
        **SPOILERS[spoiler](from_stripe, subscription_event("created", subscription()))
    )

    assert response.json()["detail"].startswith(f"Stripe-Signature: {cause}")


@pytest.mark.parametrize("secret", [None, "", " \n"])
async def test_with_no_secret_the_route_is_off(database_url, secret):
    async with in_process(database_url, stripe_webhook_secret=secret, standard_webhook_secret=secret) as api:
        by_stripe = await api.post(**from_stripe({}, secret=secret or ""))
        by_standard = await api.post(**from_standard("{}"))

    assert (by_stripe.status_code, by_standard.status_code) == (404, 404)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"standard_webhook_secret": "whsec_"}, "STANDARD_WEBHOOK_SECRET"),
        ({"standard_webhook_secret": "abcde"}, "STANDARD_WEBHOOK_SECRET"),
        ({"standard_webhook_secret": "whpk_" + "A" * 44}, "STANDARD_WEBHOOK_SECRET: is half of a key pair"),
        ({"events_url": "http://127.0.0.1/events"}, "EVENTS_SECRET"),
        ({"events_url": "127.0.0.1/events", "events_secret": "whsec_b3RoZXI="}, "EVENTS_URL"),
    ],
)
async def test_a_setting_that_could_never_work_stops_the_start(database_url, settings, named):
    with pytest.raises(InvalidRequest, match=named):
        async with in_process(database_url, **settings):
            pass


@pytest.mark.parametrize(("secret", "warnings"), [("whsec_YQ==", 1), ("whsec_" + "A" * 32, 0)])
async def test_a_secret_that_could_be_guessed_is_warned_of(database_url, caplog, secret, warnings):
    async with in_process(database_url, standard_webhook_secret=secret):
        assert caplog.text.count("STANDARD_WEBHOOK_SECRET is under 24 bytes") == warnings
        assert secret not in caplog.text


async def test_a_type_that_we_do_not_use_gets_200(shop, sql):
    for event in (stripe_event("invoice.created", {}), standard_event("user.renamed")):
        assert await deliver(shop, event) == {"state": "ignored", "reason": None}
    assert sql("SELECT * FROM quota.webhook_events") == []


@pytest.mark.parametrize("sign", [from_stripe, from_standard])
async def test_a_signed_body_that_is_no_event_is_kept_and_reported(shop, sql, sign):
    bodies = ["", "{", "[]", '{"id": "\\u0000", "type": 7}', '{"type": "\\ud800"}', "[" * 100_000]

    for body in bodies:
        receipt = (await shop.post(**sign(body))).json()

        assert (receipt["state"], receipt["reason"][:9]) == ("failed", "Malformed")
    assert {row["body"].decode() for row in sql("SELECT body FROM quota.webhook_events")} == set(bodies)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({}, "data.plan: Field required"),
        ({"plan": "pro", "plan_expires_at": 0}, "data.plan_expires_at"),
        ({"plan": "pro", "expires": "2020-01-01T00:00:00Z"}, "data.expires: unknown field"),
        ({"plan": None, "plan_expires_at": "2030-01-01T00:00:00Z"}, "no plan to expire"),
    ],
)
async def test_a_malformed_plan_change_downgrades_nobody(shop, ledger, data, cause):
    before = ledger.set_account("acme", plan="team")

    receipt = await deliver(shop, standard_event("plan.changed", account="acme", **data))

    assert (receipt["state"], ledger.get_account("acme")) == ("failed", before)
    assert cause in receipt["reason"]


async def test_a_body_over_the_limit_is_refused(shop):
    assert (await shop.post(**from_stripe(" " * (2**20 + 1)))).status_code == 413


@pytest.mark.parametrize(("sign", "event"), UPGRADES)
async def test_an_event_is_done_only_with_its_write_and_is_applied_once(shop, sql, monkeypatch, sign, event):
    applied = []

    async def fail_the_first_write(transaction, facts):
        applied.append(await apply(transaction, facts))
        if len(applied) == 1:
            await transaction.rows("SELECT 1 / 0")
        return applied[-1]

    monkeypatch.setattr(inbox, "apply", fail_the_first_write)

    assert (await deliver(shop, event))["state"] == "waiting"
    assert sql("SELECT * FROM quota.accounts") == []

    receipts = await asyncio.gather(*(deliver(shop, event) for _ in range(10)))

    assert {receipt["state"] for receipt in receipts} == {"done"}
    assert len(applied) == 2
    assert sql("SELECT plan FROM quota.plan_changes") == [{"plan": "pro"}]


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (subscription_event("created", subscription(price="price_max")), "the price 'price_max'"),
        (standard_event("plan.changed", account="acme", plan="max"), "no plan 'max'"),
        (stripe_event("checkout.session.completed", checkout("max-month")), "no pack 'max-month'"),
    ],
)
async def test_an_event_waits_for_the_policy_that_knows_it(shop, ledger, sql, event, reason):
    receipt = await deliver(shop, event)
    assert receipt["state"] == "waiting"
    assert reason in receipt["reason"]
    sql("UPDATE quota.webhook_events SET due_at = now() + interval '1 hour'")
    assert await shop.service.payments.inbox.retry_due() == 0

    more = '[plans.max]\nstripe_prices = ["price_max"]\n[packs.max-month]\nplan = "max"\nlasts = "30d"'
    await shop.service.ledger.apply_policy(parse_policy(POLICY + more))
    await shop.service.payments.inbox.retry_due()

    assert ledger.get_account("acme").plan == "max"


@pytest.mark.parametrize(
    ("accounts", "reason"), [([], "none has"), (["acme", "b"], "'acme' and 'b' both have")]
)
async def test_an_event_waits_until_its_customer_has_one_account(shop, ledger, sql, accounts, reason):
    for account in accounts:
        ledger.set_account(account, stripe_customer="cus_1")
    receipt = await deliver(shop, subscription_event("created", subscription(account=None)))
    assert receipt["state"] == "waiting"
    assert reason in receipt["reason"]
    sql("UPDATE quota.webhook_events SET due_at = now() + interval '1 hour'")
    assert await shop.service.payments.inbox.retry_due() == 0

    ledger.set_account("acme", stripe_customer="cus_1")
    ledger.set_account("b", stripe_customer=None)
    await shop.service.payments.inbox.retry_due()

    assert sql("SELECT state, account, reason FROM quota.webhook_events") == [
        {"state": "done", "account": "acme", "reason": None}
    ]
    assert ledger.get_account("acme").plan == "pro"


async def test_a_checkout_releases_the_subscription_of_an_accounts_second_customer(shop, ledger):
    ledger.set_account("acme", stripe_customer="cus_old")
    await deliver(shop, subscription_event("created", subscription(account=None)))

    await deliver(shop, stripe_event("checkout.session.completed", checkout(subscription="sub_1")))

    account = ledger.get_account("acme")
    assert (account.plan, account.stripe_customer) == ("pro", "cus_1")


@pytest.mark.slow
def test_the_library_loads_none_of_the_services_clients():
    code = "import sys, quota_ledger; print({'stripe', 'standardwebhooks', 'httpx'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
