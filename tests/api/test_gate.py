import asyncio

import jwt
import pytest

from quota_ledger import InvalidRequest
from quota_ledger_api.service import jwt_identifier
from quota_ledger_api.settings import Settings
from tests.support.gates import IP, PLANS, PRICED, emptied, rule
from tests.support.services import ADMIN_KEY, in_process

JWT_KEY = "the-key-of-the-end-users-tokens-0123456789"
POLICY = PLANS + '[operations.chat]\nroutes = ["/chat"]\nresource = "requests"\ncost = 2\nhold = true\n'
TRUSTING = '[gate]\ntrusted_proxies = ["127.0.0.1"]\n'


@pytest.fixture
async def api(database_url, redis_url, clock):
    async with in_process(database_url, redis_url=emptied(redis_url), jwt_key=JWT_KEY) as client:
        yield client


def admit(api, key=None, **body):
    return api.post("/v1/admit", json={"ip": IP, **body}, headers={"Idempotency-Key": key} if key else {})


def forward(api, uri="/ping", query="", **more):
    headers = {"X-Quota-Key": ADMIN_KEY, "X-Forwarded-Method": "GET", "X-Forwarded-Uri": uri}
    headers |= {name.replace("_", "-"): value for name, value in more.items()}
    return api.get(
        "/v1/forward-auth" + query, headers={name: value for name, value in headers.items() if value}
    )


async def test_admit_answers_with_the_plan_the_reservation_and_the_headers(api, use_policy):
    use_policy(POLICY + rule("burst", 2))

    charged = await admit(api, method="get", path="/look%75p/1?x=/ping", account="acme", metadata={"job": 7})
    held = await admit(api, operation="chat", account="acme", member="ann", amount=1)
    refused = await admit(api, operation="ping")

    assert (charged.json()["allowed"], charged.json()["plan"]) == (True, "free")
    assert charged.json()["reservation"].items() >= {"state": "committed", "metadata": {"job": 7}}.items()
    assert held.json()["reservation"].items() >= {"state": "held", "reserved": 1, "member": "ann"}.items()
    assert (charged.headers["X-RateLimit-Remaining"], held.headers["X-RateLimit-Remaining"]) == ("2", "1")
    assert (refused.status_code, refused.json()["code"], refused.json()["blocked_by"]) == (
        429,
        "rate_limited",
        "burst",
    )
    assert [
        refused.headers[name] for name in ("Content-Type", "Cache-Control", "Retry-After", "X-RateLimit-Plan")
    ] == [
        "application/problem+json",
        "no-store",
        "60",
        "anonymous",
    ]


async def test_an_idempotency_key_makes_the_debit_repeatable(api, use_policy):
    use_policy(POLICY)

    first, again = [await admit(api, "k", operation="lookup", account="acme") for _ in range(2)]

    assert (again.json(), again.headers["Idempotent-Replayed"]) == (first.json(), "true")
    assert again.json()["reservation"]["available"] == 2


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ({}, "invalid_request", "method and path"),
        ({"operation": "pnig"}, "unknown_operation", "did you mean 'ping'"),
        ({"operation": "ping", "ip": "junk"}, "invalid_request", "ip: must be an IPv4 or IPv6 address"),
        ({"operation": "ping", "amount": 1.5}, "invalid_request", "amount"),
        ({"operation": "ping", "cost": 1}, "invalid_request", "cost: unknown field"),
        ({"operation": "ping", "skip_rate_limits": ["burts"]}, "invalid_request", "did you mean 'burst'"),
        ({"method": "GET", "path": "https://example.com/ping"}, "invalid_request", "must start with '/'"),
        ({"method": "GET", "path": "/" * 8193}, "invalid_request", "at most 8192"),
    ],
)
async def test_a_bad_admit_names_its_cause_and_spends_nothing(api, use_policy, body, code, cause):
    use_policy(POLICY + rule("burst", 1))

    answer = await admit(api, **body)

    assert (answer.status_code, answer.json()["code"]) == (422, code)
    assert cause in answer.json()["detail"]
    assert (await admit(api, operation="ping")).status_code == 200


