"""A loopback HTTP server that answers the real `stripe` library as Stripe's API would.

It keeps the objects that tests `put`, and takes payments.
Other files add routes with `stand_in.route(method, pattern, answer)`.
"""

import json
import re
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from functools import partial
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
            with suppress(ConnectionError):  # the caller gave up waiting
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


class StandIn:
    """A biller's API that wants its key, and can be made to refuse, fail or hang."""

    def __init__(self, key):
        self.url = None
        self.key = key
        self.requests = []
        self.before = lambda request: None
        """May block, raise `HangUp`, or return an answer in place of the route's."""
        self.after = lambda request: None
        """The same, once the route has had its effect."""
        self._routes = []
        self._lock = threading.Lock()

    def route(self, method, pattern, answer):
        """`answer(request, *groups)` gives (status, JSON). Routes run one at a time."""
        self._routes.append((method, re.compile(pattern), answer))

    def answer(self, request):
        self.requests.append(request)
        if request.headers.get("authorization") != f"Bearer {self.key}":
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


_PATHS = {
    "subscription": "subscriptions",
    "subscription_item": "subscription_items",
    "checkout.session": "checkout/sessions",
    "customer": "customers",
    "payment_intent": "payment_intents",
    "invoice": "invoices",
    "invoice_payment": "invoice_payments",
    "refund": "refunds",
    "dispute": "disputes",
}


class StripeStandIn(StandIn):
    def __init__(self):
        super().__init__(API_KEY)
        self.objects = defaultdict(dict)
        """By kind, then by id."""
        self.subscriptions = self.objects["subscription"]
        self.declined_cards = set()
        self.answers_by_idempotency_key = {}
        for kind, path in _PATHS.items():
            self.route("GET", f"/v1/{path}", partial(self._list, kind))
            self.route("GET", f"/v1/{path}/([^/]+)", partial(self._get, kind))
        self.route("POST", "/v1/customers/([^/]+)", self._update_customer)
        self.route("POST", "/v1/payment_intents", self._charge_once)

    @property
    def settings(self):
        """For `in_process`, `serving` and `cli`."""
        return {"stripe_api_key": self.key, "stripe_api_base": self.url}

    def put(self, *objects):
        for each in objects:
            self.objects[each["object"]][each["id"]] = each

    def _get(self, kind, request, id):
        if id not in self.objects[kind]:
            return error(404, f"No such {kind}: '{id}'", code="resource_missing")
        return 200, self._expanded(request, self.objects[kind][id])

    def _list(self, kind, request):
        newest_first = reversed(self.objects[kind].values())
        return page(
            request, [self._expanded(request, each) for each in newest_first if _is_wanted(each, request)]
        )

    def _expanded(self, request, object):
        invoice = self.objects["invoice"].get(object.get("latest_invoice"))
        is_asked_for = request.params.get("expand[0]", "").endswith("latest_invoice")
        return {**object, "latest_invoice": invoice} if invoice and is_asked_for else object

    def _update_customer(self, request, id):
        customer = self.objects["customer"][id]
        changed = customer["metadata"] | _metadata(request)
        customer["metadata"] = {name: value for name, value in changed.items() if value}
        return 200, customer

    def _charge_once(self, request):
        key = request.headers["idempotency-key"]
        if key not in self.answers_by_idempotency_key:
            self.answers_by_idempotency_key[key] = self._charge(request)
        return self.answers_by_idempotency_key[key]

    def _charge(self, request):
        is_declined = request.params["payment_method"] in self.declined_cards
        payment = {
            "id": f"pi_made_{len(self.objects['payment_intent'])}",
            "object": "payment_intent",
            "created": int(time.time()),
            "customer": request.params["customer"],
            "amount": int(request.params["amount"]),
            "metadata": _metadata(request),
            "status": "requires_payment_method" if is_declined else "succeeded",
        }
        self.put(payment)
        if is_declined:
            return error(402, "Your card was declined.", type="card_error", code="card_declined")
        return 200, payment


def _metadata(request):
    sent = parse_qsl(request.body.decode(), keep_blank_values=True)
    return {name[len("metadata[") : -1]: value for name, value in sent if name.startswith("metadata[")}


def _is_wanted(object, request):
    asked = request.params
    if (status := asked.get("status")) is None and object["object"] == "subscription":
        return object["status"] != "canceled"
    if "created[gte]" in asked and not int(asked["created[gte]"]) <= object["created"] < int(
        asked.get("created[lt]", 10**11)
    ):
        return False
    paid_with = object.get("payment", {}).get("payment_intent")
    return (
        status in (None, "all", object.get("status"))
        and asked.get("payment[payment_intent]") in (None, paid_with)
        and all(
            asked.get(name) in (None, object.get(name))
            for name in ("customer", "payment_intent", "subscription")
        )
    )


@pytest.fixture
def stripe_stand_in():
    stand_in = StripeStandIn()
    with loopback_server(stand_in.answer) as stand_in.url:
        yield stand_in
