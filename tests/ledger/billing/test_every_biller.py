"""The stories that every biller must tell alike. Free gives 10 a month, Basic 100 and Pro 1,000."""

import json
from datetime import UTC, datetime
from functools import partial
from itertools import permutations

import pytest

from quota_ledger import parse_policy
from quota_ledger.billing.billers import BILLERS
from quota_ledger.billing.paddle.provider import Paddle
from quota_ledger.billing.stripe.provider import Stripe
from quota_ledger.billing.subscriptions.history import History
from quota_ledger.billing.subscriptions.known import Known, claims_of
from quota_ledger.billing.subscriptions.recording import updated
from tests.support.services import in_process
from tests.support.stories import (
    POLICY,
    ChargedBack,
    Is,
    MercadoPagoTeller,
    On,
    PaddleTeller,
    Paid,
    Refunded,
    StandardTeller,
    StripeTeller,
    anew,
    play,
    seconds,
)
from tests.support.webhooks import SECRETS

second = partial(Is, id="second", since="01-10", billed_from="01-10")
FIVE_PAST = "2026-01-01T00:05"

SUBSCRIPTIONS = {
    "renew, also when the news is late": [
        On("01-01", Is("active"), plan="pro", available=1000, resets="02-01", spend=1000),
        On("01-31", available=0),
        On("02-01", available=1000, spend=300),
        On("02-03", Is("active", since="02-01"), available=700, resets="03-01"),
    ],
    "upgrade, then downgrade": [
        On("01-01", Is("active", "basic"), spend=20),
        On("01-05", Is("active", "team"), Is("active", "pro"), plan="pro", addons={}, available=980),
        On("02-01", Is("active", "basic", since="02-01"), plan="basic", available=100),
    ],
    "cancel at the period's end, and think again": [
        On("01-01", Is("active"), Is("active", cancel_at="02-01"), plan="pro", ends="02-01"),
        On("01-20", Is("active"), ends=None),
        On("01-25", Is("active", cancel_at="02-01")),
        On("02-01", plan="free", available=10),
    ],
    "a renewal fails, and is paid late": [
        On("01-01", Is("active")),
        On(
            "02-01",
            Is("active", since="02-01"),
            Is("past_due", since="02-01"),
            plan="pro",
            ends="02-08",
            spend=400,
        ),
        On("02-08", plan="free"),
        On("02-10", Is("active", since="02-01"), plan="pro", ends=None, available=600),
    ],
    "the grace starts with the first failure since the last payment": [
        On("01-01", Is("active")),
        On("01-15", Is("past_due"), ends="01-22"),
        On("01-18", Is("past_due"), ends="01-22"),
        On("02-01", Is("past_due", since="02-01"), plan="free"),
        On("02-03", Is("active", since="02-01"), Is("past_due", since="02-01"), plan="pro", ends="02-10"),
    ],
    "an upgrade is declined on day 2": [
        On("01-01", Is("active", "basic"), spend=20),
        On("01-02", Is("past_due", "pro"), plan="basic", available=80, ends="02-01"),
        On("01-31", plan="basic", available=80),
        On("02-01", Is("past_due", "pro", since="02-01"), plan="free"),
    ],
    "an upgrade is announced on day 20, declined, and then paid": [
        On("01-01", Is("active", "basic"), spend=20),
        On("01-20", Is("active", "pro"), Is("past_due", "pro"), plan="basic", available=80, ends="02-01"),
        On("01-22", Is("active", "pro"), plan="pro", available=980, ends=None),
    ],
    "an upgrade is declined on day 29, and has the whole grace": [
        On("01-01", Is("active", "basic")),
        On("01-29", Is("past_due", "pro"), plan="basic", ends="02-05"),
    ],
    "a change to yearly is declined": [
        On("01-01", Is("active", "basic"), spend=20),
        On(
            "01-10",
            anew("01-10", "past_due", until="2027-01-10"),
            plan="basic",
            available=80,
            resets="02-01",
            ends="02-01",
        ),
        On("01-12", anew("01-10", until="2027-01-10"), plan="pro", available=1000, resets="02-10"),
    ],
    "an upgrade that was set for the renewal is declined": [
        On("01-01", Is("active", "basic")),
        On("02-01", Is("active", since="02-01"), Is("past_due", since="02-01"), plan="basic", ends="02-08"),
    ],
    "a downgrade that was set for the renewal is declined": [
        On("01-01", Is("active")),
        On("02-01", Is("past_due", "basic", since="02-01"), plan="basic", ends="02-08"),
    ],
    "an upgrade during the grace gives nothing more": [
        On("01-01", Is("active", "basic")),
        On("02-01", Is("past_due", "basic", since="02-01"), Is("past_due", since="02-01"), plan="basic"),
    ],
    "seats come, are declined, and end with the subscription": [
        On("01-01", Is("active", {"team": 5}), addons={"seat": 5}, available=110_000, spend=10_000),
        On("02-01", Is("active", {"team": 2, "boost": 3}, since="02-01"), available=50_015),
        On("02-09", Is("past_due", {"team": 9, "boost": 3}, since="02-01"), addons={"seat": 2, "boost": 3}),
        On("03-01", plan="free", addons={}, available=10),
    ],
    "an add-on is a subscription of its own": [
        On("01-01", Is("active"), spend=600),
        On("01-10", second("active", {"boost": 2}), plan="pro", available=410, resets="02-01"),
        On("01-11", second("canceled", {"boost": 2}), addons={}, available=400),
    ],
    "a second subscription is cancelled the next day": [
        On("01-01", Is("active"), spend=600),
        On("01-10", second("active"), available=400, spend=400),
        On("01-11", second("canceled"), plan="pro", available=0),
        On("02-01", Is("active", since="02-01"), available=1000),
    ],
    "a dearer second subscription is cancelled the next day": [
        On("01-01", Is("active", "basic"), spend=60),
        On("01-10", second("active"), plan="pro", available=940, spend=940),
        On("01-11", second("canceled"), plan="basic", available=0),
        On("02-01", available=100),
    ],
    "the first of two is cancelled, and each payment has its allowance": [
        On("01-01", Is("active"), spend=1000),
        On("01-10", second("active"), Is("canceled"), available=0),
        On("02-01", available=1000, resets="02-10", spend=1000),
        On("02-10", second("active", since="02-10"), available=1000, resets="03-10"),
    ],
    "a checkout is sent twice, and the first subscription is cancelled": [
        On("01-01", Is("active"), spend=1000),
        On("01-02", second("active", since=FIVE_PAST, billed_from=FIVE_PAST), Is("canceled"), available=0),
        On("02-01", available=0),
        On("02-02", available=1000),
    ],
    "a dearer subscription replaces the first, as an upgrade would": [
        On("01-01", Is("active", "basic"), spend=60),
        On("01-10", second("active"), Is("canceled", "basic"), available=940, resets="02-10", spend=940),
        On("02-01", available=0),
        On("02-10", available=1000),
    ],
    "cancel, and subscribe again": [
        On("01-01", Is("active"), spend=1000),
        On("01-10", Is("canceled"), second("active"), available=1000, resets="02-10"),
    ],
    "a new subscription follows one that lapsed unpaid": [
        On("01-01", Is("active"), Is("past_due"), spend=1000),
        On("01-10", second("active"), available=1000, resets="02-10"),
        On("01-20", Is("canceled"), available=1000, resets="02-10"),
    ],
    "pause, and resume with a new period": [
        On("01-01", Is("active"), spend=1000),
        On("01-10", Is("paused"), plan="free"),
        On("01-20", anew("01-20"), available=1000, resets="02-20"),
    ],
    "a trial of 14 days": [
        On("01-01", Is("trialing", until="01-15"), available=1000, resets="01-15", spend=1000),
        On("01-15", anew("01-15"), available=1000, resets="02-15"),
    ],
    "a trial of 45 days is one month": [
        On("01-01", Is("trialing", until="02-15"), available=1000, resets="02-15", spend=1000),
        On("02-14", available=0),
        On("02-15", available=1000),
    ],
    "a trial of 60 days is two": [
        On("01-01", Is("trialing", until="03-02"), resets="02-02", spend=1000),
        On("02-02", available=1000, resets="03-02", spend=1000),
        On("03-02", anew("03-02"), available=1000, resets="04-02"),
    ],
    "a trial is extended, and then ended early": [
        On("01-01", Is("trialing", until="01-15"), spend=1000),
        On("01-10", Is("trialing", until="01-29"), available=0, resets="01-29"),
        On("01-20", anew("01-20"), available=1000, resets="02-20"),
    ],
    "the first payment after a trial fails": [
        On("01-01", Is("trialing", until="01-15")),
        On("01-15", anew("01-15", "past_due"), plan="pro", ends="01-22"),
    ],
    "the next bill is put off": [
        On("01-01", Is("active"), spend=1000),
        On(
            "01-10",
            Is("active", until="02-12", billed_from="02-12", began="01-01"),
            available=0,
            resets="02-12",
        ),
        On("02-12", anew("02-12"), available=1000, resets="03-12"),
    ],
    "a yearly plan has an allowance each month": [
        On("01-01", Is("active", until="2027-01-01"), spend=1000),
        On("07-01", plan="pro", available=1000, resets="08-01"),
    ],
    "from the 31st": [
        On("01-31", Is("active", since="01-31", billed_from="01-31"), resets="02-28"),
        On(
            "02-28",
            Is("active", since="02-28", until="03-31", billed_from="01-31"),
            resets="03-31",
            spend=1000,
        ),
        On("03-30", available=0),
    ],
}