@pytest.mark.parametrize(
    ("by", "value"),
    [("ip", IP), ("account", "a|1"), ("member", "a|1/ann"), ("subject", "x%2Fy%20z"), ("global", "all")],
)
async def test_a_limit_can_be_cleared(api, use_policy, by, value):
    use_policy(POLICY + rule("r", 1, "60s", f'by = "{by}"', 'cooldown = "1h"'))
    request = {"operation": "ping", "account": "a|1", "member": "ann", "subject": "x/y z"}
    assert [(await admit(api, **request)).is_success for _ in range(2)] == [True, False]

    assert (await api.delete(f"/v1/rate-limits/r/{value}")).status_code == 204
    assert (await api.delete(f"/v1/rate-limits/other/{value}")).status_code == 404
    assert (await admit(api, **request)).is_success


async def test_a_refusal_shows_in_the_log_unaided(api, use_policy):
    use_policy(POLICY + rule("burst", 1))
    for _ in range(3):
        await admit(
            api, method="GET", path="/ping?token=secret", ip="2001:db8::1", metadata={"visitor": "v1"}
        )

    async with asyncio.timeout(30):
        while '"count":2' not in (page := await api.get("/v1/refusals?address=2001:db8::2")).text:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    assert (
        page.json()["items"][0].items()
        >= {"path": "/ping", "rule": "burst", "metadata": {"visitor": "v1"}}.items()
    )
    assert (await api.get("/v1/refusals?rule=%00")).status_code == 422


async def test_forward_auth_needs_its_own_key(api, use_policy):
    use_policy(POLICY)

    # The client's Authorization header holds an admin key, which must not stand in.
    assert (await forward(api, X_Quota_Key=None)).status_code == 401
    assert (await forward(api, uri=None)).status_code == 422


async def test_nginx_gets_a_403_that_carries_the_real_refusal(api, use_policy):
    use_policy(POLICY + rule("burst", 1))
    await forward(api)

    plain, for_nginx = await forward(api), await forward(api, query="?gateway=nginx")

    assert (plain.status_code, for_nginx.status_code) == (429, 403)
    assert [for_nginx.headers[name] for name in ("X-Quota-Status", "X-Quota-Code", "Retry-After")] == [
        "429",
        "rate_limited",
        "60",
    ]


async def test_forward_auth_charges_at_once_and_knows_a_repeat_only_by_the_gateways_id(
    api, use_policy, ledger
):
    use_policy(POLICY)
    caller = {"X_Quota_Account": "acme", "X_Quota_Member": "ann", "Idempotency_Key": "the-end-users"}

    repeats = [await forward(api, "/chat", X_Quota_Request_Id="r1", **caller) for _ in range(2)]
    others = [await forward(api, "/lookup/1", **caller) for _ in range(2)]

    assert [answer.status_code for answer in repeats + others] == [200, 200, 200, 429]
    reservation = ledger.get_reservation("acme", "r1")
    assert (reservation.state, reservation.member) == ("committed", "ann")


@pytest.mark.parametrize(("key", "plan"), [(JWT_KEY, "free"), (JWT_KEY[::-1], "anonymous")])
async def test_forward_auth_believes_only_a_signed_jwt(api, use_policy, key, plan):
    use_policy(POLICY)

    answer = await forward(api, Authorization="Bearer " + jwt.encode({"sub": "acme"}, key))

    assert answer.headers["X-RateLimit-Plan"] == plan


async def test_failed_tokens_are_in_the_metrics(api, use_policy):
    use_policy(POLICY)

    await forward(api, Authorization="Bearer " + jwt.encode({"sub": "acme", "exp": 1}, JWT_KEY))

    assert 'quota_ledger_failed_tokens_total{cause="expired"} 1.0' in (await api.get("/metrics")).text


def test_a_jwt_key_that_does_not_suit_its_algorithm_stops_the_start():
    with pytest.raises(InvalidRequest, match=r"QUOTA_LEDGER_JWT_KEY.*not a key for RS256"):
        jwt_identifier(Settings(jwt_key=JWT_KEY, jwt_algorithms="RS256"))


