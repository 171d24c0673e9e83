"""Drives examples/public_api through every figure in its README."""

import subprocess
import sys
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import httpx
import pytest

from examples.public_api.app import create_app
from quota_ledger import AsyncLedger, Gate
from tests.support.gates import IP, client_of, emptied
from tests.support.servers import free_port, wait_until

SECRET = "the-renderers-secret-0123456789abcdef"
COMPANY = "/api/companies/1"
FREE, PRO, RENDERER = {"X-API-Key": "demo-free"}, {"X-API-Key": "demo-pro"}, {"X-Internal-Secret": SECRET}


@pytest.fixture
async def app(database_url, redis_url, clock):
    async def now():
        return clock.now

    ledger = AsyncLedger(database_url, redis_url=emptied(redis_url), timeout=20)
    gate = Gate(ledger, clock=now)
    app = create_app(ledger, gate, renderer_secret=SECRET)
    async with app.router.lifespan_context(app):
        yield app
        await gate.close()


async def runs(app, times, path=COMPANY, headers=None, json=None, ip=IP):
    """What a series of requests met, as (how many in a row, their status or what refused them)."""
    client, method = client_of(app, ip), "GET" if json is None else "POST"
    answers = [await client.request(method, path, headers=headers, json=json) for _ in range(times)]
    met = [answer.headers.get("X-RateLimit-Blocked-By", answer.status_code) for answer in answers]
    return [(len(list(run)), what) for what, run in groupby(met)]


async def test_anonymous_callers_get_10_a_minute_and_50_a_day_by_address(app, clock):
    for _ in range(4):
        assert await runs(app, 11) == [(10, 200), (1, "anonymous-minute")]
        clock.advance(seconds=60)
    assert await runs(app, 11, "/api/search") == [(10, 200), (1, "anonymous-day")]
    assert await runs(app, 1, ip="203.0.113.8") == [(1, 200)]

    clock.set("2026-06-15T23:59:59-03:00")
    assert await runs(app, 1) == [(1, "anonymous-day")]
    clock.advance(seconds=1)
    assert await runs(app, 1) == [(1, 200)]


async def test_free_gets_40_a_minute_with_a_cooldown_and_200_until_midnight_in_sao_paulo(app, clock):
    for _ in range(5):
        assert await runs(app, 41, headers=FREE) == [(40, 200), (1, "burst-free")]
        clock.advance(seconds=9)
        assert await runs(app, 1, headers=FREE) == [(1, "burst-free")]
        clock.advance(seconds=1)

    clock.set("2026-06-15T23:59:59-03:00")
    refused = await client_of(app).get(COMPANY, headers=FREE)
    assert (refused.json()["code"], refused.headers["Retry-After"]) == ("budget_exhausted", "1")
    clock.advance(seconds=1)
    assert await runs(app, 1, headers=FREE) == [(1, 200)]


async def test_pro_gets_5000_a_day_and_no_burst_limit(app, ledger):
    ledger.charge("pro-customer", "requests", 4_900, key="earlier")

    assert await runs(app, 101, headers=PRO) == [(100, 200), (1, "allowance")]


async def test_checkout_lifts_the_burst_limit_on_the_next_request(app):
    client = client_of(app)
    await client.post("/api/auth/register", json={"name": "ann", "password": "pw"})
    session = {"Cookie": f"session={client.cookies['session']}"}
    assert await runs(app, 41, headers=session) == [(40, 200), (1, "burst-free")]

    await client.post("/api/checkout")
    answer = await client.get(COMPANY)

    assert (answer.headers["X-RateLimit-Plan"], answer.headers["X-RateLimit-Remaining"]) == ("pro", "4959")


async def test_login_and_register_share_10_a_minute_by_address(app, clock):
    assert await runs(app, 5, "/api/auth/register", json={}) == [(5, 422)]
    assert await runs(app, 6, "/api/auth/login", json={}) == [(5, 422), (1, "sign-in-address")]
    clock.advance(seconds=60)
    assert await runs(app, 1, "/api/auth/login", json={}) == [(1, 422)]


