"""`POST /v1/batch`: each call is answered as its own route would answer it."""

import pytest

from quota_ledger.commands import IN_BATCHES
from quota_ledger_api.api_keys import Scope, create_key
from quota_ledger_api.routes.batch import MAX_BATCH_BYTES, MAX_CALLS

POLICY = """
default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 100, per = "day" }
"""
COMMANDS = {command.name: command for command in IN_BATCHES}


@pytest.fixture(autouse=True)
def _policy(use_policy, clock):
    use_policy(POLICY)


def charge(key, amount=1, **fields):
    return {"op": "charge", "account": "acme", "key": key, "resource": "tokens", "amount": amount, **fields}


async def batch(api, *calls, **options):
    response = await api.post("/v1/batch", json={"calls": calls}, **options)
    assert response.status_code == 200, response.text
    return response.json()["results"]


async def alone(api, op, key=None, **fields):
    path = COMMANDS[op].path.format(**{name: fields.pop(name) for name in COMMANDS[op].ids})
    response = await api.post(path, json=fields, headers={"Idempotency-Key": key} if key else {})
    replayed = "Idempotent-Replayed" in response.headers
    return {"status": response.status_code, "replayed": replayed, "body": response.json()}


async def test_calls_are_answered_as_on_their_own_routes(api):
    story = [
        charge("a", 60, op="reserve", metadata={"note": None}),
        charge("a", 60, op="reserve", metadata={"note": None}),
        charge("a", 61, op="reserve"),
        charge("b", 50),
        {"op": "extend", "id": "a", "hold_seconds": 90, "used": 5},
        {"op": "commit", "id": "a", "amount": 20},
        charge("b", 50),
        {"op": "release", "id": "b"},
        {"op": "refund", "id": "b", "key": "r", "amount": 7},
        {"op": "refund", "id": "b", "key": "r", "amount": 7},
        {"op": "release", "id": "early"},
        {"op": "commit", "id": "unknown"},
        charge("c", 1.0),
        charge("c", colour="red"),
    ]

    together = await batch(api, *(call | {"account": "one"} for call in story))
    apart = [await alone(api, **call | {"account": "two"}) for call in story]

    assert repr(together).replace("'one'", "'two'") == repr(apart)
    statuses = [201, 201, 422, 429, 200, 200, 201, 409, 200, 200, 200, 404, 422, 422]
    assert [result["status"] for result in together] == statuses
    assert [place for place, result in enumerate(together) if result["replayed"]] == [1, 9]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (7, "call: Input should be an object"),
        ({}, "op: must be one of reserve, charge, commit, release, extend, refund"),
        (charge("k", op="grant"), "op: must be one of"),
        (charge("k", op=["charge"]), "op: must be one of"),
        (charge(None), "Send a `key`"),
        (charge(5), "key: must be a string"),
        (charge("k", account="a/b"), "account: must be valid Unicode with no '/'"),
        (charge("k", id="k"), "id: unknown field"),
        (charge("k", api_key="another"), "api_key: unknown field"),
        ({"op": "commit", "account": "acme"}, "id: must be a string"),
        ({"op": "commit", "account": "acme", "id": "first", "key": "k"}, "key: commit takes none"),
    ],
)
async def test_a_malformed_call_fails_alone(api, call, cause):
    _, bad, last = await batch(api, charge("first"), call, charge("last"))

    assert bad["body"]["detail"].startswith(cause)
    assert last["body"]["available"] == 98


async def test_a_thousand_large_calls_run_in_order_for_each_account(api):
    notes = {"note": "x" * 4000}
    calls = [charge(f"k{n}", account=f"account-{n % 3}", metadata=notes) for n in range(MAX_CALLS)]

    results = await batch(api, *calls)

    left = [result["body"].get("available") for result in results]
    assert left == [99 - n // 3 if n < 300 else None for n in range(MAX_CALLS)]
    assert api.app.state.metrics.ledger_decisions == {"allowed": 300, "budget_exhausted": 700}


async def test_a_repeated_reserve_meets_the_release_that_came_with_it(api, ledger):
    calls = charge("a", 60, op="reserve"), {"op": "release", "account": "acme", "id": "a"}

    first, again = await batch(api, *calls), await batch(api, *calls)

    assert [result["status"] for result in first] == [201, 200]
    assert (again[0]["body"]["code"], again[1]["replayed"]) == ("reservation_closed", True)
    assert ledger.balance("acme", "tokens").available == 100


async def test_a_batch_past_a_limit_is_refused_whole(api, sql):
    too_many = await api.post("/v1/batch", json={"calls": [charge("k")] * (MAX_CALLS + 1)})
    too_large = await api.post("/v1/batch", content=b" " * (MAX_BATCH_BYTES + 1))

    assert too_many.json()["detail"].startswith("calls: List should have at most 1000 items")
    assert too_large.json()["code"] == "body_too_large"
    assert sql("SELECT FROM quota.accounts") == []
    assert await batch(api) == []


async def test_entries_are_signed_with_the_batchs_key(api, ledger):
    key = await create_key(api.service.database, "checkout", Scope.SPEND)

    await batch(api, charge("k"), headers={"Authorization": f"Bearer {key.key}"})

    assert [entry.api_key for entry in ledger.list_entries("acme").items] == [key.id]


async def test_the_document_describes_each_kind_of_call(api):
    schemas = (await api.get("/openapi.json")).json()["components"]["schemas"]

    kinds = schemas["BatchRequest"]["properties"]["calls"]["items"]["discriminator"]["mapping"]
    assert kinds.keys() == COMMANDS.keys()
    assert set(schemas["RefundCall"]["required"]) == {"op", "account", "id", "key"}
    assert "examples" not in schemas["RefundCall"]
