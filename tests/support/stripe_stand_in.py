"""A loopback HTTP server that answers the real `stripe` library as Stripe's API would.

It has subscriptions. Other files add routes with `stand_in.route(method, pattern, answer)`.
"""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import pytest

API_KEY = "sk_test_for_the_stand_in"


class Request(NamedTuple):
    method: str
    path: str
    params: dict
    """The query and the form, with Stripe's flat names: `payload[value]`."""
    headers: dict
    body: bytes


class HangUp(Exception):
    """Raised by a route or a hook to close the connection with no answer."""


@contextmanager
def loopback_server(answer):
    """Yields the URL of a server that replies with `answer(request)`: status, JSON, and perhaps headers."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            params = dict(parse_qsl(url.query) + parse_qsl(body.decode()))
            try:
                status, content, *extra = answer(Request(self.command, url.path, params, headers, body))
            except HangUp:
                return
            text = json.dumps(content).encode()
            self.send_response(status)
            for name, value in {"content-length": len(text), **dict(*extra)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def error(status, message, **fields):
    return status, {"error": {"type": "invalid_request_error", "message": message, **fields}}


def page(request, objects):
    """One page of a list, by `limit` and `starting_after`."""
    after, limit = request.params.get("starting_after"), int(request.params.get("limit", 10))
    if not 1 <= limit <= 100:
        return error(400, "limit must be from 1 to 100")
    rest = objects[[each["id"] for each in objects].index(after) + 1 :] if after else objects
    return 200, {"object": "list", "url": request.path, "data": rest[:limit], "has_more": len(rest) > limit}


class StripeStandIn:
    def __init__(self):
        self.url = None
        self.subscriptions = {}
        self.requests = []
        self.before = lambda request: None
        """May block, raise `HangUp`, or return an answer in place of the route's."""
        self.after = lambda request: None
        """The same, once the route has had its effect."""
        self._routes = []
        self._lock = threading.Lock()
        self.route("GET", "/v1/subscriptions", self._list_subscriptions)
        self.route("GET", "/v1/subscriptions/([^/]+)", self._get_subscription)

    @property
    def settings(self):
        """For `in_process`, `serving` and `cli`."""
        return {"stripe_api_key": API_KEY, "stripe_api_base": self.url}

    def route(self, method, pattern, answer):
        """`answer(request, *groups)` gives (status, JSON). Routes run one at a time."""
        self._routes.append((method, re.compile(pattern), answer))

    def put(self, subscription):
        self.subscriptions[subscription["id"]] = subscription

    def answer(self, request):
        self.requests.append(request)
        if request.headers.get("authorization") != f"Bearer {API_KEY}":
            return error(401, f"Invalid API Key provided: {request.headers.get('authorization')}")
        if instead := self.before(request):
            return instead
        with self._lock:
            answer = self._routed(request)
        return self.after(request) or answer

    def _routed(self, request):
        for method, pattern, answer in self._routes:
            if method == request.method and (match := pattern.fullmatch(request.path)):
                return answer(request, *match.groups())
        return error(404, f"Unrecognized request URL ({request.method}: {request.path})")

    def _get_subscription(self, request, id):
        if id not in self.subscriptions:
            return error(404, f"No such subscription: '{id}'", code="resource_missing")
        return 200, self.subscriptions[id]

    def _list_subscriptions(self, request):
        status, customer = request.params.get("status"), request.params.get("customer")
        newest_first = [
            each
            for each in reversed(self.subscriptions.values())
            if (status in ("all", each["status"]) if status else each["status"] != "canceled")
            and customer in (None, each["customer"])
        ]
        return page(request, newest_first)


@pytest.fixture
def stripe_stand_in():
    stand_in = StripeStandIn()
    with loopback_server(stand_in.answer) as stand_in.url:
        yield stand_in
