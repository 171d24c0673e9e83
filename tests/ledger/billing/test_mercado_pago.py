import asyncio
import json
import threading

import pytest

from quota_ledger.billing.biller import Delivery
from quota_ledger.billing.mercado_pago import api
from quota_ledger.billing.mercado_pago.provider import MercadoPago
from quota_ledger.errors import InvalidRequest
from tests.support.services import in_process
from tests.support.stripe_stand_in import HangUp, error
from tests.support.webhooks import deliver, from_mercado_pago
from tests.support.webhooks import mercado_pago_notification as notification


def credits(ledger, account="acme"):
    return sum(grant.remaining for grant in ledger.balance(account, "tokens").grants)


def test_the_signature_covers_the_id_the_request_and_the_time():
    signature = "ts=1700000000, v1=650c08033fe44eb0ffea536da247ed43fd4e0afddbeadc7bfd6c19983dfa648c"
    delivery = Delivery(b"", {"x-signature": signature, "x-request-id": "r1"}, {"data.id": "123"})

    assert MercadoPago("example", None).verify(delivery) is None


async def test_a_bad_signature_gets_400_and_fetches_nothing(pix_shop, mercado_pago, sql):
    good = from_mercado_pago(notification(1))
    spoiled = [
        from_mercado_pago(notification(1), secret="another"),
        good | {"params": {"data.id": "2", "type": "payment"}},
        good | {"params": {}},
        good | {"headers": {}},
        good | {"headers": {"x-signature": b"ts=\xe9,v1=\xe9"}},
    ]

    assert {(await pix_shop.post(**each)).status_code for each in spoiled} == {400}
    assert (sql("SELECT * FROM quota.webhook_events"), mercado_pago.requests) == ([], [])


async def test_an_id_may_be_signed_in_lower_case(pix_shop, mercado_pago, ledger):
    mercado_pago.pay("AB1")

    await pix_shop.post(**from_mercado_pago(notification("ab1")) | {"params": {"data.id": "AB1"}})

    assert credits(ledger) == 500


@pytest.mark.parametrize(
    "body", [json.dumps({"type": "payment", "id": "2", "data": {"id": "2"}}), "not JSON"]
)
async def test_nothing_in_the_unsigned_body_is_trusted(pix_shop, mercado_pago, ledger, body):
    mercado_pago.pay(1)
    mercado_pago.pay(2, account="other")

    await pix_shop.post(**from_mercado_pago(notification(1)) | {"content": body})

    assert (credits(ledger), credits(ledger, "other")) == (500, 0)


async def test_a_pix_gives_nothing_until_it_is_paid_even_if_the_same_notification_says_so(
    pix_shop, mercado_pago, ledger
):
    same = notification(1)
    mercado_pago.pay(1, status="pending")
    assert ((await deliver(pix_shop, same))["state"], credits(ledger)) == ("done", 0)

    mercado_pago.pay(1)
    await asyncio.gather(*(deliver(pix_shop, same) for _ in range(4)))

    assert credits(ledger) == 500


@pytest.mark.parametrize(
    ("status", "fields", "left"),
    [
        *[(status, {}, 0) for status in ("in_process", "authorized", "rejected", "cancelled", "refunded")],
        ("approved", {"transaction_amount": 100.5, "transaction_amount_refunded": 20.1}, 400),
        ("approved", {"metadata": None}, 0),
        ("in_mediation", {}, 500),
        ("charged_back", {"status_detail": "in_process"}, 500),
        ("charged_back", {"status_detail": "settled"}, 0),
    ],
)
async def test_each_status_gives_what_is_still_paid_for(pix_shop, mercado_pago, ledger, status, fields, left):
    mercado_pago.pay(1, status=status, **fields)

    assert ((await deliver(pix_shop, notification(1)))["state"], credits(ledger)) == ("done", left)


