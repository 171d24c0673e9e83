"""The ledger over REST: shapes, headers, paging and bad input."""

import asyncio
import json
import time
from urllib.parse import quote

import pytest

from quota_ledger_api.api_keys import Scope, create_key
from tests.support.ledgers import prepare
from tests.support.services import in_process

POLICY = """
default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 100, per = "day" }
plans.pro.budgets.tokens = { allowance = 100_000, per = "day" }
"""
ACME = "/v1/accounts/acme"


@pytest.fixture(autouse=True)
def _policy(use_policy, clock):
    use_policy(POLICY)


def post(api, path, key="job", **body):
    return api.post(ACME + path, json=body, headers={"Idempotency-Key": key})


async def test_a_reservation_from_start_to_finish(api):
    await api.put(ACME, json={"plan": "pro"})
    reserved = await post(api, "/reservations", "job-7", resource="tokens", amount=4000)
    extended = await post(api, "/reservations/job-7/extend", hold_seconds=600, used=5)
    committed = await post(api, "/reservations/job-7/commit", amount=1200)

    assert [reply.status_code for reply in (reserved, extended, committed)] == [201, 200, 200]
    assert (await api.get(f"{ACME}/reservations/job-7")).json() == committed.json()
    assert committed.json() == {
        "id": "job-7",
        "account": "acme",
        "member": None,
        "resource": "tokens",
        "state": "committed",
        "reserved": 4000,
        "committed": 1200,
        "refunded": 0,
        "uncovered": 0,
        "available": 98800,
        "created_at": "2026-06-15T12:00:00Z",
        "expires_at": "2026-06-15T12:10:00Z",
        "metadata": {},
    }
    balance = {
        "account": "acme",
        "resource": "tokens",
        "plan": "pro",
        "available": 98800,
        "held_reservations": 0,
        "concurrency": None,
        "caps": [],
        "grants": [],
        "overage": None,
        "allowance": {
            "per": "day",
            "limit": 100000,
            "used": 1200,
            "held": 0,
            "remaining": 98800,
            "starts_at": "2026-06-15T00:00:00Z",
            "resets_at": "2026-06-16T00:00:00Z",
        },
    }
    assert (await api.get(f"{ACME}/balances/tokens")).json() == balance
    assert (await api.get(f"{ACME}/balances")).json() == {"items": [balance], "next_cursor": None}


async def test_the_other_calls_and_who_made_them(api):
    spender = await create_key(api.service.database, "worker", Scope.SPEND)
    headers = {"Authorization": f"Bearer {spender.key}", "Idempotency-Key": "job"}

    replies = [
        await api.post(f"{ACME}/charges", json={"resource": "tokens", "amount": 30}, headers=headers),
        await api.post(f"{ACME}/reservations/job/refund", headers=headers),
        await api.post(f"{ACME}/reservations/unsent/release"),
        await post(api, "/grants", "pack", resource="tokens", amount=50),
        await api.post(f"{ACME}/grants/pack/revoke"),
        await post(api, "/adjustments", resource="tokens", used=7, reason="import"),
    ]

    assert [reply.status_code for reply in replies] == [201, 200, 200, 201, 200, 201]
    entries = (await api.get(f"{ACME}/entries")).json()["items"]
    assert [(entry["kind"], entry["amount"], entry["api_key"]) for entry in entries] == [
        *[("charge", 30, spender.id), ("refund", 30, spender.id)],
        *[("grant", 50, "env"), ("revoke", 50, "env"), ("adjust", 7, "env")],
    ]


async def test_simultaneous_repeats_get_one_reservation_and_are_told_so(api):
    keys = ["job", '"job"'] * 5

    replies = await asyncio.gather(
        *(post(api, "/reservations", key, resource="tokens", amount=10) for key in keys)
    )

    assert {(reply.status_code, reply.json()["available"]) for reply in replies} == {(201, 90)}
    assert [reply.headers.get("Idempotent-Replayed") for reply in replies].count("true") == 9


async def test_a_refusal_is_a_problem_with_the_limit_and_the_remedy(api):
    await post(api, "/charges", "first", resource="tokens", amount=100)

    reply = await post(api, "/charges", resource="tokens", amount=1)

    headers = [reply.headers[name] for name in ("Content-Type", "Cache-Control", "Retry-After")]
    assert headers == ["application/problem+json", "no-store", "43200"]
    assert reply.json() == {
        "type": "about:blank",
        "title": "Too Many Requests",
        "status": 429,
        "code": "budget_exhausted",
        "blocked_by": "allowance",
        "retry_after": 43200,
        "detail": "Account 'acme' has 0 tokens available, and the call needs 1. "
        "Its allowance is 100 per day. Wait until 2026-06-16T00:00:00Z, or upgrade the plan or add credits.",
    }


