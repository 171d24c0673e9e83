"""Every route against every kind of key. A route that is not listed here fails."""

import asyncio
import re

import pytest
from fastapi.routing import iter_route_contexts

from quota_ledger_api.api_keys import Scope, create_key, list_keys, revoke_key
from quota_ledger_api.app import create_app
from quota_ledger_api.settings import Settings
from tests.support.gates import PLANS
from tests.support.services import in_process

REVOKED_WITHIN_SECONDS = 2  # as the docs promise
EVERYTHING_ON = {
    "test_clock": True,
    "stripe_webhook_secret": "whsec_dGhlLXNlY3JldA==",
    "paddle_webhook_secret": "the-paddle-secret",
    "mercado_pago_webhook_secret": "the-mercado-pago-secret",
    "mercado_pago_access_token": "never-used",
    "standard_webhook_secret": "whsec_dGhlLXNlY3JldA==",
}

ACCOUNT = "/v1/accounts/{account}"
NEEDS = {
    "nothing": [
        "GET /console/",
        "GET /console/console.css",
        "GET /console/logo.svg",
        "GET /console/sign-in",
        "GET /docs",
        "GET /docs/start.js",
        "GET /docs/swagger-ui-bundle.js",
        "GET /docs/swagger-ui.css",
        "GET /healthz",
        "GET /openapi.json",
        "GET /readyz",
        "POST /console/sign-out",
    ],
    "a key in its form": ["POST /console/sign-in"],
    "a session": [
        "GET /console",
        "GET /console/account",
        "GET /console/action",
        "POST /console/action",
        "GET /console/actions",
        "GET /console/accounts",
        "GET /console/allowances",
        "GET /console/health",
        "GET /console/policy",
        "GET /console/refusals",
        "GET /console/grant",
        "GET /console/reservation",
        "GET /console/search",
    ],
    "a signature": [f"POST /v1/webhooks/{name}" for name in ("mercado-pago", "paddle", "standard", "stripe")],
    "read": [
        "GET /metrics",
        "GET /v1/accounts",
        "GET /v1/plans",
        "GET /v1/refusals",
        "GET /v1/usage",
        f"GET {ACCOUNT}",
        f"GET {ACCOUNT}/balances",
        f"GET {ACCOUNT}/balances/{{resource}}",
        f"GET {ACCOUNT}/caps",
        f"GET {ACCOUNT}/entries",
        f"GET {ACCOUNT}/features",
        f"GET {ACCOUNT}/grants",
        f"GET {ACCOUNT}/items/{{resource}}",
        f"GET {ACCOUNT}/plan-changes",
        f"GET {ACCOUNT}/reservations",
        f"GET {ACCOUNT}/reservations/{{id}}",
        f"GET {ACCOUNT}/statement",
    ],
    "spend": [
        "DELETE /v1/rate-limits/{rule}/{value:path}",
        "GET /v1/forward-auth",
        "POST /v1/admit",
        "POST /v1/batch",
        f"POST {ACCOUNT}/charges",
        f"POST {ACCOUNT}/reservations",
        f"POST {ACCOUNT}/reservations/{{id}}/commit",
        f"POST {ACCOUNT}/reservations/{{id}}/extend",
        f"POST {ACCOUNT}/reservations/{{id}}/refund",
        f"POST {ACCOUNT}/reservations/{{id}}/release",
        f"PUT {ACCOUNT}/caps/{{id}}",
        f"DELETE {ACCOUNT}/caps/{{id}}",
        f"PUT {ACCOUNT}/items/{{resource}}/{{id}}",
        f"DELETE {ACCOUNT}/items/{{resource}}/{{id}}",
    ],
    "support": [
        f"POST {ACCOUNT}/adjustments",
        f"POST {ACCOUNT}/grants",
        f"POST {ACCOUNT}/grants/{{id}}/revoke",
    ],
    "admin": [
        "PUT /v1/test-clock",
        f"PUT {ACCOUNT}",
        f"DELETE {ACCOUNT}",
    ],
}
NEED_OF = {route: need for need, routes in NEEDS.items() for route in routes}

