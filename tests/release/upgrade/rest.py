"""The story over REST, and the rest of what a service does."""

import json
import time

from pydantic_core import to_jsonable_python

from tests.release.upgrade.story import STORY, comparable
from tests.support import webhooks
from tests.support.services import ADMIN_KEY

ROUTES = {
    "set_account": "PUT ",
    "get_account": "GET ",
    "reserve": "POST /reservations",
    "charge": "POST /charges",
    "commit": "POST /reservations/{id}/commit",
    "release": "POST /reservations/{id}/release",
    "extend": "POST /reservations/{id}/extend",
    "refund": "POST /reservations/{id}/refund",
    "grant": "POST /grants",
    "revoke": "POST /grants/{id}/revoke",
    "adjust": "POST /adjustments",
    "get_reservation": "GET /reservations/{id}",
    "balance": "GET /balances/tokens",
    "balances": "GET /balances",
}
LISTS = [
    "/entries",
    "/reservations",
    "/plan-changes",
    "/statement?from=2000-01-01T00:00Z&to=2100-01-01T00:00Z",
]
PAGES = ["/readyz", "/metrics", "/openapi.json", "/docs", "/v1/accounts", "/v1/refusals", "/v1/usage"]
CONSOLE = ["", "/refusals", "/accounts", "/account?id=rest-first", "/health", "/policy"]


def request_for(account, step):
    """Keyword arguments for an httpx client's `request`."""
    fields = to_jsonable_python(step.arguments)
    method, path = ROUTES[step.verb].format(id=fields.pop("id", None)).split(" ")
    request = {"method": method, "url": f"/v1/accounts/{account}{path}"}
    if method == "GET":
        return request | {"params": {name: value for name, value in fields.items() if name != "resource"}}
    headers = {"Idempotency-Key": fields.pop("key")} if "key" in fields else {}
    return request | {"headers": headers, "json": fields}


def answer_of(response):
    replayed = "Idempotent-Replayed" in response.headers
    return comparable(response.json()) | {"status": response.status_code, "replayed": replayed}


def take(client, account, steps):
    return [answer_of(client.request(**request_for(account, step))) for step in steps]


def activities(client):
    """By name, for a service that has the billers' secrets. Each takes a new account, and gives answers."""

    def tell(account):
        answers = take(client, account, STORY)
        lists = [client.get(f"/v1/accounts/{account}{path}").raise_for_status() for path in LISTS]
        return [*answers, *map(answer_of, lists)]

    def pay(account):
        now = int(time.time())
        pack = {"account": account, "pack": "top-up", "payment": "payment-1"}
        subscription = webhooks.subscription(id=account, account=account, customer=account, start=now)
        deliveries = [
            webhooks.from_standard(webhooks.standard_event("pack.purchased", now, **pack)),
            webhooks.from_stripe(webhooks.subscription_event("created", subscription, now)),
            webhooks.from_standard(webhooks.standard_event("pack.refunded", now, **pack)),
            webhooks.from_standard(
                webhooks.standard_event("plan.changed", now, account=account, plan="free")
            ),
        ]
        balance = f"/v1/accounts/{account}/balances/tokens"
        return [
            (client.post(**delivery).json()["state"], client.get(balance).json()["available"])
            for delivery in deliveries
        ]

    def admit(account):
        body = {"operation": "lookup", "ip": "203.0.113.7", "account": account}
        return [client.post("/v1/admit", json=body).status_code for _ in range(4)]

    def look(_):
        paths = [*PAGES, *(f"/console{page}" for page in CONSOLE)]
        return [client.get(path).raise_for_status().status_code for path in paths]

    client.post("/console/sign-in", data={"key": ADMIN_KEY})
    return {"rest": tell, "billing": pay, "admit": admit, "pages": look}


def complaints(server):
    lines = (json.loads(line) for line in server.output.splitlines() if line.startswith("{"))
    return [line for line in lines if line["level"] in ("warning", "error", "critical")]