@pytest.mark.parametrize(
    "id", ["auth0|42", "user@example.com", "São Paulo ☕", "'; DROP--", "a?b#c%41", "é" * 127]
)
async def test_an_id_is_any_text(api, id):
    path = f"/v1/accounts/{quote(id, safe='')}/reservations"
    body = {"resource": "tokens", "amount": 1, "member": id}

    await api.post(path, json=body, headers={"Idempotency-Key": id.encode()})
    done = (await api.post(f"{path}/{quote(id, safe='')}/commit")).json()

    assert (done["id"], done["account"], done["member"], done["committed"]) == (id, id, id, 1)


def reserve_with(**fields):
    return json.dumps({"resource": "tokens", "amount": 1, **fields})


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        *(
            (reserve_with(amount=bad), 422, "amount: Input should be a valid integer")
            for bad in (1.5, 1.0, True, "1", None)
        ),
        (reserve_with(amount=-1), 422, "amount: Input should be greater than or equal to 0"),
        (reserve_with(amount=2**53), 422, "amount: Input should be less than or equal"),
        (reserve_with(ammount=1), 422, "ammount: unknown field"),
        (reserve_with(hold_seconds=0), 422, "hold_seconds"),
        (reserve_with(hold_seconds=30 * 86400 + 1), 422, "hold_seconds"),
        (reserve_with(member="a/b"), 422, "member: must be valid Unicode with no '/'"),
        (reserve_with(member="é" * 128), 422, "member: must be 1 to 255 bytes"),
        (reserve_with(metadata={"a": ["\0"]}), 422, "metadata: must be valid Unicode with no NUL"),
        (reserve_with(metadata={"\0": 1}), 422, "metadata: must be valid Unicode with no NUL"),
        (reserve_with(metadata={"a": "\ud800"}), 422, "body: Invalid JSON"),
        (reserve_with(metadata={"a": float("nan")}), 422, "metadata"),
        (reserve_with(metadata={"a": 1e308}), 422, "metadata: must hold only numbers between"),
        (
            reserve_with(metadata={"a": json.loads("[" * 16 + "]" * 16)}),
            422,
            "metadata: must not nest deeper than 16",
        ),
        (reserve_with(metadata={"a": "é" * 2045}), 422, "metadata: is 4098 bytes as JSON; the limit is 4096"),
        (reserve_with(metadata={"a": "x" * 2**20}), 413, "body: is over the limit"),
        ("[" * 100_000, 422, "body: Invalid JSON"),
        ("", 422, "resource: Field required"),
    ],
    ids=lambda value: str(value)[-50:],
)
async def test_bad_input_is_named_and_changes_nothing(api, sql, body, status, cause):
    reply = await api.post(f"{ACME}/reservations", content=body, headers={"Idempotency-Key": "job"})

    assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/problem+json")
    assert cause in reply.json()["detail"]
    assert sql("SELECT FROM quota.accounts") == []


@pytest.mark.parametrize(
    ("method", "path", "code"),
    [
        ("POST", f"{ACME}/charges", "idempotency_key_missing"),
        ("GET", ACME, "unknown_account"),
        ("GET", f"{ACME}/balances/gems", "unknown_resource"),
        ("GET", f"{ACME}/reservations/job", "unknown_reservation"),
        ("GET", f"{ACME}%00", "invalid_request"),
        ("GET", f"{ACME}?verbose=1", "invalid_request"),
        ("GET", "/v1/accounts?limit=1001", "invalid_request"),
        ("GET", "/v1/accounts?cursor=nonsense", "invalid_request"),
        ("GET", f"{ACME}/entries?from=1700000000", "invalid_request"),
        ("GET", "/v1/nothing", "not_found"),
        ("PATCH", ACME, "method_not_allowed"),
    ],
)
async def test_every_error_has_its_code(api, method, path, code):
    assert (await api.request(method, path)).json()["code"] == code


async def test_an_oversized_body_is_refused_without_reading_it_all(api):
    sent = []

    async def endless():
        while True:
            sent.append(2**16)
            yield b" " * 2**16

    reply = await api.post(f"{ACME}/charges", content=endless(), headers={"Idempotency-Key": "job"})

    assert (reply.json()["code"], sum(sent)) == ("body_too_large", 2**20 + 2**16)


