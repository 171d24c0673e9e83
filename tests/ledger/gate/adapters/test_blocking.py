"""What is particular to `BlockingGate`, and to the WSGI and Django middleware on it."""

import gc
import subprocess
import sys
import threading
from contextlib import closing

import flask
import pytest
from django import http
from django.test import AsyncClient, Client, RequestFactory
from django.utils.asyncio import async_unsafe
from werkzeug.test import Client as WsgiClient
from werkzeug.test import create_environ

from quota_ledger import AsyncLedger, BlockingGate, Gate, Identity, InvalidRequest, parse_policy, wsgi
from quota_ledger.django import quota_middleware
from tests.ledger.gate.adapters.applications import awaited_view, django_site, flask_app, view
from tests.support.gates import IP, PLANS, rule
from tests.support.servers import wait_until

POLICY = (
    PLANS.replace("allowance = 3,", "allowance = 100,")
    + '[operations.chat]\nroutes = ["/chat"]\nresource = "requests"\ncost = 50\nhold = true\n'
)
ACME = {"X-Account": "acme"}


def acme(request):
    return Identity("acme")


@pytest.fixture
def gate(ledger, use_policy, clock):
    use_policy(POLICY)
    with closing(BlockingGate(ledger, clock=lambda: clock.now)) as gate:
        yield gate


@pytest.fixture
def used_and_held(ledger):
    def read():
        allowance = ledger.balance("acme", "requests").allowance
        return allowance.used, allowance.held

    return read


def test_the_gate_admits_and_settles_without_a_middleware(gate, used_and_held):
    decision = gate.admit("chat", ip=IP, identity=Identity("acme"), amount=40)
    assert used_and_held() == (0, 40)

    gate.settle(decision, used=7)

    assert used_and_held() == (7, 0)


def test_a_look_up_runs_on_the_callers_thread_and_only_past_the_barrier():
    threads = []

    def look_up():
        threads.append(threading.current_thread())
        return Identity("acme")

    policy = parse_policy(PLANS + rule("r", 1, "1h", "before_identity = true", 'algorithm = "sliding_log"'))
    with closing(BlockingGate(policy=policy)) as gate:
        outcomes = [gate.admit("ping", ip=IP, identity=look_up).outcome for _ in range(2)]
        assert (outcomes, threads) == (["allowed", "rate_limited"], [threading.current_thread()])
        gate.clear("r", IP)
        with pytest.raises(ZeroDivisionError):
            gate.admit("ping", ip=IP, identity=lambda: 1 / 0)


def test_the_wrong_kind_of_ledger_or_gate_is_named(database_url):
    with pytest.raises(InvalidRequest, match="must be a Ledger"):
        BlockingGate(AsyncLedger(database_url))
    with pytest.raises(InvalidRequest, match="must be a BlockingGate"):
        quota_middleware(Gate(AsyncLedger(database_url)))


@pytest.mark.parametrize("url", ["/chat?raise", "/chat?stream=0&break"])
def test_a_wsgi_error_before_the_first_chunk_is_free(gate, used_and_held, url):
    app = flask_app(gate)
    app.testing = True  # so that Flask lets the error out

    with pytest.raises(RuntimeError):
        app.test_client().get(url, headers=ACME)

    assert used_and_held() == (0, 0)


def test_a_wsgi_application_may_start_its_response_late_and_is_settled_before_its_last_byte(
    gate, used_and_held
):
    def app(environ, start_response):
        start_response("200 OK", [("Content-Length", "4")])
        yield from (b"ab", b"cd")
        environ["quota_ledger.quota"].used = 9

    body = wsgi.QuotaMiddleware(app, gate=gate, identify=acme)(create_environ("/chat"), lambda *_: None)

    assert [(chunk, used_and_held()) for chunk in body] == [(b"ab", (0, 50)), (b"cd", (9, 0))]


def test_usage_that_a_stream_reports_as_it_is_closed_counts(gate, used_and_held):
    def app(environ, start_response):
        start_response("200 OK", [])
        try:
            yield from (b"ab", b"cd")
        finally:
            environ["quota_ledger.quota"].used = 9

    body = wsgi.QuotaMiddleware(app, gate=gate, identify=acme)(create_environ("/chat"), lambda *_: None)
    next(iter(body))
    body.close()

    assert used_and_held() == (9, 0)


def test_routes_are_matched_without_the_wsgi_prefix(gate, used_and_held):
    flask_app(gate).test_client().get("/chat?used=4", base_url="http://app.test/v2", headers=ACME)

    assert used_and_held() == (4, 0)


def test_identify_may_read_a_bounded_body_and_on_refusal_reshapes(gate, use_policy):
    use_policy(POLICY + rule("r", 1, "60s", 'by = "subject"'))
    app = wsgi.QuotaMiddleware(
        flask.Request.application(lambda request: flask.Response(request.data)),
        gate=gate,
        identify=lambda request: Identity(subject=request.body().decode()),
        on_refusal=lambda request, error: flask.Response(error.code, error.status),
    )

    answers = [WsgiClient(app).post("/ping", data=body) for body in ("ann", "ann", "x" * 65536, "y" * 65537)]

    assert [answer.status_code for answer in answers] == [200, 429, 200, 413]
    assert (answers[0].text, answers[1].text, answers[1].headers["Retry-After"]) == (
        "ann",
        "rate_limited",
        "60",
    )


async def test_django_lets_identify_and_on_refusal_use_the_orm_beside_async_views(gate):
    middleware = quota_middleware(
        gate,
        identify=async_unsafe(acme),  # as every query is
        on_refusal=async_unsafe(lambda request, error: http.HttpResponse(error.code, status=402)),
    )

    with django_site(middleware, awaited_view):
        answers = [await AsyncClient().get("/chat") for _ in range(3)]

    assert [answer.status_code for answer in answers] == [200, 200, 402]
    assert (answers[2].text, answers[2]["X-RateLimit-Remaining"]) == ("budget_exhausted", "0")


async def test_a_sync_django_view_is_charged_under_asgi(gate, used_and_held):
    with django_site(quota_middleware(gate, identify=acme), view):
        await AsyncClient().get("/chat?used=4")

    assert used_and_held() == (4, 0)


def test_an_async_django_view_is_charged_under_wsgi(gate, used_and_held):
    with django_site(quota_middleware(gate, identify=acme), awaited_view):
        Client().get("/chat?used=4")

    assert used_and_held() == (4, 0)


def test_a_stream_that_other_middleware_drops_is_not_held_for_ever(gate, used_and_held):
    with django_site(None, view):
        handle = quota_middleware(gate, identify=acme)(lambda _: http.StreamingHttpResponse([b"ab"]))
        handle(RequestFactory().get("/chat"))
    gc.collect()  # a streaming response refers to itself

    wait_until(lambda: used_and_held() == (50, 0))


@pytest.mark.slow
def test_the_library_loads_no_framework():
    script = (
        "import sys, quota_ledger.wsgi, quota_ledger.middleware; from quota_ledger import *; "
        "print(*{'django', 'asgiref', 'flask', 'werkzeug', 'fastapi'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
