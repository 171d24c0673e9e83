"""What is particular to ASGI. The cases that every middleware shares are in adapters/."""

import asyncio
from contextlib import suppress

import pytest
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute

from quota_ledger import Identity, QuotaMiddleware, Unauthorized
from quota_ledger.middleware import LIMIT_HEADERS
from tests.support.gates import PLANS, client_of, rule, spent, start

POLICY = (
    PLANS.replace("allowance = 3,", "allowance = 100, concurrency = 1,")
    + '[operations.chat]\nroutes = ["/chat"]\nresource = "requests"\ncost = 50\nhold = true\n'
    + '[gate]\ntrusted_proxies = ["10.0.0.0/8"]\nexempt = ["/health"]\n'
)


async def handle(request):
    return Response(await request.body())


async def greet(websocket):
    await websocket.accept()
    websocket.state.quota.used = 7
    await websocket.close()


def app_with(gate, handler=handle, identify=lambda _: Identity("acme"), **options):
    app = Starlette(
        routes=[Route("/{rest:path}", handler, methods=["GET", "POST"]), WebSocketRoute("/chat", greet)]
    )
    app.add_middleware(QuotaMiddleware, gate=gate, identify=identify, **options)
    return app


@pytest.mark.parametrize(
    ("method", "path", "root_path"),
    [
        ("HEAD", "/lookup/1", ""),
        ("GET", "/lookup/1/", ""),
        ("GET", "//lookup//1", ""),
        ("GET", "/lookup/../health", ""),
        ("GET", "/health/../lookup/1", ""),
        ("GET", "/api/lookup/1", "/api"),
    ],
)
async def test_another_spelling_of_a_path_is_not_free(make_gate, method, path, root_path):
    gate = await make_gate(POLICY.replace('"/lookup/*"', '"GET /lookup/*"'))
    app = app_with(gate)

    await start(lambda scope, *rest: app(scope | {"method": method}, *rest), path, root_path=root_path)[0]
    await client_of(app).get("/%6cookup%2F1")

    assert await spent(gate) == 2


def streaming(chunks):
    async def stream(request):
        async def events():
            while chunk := await chunks.get():
                request.state.quota.used += 3
                yield chunk

        return StreamingResponse(events(), media_type="text/event-stream")

    return stream


async def test_a_stream_passes_chunk_by_chunk_and_is_settled_before_its_end(make_gate):
    gate, chunks = await make_gate(POLICY), asyncio.Queue()
    task, _, sent = start(app_with(gate, streaming(chunks)), "/chat")
    assert (b"x-ratelimit-remaining", b"50") in (await sent.get())["headers"]

    for number in range(10):
        chunks.put_nowait(b"data: %d\n\n" % number)
        assert (await sent.get())["body"] == b"data: %d\n\n" % number  # before the next one exists
    chunks.put_nowait(None)

    assert (await sent.get())["more_body"] is False
    assert await spent(gate) == 30
    await task


@pytest.mark.parametrize("end", ["disconnect", "cancel"])
async def test_a_stream_that_is_cut_short_is_charged_what_it_used(make_gate, end):
    gate, chunks = await make_gate(POLICY), asyncio.Queue()
    task, received, sent = start(app_with(gate, streaming(chunks)), "/chat")
    chunks.put_nowait(b"one")
    await sent.get(), await sent.get()
    assert (await client_of(app_with(gate)).get("/chat")).json()["code"] == "concurrency_exceeded"

    task.cancel() if end == "cancel" else received.put_nowait({"type": "http.disconnect"})
    with suppress(asyncio.CancelledError):
        await task

    assert await spent(gate) == 3


@pytest.mark.parametrize(
    ("extensions", "refusal"),
    [
        ({"websocket.http.response": {}}, {"type": "websocket.http.response.start", "status": 429}),
        ({}, {"type": "websocket.close", "code": 1008, "reason": "rate_limited"}),
    ],
)
async def test_a_websocket_is_decided_at_its_handshake(make_gate, extensions, refusal):
    gate = await make_gate(POLICY + rule("r", 1))
    first_messages = []
    for _ in range(2):
        task, _, sent = start(app_with(gate), "/chat", "websocket", extensions=extensions)
        await task
        first_messages.append(sent.get_nowait())

    assert (b"x-ratelimit-plan", b"free") in first_messages[0]["headers"]
    assert first_messages[1].items() >= refusal.items()
    assert await spent(gate) == 7


@pytest.mark.parametrize("cors_first", [True, False])
async def test_preflights_are_free_and_a_page_can_read_the_refusal(make_gate, cors_first):
    gate = await make_gate(POLICY + rule("r", 2))
    cors = {"allow_origins": ["*"], "allow_methods": ["*"], "expose_headers": LIMIT_HEADERS}
    if cors_first:
        app = CORSMiddleware(app_with(gate), **cors)
    else:
        app = QuotaMiddleware(CORSMiddleware(Response(), **cors), gate=gate)
    client, origin, answers = client_of(app), {"Origin": "http://page.test"}, []

    for _ in range(3):
        answers.append(
            await client.options("/ping", headers=origin | {"Access-Control-Request-Method": "POST"})
        )
        answers.append(await client.post("/ping", headers=origin))

    assert [answer.status_code for answer in answers] == [200] * 5 + [429]
    if cors_first:
        exposed = answers[-1].headers["Access-Control-Expose-Headers"].lower().split(", ")
        assert {name for name in answers[-1].headers if "ratelimit" in name} | {"retry-after"} == set(exposed)


async def test_a_forged_forwarded_for_gets_no_fresh_bucket(make_gate):
    client = client_of(app_with(await make_gate(POLICY + rule("r", 5))))

    answers = [await client.get("/ping", headers={"X-Forwarded-For": f"198.51.100.{n}"}) for n in range(6)]

    assert [answer.status_code for answer in answers] == [200] * 5 + [429]


async def test_identify_may_read_a_bounded_body_which_the_handler_still_gets(make_gate):
    async def by_body(request):
        return Identity(subject=(await request.body()).decode())

    async def in_pieces():
        yield b"an"
        yield b"n"

    client = client_of(
        app_with(await make_gate(POLICY + rule("r", 1, "60s", 'by = "subject"')), identify=by_body)
    )

    answers = [
        await client.post("/ping", content=body) for body in (in_pieces(), b"ann", b"x" * 65536, b"y" * 65537)
    ]

    assert [answer.status_code for answer in answers] == [200, 429, 200, 413]
    assert answers[0].content == b"ann"


async def test_identify_can_refuse_and_on_refusal_reshapes_it(make_gate):
    def nobody(request):
        raise Unauthorized("Who?")

    async def reshape(request, error):
        return JSONResponse({"error": error.code}, error.status)

    gate = await make_gate(POLICY + rule("r", 1, "60s", "before_identity = true"))
    client = client_of(app_with(gate, identify=nobody, on_refusal=reshape))

    first, second = await client.get("/ping"), await client.get("/ping")

    assert (first.status_code, first.json()) == (401, {"error": "unauthorized"})
    assert (second.json(), second.headers["Retry-After"]) == ({"error": "rate_limited"}, "60")


async def test_shutdown_writes_out_the_refusal_log(make_gate, sql):
    app, events = app_with(await make_gate(POLICY + rule("r", 1))), asyncio.Queue()
    for _ in range(4):
        await client_of(app).get("/ping")
    for event in ("startup", "shutdown"):
        events.put_nowait({"type": f"lifespan.{event}"})

    await app({"type": "lifespan"}, events.get, asyncio.Queue().put)

    assert sql("SELECT count FROM quota.refusals") == [{"count": 3}]