# The 6 are what is left of the free plan's month.
WHOLE_PAYMENTS = {
    "buy twice": [On("01-01", Paid(), Paid(payment=2), available=1006)],
    "buy twice and refund one": [On("01-01", Paid(), Paid(payment=2), Refunded(), available=506)],
    "a refund takes only what is unspent": [
        On("01-01", Paid(), spend=306),
        On("01-02", Refunded(), available=0),
    ],
    "time stacks, and a refund ends it": [
        On("01-01", Paid("pro-month"), Paid("pro-month", payment=2), plan="pro", ends="03-02"),
        On("01-05", Refunded(payment=2), ends="01-31"),
        On("01-31", plan="free"),
    ],
}
PARTS_OF_PAYMENTS = {
    "refund in two parts": [On("01-01", Paid(), Refunded(200), Refunded(400), available=206)],
    "a chargeback": [On("01-01", Paid(), ChargedBack(), available=6)],
    "a chargeback that is won in the end": [
        On("01-01", Paid(), ChargedBack(), ChargedBack(won=True), available=506)
    ],
}

TELLERS = {
    "stripe": StripeTeller,
    "stripe with a key": StripeTeller,
    "paddle": PaddleTeller,
    "mercado_pago": MercadoPagoTeller,
    "standard": StandardTeller,
}


