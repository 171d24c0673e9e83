"""Requests that are too large, too slow, or open to two readings, and the short cut that some routes have."""

import asyncio
import json

import httpx
import pytest
import uvicorn

from quota_ledger_api.cli.serve import UVICORN_OPTIONS, listen
from quota_ledger_api.http import fast_path, protocol
from tests.support.services import ADMIN_KEY, AS_ADMIN, in_process

POLICY = """
default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 100, per = "day" }
operations.lookup = { routes = ["/*"], resource = "tokens" }
rate_limits.each = { by = "member", limit = 50, window = "1h" }
"""
ACME = "/v1/accounts/acme"
ONE = {"resource": "tokens", "amount": 1}
ADMIT = {"operation": "lookup", "ip": "192.0.2.1", "account": "acme"}
KEY = [("Idempotency-Key", "job")]
FORWARDED = [("X-Quota-Key", ADMIN_KEY), ("X-Forwarded-Method", "GET"), ("X-Forwarded-Uri", "/a")]
FORWARDED += [("X-Quota-Account", "acme")]
HEAD_LIMIT = 64 * 1024  # as the docs promise


@pytest.fixture(autouse=True)
def _policy(use_policy, clock):
    use_policy(POLICY)


@pytest.mark.parametrize(
    ("route", "body", "headers", "cause"),
    [
        ("POST /v1/accounts/Jos%E9/charges", ONE, KEY, "path: must be percent-encoded UTF-8"),
        ("PUT /v1/accounts/Jos%E8", {}, [], "path: must be percent-encoded UTF-8"),
        (f"POST {ACME}/reservations/job%FF/release", {}, [], "path: must be percent-encoded UTF-8"),
        ("DELETE /v1/rate-limits/each/acme/Jos%E9", None, [], "path: must be percent-encoded UTF-8"),
        (f"GET {ACME}/balances?member=Jos%E9", None, [], "query: must be percent-encoded UTF-8"),
        (f"GET {ACME}%2Fentries", None, [], "path: an id may not contain '/'"),
        (f"POST {ACME}%2freservations%2fjob/release", {}, [], "path: an id may not contain '/'"),
        ("DELETE /v1/rate-limits/each%2Facme/ann", None, [], "path: an id may not contain '/'"),
        (f"POST {ACME}/charges", ONE, KEY * 2, "Idempotency-Key: was sent 2 times"),
        (f"POST {ACME}/grants", ONE, KEY * 2, "Idempotency-Key: was sent 2 times"),
        ("POST /v1/admit", ADMIT, KEY * 2, "Idempotency-Key: was sent 2 times"),
        (f"POST {ACME}/charges", ONE, [*KEY, *[*AS_ADMIN.items()] * 2], "Authorization: was sent 2 times"),
        ("GET /metrics", None, [*AS_ADMIN.items()] * 2, "Authorization: was sent 2 times"),
        *(("GET /v1/forward-auth", None, [*FORWARDED, each], f"{each[0]}: was sent 2") for each in FORWARDED),
        ("POST /v1/admit?dry_run=1", ADMIT, [], "dry_run: unknown query parameter"),
        (f"POST {ACME}/charges?dry_run", ONE, KEY, "dry_run: unknown query parameter"),
        ("DELETE /v1/rate-limits/each/acme/ann?dry_run=1", None, [], "dry_run: unknown query parameter"),
        (f"GET {ACME}/balances?member=a&member=b", None, [], "member: is in the query more than once"),
        ("GET /v1/refusals?limit=1&limit=2", None, [], "limit: is in the query more than once"),
    ],
)
async def test_a_request_with_two_readings_is_refused_and_changes_nothing(
    api, sql, route, body, headers, cause
):
    reply = await api.request(*route.split(), json=body, headers=headers)

    assert (reply.status_code, reply.json()["code"]) == (422, "invalid_request")
    assert cause in reply.json()["detail"]
    assert sql("SELECT FROM quota.accounts") == []


@pytest.mark.parametrize(
    ("route", "headers", "status"),
    [
        pytest.param("GET /v1/forward-auth?q=Jos%E9&q=2", FORWARDED, 200, id="the client's query, passed on"),
        pytest.param("POST /v1/webhooks/standard?shop=7", [], 400, id="a biller's query"),
        pytest.param("GET /readyz?nocache=1", [], 200, id="a probe's query"),
        pytest.param("DELETE /v1/rate-limits/each/acme%2Fann", [], 204, id="a member's slash"),
    ],
)
async def test_others_may_add_to_an_address_where_that_is_their_custom(database_url, route, headers, status):
    async with in_process(database_url, standard_webhook_secret="whsec_" + "c2VjcmV0" * 4) as api:
        assert (await api.request(*route.split(), headers=headers)).status_code == status


