"""A whole price list over REST: rates, tags, caps, windows, add-ons, rollover, stock and features."""

import pytest

from tests.release.surface import RELEASED
from tests.support.price_lists import PRICE_LIST

ACME = "/v1/accounts/acme"
SMALL = "vendor/small:v2"
JUNE = {"from": "2026-06-01T00:00:00Z", "to": "2026-07-01T00:00:00Z"}


@pytest.fixture(autouse=True)
def _policy(use_policy, clock):
    use_policy(PRICE_LIST)


def post(api, path, key="job", **body):
    return api.post(ACME + path, json=body, headers={"Idempotency-Key": key})


def charge(api, key, amount=None, **fields):
    cost = {} if amount is None else {"amount": amount}
    return post(api, "/charges", key, resource="credits", **cost, **fields)


async def get(api, path, **query):
    return (await api.get(ACME + path, params=query)).raise_for_status().json()


def picked(reply, *names):
    return [reply.status_code, *(reply.json().get(name) for name in names)]


async def test_priced_work_from_reserve_to_statement(api):
    work = {"rate": "large", "also": {"requests": 1}, "tags": {"team": "search"}}
    reserved = await post(
        api, "/reservations", resource="credits", usage={"input": 10_000, "output": 4_000}, **work
    )
    extended = await post(api, "/reservations/job/extend", hold_seconds=600, usage={"input": 10_000})
    used = {"input": 10_000, "output": 1_001}
    committed = await post(api, "/reservations/job/commit", usage=used, rate=SMALL)

    assert picked(reserved, "reserved", *work) == [201, 90, *work.values()]
    assert picked(extended, "usage") == [200, {"input": 10_000}]
    assert picked(committed, "committed", "rate", "usage") == [200, 4, SMALL, used]  # 3.001, rounded up
    lines = (await get(api, "/statement", by="day,rate,team", **JUNE))["lines"]
    assert [(line["resource"], line["net"]) for line in lines] == [("credits", 4), ("requests", 1)]
    assert [lines[0][name] for name in ("day", "rate", "tags", "usage")] == [
        "2026-06-15",
        SMALL,
        {"team": "search"},
        used,
    ]
    plain = (await get(api, "/statement", **JUNE))["lines"][0]
    assert plain.keys().isdisjoint({"day", "rate", "tags", "member"})


async def test_a_statements_days_follow_the_zone_that_is_asked_for(api):
    await charge(api, "noon-utc", 5)

    lines = (await get(api, "/statement", by="day", timezone="Pacific/Kiritimati", **JUNE))["lines"]

    assert [line["day"] for line in lines] == ["2026-06-16"]


async def test_several_resources_fit_together_or_the_refusal_names_the_one_that_does_not(api):
    refused = await charge(api, "job", 10, also={"requests": 3})

    assert picked(refused, "code", "resource") == [429, "budget_exhausted", "requests"]
    assert (await get(api, "/balances/credits"))["available"] == 1_050


async def test_an_accounts_own_cap_from_setting_to_removal(api):
    terms = {"resource": "credits", "limit": 100, "per": "day", "by": "team"}
    await charge(api, "before", 60, tags={"team": "a:b"})

    put = [await api.put(f"{ACME}/caps/teams", json=terms) for _ in range(2)]
    refused = await charge(api, "over", 41, tags={"team": "a:b"})
    other_team = await charge(api, "other", 41, tags={"team": "c"})

    assert [picked(reply, "id", *terms) for reply in put] == [[200, "teams", *terms.values()]] * 2
    assert picked(refused, "blocked_by", "cap") == [429, "team_cap", "teams"]
    assert other_team.status_code == 201
    assert (await get(api, "/caps"))["items"] == [put[0].json()]
    (cap,) = (await get(api, "/balances/credits", tag=["team:a:b", "key:k-1"]))["caps"]
    assert (cap["id"], cap["used"], cap["remaining"]) == ("teams", 60, 40)

    assert [(await api.delete(f"{ACME}/caps/teams")).is_success for _ in range(2)] == [True, True]
    assert (await charge(api, "over", 41, tags={"team": "a:b"})).status_code == 201


async def test_a_balance_shows_the_caps_of_a_member_and_a_rate(api):
    await api.put(ACME, json={"plan": "team"})

    async def caps(**query):
        (balance,) = [each for each in (await get(api, "/balances", **query))["items"] if each["caps"]]
        return {cap["by"]: (cap["used"], cap["resets_at"]) for cap in balance["caps"]}

    assert await caps(member="ann") == {"member": (0, None)}
    await charge(api, "job", 700, member="ann", rate="large")
    assert await caps(member="ann", rate="large") == {
        "member": (700, "2026-06-15T17:00:00Z"),
        "rate": (700, "2026-06-22T00:00:00Z"),
    }
    assert picked(await charge(api, "more", 101, rate="large"), "blocked_by") == [429, "rate_cap"]


async def test_items_fill_a_stock_and_leave_it(api):
    def put(id, **body):
        return api.put(f"{ACME}/items/projects/{id}", json=body or None)

    kept = [await put("site", metadata={"name": "Site"}), await put("app"), await put("app")]
    refused, forced = await put("blog"), await put("old", force=True)

    assert [picked(reply, "amount") for reply in (*kept, forced)] == [[200, 1]] * 4
    assert [reply.headers.get("Idempotent-Replayed") for reply in kept] == [None, None, "true"]
    assert (refused.json()["code"], refused.headers.get("Retry-After")) == ("budget_exhausted", None)
    first = await get(api, "/items/projects", limit=2)
    rest = await get(api, "/items/projects", cursor=first["next_cursor"])
    assert sorted(item["id"] for item in first["items"] + rest["items"]) == ["app", "old", "site"]

    for id in ("old", "app", "app", "never-there"):
        assert (await api.delete(f"{ACME}/items/projects/{id}")).is_success
    assert (await put("blog")).status_code == 200


