import asyncio
import time

import pytest
import redis

from quota_ledger import Gate, Identity, Unavailable, parse_policy
from quota_ledger.client import internals
from tests.support.gates import IP, PLANS, gate_maker, outcomes, recovery, rule
from tests.support.ledgers import prepare
from tests.support.redis_servers import port_of, redis_cluster, redis_like

OK, LIMITED = "allowed", "rate_limited"
ALGORITHMS = ["fixed_window", "sliding_log", "sliding_counter", "token_bucket"]
EVERY_KIND = PLANS + "".join(
    [
        rule("by-account", 2, "1h", 'by = "account"', 'ban = { after = 1, within = "1m", lasts = "1m" }'),
        rule("by-member", 999, "1h", 'by = "member"', 'algorithm = "sliding_log"'),
        rule("by-subject", 999, "day", 'by = "subject"', 'algorithm = "sliding_counter"'),
        rule("by-ip", 999, "1h", 'algorithm = "token_bucket"'),
        rule("everyone", 999, "1h", 'by = "global"', "before_identity = true"),
    ]
)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "repair"), [("stop", "start"), ("pause", "resume")])
async def test_without_redis_each_rule_does_as_it_says_and_budgets_stay_exact(
    make_gate, own_redis, fault, repair
):
    policy = PLANS + "".join(
        f"[operations.{choice}]\n"
        + rule(choice, 4, "1h", f'operations = ["{choice}"]', f'on_outage = "{choice}"')
        for choice in ("local", "allow", "deny")
    )
    gate = await make_gate(policy, redis_url=own_redis.url, instances=2)
    await outcomes(gate, 1, "lookup", identity=Identity("warm"))
    getattr(own_redis, fault)()

    started = time.monotonic()
    first = await asyncio.gather(*(gate.admit("lookup", ip=IP, identity=Identity("acme")) for _ in range(10)))
    assert await outcomes(gate, 3, "local") == [OK, OK, LIMITED]
    assert await outcomes(gate, 100, "allow") == [OK] * 100
    denied = await gate.admit("deny", ip=IP)
    assert time.monotonic() - started < 10, "each request waited for Redis again"

    assert sorted(decision.outcome for decision in first) == [OK] * 3 + ["budget_exhausted"] * 7
    assert (denied.outcome, denied.blocked_by, denied.refusal.retry_after) == ("unavailable", "deny", None)
    assert gate.stats() == (1, True, 1)
    with pytest.raises(Unavailable):
        await gate.clear("local", IP)

    getattr(own_redis, repair)()
    await recovery(gate)
    assert await outcomes(gate, 5, "deny") == [OK] * 4 + [LIMITED]


@pytest.mark.slow
async def test_a_plan_that_changed_during_an_outage_is_read_again(make_gate, own_redis, ledger):
    gate = await make_gate(PLANS, redis_url=own_redis.url)
    await outcomes(gate, 1, identity=Identity("acme"))
    own_redis.pause()
    ledger.set_account("acme", plan="pro")
    during = await gate.admit("ping", ip=IP, identity=Identity("acme"))
    own_redis.resume()
    await recovery(gate)

    after = await gate.admit("ping", ip=IP, identity=Identity("acme"))

    assert (during.plan, after.plan) == ("pro", "pro")


@pytest.mark.slow
async def test_a_call_whose_reply_was_lost_is_not_sent_again(make_gate, own_redis):
    gate = await make_gate(PLANS + rule("r", 10), redis_url=own_redis.url)
    await outcomes(gate, 1)
    own_redis.pause()
    await outcomes(gate, 1)  # Redis runs this one when it wakes
    own_redis.resume()
    await recovery(gate)

    assert (await gate.admit("ping", ip=IP)).headers["X-RateLimit-Remaining"] in ("7", "8")


async def test_a_blocked_event_loop_is_not_an_outage(make_gate):
    gate = await make_gate(PLANS + rule("r", 10), clock=None)
    await internals(gate.ledger).policy()
    deciding = asyncio.create_task(gate.admit("ping", ip=IP))
    for _ in range(3):
        await asyncio.sleep(0)
        time.sleep(0.2)  # noqa: ASYNC251

    assert ((await deciding).allowed, gate.stats()) == (True, (0, False, 0))


async def test_a_burst_that_takes_several_batches_is_counted_once_and_in_order(make_gate):
    gate = await make_gate(PLANS + rule("r", 500, "1h"), clock=None)
    await gate.admit("ping", ip="198.51.100.1")

    decisions = await asyncio.gather(*(gate.admit("ping", ip=IP) for _ in range(500)))

    assert [int(each.headers["X-RateLimit-Remaining"]) for each in decisions] == list(range(499, -1, -1))


async def test_a_cancelled_request_harms_no_other_in_its_batch(make_gate):
    gate = await make_gate(PLANS + rule("r", 10), clock=None)
    await outcomes(gate, 1)
    tasks = [asyncio.create_task(gate.admit("ping", ip=f"198.51.100.{n}")) for n in range(4)]
    await asyncio.sleep(0)
    tasks[1].cancel()

    assert [(await tasks[n]).headers["X-RateLimit-Remaining"] for n in (0, 2, 3)] == ["9"] * 3