@pytest.mark.parametrize(("trust", "second"), [(TRUSTING, 200), ("", 429)])
async def test_a_gateway_is_believed_only_if_it_is_a_trusted_proxy(api, use_policy, trust, second):
    use_policy(POLICY + trust + rule("burst", 1))

    answers = [await forward(api, X_Forwarded_For=f"198.51.100.{number}") for number in (1, 2)]

    assert [answer.status_code for answer in answers] == [200, second]


async def test_a_preflight_through_a_gateway_is_free(api, use_policy):
    use_policy(POLICY + rule("burst", 1))
    preflight = {
        "X_Forwarded_Method": "OPTIONS",
        "Origin": "http://a.test",
        "Access_Control_Request_Method": "GET",
    }

    answers = [await forward(api, **preflight), await forward(api, **preflight), await forward(api)]

    assert [answer.status_code for answer in answers] == [200] * 3


async def test_admit_prices_usage_and_knows_its_repeat_after_a_price_change(api, use_policy):
    use_policy(PRICED + rule("burst", 1))
    given = {"rate": "small", "usage": {"output": 2_500}, "also": {"requests": 2}, "tags": {"team": "search"}}
    first = await admit(api, "k", operation="chat", account="acme", **given)
    use_policy(PRICED.replace("output = 0.001", "output = 0.002") + rule("burst", 1))

    again = await admit(api, "k", operation="chat", account="acme", **given)

    assert first.json()["reservation"].items() >= {"reserved": 3, **given}.items()
    assert (again.json(), again.headers["Idempotent-Replayed"]) == (first.json(), "true")


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ({"operation": "chat", "rate": "huge"}, "unknown_rate", "huge"),
        ({"operation": "chat", "usage": {"seconds": 1}}, "unknown_rate", "seconds"),
        ({"operation": "chat", "usage": {"input": 1}, "amount": 1}, "invalid_request", "amount"),
        ({"operation": "image", "usage": {"input": 1}}, "invalid_request", "rate"),
        ({"operation": "chat", "also": {"credits": 1}}, "invalid_request", "also"),
        ({"operation": "chat", "also": {"request": 1}}, "unknown_resource", "request"),
        ({"operation": "chat", "tags": {"colour": "red"}}, "invalid_request", "colour"),
    ],
)
async def test_a_bad_price_or_tag_names_its_cause_and_debits_nothing(api, use_policy, sql, body, code, cause):
    use_policy(PRICED)

    answer = await admit(api, account="acme", **body)

    assert (answer.status_code, answer.json()["code"]) == (422, code)
    assert cause in answer.json()["detail"]
    assert sql("SELECT id FROM quota.reservations") == []


async def test_forward_auth_charges_the_operations_terms_under_the_gateways_tags(api, use_policy, ledger):
    use_policy(PRICED)
    caller = {"X_Quota_Account": "acme", "X_Quota_Request_Id": "r1"}

    malformed = await forward(api, "/chat", X_Quota_Tags="team=search", **caller)
    await forward(api, "/chat", X_Quota_Tags="team: a:b, key:", **caller)
    lacking = await forward(api, "/sign-on", X_Quota_Account="acme")

    assert (malformed.status_code, lacking.status_code, lacking.json()["code"]) == (422, 403, "not_in_plan")
    expected = {"committed": 100, "rate": "large", "also": {"requests": 1}, "tags": {"team": "a:b"}}
    assert ledger.get_reservation("acme", "r1").model_dump().items() >= expected.items()


async def test_a_tokens_tags_come_from_its_claims_and_never_from_a_header(database_url, use_policy, ledger):
    use_policy(PRICED)
    token = jwt.encode({"sub": "acme", "team_id": "search"}, JWT_KEY)
    async with in_process(database_url, jwt_key=JWT_KEY, jwt_tag_claims={"team": "team_id"}) as api:
        await forward(
            api, "/chat", Authorization=f"Bearer {token}", X_Quota_Tags="key:k", X_Quota_Request_Id="r1"
        )

    assert ledger.get_reservation("acme", "r1").tags == {"team": "search"}