async def test_add_ons_give_credits_and_features(api):
    assert await get(api, "/features") == {"features": []}

    account = await api.put(ACME, json={"plan": "team", "addons": {"seat": 2}})

    assert picked(account, "addons", "total_addons") == [200, {"seat": 2}, {"seat": 2}]
    assert await get(api, "/features") == {"features": ["audit-log", "sso"]}
    assert (await get(api, "/balances/credits"))["allowance"]["limit"] == 50_000


async def test_overrides_can_be_for_one_plan(api):
    overrides = {"overrides": {"credits": {"allowance": 7}}, "overrides_plan": "team"}
    limits = []
    for plan in ("team", "free"):
        await api.put(ACME, json={"plan": plan, **overrides})
        limits.append((await get(api, "/balances/credits"))["allowance"]["limit"])

    assert limits == [7, 1_000]


async def test_the_bonus_pays_first_and_then_the_lowest_priority(api):
    await post(api, "/grants", "promo", resource="credits", amount=30, priority=10)

    await charge(api, "job", 100)

    balance = await get(api, "/balances/credits")
    assert [balance["bonus"]["used"], balance["grants"][0]["used"], balance["allowance"]["used"]] == [
        50,
        30,
        20,
    ]


async def test_the_list_of_grants_has_rollovers_and_expired_ones(api, clock):
    await api.put(ACME, json={"plan": "team"})
    await post(api, "/grants", "trial", resource="credits", amount=5, expires_at="2026-06-16T00:00:00Z")
    await charge(api, "job", 400)
    clock.advance(days=20)

    grants = (await get(api, "/grants"))["items"]

    assert [(each["amount"], each.get("source"), each.get("priority")) for each in grants] == [
        (5, None, None),
        (9_600, "rollover", 25),
    ]


async def test_the_price_list_is_there_for_a_pricing_page(api):
    prices = (await api.get("/v1/plans")).json()

    assert prices["plans"]["team"]["features"] == ["sso"]
    assert prices["plans"]["free"]["budgets"]["credits"]["bonus"] == {"amount": 50, "per": "day"}
    assert prices["addons"]["seat"]["adds"] == {"credits": 20_000}
    assert prices["packs"]["promo"]["amount"] == 5_000


CREDIT = {"resource": "credits", "amount": 1}
DAILY = {"resource": "credits", "limit": 1, "per": "day"}


@pytest.mark.parametrize(
    ("route", "body", "code", "cause"),
    [
        ("POST /charges", CREDIT | {"rate": "huge"}, "unknown_rate", "huge"),
        ("POST /charges", {"resource": "credits", "rate": "large", "usage": {"gb": 1}}, "unknown_rate", "gb"),
        ("POST /charges", {"resource": "credits", "usage": {"input": 1}}, "invalid_request", "rate"),
        ("POST /charges", CREDIT | {"rate": "large", "usage": {"input": 1}}, "invalid_request", "usage"),
        ("POST /charges", CREDIT | {"tags": {"desk": "1"}}, "invalid_request", "desk"),
        ("POST /charges", CREDIT | {"also": {"credits": 1}}, "invalid_request", "also"),
        ("POST /charges", CREDIT | {"also": {"projects": 1}}, "invalid_request", "projects"),
        ("POST /reservations", CREDIT | {"resource": "projects"}, "invalid_request", "projects"),
        ("POST /grants", CREDIT | {"priority": 101}, "invalid_request", "priority"),
        ("PUT /caps/c", DAILY | {"per": "30s"}, "invalid_request", "per"),
        ("PUT /caps/c", DAILY | {"by": "desk"}, "invalid_request", "desk"),
        ("PUT /caps/c", DAILY | {"resource": "gems"}, "unknown_resource", "gems"),
        ("PUT /items/credits/i", {}, "invalid_request", "credits"),
        ("PUT /items/projects/i", {"force": "yes"}, "invalid_request", "force"),
        ("PUT ", {"addons": {"chair": 1}}, "invalid_request", "chair"),
        ("GET /balances?tag=team", None, "invalid_request", "tag"),
        ("GET /balances?tag=team:a&tag=team:b", None, "invalid_request", "team"),
        ("GET /balances?tag=desk:1", None, "invalid_request", "desk"),
        ("GET /balances?rate=large&rate=large", None, "invalid_request", "rate"),
    ],
)
async def test_bad_input_is_named_and_changes_nothing(api, sql, route, body, code, cause):
    method, _, path = route.partition(" ")

    reply = await api.request(method, ACME + path, json=body, headers={"Idempotency-Key": "job"})

    assert picked(reply, "code") == [422, code]
    assert cause in reply.json()["detail"]
    assert sql("SELECT FROM quota.accounts") == []


async def test_every_field_since_the_first_release_is_described(api):
    first = (RELEASED / "0.1.0.txt").read_text()
    schemas = (await api.get("/openapi.json")).json()["components"]["schemas"]

    bare = [
        f"{name}.{field}"
        for name, schema in schemas.items()
        for field, shape in schema.get("properties", {}).items()
        if "description" not in shape and f"rest {name}.{field}" not in first
    ]

    assert bare == []