@pytest.fixture
def tell(request, database_url, use_policy, clock):
    async def run(biller, story):
        use_policy(POLICY)
        api_name = {"stripe with a key": "stripe_stand_in", "mercado_pago": "mercado_pago"}.get(biller)
        stand_in = api_name and request.getfixturevalue(api_name)
        async with in_process(database_url, **SECRETS, **stand_in.settings if stand_in else {}) as api:
            await play(api, clock, story, partial(TELLERS[biller], stand_in=stand_in))

    return run


def test_every_biller_has_a_teller():
    assert BILLERS.keys() <= TELLERS.keys()


@pytest.mark.parametrize(
    "biller",
    ["stripe", *(pytest.param(each, marks=pytest.mark.slow) for each in ("stripe with a key", "paddle"))],
)
@pytest.mark.parametrize("story", SUBSCRIPTIONS)
async def test_a_subscription(tell, story, biller):
    await tell(biller, SUBSCRIPTIONS[story])


@pytest.mark.parametrize("biller", TELLERS)
@pytest.mark.parametrize("story", WHOLE_PAYMENTS)
async def test_a_pack(tell, story, biller):
    await tell(biller, WHOLE_PAYMENTS[story])


@pytest.mark.parametrize("biller", ["stripe", "paddle", "mercado_pago"])
@pytest.mark.parametrize("story", PARTS_OF_PAYMENTS)
async def test_part_of_a_pack(tell, story, biller):
    await tell(biller, PARTS_OF_PAYMENTS[story])


@pytest.mark.parametrize(
    ("teller", "provider"), [(StripeTeller, Stripe("", None, is_live=None)), (PaddleTeller, Paddle(""))]
)
async def test_whole_stories_give_the_same_in_every_order(teller, provider):
    policy, now = parse_policy(POLICY), datetime.now(UTC)
    for name, story in SUBSCRIPTIONS.items():
        told = teller("acme")
        events = [told.tell(news, seconds(on.date) + n) for on in story for n, news in enumerate(on.news)]
        facts = [fact for event in events for fact in await provider.read(json.dumps(event), policy, now)]
        outcomes = []
        for order in permutations(facts):
            known = {}
            for seen in order:
                old = known.get(seen.subscription.id)
                new = Known("biller", seen, seen.as_of, old.history if old else History(), policy)
                known[seen.subscription.id] = updated(old, new)
            outcomes.append(claims_of(known[id] for id in sorted(known)))

        assert all(outcome == outcomes[0] for outcome in outcomes), name


@pytest.mark.parametrize(("first", "then"), [(StripeTeller, PaddleTeller), (PaddleTeller, StripeTeller)])
async def test_one_subscription_leads_whichever_biller_it_is_from(shop, clock, use_policy, first, then):
    class Both:
        def __init__(self, account):
            self.account, self._tellers = account, {"first": first(account), "second": then(account)}

        def tell(self, news, at):
            return self._tellers[news.id].tell(news, at)

    use_policy(POLICY)
    story = [
        On("01-01", Is("active"), spend=600),
        On("01-10", second("active", {"pro": 1, "boost": 1}), available=405, customer="acme0_customer"),
        On("02-01", Is("active", since="02-01"), available=1005, spend=1005),
        On("02-10", second("active", {"pro": 1, "boost": 1}, since="02-10"), available=0, resets="03-01"),
        On("02-11", second("canceled", since="02-10"), plan="pro", addons={}, resets="03-01"),
    ]
    await play(shop, clock, story, Both)
