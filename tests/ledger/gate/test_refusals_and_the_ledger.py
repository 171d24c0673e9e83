"""What a refusal says agrees with the ledger, also when a rule made it."""

import asyncio
import math
import time
from contextlib import contextmanager

import psycopg
import pytest

from quota_ledger import Identity
from quota_ledger.client import internals
from quota_ledger.gate import second_look
from tests.support.gates import IP, PLANS, outcomes, rule

ACME = Identity("acme")
OK, LIMITED = "allowed", "rate_limited"
ROOMY = PLANS.replace("allowance = 3,", "allowance = 100,")
UNTIL_MIDNIGHT = 43_200


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """So that a busy machine is not taken for a slow ledger."""
    monkeypatch.setattr(second_look, "PATIENCE_SECONDS", 20)


@pytest.mark.parametrize(
    "more",
    ["", "before_identity = true", 'ban = { after = 1, within = "1m", lasts = "1h" }'],
    ids=["a rule", "a barrier", "a ban"],
)
async def test_a_repeated_key_gets_its_first_answer_on_any_instance(make_gate, more):
    gate, other = await make_gate(ROOMY + rule("r", 3, "60s", more)), await make_gate()
    first = [await gate.admit("lookup", ip=IP, identity=ACME, key=f"k{n}") for n in range(3)][-1]

    repeats = [await other.admit("lookup", ip=IP, identity=ACME, key="k2") for _ in range(2)]

    for repeat in repeats:
        assert (repeat.outcome, repeat.plan) == (OK, "free")
        assert repeat.reservation.model_dump() == first.reservation.model_dump()
        assert {"Retry-After", "X-RateLimit-Blocked-By"}.isdisjoint(repeat.headers)
        assert repeat.headers["X-RateLimit-Remaining"] == "97"
    assert not (await other.admit("lookup", ip=IP, identity=ACME, key="new")).allowed
    assert not (await other.admit("lookup", ip=IP, identity=Identity("globex"), key="k2")).allowed


async def test_in_a_crowd_of_repeats_exactly_those_that_were_debited_pass(make_gate):
    gate = await make_gate(ROOMY + rule("r", 20))

    async def crowd():
        asked = (gate.admit("lookup", ip=IP, identity=ACME, key=f"k{n}") for n in range(300))
        return [decision.allowed for decision in await asyncio.gather(*asked)]

    first = await crowd()

    assert (sum(first), await crowd()) == (20, first)
    assert (await gate.ledger.balance("acme", "requests")).available == 80


@contextmanager
def stalled_ledger(database_url):
    with psycopg.connect(database_url) as connection:
        connection.execute("LOCK quota.reservations, quota.counters")
        yield


async def test_a_flood_of_refusals_neither_waits_for_a_stalled_ledger_nor_piles_up_there(
    make_gate, database_url, sql, monkeypatch
):
    monkeypatch.setattr(second_look, "PATIENCE_SECONDS", 0.5)
    gate = await make_gate(PLANS + rule("burst", 1, "10s"))
    callers = [Identity(f"account-{number}") for number in range(30)]
    for caller in callers:  # so that their plans are known
        await gate.admit("ping", ip=IP, identity=caller)

    with stalled_ledger(database_url):
        async with asyncio.timeout(10):
            asked = (gate.admit("lookup", ip=IP, identity=caller, key="k") for caller in callers)
            refused = await asyncio.gather(*asked)
        waiting = sql("SELECT pid FROM pg_locks WHERE NOT granted")

    assert {(each.outcome, each.refusal.retry_after) for each in refused} == {(LIMITED, 10)}
    assert 1 <= len(waiting) <= 3


