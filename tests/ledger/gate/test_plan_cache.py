"""The cached plan picks the rate limits, and is never older than the last change."""

import asyncio
from datetime import timedelta

import redis

from quota_ledger import Identity, Ledger, parse_policy
from quota_ledger.client import internals
from quota_ledger.db import plan_cache
from tests.support.gates import IP, PLANS, outcomes, rule

POLICY = PLANS + rule("free-only", 1, "1d", 'plans = ["free"]', 'by = "account"')


async def plan_seen(gate, operation="ping"):
    return (await gate.admit(operation, ip=IP, identity=Identity("acme"))).plan


async def test_the_very_next_request_on_any_instance_has_the_new_tier(make_gate, database_url, redis_url):
    first, second = await make_gate(POLICY), await make_gate()
    assert [*await outcomes(first, 1, identity=Identity("acme")), await plan_seen(second)] == [
        "allowed",
        "free",
    ]

    await first.ledger.set_account("acme", plan="pro")
    assert await outcomes(second, 2, identity=Identity("acme")) == ["allowed"] * 2
    assert await plan_seen(first) == "pro"

    with Ledger(database_url, redis_url=redis_url) as blocking:
        blocking.set_account("acme", plan="free")
    assert await outcomes(first, 1, identity=Identity("acme")) == ["rate_limited"]


async def test_a_plan_is_cached_for_five_minutes(make_gate, ledger, clock, redis_url):
    gate = await make_gate(POLICY)
    await plan_seen(gate)
    ledger.set_account("acme", plan="pro")  # this client has no Redis, so it invalidates nothing

    with redis.Redis.from_url(redis_url) as client:
        assert 0 < client.ttl(plan_cache.key("acme")) <= 300
    clock.advance(seconds=299)
    assert await plan_seen(gate) == "free"
    clock.advance(seconds=1)
    assert await plan_seen(gate) == "pro"


async def test_a_slow_reader_cannot_put_the_old_plan_back(make_gate):
    slow, other = await make_gate(POLICY), await make_gate()
    has_read, may_go_on, run = asyncio.Event(), asyncio.Event(), internals(slow.ledger).run

    async def run_slowly(work):
        result = await run(work)
        if getattr(work, "body", {}).get("op") == "tier":
            has_read.set()
            await may_go_on.wait()
        return result

    internals(slow.ledger).run = run_slowly
    reading = asyncio.create_task(plan_seen(slow))
    await has_read.wait()
    await other.ledger.set_account("acme", plan="pro")
    may_go_on.set()

    assert (await reading, await plan_seen(other), await plan_seen(slow)) == ("free", "pro", "pro")


async def test_a_plan_read_during_the_writers_transaction_is_not_cached(make_gate):
    gate = await make_gate(POLICY)
    await gate.ledger.set_account("acme", plan="free")

    async with internals(gate.ledger).database.transaction() as connection:
        await gate.ledger.set_account("acme", plan="pro", connection=connection)
        assert await plan_seen(gate) == "free"

    assert await plan_seen(gate) == "pro"


async def test_a_cached_plan_never_outlives_its_expiry(make_gate, clock):
    gate = await make_gate(POLICY)
    await gate.ledger.set_account("acme", plan="pro", plan_expires_at=clock.now + timedelta(seconds=10))
    assert await plan_seen(gate) == "pro"

    clock.advance(seconds=10)

    assert await plan_seen(gate) == "free"


async def test_a_new_policy_outdates_cached_plans(make_gate):
    gate = await make_gate(POLICY)
    assert await plan_seen(gate) == "free"

    await gate.ledger.apply_policy(
        parse_policy(POLICY.replace('default_plan = "free"', 'default_plan = "pro"'))
    )

    assert await plan_seen(gate) == "pro"


async def test_the_budget_never_reads_the_cache_and_corrects_it(make_gate, ledger):
    gate = await make_gate(PLANS)
    await plan_seen(gate)
    ledger.set_account("acme", plan="pro")

    decision = await gate.admit("lookup", ip=IP, identity=Identity("acme"), amount=500)

    assert (decision.allowed, decision.plan, await plan_seen(gate)) == (True, "pro", "pro")


async def test_an_unknown_account_with_no_default_plan_meets_rate_limits_and_then_a_refusal(make_gate):
    gate = await make_gate(PLANS.replace('default_plan = "free"', "") + rule("r", 1))

    assert await outcomes(gate, 2, "lookup", identity=Identity("acme")) == ["unknown_account", "rate_limited"]
