"""What a generator of types needs from the document, and what a middleware needs from `/v1/admit`."""

import psycopg
import pytest

from quota_ledger.errors import BY_CODE
from quota_ledger.ledger.outbox import EVENT_TYPES
from quota_ledger_api.http.event_shapes import EVENTS
from tests.support.gates import rule

POLICY = """
default_plan = "free"
[resources.tokens]
alerts = [50]
low = 5
[plans.free]
budgets.tokens = { allowance = 10, per = "day" }
[plans.pro]
[gate]
trusted_proxies = ["10.0.0.0/8"]
[operations.lookup]
routes = ["/lookup"]
resource = "tokens"
free_statuses = [404, 422]
"""


@pytest.fixture
async def document(api):
    await api.get("/openapi.json")
    return (await api.get("/openapi.json")).json()  # the second answer is the kept one


async def test_no_optional_field_has_a_default_that_would_make_it_required(document):
    schemas = document["components"]["schemas"]

    assert [
        (model, name)
        for model, schema in schemas.items()
        for name, field in schema.get("properties", {}).items()
        if "default" in field and name not in schema.get("required", ())
    ] == []
    assert schemas["ItemRequest"]["properties"]["amount"]["description"].count("By default `1`.") == 1


def parts_of(node, place=""):
    """Every field, parameter, header and operation, wherever it is nested, with its place."""
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        where = f"{place}/{child['name'] if place.endswith('/parameters') else key}"
        is_operation = isinstance(child, dict) and "responses" in child
        if is_operation or place.endswith(("/properties", "/parameters", "/headers")):
            yield where, child
        if key != "examples":
            yield from parts_of(child, where)


async def test_every_field_parameter_header_and_operation_has_a_description(document):
    parts = dict(parts_of(document))

    assert "/components/schemas/Reservation/properties/state" in parts
    assert "/paths//v1/accounts/{account}/charges/post/parameters/account" in parts
    assert "/paths//v1/admit/post/responses/429/headers/Retry-After" in parts
    assert [place for place, part in parts.items() if not part.get("description")] == []


async def test_codes_headers_and_events_are_listed(document):
    answers = document["paths"]["/v1/accounts/{account}/charges"]["post"]["responses"]

    assert set(document["components"]["schemas"]["Problem"]["properties"]["code"]["enum"]) == set(BY_CODE)
    assert ([*answers["201"]["headers"]], [*answers["429"]["headers"]]) == (
        ["Idempotent-Replayed"],
        ["Retry-After"],
    )
    assert "X-RateLimit-Remaining" in document["paths"]["/v1/admit"]["post"]["responses"]["200"]["headers"]
    assert list(document["webhooks"]) == EVENT_TYPES


def test_events_have_the_fields_that_are_described(ledger, use_policy, clock, database_url):
    use_policy(POLICY)
    ledger.charge("acme", "tokens", 6, key="charged")
    ledger.reserve("acme", "tokens", 1, key="held", hold_seconds=1)
    clock.advance(seconds=2)
    ledger.set_account("acme", plan="pro")
    ledger.sweep()
    with psycopg.connect(database_url) as connection:
        events = connection.execute("SELECT type, occurred_at, data FROM quota.outbox").fetchall()

    assert {kind for kind, _, _ in events} == set(EVENTS) - {"dispute.lost"}
    for kind, at, data in events:
        assert vars(EVENTS[kind](type=kind, timestamp=at, data=data).data).keys() == data.keys()


async def test_admit_gives_its_terms_when_asked(api, use_policy):
    use_policy(POLICY)
    asked = {"ip": None, "operation": "lookup", "account": "acme"}

    plain = await api.post("/v1/admit", json=asked)
    answer = await api.post("/v1/admit", json=asked | {"terms": True})

    terms = answer.json()["terms"]
    assert "terms" not in plain.json()
    assert (terms["free_statuses"], terms["slash_redirects"]) == ([404, 422], [301, 302, 307, 308])
    assert answer.headers["X-RateLimit-Remaining"] == "8"
    assert terms["headers_if_given_back"]["X-RateLimit-Remaining"] == "9"


@pytest.mark.parametrize(("peer", "second"), [("10.0.0.1", 200), ("203.0.113.7", 429)])
async def test_admit_believes_forwarded_for_from_a_trusted_peer_alone(api, use_policy, clock, peer, second):
    use_policy(POLICY + rule("burst", 1))

    answers = [
        await api.post("/v1/admit", json={"operation": "lookup", "ip": peer, "forwarded_for": client})
        for client in ("198.51.100.1", "198.51.100.2")
    ]

    assert [each.status_code for each in answers] == [200, second]
