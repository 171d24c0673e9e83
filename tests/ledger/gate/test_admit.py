import asyncio
from datetime import datetime, timedelta

import pytest
import redis

from quota_ledger import Gate, Identity, InvalidRequest, UnknownOperation, parse_policy
from quota_ledger.client import internals
from quota_ledger.errors import NotFound
from tests.support.gates import IP, PLANS, outcomes, rule

ACME = Identity("acme")
OK, LIMITED, BANNED = "allowed", "rate_limited", "banned"
BAN = 'ban = { after = 2, within = "1m", lasts = "1h" }'
NOON = int(datetime.fromisoformat("2026-06-15T12:00:00Z").timestamp())
MIDNIGHT = NOON + 12 * 3600


def figures(decision):
    names = ("Limit", "Remaining", "Reset", "Plan", "Blocked-By")
    return tuple(decision.headers.get(f"X-RateLimit-{name}") for name in names)


async def test_a_call_refused_by_a_rule_spends_no_budget(make_gate):
    gate = await make_gate(PLANS + rule("burst", 1))

    assert await outcomes(gate, 3, "lookup", identity=ACME) == [OK, LIMITED, LIMITED]
    assert (await gate.ledger.balance("acme", "requests")).available == 2


async def test_a_call_refused_by_the_budget_has_spent_its_rate_counters(make_gate):
    gate = await make_gate(PLANS + rule("burst", 4))

    assert await outcomes(gate, 5, "lookup", identity=ACME) == [OK, OK, OK, "budget_exhausted", LIMITED]


async def test_anonymous_callers_make_no_rows_in_the_ledger(make_gate, sql):
    gate = await make_gate(PLANS + rule("anonymous", 5, "60s", 'plans = ["anonymous"]'))

    assert await outcomes(gate, 6, "lookup") == [OK] * 5 + [LIMITED]
    assert sql("SELECT account FROM quota.accounts UNION SELECT account FROM quota.reservations") == []


async def test_headers_describe_what_refused_else_the_budget_else_the_longest_rule(make_gate):
    gate = await make_gate(PLANS + rule("short", 2, "10s") + rule("long", 9, "1h"))
    await gate.ledger.set_account("big", plan="unlimited")

    budgeted = await gate.admit("lookup", ip=IP, identity=ACME)
    unlimited = await gate.admit("lookup", ip=IP, identity=Identity("big"))
    refused = await gate.admit("lookup", ip=IP, identity=ACME)
    exhausted = await gate.admit("lookup", ip="203.0.113.8", identity=ACME, amount=3)

    assert figures(budgeted) == ("3", "2", str(MIDNIGHT), "free", None)
    assert figures(unlimited) == ("9", "7", str(NOON + 3600), "unlimited", None)
    assert figures(refused) == ("2", "0", str(NOON + 10), "free", "short")
    assert figures(exhausted) == ("3", "2", str(MIDNIGHT), "free", "allowance")
    assert refused.headers["RateLimit-Policy"] == '"short";q=2;w=10, "long";q=9;w=3600'
    assert refused.headers["RateLimit"] == '"short";r=0;t=10;a=0;w=10, "long";r=7;t=3600;a=7;w=3600'
    assert (refused.headers["Retry-After"], exhausted.headers["Retry-After"]) == ("10", "43200")
    assert refused.refusal.detail == (
        "The rate limit 'short' allows 2 requests per 10s for each address. Retry in 10 s."
    )


@pytest.mark.parametrize(
    ("rules", "calls", "blocked_by", "retry_after"),
    [
        pytest.param(rule("a", 1, "10s") + rule("b", 1, "1h"), 2, "b", 3600, id="the longer of two rules"),
        pytest.param(
            rule("a", 1, "10s") + rule("b", 2, "1h", 'counts = "attempts"'),
            2,
            "a",
            3600,
            id="a rule just filled",
        ),
        pytest.param(rule("a", 4, "2d"), 4, "allowance", 172800, id="a rule that outlasts the budget"),
        pytest.param(rule("a", 1, "10s", BAN), 3, "a", 3600, id="a ban that this refusal begins"),
    ],
)
async def test_retry_after_is_enough_for_every_limit(make_gate, clock, rules, calls, blocked_by, retry_after):
    gate = await make_gate(PLANS + rules)
    for _ in range(calls):
        decision = await gate.admit("lookup", ip=IP, identity=ACME)
    clock.advance(seconds=retry_after)

    assert (decision.blocked_by, decision.refusal.retry_after) == (blocked_by, retry_after)
    assert await outcomes(gate, 1, "lookup", identity=ACME) == [OK]


