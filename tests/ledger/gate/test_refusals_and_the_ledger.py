"""What a refusal says agrees with the ledger, also when a rule made it."""

import asyncio
from contextlib import contextmanager

import psycopg
import pytest

from quota_ledger import Identity
from tests.support.gates import IP, PLANS, rule

ACME = Identity("acme")
OK, LIMITED = "allowed", "rate_limited"
ROOMY = PLANS.replace("allowance = 3,", "allowance = 100,")
UNTIL_MIDNIGHT = 43_200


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
    make_gate, database_url, sql
):
    gate = await make_gate(PLANS + rule("burst", 1, "10s"))
    callers = [Identity(f"account-{number}") for number in range(100)]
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