# How each caller is turned away, by what the route needs. None: it is let in, whatever it is told then.
CALLERS = ("no key", "unknown key", "revoked key", "read", "spend", "support", "admin")
ANSWERS = {
    "nothing": [None] * 7,
    "a key in its form": ["unauthorized"] * 3 + [None, "forbidden", None, None],
    "a session": ["sign in"] * 7,
    "a signature": ["bad_signature"] * 7,
    "read": ["unauthorized"] * 3 + [None] * 4,
    "spend": ["unauthorized"] * 3 + ["forbidden"] + [None] * 3,
    "support": ["unauthorized"] * 3 + ["forbidden"] * 2 + [None] * 2,
    "admin": ["unauthorized"] * 3 + ["forbidden"] * 3 + [None],
}


def served_routes():
    routes = iter_route_contexts(create_app(Settings(**EVERYTHING_ON)).routes)
    return {
        f"{method} {route.path}"
        for route in routes
        for method in getattr(route, "methods", None) or ["MOUNT"]
        if method != "HEAD"
    }


async def refusal(client, route, key):
    method, path = route.split()
    form = {"key": key or ""} if route == "POST /console/sign-in" else None
    request = client.build_request(method, re.sub(r"\{.*?\}", "x", path), data=form)
    del request.headers["Authorization"]
    if key and path == "/v1/forward-auth":
        request.headers["X-Quota-Key"] = key
    elif key:
        request.headers["Authorization"] = f"Bearer {key}"
    response = await client.send(request)
    assert response.status_code < 500, route
    if response.headers.get("Location", "").startswith("/console/sign-in?"):
        return "sign in"
    if response.status_code == 400 and response.json()["code"] == "bad_signature":
        return "bad_signature"
    return {401: "unauthorized", 403: "forbidden"}.get(response.status_code)


def test_every_route_is_listed_with_what_it_needs():
    assert served_routes() - NEED_OF.keys() == set()


@pytest.mark.parametrize("need", NEEDS)
async def test_a_route_answers_only_the_callers_that_it_should(database_url, need):
    async with in_process(database_url, **EVERYTHING_ON) as client:
        database = client.service.database
        revoked = await create_key(database, "revoked", Scope.ADMIN)
        await revoke_key(database, revoked.id)
        keys = {"no key": None, "unknown key": revoked.key[:-4], "revoked key": revoked.key}
        keys |= {scope: (await create_key(database, scope, scope)).key for scope in Scope}

        answers = {
            route: [await refusal(client, route, keys[caller]) for caller in CALLERS]
            for route in served_routes() & set(NEEDS[need])
        }

    assert answers == dict.fromkeys(answers, ANSWERS[need])


async def test_a_revoked_key_stops_on_every_instance_within_two_seconds(database_url):
    async with in_process(database_url) as one, in_process(database_url) as other:
        key = await create_key(one.service.database, "leaked", Scope.READ)

        async def answers():
            return [await refusal(instance, "GET /v1/accounts", key.key) for instance in (one, other)]

        assert await answers() == [None, None]  # and each has just cached it: the worst case
        await revoke_key(one.service.database, key.id)
        await asyncio.sleep(REVOKED_WITHIN_SECONDS)

        assert await answers() == ["unauthorized", "unauthorized"]


@pytest.mark.parametrize(
    ("route", "body"), [("grants", {"amount": 5}), ("adjustments", {"used": 5, "reason": "A correction"})]
)
async def test_a_support_key_works_only_on_accounts_that_exist(api, use_policy, route, body):
    use_policy(PLANS)
    key = await create_key(api.service.database, "help desk", Scope.SUPPORT)
    await api.put("/v1/accounts/acme", json={})
    headers = {"Authorization": f"Bearer {key.key}", "Idempotency-Key": "ticket-1"}

    known, mistyped = [
        await api.post(f"/v1/accounts/{id}/{route}", json={"resource": "requests", **body}, headers=headers)
        for id in ("acme", "acne")
    ]

    assert (known.status_code, mistyped.json()["code"]) == (201, "unknown_account")
    assert [each["account"] for each in (await api.get("/v1/accounts")).json()["items"]] == ["acme"]
    assert (await api.get("/v1/accounts/acme/entries")).json()["items"][-1]["api_key"] == key.id
    assert [each.scope for each in await list_keys(api.service.database)] == [Scope.SUPPORT]