async def test_no_wait_is_promised_for_more_than_a_rule_ever_allows(make_gate):
    gate = await make_gate(PLANS + rule("units", 10, "60s", 'counts = "cost"'))

    decision = await gate.admit("ping", ip=IP, amount=11)

    assert (decision.outcome, "Retry-After" in decision.headers) == (LIMITED, False)


@pytest.mark.parametrize(
    ("by", "same", "other", "code"),
    [
        ("account", Identity("acme", "bob"), Identity("globex", "ann"), LIMITED),
        ("member", Identity("acme", "ann"), Identity("globex", "ann"), LIMITED),
        ("member", Identity("acme", "ann"), Identity("acme"), LIMITED),
        ("subject", Identity(subject="x/\0\ud800"), Identity(subject="x/\0\ud801"), LIMITED),
        ("global", Identity(), None, "capacity_exceeded"),
    ],
)
async def test_a_rule_counts_by_what_it_names(make_gate, by, same, other, code):
    gate = await make_gate(PLANS + rule("r", 1, "60s", f'by = "{by}"'))
    await gate.admit("ping", ip="198.51.100.1", identity=Identity("acme", "ann", "x/\0\ud800"))

    assert await outcomes(gate, 1, identity=same) == [code]
    assert not other or await outcomes(gate, 1, identity=other) == [OK]


async def test_a_rule_passes_over_callers_who_lack_its_key(make_gate):
    gate = await make_gate(
        PLANS + rule("a", 1, "60s", 'by = "account"') + rule("s", 1, "60s", 'by = "subject"')
    )

    assert await outcomes(gate, 3) == [OK] * 3


async def test_a_barrier_refuses_before_anyone_is_looked_up(make_gate):
    gate, lookups = await make_gate(PLANS + rule("barrier", 2, "60s", "before_identity = true")), []

    async def identify():
        lookups.append(1)
        return ACME

    assert await outcomes(gate, 4, identity=identify) == [OK, OK, LIMITED, LIMITED]
    assert len(lookups) == 2


@pytest.mark.parametrize(("skip", "second"), [(True, OK), (["a", "b"], OK), (["a"], LIMITED)])
async def test_skipping_rate_limits_leaves_the_budget(make_gate, skip, second):
    gate = await make_gate(PLANS + rule("a", 1, "60s", "before_identity = true") + rule("b", 1))

    found = await outcomes(gate, 4, "lookup", identity=Identity("acme", skip_rate_limits=skip))

    assert found == [OK, second, second, "budget_exhausted" if second == OK else LIMITED]


@pytest.mark.parametrize("in_redis", [True, False])
async def test_a_ban_covers_every_operation_and_is_listed_until_cleared(
    make_gate, clock, redis_url, in_redis
):
    policy = PLANS + '[gate]\nexempt = ["/health"]\n' + rule("r", 1, "60s", 'operations = ["ping"]', BAN)
    gate = await make_gate(policy, redis_url=redis_url if in_redis else None)
    ip = "2001:db8::1"

    assert await outcomes(gate, 4, ip=ip) == [OK, LIMITED, LIMITED, BANNED]
    assert await outcomes(gate, 1, "lookup", ip=ip, identity=ACME) == [BANNED]
    assert await outcomes(gate, 1, None, ip=ip, method="GET", path="/health") == ["exempt"]
    assert await gate.bans() == [("r", "2001:db8::/64", clock.now + timedelta(hours=1))]

    await gate.clear("r", "2001:db8::2")

    assert (await outcomes(gate, 1, ip=ip), await gate.bans()) == ([OK], [])


async def test_a_ban_lasts_exactly_its_time_however_often_it_is_hit(make_gate, clock):
    gate = await make_gate(PLANS + rule("r", 1, "60s", BAN))
    await outcomes(gate, 3)
    for seconds in (1, 1800, 1798.999):
        clock.advance(seconds=seconds)
        assert await outcomes(gate, 3) == [BANNED] * 3
    clock.advance(milliseconds=1)

    assert (await outcomes(gate, 1), await gate.bans()) == ([OK], [])


