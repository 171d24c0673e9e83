import pytest

from tests.support.consoles import POLICY, send_known_traffic


@pytest.fixture(autouse=True)
def policy(use_policy, clock):
    use_policy(POLICY)


async def usage(api, **query):
    return (await api.get("/v1/usage", params=query)).raise_for_status().json()


def bands(figures):
    return {(each["plan"], each["resource"]): list(each.values())[2:] for each in figures["allowances"]}


async def test_the_figures_are_those_of_the_traffic(api, clock):
    await send_known_traffic(api, clock)

    figures = await usage(api)

    assert (figures["from"], figures["to"]) == ("2026-06-14T12:30:00Z", "2026-06-15T12:30:00Z")
    plans = [(each["plan"], each["requests"], each["refused"]) for each in figures["requests"]]
    assert plans == [("anonymous", 17, 8), ("free", 17, 2), ("pro", 7, 0)]
    anonymous = figures["requests"][0]["series"]
    assert {step: count for step, count in enumerate(anonymous) if count} == {27: 4, 43: 10, 47: 3}
    causes = [(each["code"], each["rule"], each["refusals"]) for each in figures["refusals"]]
    assert causes[:2] == [("rate_limited", "daily", 6), ("budget_exhausted", "allowance", 2)]
    assert {rule for _, rule, _ in causes[2:]} == {"login"}
    assert (figures["todays_429s"], figures["anonymous_at_daily_limit"]) == (9, 1)
    assert figures["busiest_addresses"][:2] == [
        {"address": "192.0.2.1", "requests": 12, "refused": 2},
        {"address": "198.51.100.1", "requests": 8, "refused": 5},
    ]
    assert bands(figures)["free", "requests"] == [0, 0, 1, 1]


async def test_a_past_range_shows_that_days_traffic_and_allowances(api, clock):
    await send_known_traffic(api, clock)
    clock.advance(days=1)

    today = await usage(api, **{"from": "2026-06-16T03:00:00Z"})
    yesterday = await usage(api, to="2026-06-16T03:00:00Z")

    assert (today["requests"], bands(today)["free", "requests"]) == ([], [2, 0, 0, 0])
    assert sum(each["requests"] for each in yesterday["requests"]) == 37
    assert bands(yesterday)["free", "requests"] == [0, 0, 1, 1]
    assert (yesterday["todays_429s"], yesterday["anonymous_at_daily_limit"]) == (0, 1)


async def test_each_band_includes_its_lower_edge(api, ledger):
    for used in (0, 9, 10, 49, 50, 99, 100):
        ledger.set_account(f"used-{used}", plan="pro")
        ledger.reserve(f"used-{used}", "requests", used, key="k")

    assert bands(await usage(api))["pro", "requests"] == [2, 2, 2, 1]


async def test_the_limit_is_the_one_that_the_account_has_now(api, ledger):
    for account in ("upgraded", "raised", "unlimited", "monthly"):
        ledger.charge(account, "requests", 10, key="k")
    ledger.set_account("upgraded", plan="pro")
    ledger.set_account("raised", overrides={"requests": {"allowance": 20}})
    ledger.set_account("unlimited", overrides={"requests": {"allowance": "unlimited"}})
    ledger.set_account("monthly", overrides={"requests": {"per": "month"}, "tokens": {"allowance": 5}})
    ledger.charge("monthly", "tokens", 5, key="t")

    assert bands(await usage(api)) == {
        ("free", "requests"): [1, 0, 1, 0],
        ("free", "tokens"): [0, 0, 0, 1],
        ("pro", "requests"): [0, 1, 0, 0],
        ("pro", "tokens"): [1, 0, 0, 0],
    }


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        ("2026-06-15T00:00:00Z", "2026-06-15T00:00:00Z", "to: must be later"),
        ("2025-01-01T00:00:00Z", "2026-06-15T00:00:00Z", "at most 400 days"),
        ("yesterday", "2026-06-15T00:00:00Z", "from: must be an RFC 3339 time"),
    ],
)
async def test_a_bad_range_is_refused_with_its_cause(api, start, end, cause):
    response = await api.get("/v1/usage", params={"from": start, "to": end})

    assert response.status_code == 422
    assert cause in response.json()["detail"]


async def test_a_range_is_widened_to_whole_five_minutes(api):
    figures = await usage(api, **{"from": "2026-06-15T10:04:59Z", "to": "2026-06-15T10:55:01Z"})

    assert (figures["from"], figures["to"]) == ("2026-06-15T10:00:00Z", "2026-06-15T11:00:00Z")
    assert figures["step_seconds"] == 300
