"""One application in each framework, served over real HTTP. Its handler does what the query says.

sleep=S                     waits first
used=N, usage=JSON, rate=R  are reported
raise                       raises
stream=N                    answers N chunks that each use 3, `pause` seconds apart; `break` then raises
status=N                    is otherwise answered, with the request's body

The headers X-Status and X-Location ask for a redirect, since its query counts.
The header X-Account names the caller. Paths under /slashed/ are routed only with a final slash.
The same application in TypeScript is clients/typescript/test/application.mjs.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import django
import flask
from django import http
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.test import override_settings
from django.urls import path, re_path
from fastapi import Depends, FastAPI, Request
from starlette.responses import Response, StreamingResponse
from werkzeug.serving import make_server

from quota_ledger import (
    AsyncLedger,
    BlockingGate,
    Gate,
    Identity,
    Ledger,
    QuotaMiddleware,
    Unauthorized,
    wsgi,
)
from quota_ledger.django import quota_middleware
from quota_ledger.middleware import RouteLimit, api_key, chain, internal_secret, jwt_token
from tests.support.services import ADMIN_KEY
from tests.support.threaded import running, serving_asgi, serving_on_a_thread
from tests.typescript.package import built

SECRET = "a-secret-that-is-long-enough-for-hs256"
METHODS = ["GET", "HEAD", "POST", "OPTIONS"]
CHUNK = b"data\n"
IN_PYTHON = ["asgi", "dependency", "flask", "django-wsgi", "django-asgi"]
IN_TYPESCRIPT = ["express", "fetch"]


def by_header(request):
    if (account := request.headers.get("X-Account")) == "refuse":
        raise Unauthorized("Who?")
    return Identity(account) if account else None


async def find_key(key):
    await asyncio.sleep(0)
    return Identity(key.removeprefix("key-of-"))


IDENTIFY = chain(
    internal_secret(SECRET, skip=["once"], routes=["/once"]),
    by_header,
    api_key(find_key),
    jwt_token(SECRET, algorithms=["HS256"], cookie="session"),
)


def report(quota, query):
    if "used" in query:
        quota.used += int(query["used"])
    if "usage" in query:
        quota.usage = json.loads(query["usage"])
    if "rate" in query:
        quota.rate = query["rate"]
    if "raise" in query:
        raise RuntimeError("as the query says")


def head(query, headers):
    location = {"Location": headers["X-Location"]} if "X-Location" in headers else {}
    return int(query.get("status") or headers.get("X-Status", 200)), location


def chunks(quota, query):
    for _ in range(int(query["stream"])):
        quota.used += 3
        yield CHUNK
        time.sleep(float(query.get("pause", 0)))
    if "break" in query:
        raise RuntimeError("as the query says")


async def awaited_chunks(quota, query):
    for _ in range(int(query["stream"])):
        quota.used += 3
        yield CHUNK
        await asyncio.sleep(float(query.get("pause", 0)))
    if "break" in query:
        raise RuntimeError("as the query says")


def fastapi_app(dependencies=()):
    app = FastAPI(dependencies=dependencies)

    @app.api_route("/slashed/{name}/", methods=METHODS)
    @app.api_route("/{name}", methods=METHODS)
    async def handle(request: Request):
        quota, query = request.state.quota, request.query_params
        await asyncio.sleep(float(query.get("sleep", 0)))
        report(quota, query)
        if "stream" in query:
            return StreamingResponse(awaited_chunks(quota, query))
        return Response(await request.body(), *head(query, request.headers))

    return app


def with_middleware(gate):
    (app := fastapi_app()).add_middleware(QuotaMiddleware, gate=gate, identify=IDENTIFY)
    return app


def with_dependency(gate):
    limit = RouteLimit(gate, identify=IDENTIFY)
    limit.install(app := fastapi_app([Depends(limit())]))
    return app


def flask_app(gate):
    app = flask.Flask(__name__)
    app.wsgi_app = wsgi.QuotaMiddleware(app.wsgi_app, gate=gate, identify=IDENTIFY)

    @app.route("/slashed/<name>/", methods=METHODS)
    @app.route("/<name>", methods=METHODS)
    def handle(name):
        quota, query = flask.request.environ["quota_ledger.quota"], flask.request.args
        time.sleep(float(query.get("sleep", 0)))
        report(quota, query)
        if "stream" in query:
            return flask.Response(chunks(quota, query))
        return flask.request.get_data(), *head(query, flask.request.headers)

    return app


def django_response(request, chunks):
    report(request.quota, request.GET)
    if "stream" in request.GET:
        return http.StreamingHttpResponse(chunks(request.quota, request.GET))
    status, headers = head(request.GET, request.headers)
    return http.HttpResponse(request.body, status=status, headers=headers)


def view(request, name):
    time.sleep(float(request.GET.get("sleep", 0)))
    return django_response(request, chunks)


async def awaited_view(request, name):
    await asyncio.sleep(float(request.GET.get("sleep", 0)))
    return django_response(request, awaited_chunks)


@contextmanager
def django_site(middleware, view):
    """In the usual order: CommonMiddleware comes before whatever may need `request.user`."""
    if not settings.configured:
        settings.configure()
        django.setup()
    here = sys.modules[__name__]
    here.middleware = middleware
    urls = type("urls", (), {"urlpatterns": [path("slashed/<name>/", view), re_path("^([^/]+)$", view)]})
    stack = ["django.middleware.common.CommonMiddleware", f"{__name__}.middleware"]
    with override_settings(ROOT_URLCONF=urls, MIDDLEWARE=stack, ALLOWED_HOSTS=["*"]):
        yield


@contextmanager
def serving_wsgi(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    with running(lambda: server.serve_forever(poll_interval=0.05), server.shutdown):
        yield f"http://127.0.0.1:{server.port}"


@contextmanager
def serving_in_node(kind, service_url):
    command = ["node", built() / "test/application.mjs", kind]
    variables = {"QUOTA_LEDGER_URL": service_url, "QUOTA_LEDGER_API_KEY": ADMIN_KEY, "SECRET": SECRET}
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True) as node:
        try:
            yield node.stdout.readline().strip()
        finally:
            node.terminate()


@contextmanager
def serving_app(kind, database_url, redis_url):
    """Yields the application's address."""
    if kind in IN_TYPESCRIPT:
        with (
            serving_on_a_thread(database_url, redis_url=redis_url) as service,
            serving_in_node(kind, service) as url,
        ):
            yield url
        return
    stores = {"database_url": database_url, "redis_url": redis_url, "timeout": 20}
    if build := {"asgi": with_middleware, "dependency": with_dependency}.get(kind):
        with serving_asgi(build(Gate(AsyncLedger(**stores)))) as url:
            yield url
        return
    with Ledger(**stores) as ledger, closing(BlockingGate(ledger)) as gate:
        middleware = quota_middleware(gate, identify=IDENTIFY)
        if kind == "flask":
            with serving_wsgi(flask_app(gate)) as url:
                yield url
        elif kind == "django-wsgi":
            with django_site(middleware, view), serving_wsgi(WSGIHandler()) as url:
                yield url
        else:
            with django_site(middleware, awaited_view), serving_asgi(ASGIHandler(), "off") as url:
                yield url