@pytest.mark.parametrize("body", ["null", "[]", "7"])
async def test_a_body_that_is_no_object_is_not_taken_for_an_empty_one(api, ledger, body):
    ledger.charge("acme", "tokens", 5, key="job")

    reply = await api.post(f"{ACME}/reservations/job/refund", content=body, headers=KEY)

    assert (reply.json()["detail"], ledger.balance("acme", "tokens").available) == (
        "body: Input should be an object",
        95,
    )


async def test_the_fast_path_changes_no_answer(database_url, monkeypatch):
    def requests(account):
        path = f"/v1/accounts/{account}"
        yield from [(f"{path}/reservations", ONE, KEY)] * 2
        yield f"{path}/reservations/job/commit", {"amount": 3}, []
        yield f"{path}/reservations/job/release", None, []
        yield f"{path}/reservations/other/release", None, []
        yield f"{path}/charges", ONE | {"amount": 1000}, [("Idempotency-Key", "large")]
        yield f"{path}/charges", ONE | {"amount": "1", "colour": 2}, KEY
        yield f"{path}/charges", None, KEY
        yield f"{path}/charges", ONE, []
        yield f"{path}/charges", ONE, [("Authorization", "Bearer wrong")]
        yield f"{path}/charges?x=1", ONE, KEY
        yield f"{path}%00/charges", ONE, KEY
        yield "/v1/admit", ADMIT | {"account": account}, [("Idempotency-Key", "admitted")]

    def forwarded(account):
        sent = dict(FORWARDED) | {"X-Quota-Account": account}
        yield "GET", "/v1/forward-auth?page=2", sent
        yield "GET", "/v1/forward-auth", sent | {"X-Quota-Key": "wrong"}
        yield "GET", "/v1/forward-auth", sent | {"X-Forwarded-Uri": "a"}
        yield "GET", "/v1/forward-auth?gateway=nginx", sent | {"X-Forwarded-Uri": "a"}
        yield "POST", "/v1/forward-auth", sent

    async def answers(account):
        async with in_process(database_url) as api:
            replies = [
                await api.post(path, json=body, headers=sent) for path, body, sent in requests(account)
            ]
            replies += [
                await api.request(verb, path, headers=sent) for verb, path, sent in forwarded(account)
            ]
        for reply in replies:
            del reply.headers["X-Request-Id"]
        return [(reply.status_code, reply.headers, reply.text.replace(account, "…")) for reply in replies]

    fast = await answers("hare")
    monkeypatch.setattr(fast_path, "FAST_ROUTES", set())

    assert await answers("slug") == fast
    assert {status for status, *_ in fast} == {200, 201, 400, 401, 403, 405, 409, 422, 429}


@pytest.mark.parametrize("route", ["charges", "grants"])
async def test_a_fault_is_a_problem_with_or_without_the_fast_path(api, route):
    api.service.ledger.execute = None
    transport = httpx.ASGITransport(api.app, raise_app_exceptions=False)

    async with httpx.AsyncClient(transport=transport, base_url=api.base_url, headers=AS_ADMIN) as client:
        reply = await client.post(f"{ACME}/{route}", json=ONE, headers=KEY)

    assert (reply.status_code, reply.json()["code"], api.service.in_flight) == (500, "internal_error", 0)


@pytest.fixture
async def connect(api):
    """Opens raw connections to the app, behind the HTTP server as `serve` sets it up."""
    server = uvicorn.Server(uvicorn.Config(api.app, lifespan="off", **UVICORN_OPTIONS))
    listener, writers = listen("127.0.0.1", 0), []
    serving = asyncio.create_task(server.serve([listener]))

    async def connect(sent):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writers.append(writer)
        writer.write(sent)
        await writer.drain()
        return reader, writer

    connect.config = server.config
    yield connect
    for writer in writers:
        writer.close()
    server.should_exit = True
    await serving


async def answer(reader):
    """The status, and the problem's code if there is one."""
    head = (await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 20)).lower()
    body = await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
    return int(head.split()[1]), json.loads(body).get("code")


async def is_closed(reader):
    return await asyncio.wait_for(reader.read(), 20) == b""