@pytest.mark.parametrize("chargeback", [{"payments": [1]}, {"payment_id": 1}])
async def test_a_chargeback_leads_to_its_payment(pix_shop, mercado_pago, ledger, sql, chargeback):
    mercado_pago.pay(1)
    await deliver(pix_shop, notification(1))
    mercado_pago.pay(1, status="charged_back", status_detail="settled")
    mercado_pago.objects["chargebacks"]["CB-1"] = chargeback

    await deliver(pix_shop, notification("CB-1", "topic_chargebacks_wh"))

    assert (credits(ledger), len(sql("SELECT * FROM quota.outbox WHERE type = 'dispute.lost'"))) == (0, 1)


@pytest.mark.parametrize(
    ("fields", "sent", "state", "reason"),
    [
        ({"account": None}, notification(1), "failed", "needs both quota_account and quota_pack"),
        ({"status": "teleported"}, notification(1), "failed", "'teleported'"),
        ({"live_mode": False}, notification(1), "failed", "in test mode, and the access token in live mode"),
        ({"transaction_amount": "ten"}, notification(1), "failed", "transaction_amount"),
        ({"pack": "gold"}, notification(1), "waiting", "no pack 'gold'"),
        ({}, notification(2), "waiting", "it answered 404"),
        ({}, notification(".."), "failed", "must be letters and digits"),
        ({}, notification(1, "subscription_preapproval"), "failed", "Only one-off payments"),
        ({}, notification(1, "topic_merchant_order_wh"), "ignored", ""),
    ],
)
async def test_what_cannot_be_applied_is_reported(pix_shop, mercado_pago, sql, fields, sent, state, reason):
    mercado_pago.pay(1, **fields)

    receipt = await deliver(pix_shop, sent)

    assert (receipt["state"], reason in (receipt["reason"] or "")) == (state, True)
    buyers = sql("SELECT account FROM quota.webhook_events WHERE account IS NOT NULL")
    assert buyers == ([{"account": "acme"}] if "pack" in fields else [])
    assert sql("SELECT * FROM quota.accounts") == []


@pytest.mark.parametrize("fault", [401, 429, 500, "hangs up", "hangs"])
async def test_a_payment_waits_while_the_api_fails(pix_shop, mercado_pago, ledger, sql, monkeypatch, fault):
    is_over = threading.Event()

    def fail(request):
        if isinstance(fault, int):
            return error(fault, request.headers["authorization"])
        is_over.wait(30 if fault == "hangs" else 0)
        raise HangUp

    mercado_pago.pay(1)
    mercado_pago.before = fail
    with monkeypatch.context() as patch:
        patch.setattr(api, "TIMEOUT_SECONDS", 0.2 if fault == "hangs" else 30)
        receipt = await deliver(pix_shop, notification(1))
    is_over.set()
    assert (receipt["state"], mercado_pago.key in receipt["reason"]) == ("waiting", False)

    mercado_pago.before = lambda request: None
    sql("UPDATE quota.webhook_events SET due_at = now()")
    await pix_shop.service.payments.inbox.retry_due()
    assert credits(ledger) == 500


async def test_a_slow_fetch_cannot_undo_a_refund(pix_shop, mercado_pago, ledger):
    has_read, may_answer = threading.Event(), threading.Event()

    def hold_up_the_first(request):
        if not has_read.is_set():
            has_read.set()
            may_answer.wait(30)

    mercado_pago.after = hold_up_the_first
    mercado_pago.pay(1)
    slow = asyncio.create_task(deliver(pix_shop, notification(1)))
    await asyncio.to_thread(has_read.wait, 30)
    mercado_pago.pay(1, status="refunded")
    await deliver(pix_shop, notification(1))
    may_answer.set()

    assert ((await slow)["state"], credits(ledger)) == ("done", 0)


@pytest.mark.parametrize(
    ("setting", "value"), [("access_token", None), ("access_token", "Bearer x"), ("api_base", "127.0.0.1")]
)
async def test_a_setting_that_could_never_work_stops_the_start(database_url, mercado_pago, setting, value):
    with pytest.raises(InvalidRequest, match=f"MERCADO_PAGO_{setting.upper()}"):
        async with in_process(database_url, **mercado_pago.settings | {f"mercado_pago_{setting}": value}):
            pass
