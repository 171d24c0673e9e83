"""Stories in no biller's words, a teller for each biller, and playing one out in every order."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count, permutations
from math import factorial
from uuid import uuid4

from quota_ledger.billing.months import months_later
from tests.support import webhooks as sent

POLICY = """
default_plan = "free"
[resources.credits]
[plans.free]
budgets.credits = { allowance = 10, per = "billing_month" }
[plans.basic]
stripe_prices = ["basic"]
paddle_prices = ["basic"]
budgets.credits = { allowance = 100, per = "billing_month" }
[plans.pro]
stripe_prices = ["pro"]
paddle_prices = ["pro"]
budgets.credits = { allowance = 1_000, per = "billing_month" }
[plans.team]
stripe_prices = ["team"]
paddle_prices = ["team"]
budgets.credits = { allowance = 10_000, per = "billing_month" }
[addons.seat]
stripe_prices = ["team"]
paddle_prices = ["team"]
adds = { credits = 20_000 }
[addons.boost]
stripe_prices = ["boost"]
paddle_prices = ["boost"]
adds = { credits = 5 }
[packs.credits]
resource = "credits"
amount = 500
paddle_prices = ["credits"]
[packs.pro-month]
plan = "pro"
lasts = "30d"
paddle_prices = ["pro-month"]
"""
PRICE = 1000


def day(text):
    """Midnight on a month and day of 2026, or on a whole date."""
    return datetime.fromisoformat(text if len(text) > 5 else f"2026-{text}").replace(tzinfo=UTC)


def seconds(text):
    return int(day(text).timestamp())


@dataclass
class Is:
    """A subscription as it now stands. Its period is a month unless `until` says otherwise."""

    status: str
    items: str | dict = "pro"
    since: str = "01-01"
    until: str | None = None
    billed_from: str = "01-01"
    began: str | None = None
    cancel_at: str | None = None
    id: str = "first"
    stripe: dict = field(default_factory=dict)
    """More fields, for stories that only Stripe can tell."""

    @property
    def quantities(self):
        return {self.items: 1} if isinstance(self.items, str) else self.items

    @property
    def period(self):
        end = day(self.until) if self.until else months_later(day(self.since), 1)
        return seconds(self.since), int(end.timestamp())

    @property
    def started(self):
        return min(seconds(self.began or self.billed_from), seconds(self.since))


def anew(date, status="active", **fields):
    """The subscription that began on 1 January, now billed from `date`."""
    return Is(status, since=date, billed_from=date, began="01-01", **fields)


@dataclass
class Invoice:
    """Stripe's alone."""

    status: str
    reason: str
    id: str = "in_1"


@dataclass
class Paid:
    pack: str = "credits"
    payment: int = 1


@dataclass
class Refunded:
    amount: int = PRICE
    payment: int = 1


@dataclass
class ChargedBack:
    won: bool = False
    payment: int = 1


class On:
    """A day's news, then what the account must have, then what it spends."""

    def __init__(self, date, *news, spend=0, **expected):
        self.date, self.news, self.spend, self.expected = date, news, spend, expected


_TOLD_BY = {
    Is: "subscription",
    Invoice: "invoice",
    Paid: "paid",
    Refunded: "refunded",
    ChargedBack: "charged_back",
}


class Teller:
    """Puts one account's news into a biller's events, and keeps the biller's API in step."""

    def __init__(self, account, stand_in=None):
        self.account, self.stand_in = account, stand_in
        self.packs, self.refunds, self.earlier = {}, Counter(), {}

    def tell(self, news, at):
        if isinstance(news, Paid):
            self.packs[news.payment] = news.pack
        if isinstance(news, Refunded):
            self.refunds[news.payment] += news.amount
        return getattr(self, _TOLD_BY[type(news)])(news, at)

    def named(self, id):
        return f"{self.account}_{id}"


class StripeTeller(Teller):
    def subscription(self, news, at):
        start, end = news.period
        items = [
            sent.item(price, start, current_period_end=end, quantity=quantity)
            for price, quantity in news.quantities.items()
        ]
        subscription = sent.subscription(
            news.status,
            id=self.named(news.id),
            account=self.account,
            customer=self.named("customer"),
            items={"data": items},
            start_date=news.started,
            billing_cycle_anchor=end if news.status == "trialing" else seconds(news.billed_from),
            cancel_at=news.cancel_at and seconds(news.cancel_at),
            ended_at=at if news.status == "canceled" else None,
        )
        return sent.subscription_event("updated", self._put(subscription | news.stripe), at)

    def invoice(self, news, at):
        invoice = sent.invoice(news.status, news.reason, id=news.id, subscription=self.named("first"))
        return sent.stripe_event("invoice.paid" if news.status == "paid" else "invoice.voided", invoice, at)

    def paid(self, news, at):
        payment = self.named(news.payment)
        checkout = sent.checkout(news.pack, account=self.account, payment=payment, customer=None)
        return sent.stripe_event("checkout.session.completed", checkout, at)

    def refunded(self, news, at):
        totals = {"amount": PRICE, "amount_refunded": self.refunds[news.payment]}
        return sent.stripe_event(
            "charge.refunded", {"payment_intent": self.named(news.payment), **totals}, at
        )

    def charged_back(self, news, at):
        payment = self.named(news.payment)
        dispute = sent.movement("dispute", "won" if news.won else "lost", id=f"dp_{payment}", payment=payment)
        return sent.stripe_event("charge.dispute.closed", dispute, at)

    def _put(self, object):
        if self.stand_in:
            self.stand_in.put(object)
        return object