@pytest.mark.slow
async def test_a_full_redis_leaves_the_decision_to_on_outage(make_gate, own_redis):
    gate = await make_gate(PLANS + rule("r", 2), redis_url=own_redis.url)
    with redis.Redis.from_url(own_redis.url) as client:
        client.config_set("maxmemory", 1, "maxmemory-policy", "noeviction")

    assert await outcomes(gate, 3, identity=Identity("acme")) == [OK, OK, LIMITED]


async def test_forgotten_scripts_are_loaded_again(make_gate, redis_url):
    gate = await make_gate(PLANS + rule("r", 5))
    before = await outcomes(gate, 2)
    with redis.Redis.from_url(redis_url) as client:
        client.script_flush()

    assert before + await outcomes(gate, 4) == [OK] * 5 + [LIMITED]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
async def test_a_counter_that_lost_its_ttl_recovers_and_gets_it_back(make_gate, redis_url, clock, algorithm):
    gate = await make_gate(PLANS + rule("r", 1, "60s", f'algorithm = "{algorithm}"'))
    await outcomes(gate, 1)
    with redis.Redis.from_url(redis_url) as client:
        assert [client.persist(key) for key in client.keys("*")] in ([True], [True, True])

        assert await outcomes(gate, 1) == [LIMITED]
        assert min(client.ttl(key) for key in client.keys("*")) > 0
    clock.advance(seconds=120)
    assert await outcomes(gate, 1) == [OK]


async def test_every_key_has_a_ttl_and_hits_never_renew_a_fixed_windows(make_gate, redis_url):
    gate = await make_gate(EVERY_KIND, clock=None)
    with redis.Redis.from_url(redis_url) as client:
        await outcomes(gate, 1, identity=Identity("acme", "ann", "key-1"))
        (fixed,) = client.keys("*everyone*")
        end = client.pexpiretime(fixed)
        await asyncio.sleep(0.3)
        await outcomes(gate, 3, identity=Identity("acme", "ann", "key-1"))

        assert abs(client.pexpiretime(fixed) - end) < 100
        assert [client.ttl(key) > 0 for key in client.keys("*")] == [True] * 8


def test_a_gate_outlives_an_event_loop(make_gate, redis_url):
    gate = Gate(policy=parse_policy(PLANS + rule("r", 2)), redis_url=redis_url)

    assert [asyncio.run(outcomes(gate, 1)) for _ in range(3)] == [[OK], [OK], [LIMITED]]
    assert gate.stats().local_keys == 0


@pytest.mark.slow
async def test_rate_limits_go_on_while_postgresql_is_down(own_postgres, own_redis):
    async with gate_maker(prepare(own_postgres.url, PLANS + rule("r", 3)), own_redis.url) as make:
        gate = await make(clock=None)
        await outcomes(gate, 1)
        own_postgres.stop()

        assert await outcomes(gate, 1, "lookup", identity=Identity("acme")) == ["unavailable"]
        assert await outcomes(gate, 2, identity=Identity("acme")) == [OK, LIMITED]


async def limits_every_account_alike(gate):
    for account in ("acme", "}u", "a{b}c", "{}", "a b", "é"):
        identity = Identity(account, "}{", "{x")
        assert await outcomes(gate, 4, identity=identity) == [OK, OK, LIMITED, "banned"]
        assert account in [ban.value for ban in await gate.bans()]
        await gate.clear("by-account", account)
        await gate.ledger.set_account(account, plan="pro")
        decision = await gate.admit("ping", ip=IP, identity=identity)
        assert (decision.allowed, decision.plan) == (True, "pro")
    assert gate.stats() == (0, False, 0), "the answers came from the fallback"


@pytest.mark.slow
async def test_valkey_serves_every_kind_of_rule(make_gate):
    with redis_like("valkey-server") as (_, client):
        await limits_every_account_alike(
            await make_gate(EVERY_KIND, redis_url=f"redis://127.0.0.1:{port_of(client)}")
        )


@pytest.mark.slow
async def test_a_cluster_spreads_the_load_and_loses_one_node_at_a_time(make_gate):
    with redis_cluster() as (url, nodes):
        gate = await make_gate(EVERY_KIND, redis_url=url)
        await limits_every_account_alike(gate)

        gate = await make_gate(PLANS + rule("r", 99, "1h", 'on_outage = "deny"'), redis_url=url)
        addresses = [f"198.51.100.{number}" for number in range(30)]
        decisions = await asyncio.gather(*(gate.admit("ping", ip=ip) for ip in addresses))
        shares = [len(client.keys("*198.51.100*")) for _, client in nodes]
        assert all(decision.allowed for decision in decisions)
        assert (sum(shares), min(shares) > 0) == (30, True)

        nodes[1][0].kill()
        nodes[1][0].wait()
        after = [outcome for ip in addresses for outcome in await outcomes(gate, 1, ip=ip)]
        assert (after.count("unavailable"), after.count(OK)) == (shares[1], 30 - shares[1])
