from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from sqlalchemy import create_engine
from standardwebhooks import Webhook

from quota_ledger.client import internals
from quota_ledger.db.urls import sqlalchemy_url
from quota_ledger.ledger.outbox import backlog, discard_unwanted_events, resend_events
from quota_ledger_api.payments import Payments
from quota_ledger_api.settings import Settings
from tests.support.stripe_stand_in import HangUp, loopback_server
from tests.support.webhooks import STANDARD_SECRET

POLICY = """
default_plan = "free"
resources.tokens = { alerts = [80, 100] }
plans.free.budgets.tokens = { allowance = 100, per = "day" }
plans.pro.budgets.tokens = { allowance = 1000, per = "day" }
"""


class Receiver:
    def __init__(self):
        self.requests = []
        self.answers = []

    def answer(self, request):
        self.requests.append(request)
        if (answer := self.answers.pop(0) if self.answers else (200, {})) is HangUp:
            raise HangUp
        return answer

    async def events(self):
        """Sends what is due, and gives all that has ever come, with its signature checked."""
        await self.sender.send_due()
        return [Webhook(STANDARD_SECRET).verify(each.body, each.headers) for each in self.requests]


@pytest.fixture
async def receiver(async_ledger, use_policy, clock):
    use_policy(POLICY)
    receiver = Receiver()
    with loopback_server(receiver.answer) as url:
        settings = Settings(events_url=f"{url}/events?token=hidden", events_secret=STANDARD_SECRET)
        async with Payments(settings, async_ledger) as payments:
            receiver.sender = payments.events
            yield receiver


async def test_each_threshold_is_announced_once_a_period(receiver, ledger, clock):
    ledger.charge("acme", "tokens", 79, key="under")
    assert await receiver.events() == []

    ledger.charge("acme", "tokens", 1, key="at")
    ledger.refund("acme", "at", key="back")
    ledger.charge("acme", "tokens", 21, key="over again, and to the end")
    clock.advance(days=1)
    ledger.charge("acme", "tokens", 90, key="the next day")

    events = await receiver.events()
    assert [event["data"]["threshold"] for event in events] == [80, 100, 80]
    assert events[0] == {
        "type": "budget.threshold",
        "timestamp": "2026-06-15T12:00:00Z",
        "data": {
            "account": "acme",
            "resource": "tokens",
            "threshold": 80,
            "used": 80,
            "limit": 100,
            "per": "day",
            "resets_at": "2026-06-16T00:00:00+00:00",
        },
    }


async def test_an_expired_hold_is_announced_with_the_time_that_it_expired(receiver, ledger, clock):
    ledger.reserve("acme", "tokens", 9, key="job", hold_seconds=60, metadata={"a": 1})
    clock.advance(hours=1)
    ledger.balance("acme", "tokens")

    (event,) = await receiver.events()

    assert (event["type"], event["timestamp"]) == ("reservation.expired", "2026-06-15T12:01:00Z")
    assert event["data"] == {
        "account": "acme",
        "id": "job",
        "resource": "tokens",
        "member": None,
        "reserved": 9,
        "committed": 0,
        "metadata": {"a": 1},
    }


async def test_each_change_of_plan_is_announced_with_its_cause(receiver, ledger, clock):
    for _ in range(2):
        ledger.set_account("acme", plan="pro", plan_expires_at=clock.now + timedelta(days=1))
    clock.advance(days=2)
    ledger.get_account("acme")

    changes = [(e["type"], e["data"]["plan"], e["data"]["cause"]) for e in await receiver.events()]

    assert changes == [("plan.changed", "pro", "direct"), ("plan.changed", "free", "expiry")]


async def test_a_change_that_is_rolled_back_is_not_announced(receiver, ledger, database_url):
    engine = create_engine(sqlalchemy_url(database_url))
    with engine.connect() as connection:
        ledger.set_account("acme", plan="pro", connection=connection)
        connection.rollback()
    engine.dispose()

    assert await receiver.events() == []


@pytest.mark.parametrize(
    ("answer", "state", "reason"),
    [
        ((500, {}), "waiting", "answered 500"),
        ((302, {}, {"location": "/elsewhere"}), "waiting", "answered 302"),
        ((429, {}, {"retry-after": "soon"}), "waiting", "answered 429"),
        (HangUp, "waiting", "did not answer"),
        ((410, {}), "failed", "answered 410"),
    ],
)
async def test_an_event_that_does_not_get_through_goes_again_under_its_id(
    receiver, ledger, async_ledger, sql, caplog, answer, state, reason
):
    caplog.set_level("INFO")
    receiver.answers = [answer]
    ledger.set_account("acme", plan="pro")
    await receiver.events()
    (row,) = sql("SELECT state, reason FROM quota.outbox")
    assert row["state"] == state
    assert reason in row["reason"]

    assert await internals(async_ledger).run(resend_events()) == 1
    first, second = await receiver.events()

    assert first == second
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1
    assert sql("SELECT state FROM quota.outbox") == [{"state": "done"}]
    assert "hidden" not in caplog.text


@pytest.mark.parametrize("as_date", [False, True])
async def test_an_event_waits_for_as_long_as_the_receiver_asks(receiver, ledger, sql, as_date):
    wait = format_datetime(datetime.now(UTC) + timedelta(hours=5), usegmt=True) if as_date else 5 * 3600
    receiver.answers = [(503, {}, {"retry-after": wait})]
    ledger.set_account("acme", plan="pro")

    await receiver.events()

    (row,) = sql("SELECT due_at - now() AS pause FROM quota.outbox")
    assert timedelta(hours=5, minutes=-1) < row["pause"] <= timedelta(hours=5)


async def test_with_no_url_events_are_no_backlog_and_do_not_pile_up(async_ledger, ledger, use_policy, sql):
    use_policy(POLICY)
    ledger.set_account("old", plan="pro")
    sql("SELECT quota.emit('old', 'not an event', '{}', now())")
    sql("UPDATE quota.outbox SET due_at = now() - interval '61 minutes'")
    ledger.set_account("new", plan="pro")
    assert (await internals(async_ledger).run(backlog(sends_events=True))).waiting == 3
    assert (await internals(async_ledger).run(backlog(sends_events=False))).waiting == 1

    await discard_unwanted_events(internals(async_ledger).database)

    kept = sql("SELECT account, type FROM quota.outbox ORDER BY account")
    assert [tuple(row.values()) for row in kept] == [("new", "plan.changed"), ("old", "not an event")]