async def test_a_login_name_gets_5_guesses_in_5_minutes_however_it_is_spelled(app, clock):
    async def log_in(name, password, number=0):
        body = {"name": name, "password": password}
        return (await runs(app, 1, "/api/auth/login", json=body, ip=f"198.51.100.{number}"))[0][1]

    await runs(app, 1, "/api/auth/register", json={"name": "ann", "password": "right"})
    assert [await log_in("ann", "wrong"), await log_in("ann", "right")] == [401, 200]  # which clears it

    spellings = ["ann", "Ann", " ann", "ANN", "ann ", "aNn"]
    assert [await log_in(name, "wrong", n) for n, name in enumerate(spellings)] == [401] * 5 + ["login-name"]
    clock.advance(seconds=299)
    assert await log_in("ann", "right") == "login-name"
    clock.advance(seconds=1)
    assert await log_in("ann", "right") == 200


@pytest.mark.parametrize(
    ("path", "limit", "status", "seconds", "rule"),
    [
        ("/api/auth/password-reset", 3, 202, 3600, "password-reset"),
        ("/api/checkout", 10, 401, 60, "checkout"),
        ("/api/uploads", 20, 201, 60, "upload"),
    ],
)
async def test_each_sensitive_route_has_its_own_limit(app, clock, path, limit, status, seconds, rule):
    assert await runs(app, limit + 1, path, json={}) == [(limit, status), (1, rule)]
    clock.advance(seconds=seconds - 1)
    assert await runs(app, 1, path, json={}) == [(1, rule)]
    clock.advance(seconds=1)
    assert await runs(app, 1, path, json={}) == [(1, status)]


async def test_a_general_bucket_of_30_lies_under_them(app, clock):
    await runs(app, 20, "/api/uploads", json={})
    await runs(app, 10, "/api/checkout", json={})

    assert await runs(app, 1, "/api/auth/password-reset", json={}) == [(1, "general")]
    clock.advance(seconds=1)
    assert await runs(app, 2, "/api/auth/password-reset", json={}) == [(1, 202), (1, "general")]


async def test_the_barrier_stops_key_guessing_before_the_look_up_and_then_bans(app, clock, monkeypatch):
    assert await runs(app, 600, headers={"X-API-Key": "guess"}) == [(10, 200), (590, "anonymous-minute")]
    monkeypatch.setattr("examples.public_api.app.API_KEYS", None)  # a look-up would now be a 500

    assert await runs(app, 300, headers=PRO) == [(300, "barrier")]
    clock.advance(seconds=3599)
    assert (await client_of(app).get(COMPANY)).json()["code"] == "banned"
    assert await runs(app, 1, headers=RENDERER) == [(1, 200)]
    for path, body, status in ("/", None, 200), ("/api/health", None, 200), ("/api/auth/logout", {}, 204):
        assert await runs(app, 1, path, json=body) == [(1, status)]
    clock.advance(seconds=1)
    assert await runs(app, 1) == [(1, 200)]


async def test_the_renderer_skips_the_burst_limit_but_spends_the_users_budget(app, ledger):
    assert await runs(app, 45, headers=FREE | RENDERER) == [(45, 200)]
    assert await runs(app, 41, "/api/search", FREE | RENDERER) == [(40, 200), (1, "burst-free")]
    assert await runs(app, 1, headers=FREE | {"X-Internal-Secret": "wrong"}) == [(1, "burst-free")]
    assert ledger.balance("free-customer", "requests").available == 200 - 85


@pytest.mark.slow
def test_one_command_serves_it_and_believes_no_forged_address():
    port = free_port()
    command = [sys.executable, "-m", "examples.public_api", str(port)]
    with (
        subprocess.Popen(command, cwd=Path(__file__).parents[2]) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
    ):

        def is_up():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return "Company look-up" in client.get("/").text

        try:
            wait_until(is_up, seconds=90)
            answers = [client.get(COMPANY, headers={"X-Forwarded-For": f"198.51.100.{n}"}) for n in range(11)]
        finally:
            process.terminate()

    assert [answer.status_code for answer in answers] == [200] * 10 + [429]
    assert process.returncode == 0
