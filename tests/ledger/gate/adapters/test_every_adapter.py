"""One suite of cases for every middleware, over real HTTP. They share a policy, but no account."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlencode
from uuid import uuid4

import httpx
import jwt
import pytest

from quota_ledger import Ledger, parse_policy
from tests.ledger.gate.adapters.applications import CHUNK, IN_PYTHON, IN_TYPESCRIPT, SECRET, serving_app
from tests.support.gates import emptied
from tests.support.ledgers import Clock, empty
from tests.support.servers import wait_until

KINDS = [*IN_PYTHON, *(pytest.param(kind, marks=pytest.mark.slow) for kind in IN_TYPESCRIPT)]
POLICY = """
default_plan = "free"
[resources.requests]
rates.large = { input = 2 }
rates.small = { input = 1 }
[resources.brief]
hold_for = "1s"
[plans.free]
budgets.requests = { allowance = 10_000, per = "day", concurrency = 1 }
budgets.brief = { allowance = 10_000, per = "day", concurrency = 1 }
[gate]
trusted_proxies = ["127.0.0.1/32"]
exempt = ["/health"]
free_statuses = ["4xx"]
[operations]
flat = { routes = ["/flat", "/slashed/flat"], resource = "requests" }
held = { routes = ["/held", "/slashed/*"], resource = "requests", cost = 50, hold = true, rate = "large" }
never-free = { routes = ["/never-free"], resource = "requests", free_statuses = [] }
held-strict = { routes = ["/held-strict"], resource = "requests", cost = 50, hold = true, free_statuses = [] }
cached = { routes = ["/cached"], resource = "requests", cost = 50, hold = true, free_statuses = [304] }
brief = { routes = ["/brief"], resource = "brief", cost = 500, hold = true }
dear = { routes = ["/dear"], resource = "requests", cost = 6_000 }
once = { routes = ["/once"] }
per-address = { routes = ["/per-address"] }
[rate_limits]
once = { limit = 1, window = "1h", algorithm = "sliding_log", by = "account", operations = ["once"] }
per-address = { limit = 1, window = "1h", algorithm = "sliding_log", by = "ip", operations = ["per-address"] }
"""


@pytest.fixture(scope="module")
def books(admin, postgres_url):
    empty(admin)
    with Ledger(postgres_url, timeout=20) as ledger:
        ledger.apply_policy(parse_policy(POLICY))
        yield ledger


@pytest.fixture(scope="module")
def clock(admin, books):
    (clock := Clock(admin)).set("2026-06-15T00:00:00Z")
    return clock


@pytest.fixture(scope="module", params=KINDS)
def site(request, books, clock, postgres_url, redis_url):
    with (
        serving_app(request.param, postgres_url, emptied(redis_url) + "?socket_timeout=5") as url,
        # A server closes the connection of a handler that raised, so none is used twice.
        httpx.Client(base_url=url, timeout=60, headers={"Connection": "close"}) as client,
    ):
        yield client


@pytest.fixture
def account():
    return uuid4().hex


@pytest.fixture
def client(site, account):
    site.headers["X-Account"] = account
    return site


@pytest.fixture
def spent(books, account):
    def spent(resource="requests"):
        allowance = books.balance(account, resource).allowance
        assert allowance.held == 0
        return allowance.used

    return spent


@pytest.mark.parametrize(
    ("url", "charged"),
    [
        ("/flat", 1),
        ("/never-free?status=404", 1),
        ("/flat?status=503", 0),
        ("/flat?raise", 0),
        ("/flat?used=9", 1),
        ("/held", 50),
        ("/held?used=0", 0),
        ("/held?used=30", 30),
        ("/held?used=70", 70),
        ("/held?status=500", 0),
        ("/held?raise", 0),
        ("/held?used=30&raise", 30),
        ("/held?used=-1", 0),
        ("/held?status=204", 50),
        ("/held?stream=4", 12),
        ("/held?" + urlencode({"usage": json.dumps({"input": 8})}), 16),
        ("/held?" + urlencode({"usage": json.dumps({"input": 8}), "rate": "small"}), 8),
        ("/health?used=9", 0),
    ],
)
def test_a_request_is_charged_by_how_it_ends_before_its_client_hears(client, spent, url, charged):
    client.get(url)

    assert spent() == charged


@pytest.mark.parametrize(
    ("url", "charged"),
    [
        ("/held-strict?status=404", 50),
        ("/held?status=404", 0),
        ("/held?status=304", 50),
        ("/held?status=404&used=7", 7),
        ("/flat?status=404", 0),
        ("/flat?status=404&used=7", 1),
        ("/cached?status=304", 0),
        ("/cached?status=404", 50),
    ],
)
def test_a_free_status_costs_nothing_unless_usage_was_reported(client, spent, url, charged):
    client.get(url)

    assert spent() == charged


@pytest.mark.parametrize(
    ("status", "location", "charged"),
    [
        pytest.param(301, "/flat/", 0, id="as Django writes it"),
        pytest.param(308, "flat/", 0, id="relative"),
        pytest.param(307, "https://127.0.0.1:8443/flat/", 0, id="behind a proxy that ends TLS"),
        pytest.param(307, "/other/flat", 1, id="another path"),
        pytest.param(307, "/flat", 1, id="no change"),
        pytest.param(307, "/flat/?page=2", 1, id="another query"),
        pytest.param(302, "https://other.test/flat/", 1, id="another site"),
        pytest.param(303, "/flat/", 1, id="see the result of the work"),
        pytest.param(201, "/flat/", 1, id="no redirect"),
    ],
)
def test_only_a_redirect_that_changes_nothing_but_slashes_is_free(client, spent, status, location, charged):
    answer = client.get("/flat", headers={"X-Status": str(status), "X-Location": location})

    assert (answer.status_code, spent()) == (status, charged)


@pytest.mark.parametrize(
    ("url", "charged"), [("/slashed/flat", 1), ("/slashed/Jos%C3%A9 M?used=30&q=a%20b&r=%2F", 30)]
)
def test_the_frameworks_own_slash_redirect_is_charged_once(client, spent, url, charged):
    answer = client.get(url, follow_redirects=True)

    assert (len(answer.history), answer.status_code, spent()) == (1, 200, charged)


def test_a_redirect_that_merges_doubled_slashes_is_not_charged(client, spent):
    """Flask sends one by itself. The others answer 404, which is free here too."""
    answer = client.get("/slashed//flat/", follow_redirects=True)

    assert (answer.status_code, spent()) in [(200, 1), (404, 0)]


def test_the_limit_headers_count_what_stays_charged(client, spent):
    served, free = client.post("/flat", content=b"echo"), client.get("/held?status=404")

    assert (served.content, served.headers["X-RateLimit-Plan"]) == (b"echo", "free")
    assert [each.headers["X-RateLimit-Remaining"] for each in (served, free)] == ["9999", "9999"]


def test_the_end_users_idempotency_key_buys_nothing(client, spent):
    for _ in range(3):
        answer = client.get("/flat", headers={"Idempotency-Key": "same"})

    assert (spent(), answer.headers["X-RateLimit-Remaining"]) == (3, "9997")


@pytest.mark.parametrize(
    ("url", "code", "blocked_by"),
    [("/dear", "budget_exhausted", "allowance"), ("/once", "rate_limited", "once")],
)
def test_a_refusal_is_a_problem_with_the_limit_headers(client, url, code, blocked_by):
    first, second = client.get(url), client.get(url + "?raise")

    assert (first.status_code, second.status_code, second.json()["code"]) == (200, 429, code)
    assert second.headers["Content-Type"].startswith("application/problem+json")
    assert second.headers["X-RateLimit-Blocked-By"] == blocked_by
    assert int(second.headers["Retry-After"]) > 0


def test_a_preflight_is_free(client, spent):
    asking = {"Origin": "http://page.test", "Access-Control-Request-Method": "POST"}

    assert (client.options("/flat", headers=asking).status_code, spent()) == (200, 0)


def test_each_request_finds_the_slot_of_the_last_one_free(client, spent):
    requests = [("GET", "/held"), ("HEAD", "/held"), ("GET", "/held?stream=2"), ("GET", "/held?status=204")]

    assert [client.request(*each).status_code for each in requests] == [200, 200, 200, 204]
    assert spent() == 156


def test_clients_behind_a_trusted_proxy_have_their_own_buckets(client):
    cases = [
        (["198.51.100.9, 203.0.113.7"], 200),
        (["203.0.113.7:5123"], 429),
        (["198.51.100.1", "203.0.113.7"], 429),
        (["203.0.113.8"], 200),
        (["junk"], 200),
        (["other junk"], 429),
    ]

    for lines, status in cases:
        answer = client.get("/per-address", headers=[("X-Forwarded-For", line) for line in lines])
        assert answer.status_code == status, lines


def test_a_stream_that_breaks_is_charged_what_it_used(client, books, account, spent):
    with suppress(httpx.TransportError):
        client.get("/held?stream=2&break")

    wait_until(lambda: books.balance(account, "requests").held_reservations == 0)
    assert spent() == 6


def test_a_hold_lives_as_long_as_its_stream_and_a_hang_up_is_charged_what_it_used(
    client, books, account, clock, spent
):
    def hold():
        (reservation,) = books.list_reservations(account=account).items
        return reservation

    with client.stream("GET", "/brief?stream=2000&pause=0.05") as answer:
        chunks = answer.iter_bytes()
        assert next(chunks).startswith(CHUNK)  # long before the last one exists
        clock.advance(milliseconds=700)
        wait_until(lambda: hold().expires_at == clock.now + timedelta(seconds=1) and hold().used_so_far)
        clock.advance(milliseconds=700)
        assert client.get("/brief").json()["code"] == "concurrency_exceeded"

    wait_until(lambda: hold().state == "committed")
    assert spent("brief") in range(3, 6000, 3)


def test_a_client_that_hangs_up_before_the_answer_still_pays(client, books, account, spent):
    client.get("/flat?status=404")  # opens the account
    with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
        connection.sendall(
            f"GET /held?sleep=0.4 HTTP/1.1\r\nHost: a\r\nX-Account: {account}\r\n\r\n".encode()
        )
        wait_until(lambda: len(books.list_reservations(account=account).items) == 2)

    wait_until(lambda: books.balance(account, "requests").held_reservations == 0)
    assert spent() == 50


def test_simultaneous_requests_never_overspend(client, spent):
    with ThreadPoolExecutor(8) as threads:
        statuses = sorted(threads.map(lambda _: client.get("/dear").status_code, range(8)))

    assert (statuses, spent()) == ([200] + [429] * 7, 6_000)


@pytest.mark.parametrize("site", IN_PYTHON, indirect=True)
def test_the_ready_made_pieces_identify_the_caller(client, account, spent):
    token = jwt.encode({"sub": account}, SECRET)
    del client.headers["X-Account"]

    for name, value in [
        ("X-API-Key", f"key-of-{account}"),
        ("Authorization", f"Bearer {token}"),
        ("Cookie", f"theme=dark; session={token}"),
    ]:
        client.get("/flat", headers={name: value})

    assert (client.get("/flat").headers["X-RateLimit-Plan"], spent()) == ("anonymous", 3)


def test_identify_can_refuse_and_an_internal_secret_skips_a_rule(client):
    refused = client.get("/flat", headers={"X-Account": "refuse"})
    internal = [client.get("/once", headers={"X-Internal-Secret": SECRET}).status_code for _ in range(2)]

    assert (refused.status_code, refused.json()["code"], internal) == (401, "unauthorized", [200, 200])
