"""Rates, further resources, tags and features, through the gate and the middleware."""

import asyncio
from datetime import timedelta

import jwt
import pytest
from starlette.requests import Request
from starlette.responses import Response

from quota_ledger import Gate, Identity, InvalidRequest, QuotaMiddleware, parse_policy
from quota_ledger.middleware import jwt_token
from tests.support.gates import IP, PRICED, client_of, outcomes, rule, start

ACME = Identity("acme")
USAGE = {"input": 1_200, "output": 1_000}  # 19 credits when large, 2 when small
OK = "allowed"


async def used(gate):
    balances = {each.resource: each.allowance for each in await gate.ledger.balances("acme")}
    assert [each.held for each in balances.values()] == [0, 0]
    return balances["credits"].used, balances["requests"].used


def reporting(gate, report, status=200):
    async def app(scope, receive, send):
        for name, value in report.items():
            setattr(scope["state"]["quota"], name, value)
        await Response(status_code=status)(scope, receive, send)

    return QuotaMiddleware(app, gate=gate, identify=lambda _: ACME)


@pytest.mark.parametrize(
    ("given", "reserved"),
    [
        ({}, {"reserved": 100, "rate": "large", "also": {"requests": 1}}),
        ({"amount": 7, "rate": "small"}, {"reserved": 7, "rate": "small"}),
        ({"usage": USAGE}, {"reserved": 19, "rate": "large", "usage": USAGE}),
        ({"usage": USAGE, "rate": "small"}, {"reserved": 2, "rate": "small"}),
        ({"also": {"requests": 2}}, {"also": {"requests": 2}}),
        ({"tags": {"key": "k-2"}}, {"tags": {"team": "search", "key": "k-2"}}),
    ],
)
async def test_a_call_adds_to_its_operations_terms_and_its_callers_tags(make_gate, given, reserved):
    gate, caller = await make_gate(PRICED), Identity("acme", tags={"team": "search", "key": "k-1"})

    decision = await gate.admit("chat", ip=IP, identity=caller, **given)

    assert decision.reservation.model_dump().items() >= reserved.items()


@pytest.mark.parametrize(
    ("path", "report", "status", "charged"),
    [
        ("/chat", {}, 200, (100, 1)),
        ("/chat", {"usage": USAGE}, 200, (19, 1)),
        ("/chat", {"usage": USAGE, "rate": "small"}, 200, (2, 1)),
        ("/chat", {"used": 5, "also": {"requests": 2}}, 200, (5, 2)),
        ("/chat", {}, 422, (0, 0)),
        ("/chat", {"usage": USAGE}, 422, (19, 1)),
        ("/chat", {}, 502, (0, 0)),
        ("/chat", {"usage": USAGE}, 502, (19, 1)),
        ("/image", {"usage": USAGE, "also": {"requests": 2}}, 200, (40, 1)),
        ("/image", {"usage": USAGE}, 422, (40, 1)),
        ("/image", {}, 422, (0, 0)),
    ],
)
async def test_a_handlers_report_is_priced_only_if_the_operation_holds(
    make_gate, path, report, status, charged
):
    gate = await make_gate(PRICED)

    await client_of(reporting(gate, report, status)).post(path)

    assert await used(gate) == charged


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        ({"usage": USAGE, "rate": "huge"}, "huge"),
        ({"usage": {"seconds": 3}}, "seconds"),
        ({"usage": USAGE, "also": {"credits": 3}}, "also"),
    ],
)
async def test_what_cannot_be_priced_costs_the_reserved_amount_and_is_logged(
    make_gate, caplog, report, cause
):
    gate = await make_gate(PRICED)

    answer = await client_of(reporting(gate, report)).post("/chat")

    assert (answer.status_code, await used(gate)) == (200, (100, 1))
    assert cause in caplog.text


async def test_settle_takes_the_same_report(make_gate):
    gate = await make_gate(PRICED)
    decision = await gate.admit("chat", ip=IP, identity=ACME)

    await gate.settle(decision, usage=USAGE, rate="small", also={"requests": 0})

    assert await used(gate) == (2, 0)


@pytest.mark.parametrize(("usage", "charged_at_expiry"), [(USAGE, 19), ({"seconds": 3}, 0)])
async def test_a_hold_is_kept_alive_whether_or_not_its_usage_can_be_priced(
    make_gate, clock, usage, charged_at_expiry
):
    gate = await make_gate(PRICED.replace("[resources.credits]", '[resources.credits]\nhold_for = "1s"'))
    holds = asyncio.Queue()

    async def app(scope, receive, send):
        scope["state"]["quota"].usage = usage
        holds.put_nowait(scope["state"]["quota"].decision.reservation)
        await asyncio.Event().wait()

    task, _, _ = start(QuotaMiddleware(app, gate=gate, identify=lambda _: ACME), "/chat")
    id = (await holds.get()).id
    clock.advance(milliseconds=500)
    async with asyncio.timeout(10):
        while (await gate.ledger.get_reservation("acme", id)).expires_at < clock.now + timedelta(seconds=1):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    clock.advance(hours=1)

    assert (await used(gate))[0] == charged_at_expiry
    task.cancel()
    await asyncio.wait([task])