@pytest.mark.parametrize(
    ("terms", "policy", "state"),
    [
        ('1, per = "day"', '"allowance";q=1', f'"allowance";r=0;t={UNTIL_MIDNIGHT};a=0;w={UNTIL_MIDNIGHT}'),
        ('1, per = "lifetime"', '"allowance";q=1', '"allowance";r=0;a=0'),
        ('9, per = "day", caps = [{ limit = 1, per = "hour" }]', '"cap";q=1', '"cap";r=0;t=3600;a=0;w=3600'),
        ('9, per = "day", concurrency = 1', '"concurrency";q=1', '"concurrency";r=0;a=0'),
    ],
)
async def test_the_ratelimit_header_lists_the_budget_that_refused(make_gate, terms, policy, state):
    held = '[operations.chat]\nresource = "requests"\nhold = true\n'
    gate = await make_gate(PLANS.replace('3, per = "day"', terms) + held + rule("r", 1000))
    await gate.admit("chat", ip=IP, identity=ACME)

    headers = (await gate.admit("chat", ip=IP, identity=ACME)).headers

    assert headers["RateLimit-Policy"] == f'"r";q=1000;w=60, {policy}'
    assert headers["RateLimit"] == f'"r";r=998;t=60;a=998;w=60, {state}'


async def test_the_wait_after_a_burst_covers_the_budget_that_it_used_up(make_gate, clock):
    gate, other = await make_gate(PLANS + rule("burst", 3, "10s")), await make_gate()
    await outcomes(gate, 3, "lookup", identity=ACME)

    refused = await other.admit("lookup", ip=IP, identity=ACME)

    assert (refused.outcome, refused.blocked_by) == (LIMITED, "burst")
    assert refused.headers["Retry-After"] == str(UNTIL_MIDNIGHT)
    assert "Retry in 10 s" not in refused.refusal.detail
    assert "has 0 requests available" in refused.refusal.detail
    assert f'"allowance";r=0;t={UNTIL_MIDNIGHT}' in refused.headers["RateLimit"]
    clock.advance(seconds=UNTIL_MIDNIGHT)
    assert await outcomes(gate, 1, "lookup", identity=ACME) == [OK]


async def test_new_credits_shorten_that_wait_at_once(make_gate):
    gate = await make_gate(PLANS + rule("burst", 3, "10s"))
    await outcomes(gate, 4, "lookup", identity=ACME)

    await gate.ledger.grant("acme", "requests", 5, key="pack")

    assert (await gate.admit("lookup", ip=IP, identity=ACME)).refusal.retry_after == 10


async def test_no_wait_is_promised_where_the_budget_never_comes_back(make_gate):
    gate = await make_gate(PLANS.replace('3, per = "day"', '3, per = "lifetime"') + rule("burst", 3, "10s"))
    await outcomes(gate, 3, "lookup", identity=ACME)

    refused = await gate.admit("lookup", ip=IP, identity=ACME)

    assert (refused.outcome, "Retry-After" in refused.headers) == (LIMITED, False)


async def test_with_only_a_grant_the_limit_covers_what_remains_and_nothing_resets(make_gate):
    gate = await make_gate(PLANS.replace("allowance = 3,", "allowance = 0,"))
    await gate.ledger.grant("acme", "requests", 5_000, key="pack")

    allowed = (await gate.admit("lookup", ip=IP, identity=ACME, amount=10)).headers
    refused = (await gate.admit("lookup", ip=IP, identity=ACME, amount=5_000)).headers

    for headers in (allowed, refused):
        assert int(headers["X-RateLimit-Limit"]) >= int(headers["X-RateLimit-Remaining"]) == 4_990
        assert "X-RateLimit-Reset" not in headers


async def test_a_flood_of_refusals_asks_the_ledger_only_a_few_times_a_second(make_gate, monkeypatch):
    gate, statements = await make_gate(PLANS + rule("burst", 3, "1m"), clock=None), []
    await outcomes(gate, 3, "lookup", identity=ACME)
    run = internals(gate.ledger).run
    monkeypatch.setattr(internals(gate.ledger), "run", lambda work: (statements.append(work), run(work))[1])
    started = time.monotonic()

    refused = [await gate.admit("lookup", ip=IP, identity=ACME) for _ in range(300)]

    assert all("has 0 requests available" in each.refusal.detail for each in refused)
    assert len(statements) <= 10 * math.ceil(time.monotonic() - started)