async def every_page(api, path, **filters):
    page = (await api.get(path, params={"limit": 2, **filters})).json()
    return page["items"] + (
        await every_page(api, path, **filters | {"cursor": page["next_cursor"]})
        if page["next_cursor"]
        else []
    )


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ({}, "abcde"),
        ({"order": "newest"}, "edcba"),
        ({"member": "odd"}, "bd"),
        ({"from": "2026-06-15T12:01:00Z", "to": "2026-06-15T09:02:00-03:00"}, "cd"),
    ],
)
async def test_lists_page_and_filter(api, clock, filters, ids):
    for number, id in enumerate("abcde"):
        await post(api, "/charges", id, resource="tokens", amount=1, member="odd" if number % 2 else None)
        clock.advance(minutes=number % 2)

    assert "".join(item["id"] for item in await every_page(api, f"{ACME}/reservations", **filters)) == ids
    assert "".join(item["reservation"] for item in await every_page(api, f"{ACME}/entries", **filters)) == ids


async def test_a_list_by_state_knows_what_has_expired(api):
    await post(api, "/reservations", "short", resource="tokens", amount=1, hold_seconds=1)
    await post(api, "/reservations", "long", resource="tokens", amount=1)

    await api.put("/v1/test-clock", json={"now": "2026-06-15T12:00:01Z"})

    for state, id in (("held", "long"), ("expired", "short")):
        assert [item["id"] for item in await every_page(api, f"{ACME}/reservations", state=state)] == [id]


async def test_accounts_can_be_listed_and_searched(api):
    for name, plan in {"a": "pro", "b": "free", "C_%": "pro", "d": "pro"}.items():
        await api.put(f"/v1/accounts/{quote(name)}", json={"plan": plan})

    assert {item["account"] for item in await every_page(api, "/v1/accounts", plan="pro")} == {
        "a",
        "C_%",
        "d",
    }
    assert [item["account"] for item in await every_page(api, "/v1/accounts", search="c_")] == ["C_%"]


async def test_the_test_clock_exists_only_when_asked_for(database_url):
    async with in_process(database_url, test_clock=False) as api:
        assert (await api.put("/v1/test-clock", json={"now": None})).status_code == 404


async def test_a_new_key_works_at_once_even_while_unknown_ones_arrive(api):
    async def guess():
        while True:
            await api.get("/v1/accounts", headers={"Authorization": "Bearer wrong"})

    guessing = asyncio.create_task(guess())
    for _ in range(30):
        new = await create_key(api.service.database, "new", Scope.READ)
        assert (
            await api.get("/v1/accounts", headers={"Authorization": f"Bearer {new.key}"})
        ).status_code == 200
    guessing.cancel()


async def test_requests_past_the_bound_are_shed_and_the_service_recovers(database_url):
    async with in_process(database_url, max_in_flight=5) as api:
        flood = (post(api, "/charges", str(n), resource="tokens", amount=1) for n in range(20))
        statuses = [reply.status_code for reply in await asyncio.gather(*flood)]

        assert statuses == [201] * 5 + [503] * 15
        assert (await post(api, "/charges", resource="tokens", amount=1)).json()["available"] == 94


@pytest.mark.parametrize(("fail", "recover"), [("stop", "start"), ("pause", "resume")])
async def test_with_postgresql_down_calls_get_503_in_five_seconds_and_then_work_again(
    own_postgres, fail, recover
):
    async with in_process(prepare(own_postgres.url, POLICY), timeout_seconds=4) as api:
        await post(api, "/charges", "before", resource="tokens", amount=1)
        getattr(own_postgres, fail)()
        started = time.monotonic()

        writes = [post(api, "/charges", str(n), resource="tokens", amount=1) for n in range(30)]
        replies = await asyncio.gather(*writes, api.get(f"{ACME}/balances"), api.get("/readyz"))

        assert time.monotonic() - started < 5
        assert {(r.status_code, r.json()["code"], r.headers.get("Retry-After")) for r in replies} == {
            (503, "unavailable", None)
        }
        assert (await api.get("/healthz")).status_code == 200
        getattr(own_postgres, recover)()
        for n in range(30):
            retried = await post(api, "/charges", str(n), resource="tokens", amount=1)
        assert (retried.json()["available"], (await api.get("/readyz")).status_code) == (69, 200)
