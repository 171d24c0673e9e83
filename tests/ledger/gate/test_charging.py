"""A request through the middleware is charged once, at what it cost, before its client hears the end."""

import asyncio
from datetime import timedelta

import pytest
from fastapi import FastAPI, Request, WebSocket
from pydantic import BaseModel
from starlette.responses import FileResponse, RedirectResponse, Response, StreamingResponse

from quota_ledger import Identity, QuotaMiddleware
from tests.support.gates import IP, PLANS, client_of, rule, spent, start

POLICY = """
default_plan = "free"
[resources.requests]
[plans.free]
budgets.requests = { allowance = 10_000, per = "day", concurrency = 1 }
[operations.flat]
routes = ["/flat*"]
resource = "requests"
[operations.answer]
routes = ["/answer*"]
resource = "requests"
cost = 4_000
hold = true
"""
FREE_4XX = '[gate]\nfree_statuses = ["4xx"]\n'


class Question(BaseModel):
    text: str


def guarded(app, gate):
    return QuotaMiddleware(app, gate=gate, identify=lambda _: Identity("acme"))


def api(gate):
    app = FastAPI()
    app.add_middleware(QuotaMiddleware, gate=gate, identify=lambda _: Identity("acme"))

    @app.post("/flat")
    @app.post("/answer")
    @app.post("/answers/{name}/")
    async def answer(request: Request, question: Question):
        request.state.quota.used = 1_200

    return app


@pytest.mark.parametrize(
    ("url", "root_path", "charged"),
    [
        ("/answer/", "", 1_200),
        ("/flat/", "", 1),
        ("/answer/?q=a%20b&r=%2F", "", 1_200),
        ("/answers/Jos%C3%A9 M", "", 1_200),
        ("/v2/answer/", "/v2", 1_200),
    ],
)
async def test_a_redirect_that_only_changes_the_final_slash_is_free(make_gate, url, root_path, charged):
    gate = await make_gate(POLICY)
    app = api(gate)
    client = client_of(lambda scope, *rest: app(scope | {"root_path": root_path}, *rest))

    answer = await client.post(url, json={"text": "?"}, follow_redirects=True)

    assert ([each.status_code for each in answer.history], answer.status_code) == ([307], 200)
    assert await spent(gate) == charged


async def test_a_redirect_to_no_address_is_charged(make_gate):
    gate, headers = await make_gate(POLICY), [(b"host", b"app.test")]

    await start(guarded(RedirectResponse("http://[/flat/", 302), gate), "/flat", headers=headers)[0]

    assert await spent(gate) == 1


async def test_bodies_that_fail_validation_cost_nothing_under_free_statuses(make_gate):
    gate = await make_gate(POLICY + FREE_4XX)
    client = client_of(api(gate))

    answers = [await client.post("/answer", json=body) for body in ({}, {}, {"text": "?"})]

    assert [each.status_code for each in answers] == [422, 422, 200]
    assert (answers[1].headers["X-RateLimit-Remaining"], await spent(gate)) == ("10000", 1_200)


@pytest.mark.parametrize(("keys", "charged"), [("", 4_000), (FREE_4XX, 0)])
async def test_a_route_that_does_not_exist_is_free_only_if_the_policy_says(make_gate, keys, charged):
    gate = await make_gate(POLICY + keys)

    await client_of(api(gate)).get("/answer/no/such/route")

    assert await spent(gate) == charged


async def test_a_websocket_that_the_application_turns_away_is_a_403(make_gate):
    gate = await make_gate(POLICY + "[gate]\nfree_statuses = [403]")

    await start(api(gate), "/answer/no/such/route", "websocket")[0]

    assert await spent(gate) == 0


async def test_settle_follows_the_same_rules_without_the_middleware(make_gate):
    gate = await make_gate(POLICY + FREE_4XX)

    for status in (404, 503, 200):
        await gate.settle(await gate.admit("answer", ip=IP, identity=Identity("acme")), status=status)

    assert await spent(gate) == 4_000