async def test_a_refusal_names_the_resource_or_the_cap_that_had_no_room_and_moves_nothing(make_gate):
    gate, search = await make_gate(PRICED), Identity("acme", tags={"team": "search"})
    await gate.admit("image", ip=IP, identity=search, amount=300)

    capped = await gate.admit("image", ip=IP, identity=search)
    short = await gate.admit("image", ip=IP, identity=ACME, also={"requests": 3})

    assert (capped.blocked_by, capped.refusal.resource) == ("team_cap", "credits")
    assert capped.headers["RateLimit-Policy"] == '"team_cap";q=300'
    assert (short.refusal.problem()["resource"], short.headers["X-RateLimit-Remaining"]) == ("requests", "2")
    assert await used(gate) == (300, 1)


async def test_an_accounts_own_cap_keeps_its_id_in_the_refusal(make_gate):
    gate = await make_gate(PRICED)
    await gate.ledger.set_cap("acme", "spending", "credits", 10, per="month")

    assert (await gate.admit("image", ip=IP, identity=ACME)).refusal.cap == "spending"


async def test_a_rule_that_counts_cost_counts_the_priced_usage(make_gate):
    gate = await make_gate(PRICED + rule("credits", 40, "60s", 'counts = "cost"'))

    assert await outcomes(gate, 3, "chat", identity=ACME, usage=USAGE) == [OK, OK, "rate_limited"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"usage": USAGE, "amount": 1}, "amount: give either this or `usage`"),
        ({"usage": {"input": -1}}, "usage.input: "),
        ({"rate": "a b"}, "rate: "),
        ({"tags": {"member": "ann"}}, "tags.member"),
    ],
)
async def test_a_mistake_in_the_arguments_is_raised(given, cause):
    with pytest.raises(InvalidRequest, match=cause):
        await Gate(policy=parse_policy(PRICED)).admit("chat", ip=IP, **given)


def test_a_token_may_carry_tags():
    identify = jwt_token("k" * 32, algorithms=["HS256"], tag_claims={"team": "team_id", "key": "azp"})
    token = jwt.encode({"sub": "acme", "team_id": 7}, "k" * 32)

    identity = identify(
        Request({"type": "http", "headers": [(b"authorization", f"Bearer {token}".encode())]})
    )

    assert identity.tags == {"team": "7"}


@pytest.mark.parametrize("operation", ["sign-on", "export"], ids=["with no resource", "with one"])
async def test_a_feature_is_required_of_everyone_and_read_from_postgresql_each_time(
    make_gate, ledger, clock, operation
):
    gate = await make_gate(PRICED)

    async def outcome(caller=ACME):
        return (await gate.admit(operation, ip=IP, identity=caller, skip_rate_limits=True)).outcome

    assert [await outcome(Identity()), await outcome()] == ["not_in_plan"] * 2
    assert await used(gate) == (0, 0)
    # This ledger has no Redis, so the cached plan stays as it was.
    ledger.set_account("acme", plan="team", plan_expires_at=clock.now + timedelta(seconds=5))
    assert await outcome() == OK
    clock.advance(seconds=5)
    assert await outcome() == "not_in_plan"
    ledger.set_account("acme", plan="free", plan_expires_at=None, addons={"security": 1})
    assert await outcome() == OK


async def test_a_repeat_gets_its_first_answer_though_the_feature_has_gone(make_gate):
    gate = await make_gate(PRICED)
    await gate.ledger.set_account("acme", plan="team")
    await gate.admit("export", ip=IP, identity=ACME, key="job")
    await gate.ledger.set_account("acme", plan="free")

    assert (await gate.admit("export", ip=IP, identity=ACME, key="job")).reservation.replayed


@pytest.mark.parametrize(("default_plan", "outcome"), [("free", "not_in_plan"), ("team", OK)])
async def test_with_no_ledger_every_account_has_the_default_plans_features(default_plan, outcome):
    gate = Gate(
        policy=parse_policy(PRICED.replace('default_plan = "free"', f'default_plan = "{default_plan}"'))
    )

    assert await outcomes(gate, 1, "sign-on", identity=ACME) == [outcome]
    assert await outcomes(gate, 1, "sign-on") == ["not_in_plan"]