def head_of(size):
    return b"GET /healthz HTTP/1.1\r\nX-Long: ".ljust(size - 4, b"x") + b"\r\n\r\n"


def upload(path, length, key=ADMIN_KEY):
    headers = f"Authorization: Bearer {key}\r\nIdempotency-Key: k\r\nContent-Length: {length}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode()


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        pytest.param(head_of(HEAD_LIMIT), (200, None), id="at the limit"),
        pytest.param(head_of(HEAD_LIMIT + 1), (431, "headers_too_large"), id="one byte over"),
        pytest.param(head_of(20 * 2**20), (431, "headers_too_large"), id="20 MiB"),
        pytest.param(b"GET /" + b"x" * HEAD_LIMIT, (431, "headers_too_large"), id="a long address"),
        pytest.param(b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 20_000, (431, "headers_too_large"), id="many"),
        pytest.param(
            upload(f"{ACME}/charges", 2**20) + json.dumps(ONE).ljust(2**20).encode(),
            (201, None),
            id="a body does not count",
        ),
    ],
)
async def test_a_head_has_a_limit_for_each_request_of_a_connection(connect, sent, expected):
    reader, writer = await connect(head_of(HEAD_LIMIT))
    assert await answer(reader) == (200, None)

    writer.write(sent)

    assert await answer(reader) == expected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        pytest.param(b"GET /healthz HTTP/1.1\r\nX-Slow: ", (408, "request_timeout"), id="a head"),
        pytest.param(b"\r\n", (408, "request_timeout"), id="an empty line"),
        pytest.param(upload(f"{ACME}/charges", 50) + b"{", (408, "request_timeout"), id="on the fast path"),
        pytest.param(upload(f"{ACME}/grants", 50) + b"{", (408, "request_timeout"), id="on another route"),
        pytest.param(upload("/console/sign-in", 50), (408, "request_timeout"), id="a form"),
        pytest.param(upload(f"{ACME}/charges", 50, key=""), (401, "unauthorized"), id="refused already"),
    ],
)
async def test_a_request_that_stalls_is_ended(connect, monkeypatch, caplog, sent, expected):
    monkeypatch.setattr(protocol, "ARRIVAL_SECONDS", 0.2)

    reader, _ = await connect(sent)

    assert (await answer(reader), await is_closed(reader)) == (expected, True)
    await asyncio.sleep(0.01)
    assert [record for record in caplog.records if record.exc_info] == []


async def test_a_trickle_does_not_put_the_deadline_off(connect, monkeypatch):
    monkeypatch.setattr(protocol, "ARRIVAL_SECONDS", 0.2)
    reader, writer = await connect(upload(f"{ACME}/charges", 2**20))

    closed = asyncio.ensure_future(writer.wait_closed())
    async with asyncio.timeout(20):
        while not (reader.at_eof() or closed.done()):
            writer.write(b" ")
            await asyncio.sleep(0.02)
    await asyncio.gather(closed, return_exceptions=True)

    assert writer.is_closing()


async def test_the_deadline_is_for_arriving_and_not_for_the_answer_or_the_next_request(connect, monkeypatch):
    monkeypatch.setattr(protocol, "ARRIVAL_SECONDS", 1.0)
    reader, writer = await connect(b"GET /healthz HT")
    await asyncio.sleep(0.05)
    writer.write(b"TP/1.1\r\n\r\n")
    assert await answer(reader) == (200, None)

    await asyncio.sleep(1.1)
    writer.write(head_of(100))

    assert await answer(reader) == (200, None)


async def test_an_idle_connection_is_closed_whatever_came_before(connect):
    connect.config.timeout_keep_alive = 0.3
    silent, _ = await connect(b"")
    refused_early, writer = await connect(upload(f"{ACME}/charges", 2, key=""))
    assert await answer(refused_early) == (401, "unauthorized")
    writer.write(b"{}")

    assert (await is_closed(silent), await is_closed(refused_early)) == (True, True)


async def test_stalled_uploads_take_no_place_among_the_requests_under_way(api, connect):
    api.service.settings.max_in_flight = 1
    for path in (f"{ACME}/charges", f"{ACME}/grants", "/v1/webhooks/stripe"):
        await connect(upload(path, 50) + b"{")
    await asyncio.sleep(0.1)

    assert (await api.post(f"{ACME}/charges", json=ONE, headers=KEY)).status_code == 201
