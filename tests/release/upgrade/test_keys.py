"""A key that one release has used is a repeat to the other."""

import time
from functools import partial

import psycopg
import pytest

from quota_ledger import AsyncLedger, Gate, Identity
from tests.release.upgrade import rest
from tests.release.upgrade.story import KEYED, OPENING, UUID, Step, step, take, tokens
from tests.support import webhooks
from tests.support.ledgers import differences
from tests.support.services import in_process

pytestmark = pytest.mark.slow

ENDINGS = [
    tokens("reserve", 5, "released"),
    step("release", id="released"),
    step("refund", id=UUID, key="the-rest"),
]
# Those of KEYED that take a key, each asking for one unit more.
CHANGED = [
    Step(verb, arguments | {figure: arguments[figure] + 1})
    for verb, arguments in KEYED
    for figure in ("amount", "used")
    if "key" in arguments and figure in arguments
]


def entries(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT count(*) FROM quota.entries").fetchone()[0]


def not_replayed(steps, answers):
    return [(each, answer) for each, answer in zip(steps, answers, strict=True) if not answer.get("replayed")]


@pytest.mark.parametrize("first", ["old, before the upgrade", "old, after it", "new"])
def test_every_verb_replays_and_a_changed_request_conflicts(old, new, blank_url, first):
    use, repeat = (partial(take, new), old.take) if first == "new" else (old.take, partial(take, new))
    if first != "old, before the upgrade":
        new.migrate()
    assert [each for each in use("acme", [OPENING, *KEYED]) if "code" in each or each["replayed"]] == []
    new.migrate()
    written = entries(blank_url)

    assert not_replayed(KEYED, repeat("acme", KEYED)) == []
    assert {each.get("code") for each in repeat("acme", CHANGED)} == {"idempotency_conflict"}
    assert entries(blank_url) == written

    use("acme", ENDINGS)
    reserve, release, refund = repeat("acme", ENDINGS)
    assert (reserve["code"], release["replayed"], refund["replayed"]) == ("reservation_closed", True, True)
    assert entries(blank_url) == written + len(ENDINGS)
    assert (old.differences(), differences(blank_url)) == ([], [])


async def test_a_gates_key_debits_once_between_the_two(old, new, blank_url, redis_url):
    old.admit("old-first", "stream", key="request-1")
    new.migrate()

    async with AsyncLedger(blank_url, redis_url=redis_url, timeout=60) as ledger:
        gate = Gate(ledger)
        repeated, first = [
            await gate.admit("stream", ip="203.0.113.7", identity=Identity(account), key="request-1")
            for account in ("old-first", "new-first")
        ]
        await gate.close()
    *_, repeated_by_old = old.admit("new-first", "stream", key="request-1")

    assert (repeated.reservation.replayed, first.reservation.replayed) == (True, False)
    assert repeated_by_old["replayed"]
    assert [new.balance(account, "tokens").available for account in ("old-first", "new-first")] == [40, 40]


async def test_requests_and_payments_replay_between_the_two_services(old, new, start_old_service, blank_url):
    def purchase(account):
        """The same payment each time, in a new message."""
        pack = {"account": account, "pack": "top-up", "payment": "payment-1"}
        return webhooks.from_standard(webhooks.standard_event("pack.purchased", int(time.time()), **pack))

    async def take_by_new(account, steps):
        return [rest.answer_of(await api.request(**rest.request_for(account, each))) for each in steps]

    old_api = start_old_service(**webhooks.SECRETS).client
    rest.take(old_api, "old-first", [OPENING, *KEYED])
    old_api.post(**(message := purchase("old-first"))).raise_for_status()
    new.migrate()

    async with in_process(blank_url, **webhooks.SECRETS) as api:
        await take_by_new("new-first", [OPENING, *KEYED])
        (await api.post(**purchase("new-first"))).raise_for_status()
        written = entries(blank_url)

        assert not_replayed(KEYED, await take_by_new("old-first", KEYED)) == []
        assert not_replayed(KEYED, rest.take(old_api, "new-first", KEYED)) == []
        receipts = [
            await api.post(**message),
            await api.post(**purchase("old-first")),
            old_api.post(**purchase("new-first")),
        ]

    assert [receipt.json()["state"] for receipt in receipts] == ["done"] * 3
    assert entries(blank_url) == written