class PaddleTeller(Teller):
    def subscription(self, news, at):
        start, end = news.period
        if news.status != "trialing":
            self.earlier.setdefault(news.id, sent.iso(seconds(news.billed_from)))
        subscription = sent.paddle_subscription(
            news.status,
            news.quantities,
            id=self.named(news.id),
            account=self.account,
            start=start,
            end=end,
            started_at=sent.iso(news.started),
            first_billed_at=self.earlier.get(news.id),
            billing_cycle={"interval": "year" if end - start > 360 * sent.DAY else "month", "frequency": 1},
            scheduled_change=news.cancel_at
            and {"action": "cancel", "effective_at": day(news.cancel_at).isoformat()},
            canceled_at=sent.iso(at) if news.status == "canceled" else None,
        )
        return sent.paddle_event("subscription.updated", subscription, at)

    def paid(self, news, at):
        transaction = sent.paddle_transaction(
            {news.pack: 1}, id=self.named(news.payment), account=self.account
        )
        return sent.paddle_event("transaction.completed", transaction, at)

    def refunded(self, news, at):
        return self._adjusted("refund", news, news.amount, at)

    def charged_back(self, news, at):
        return self._adjusted("chargeback_reverse" if news.won else "chargeback", news, PRICE, at)

    def _adjusted(self, action, news, amount, at):
        ids = {"id": uuid4().hex, "transaction": self.named(news.payment)}
        adjustment = sent.paddle_adjustment(action, {self.packs[news.payment]: amount}, **ids)
        return sent.paddle_event("adjustment.updated", adjustment, at)


class MercadoPagoTeller(Teller):
    _ids = count(1_000_000)

    def paid(self, news, at):
        self.earlier[news.payment] = next(self._ids)
        return self._now(news, "approved")

    def refunded(self, news, at):
        return self._now(news, "refunded" if self.refunds[news.payment] == PRICE else "approved")

    def charged_back(self, news, at):
        return self._now(news, "charged_back", status_detail="reimbursed" if news.won else "settled")

    def _now(self, news, status, **fields):
        id, refunded = self.earlier[news.payment], self.refunds[news.payment] / 100
        pack = self.packs[news.payment]
        self.stand_in.pay(
            id, pack, status, account=self.account, transaction_amount_refunded=refunded, **fields
        )
        return sent.mercado_pago_notification(id)


class StandardTeller(Teller):
    def paid(self, news, at):
        return self._event("pack.purchased", news, at)

    def refunded(self, news, at):
        assert news.amount == PRICE
        return self._event("pack.refunded", news, at)

    def _event(self, type, news, at):
        data = {"account": self.account, "pack": self.packs[news.payment], "payment": str(news.payment)}
        return sent.standard_event(type, at, **data)


def under_a_new_id(event):
    """One change can come as two events."""
    return event | {key: uuid4().hex for key in ("id", "event_id", "request") if key in event}


async def _state(ledger, account):
    found, balance = await ledger.get_account(account), await ledger.balance(account, "credits")
    return {
        "plan": found.plan,
        "ends": found.plan_expires_at and f"{found.plan_expires_at:%m-%d}",
        "addons": found.total_addons,
        "available": balance.available,
        "resets": f"{balance.allowance.resets_at:%m-%d}",
        "customer": found.stripe_customer,
    }


async def play(api, clock, story, new_teller):
    """Each order of a day's events goes to an account of its own, and then an earlier event comes again."""
    ledger = api.service.ledger
    clock.set("2025-12-20T00:00:00Z")
    tellers = [new_teller(f"acme{n}") for n in range(factorial(max(len(scene.news) for scene in story)))]
    told = {teller: [] for teller in tellers}
    for teller in tellers:
        await ledger.charge(teller.account, "credits", 4, key="on the free plan")

    for scene in story:
        at = seconds(scene.date)
        clock.set(datetime.fromtimestamp(at + 60, UTC))
        for number, teller in enumerate(tellers):
            events = [teller.tell(news, at + delay) for delay, news in enumerate(scene.news)]
            orders = list(permutations(events))
            order = orders[number % len(orders)]
            told[teller] += events
            if events:
                await sent.deliver(api, *order, under_a_new_id(told[teller][number % len(told[teller])]))
            state = await _state(ledger, teller.account)
            assert {name: state[name] for name in scene.expected} == scene.expected, (scene.date, order)
            if scene.spend:
                await ledger.charge(teller.account, "credits", scene.spend, key=uuid4().hex)

    assert not await api.service.database.rows("SELECT * FROM quota.webhook_events WHERE state <> 'done'")
    assert (await ledger.audit()).differences == []