async def test_a_repeat_that_fails_leaves_the_hold_to_the_request_that_made_it(make_gate):
    gate = await make_gate(POLICY)
    first, repeat = [
        await gate.admit("answer", ip=IP, identity=Identity("acme"), key="job") for _ in range(2)
    ]

    await gate.settle(repeat, failed=True)
    await gate.settle(first, used=40)

    assert await spent(gate) == 40


async def test_a_hold_lives_as_long_as_its_request_and_knows_its_usage_so_far(make_gate, clock):
    gate = await make_gate(POLICY.replace("[resources.requests]", '[resources.requests]\nhold_for = "1s"'))
    app, quotas = api(gate), asyncio.Queue()

    @app.websocket("/answer")
    async def session(websocket: WebSocket):
        await websocket.accept()
        websocket.state.quota.used = 60
        quotas.put_nowait(websocket.state.quota)
        await websocket.receive()

    task, received, _ = start(app, "/answer", "websocket")
    id = (await quotas.get()).decision.reservation.id
    for _ in range(2):
        clock.advance(milliseconds=700)
        renewed = clock.now + timedelta(seconds=1)
        async with asyncio.timeout(10):
            while (await gate.ledger.get_reservation("acme", id)).expires_at < renewed:  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    assert (await client_of(app).post("/answer")).json()["code"] == "concurrency_exceeded"
    clock.advance(hours=1)  # as if the process had died
    assert await spent(gate) == 60
    received.put_nowait({"type": "websocket.disconnect"})
    await task
    assert await spent(gate) == 60


async def chunks():
    yield b"ab"
    yield b"cd"


@pytest.mark.parametrize(
    ("make_response", "scope", "last_heard"),
    [
        (lambda: FileResponse(__file__), {"extensions": {"http.response.pathsend": {}}}, "path"),
        (lambda: StreamingResponse(chunks(), headers={"Content-Length": "4"}), {}, b"cd"),
        (lambda: Response(), {}, "status"),
        (lambda: Response(status_code=204), {}, "status"),
        (lambda: Response(b"abcd"), {"method": "HEAD"}, "status"),
    ],
    ids=["pathsend", "a stream of known length", "an empty body", "no content", "HEAD"],
)
async def test_a_hold_is_settled_before_the_client_has_the_whole_response(
    make_gate, make_response, scope, last_heard
):
    gate, held = await make_gate(POLICY), []
    app = guarded(make_response(), gate)

    async def send(message):
        if last_heard in message or message.get("body") == last_heard:
            held.append((await gate.ledger.balance("acme", "requests")).held_reservations)

    await start(lambda scope, receive, _: app(scope, receive, send), "/answer", **scope)[0]

    assert held == [0]


async def as_django_does(scope, receive, send):
    raise ValueError("Django can only handle ASGI/HTTP connections, not lifespan.")


async def by_returning(scope, receive, send):
    pass


async def after_reading_the_event(scope, receive, send):
    assert (await receive())["type"] == "http.request"


async def after_starting_up(scope, receive, send):
    await receive()
    await send({"type": "lifespan.startup.complete"})


async def lifespan_of(app):
    events, sent = asyncio.Queue(), []
    for event in ("startup", "shutdown"):
        events.put_nowait({"type": f"lifespan.{event}"})

    async def send(message):
        sent.append(message["type"])

    await app({"type": "lifespan"}, events.get, send)
    return sent


@pytest.mark.parametrize("app", [as_django_does, by_returning, after_reading_the_event, after_starting_up])
async def test_the_gate_is_closed_for_an_application_that_declines_lifespan(make_gate, sql, app):
    gate = await make_gate(PLANS + rule("r", 1))
    for _ in range(4):
        await gate.admit("ping", ip=IP)

    assert await lifespan_of(guarded(app, gate)) == [
        "lifespan.startup.complete",
        "lifespan.shutdown.complete",
    ]
    assert sql("SELECT count FROM quota.refusals") == [{"count": 3}]


async def test_a_startup_that_fails_still_fails(make_gate):
    def lifespan(app):
        raise RuntimeError("no database")

    with pytest.raises(RuntimeError, match="no database"):
        await lifespan_of(guarded(FastAPI(lifespan=lifespan), await make_gate(PLANS)))
