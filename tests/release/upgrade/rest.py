"""The story over REST."""

from pydantic_core import to_jsonable_python

from tests.release.upgrade.story import comparable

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