async def test_a_dry_run_refuses_nothing_and_shows_in_no_header(make_gate):
    gate = await make_gate(PLANS + rule("trial", 1, "60s", "dry_run = true", BAN))
    await outcomes(gate, 4)

    decision = await gate.admit("ping", ip=IP)

    assert (decision.allowed, decision.headers, await gate.bans()) == (
        True,
        {"X-RateLimit-Plan": "anonymous"},
        [],
    )


async def test_simultaneous_calls_on_two_instances_get_exactly_the_limit(make_gate):
    gates = [await make_gate(PLANS + rule("r", 700), clock=None), await make_gate(clock=None)]

    decisions = await asyncio.gather(*(gate.admit("ping", ip=IP) for gate in gates for _ in range(1500)))

    assert sum(decision.allowed for decision in decisions) == 700
    assert [gate.stats() for gate in gates] == [(0, False, 0)] * 2, "a crowd is not an outage"


async def test_a_known_account_costs_one_redis_call_and_no_read_of_its_plan(
    make_gate, redis_url, monkeypatch
):
    gate = await make_gate(PLANS + rule("a", 99) + rule("b", 99, "1h", 'by = "account"'), clock=None)
    await gate.ledger.set_account("acme", plan="pro")
    await outcomes(gate, 1, identity=ACME)
    monkeypatch.setattr(internals(gate.ledger), "run", None)

    with redis.Redis.from_url(redis_url) as client:
        before = client.info("commandstats")["cmdstat_evalsha"]["calls"]
        await outcomes(gate, 10, identity=ACME)

        assert client.info("commandstats")["cmdstat_evalsha"]["calls"] - before == 10


async def test_the_observer_sees_every_decision_and_cannot_break_one(make_gate):
    gate, seen = await make_gate(PLANS + rule("r", 1)), []
    gate.observer = lambda decision: (seen.append(decision), 1 / 0)

    await outcomes(gate, 2, "lookup", identity=ACME)

    assert [(d.plan, d.operation, d.address, d.outcome, d.blocked_by, d.seconds > 0) for d in seen] == [
        ("free", "lookup", IP, OK, None, True),
        ("free", "lookup", IP, LIMITED, "r", True),
    ]


async def test_a_policy_file_alone_needs_no_server(tmp_path):
    (tmp_path / "quota.toml").write_text(PLANS + rule("r", 5, "1h", 'plans = ["free"]', 'by = "account"'))
    gate = Gate(policy=tmp_path / "quota.toml")

    assert await outcomes(gate, 6, "lookup", identity=ACME) == [OK] * 5 + [LIMITED]
    await gate.close()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda gate: gate.admit("lokup", ip=IP), UnknownOperation, "did you mean 'lookup'"),
        (lambda gate: gate.admit(path="/ping", ip=IP), InvalidRequest, "method and path"),
        (lambda gate: gate.admit("ping", ip=IP, amount=-1), InvalidRequest, "amount"),
        (
            lambda gate: gate.admit("ping", ip=IP, skip_rate_limits="burst"),
            InvalidRequest,
            "list of rule names",
        ),
        (lambda gate: gate.clear("burts", IP), NotFound, "did you mean 'burst'"),
        (lambda gate: gate.clear("burst", "acme"), InvalidRequest, "an IP address"),
        (lambda _: Identity("a/b"), InvalidRequest, "account: "),
        (lambda _: Identity(42), InvalidRequest, "account: must be a string"),
        (lambda _: Identity(metadata={"a": "\0"}), InvalidRequest, "metadata: "),
        (lambda _: Identity(skip_rate_limits="burst"), InvalidRequest, "list of rule names"),
        (lambda _: Gate(), InvalidRequest, "either a ledger"),
        (lambda _: Gate("quota.toml"), InvalidRequest, "pass policy="),
        (lambda _: Gate(policy=parse_policy(""), redis_url="localhost"), InvalidRequest, "redis://"),
    ],
)
async def test_a_mistake_in_the_calling_code_is_named(call, error, message):
    with pytest.raises(error, match=message):
        await call(Gate(policy=parse_policy(PLANS + rule("burst", 1))))
