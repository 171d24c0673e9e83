"""Finding the accounts that need attention, and reading one without being misled."""

import re

import pytest

from quota_ledger import QuotaError
from tests.support.consoles import POLICY, follow, missing, read_page, sign_in


@pytest.fixture(autouse=True)
async def _signed_in(api, use_policy, clock):
    use_policy(POLICY)
    await sign_in(api)


async def test_the_nearest_their_limit_are_those_with_the_least_available(api, ledger):
    for account, tokens in (("capped", 900), ("limited", 40), ("halfway", 450)):
        ledger.set_account(account, plan="pro")
        for member in "ab":
            ledger.charge(account, "tokens", tokens // 2, key=member, member=member)
    ledger.set_cap("limited", "own", "tokens", 50, per="day")
    for number in range(9):
        ledger.charge(f"rich-{number}", "requests", 10, key="k")
        ledger.grant(f"rich-{number}", "requests", 900_000, key="pack")
    ledger.grant("prepaid", "tokens", 5, key="pack")
    ledger.charge("prepaid", "tokens", 5, key="k")

    nearest = await read_page(api, "/accounts", "nearest")

    assert re.findall(r"(\S+) (?:pro|free) (\S+%)", nearest)[:5] == [
        ("capped", "100%"),
        ("prepaid", "100%"),
        ("limited", "80%"),
        ("halfway", "50%"),
        ("rich-0", "<0.1%"),
    ]
    assert "0 of 900 tokens left, under a cap" in nearest
    assert "rich-8" in await follow(api, "/accounts", "nearest", "Less near")
    assert "capped" not in await read_page(api, "/accounts", "nearest", resource="requests")


async def test_an_idle_members_cap_does_not_hide_that_the_account_is_nearly_out(api, ledger):
    caps = [{"limit": 5, "per": "day", "by": "member"}]
    ledger.set_account("acme", overrides={"requests": {"allowance": 20, "caps": caps}})
    for member, requests in (("ann", 5), ("bob", 3), ("cy", 4)):
        ledger.charge("acme", "requests", requests, key=member, member=member)

    assert "acme free 60% 8 of 20 requests left" in await read_page(api, "/accounts", "nearest")
    assert "5 available to a call with no member" in await read_page(api, "/account", id="acme")
    assert "2 available to member bob" in await read_page(
        api, "/account", id="acme", by="member", value="bob"
    )


async def test_a_search_is_trimmed_and_ignores_case(api, ledger):
    ledger.charge("acme", "requests", 5, key="k")
    ledger.set_account("other")

    found = await read_page(api, "/accounts", "found", search="ACME ")

    assert ("acme free 50% 5 of 10 requests left" in found, "other" in found) == (True, False)


async def test_a_customer_whose_first_call_was_refused_is_found(api, ledger):
    ledger.set_account("newer")
    with pytest.raises(QuotaError):
        await api.service.ledger.charge("newcomer", "requests", 5_000, key="k")
    await api.service.gate.flush()

    by_the_box = await follow(api, "/search", "unopened", "<bdi>newcomer", "refusals", q="newcomer")

    assert "allowance" in by_the_box
    assert (await read_page(api, "/accounts", "unopened", search="NEW")).endswith("Account newcomer")
    assert "newcomer not open yet" in await read_page(api, "/account", id="newcomer")


async def test_every_member_at_a_cap_can_be_reached(api, ledger):
    ledger.set_account(
        "acme", overrides={"tokens": {"allowance": 999, "caps": [{"limit": 9, "per": "day", "by": "member"}]}}
    )
    for number in range(22):
        ledger.charge("acme", "tokens", 9, key=f"k{number}", member=f"m{number:02}")

    first = await read_page(api, "/account", "balance-tokens", id="acme")
    every = await follow(api, "/account", "balance-tokens", "Every member", id="acme")
    rest = await follow(api, "/account", "balance-tokens", "Next", id="acme", by="member")
    one = await read_page(api, "/account", id="acme", by="member", value="m21")

    assert "the busiest 3 of 22" in first
    assert re.findall(r"on m(\d+) per day 9 of 9", every + rest) == [f"{number:02}" for number in range(22)]
    assert not missing(one, "Cap on m21 per day 9 of 9", "Usage of tokens for member m21", "By member m21 9 ")
    assert "Show 15 more" in await read_page(api, "/account", id="acme")


async def test_a_suspended_account_is_not_said_to_have_anything_available(api, ledger):
    ledger.charge("acme", "requests", 1, key="k")
    ledger.set_account("acme", suspended=True)

    for page in (await read_page(api, "/account", id="acme"), await read_page(api, "/accounts")):
        assert not missing(page, "suspended", "Nothing can be spent")
        assert not re.search(r"\d available|requests left", page)


async def test_a_reset_in_the_accounts_own_zone_names_it(api, ledger):
    ledger.set_account("tokyo", timezone="Asia/Tokyo")

    assert "Resets in 3 hours, on 16 Jun, 00:00 in Asia/Tokyo" in await read_page(api, "/account", id="tokyo")


async def test_overrides_are_put_in_words(api, ledger):
    terms = {"allowance": "unlimited", "per": "week", "overage": 5, "concurrency": None}
    terms |= {"bonus": {"amount": 2, "per": "day"}, "caps": [{"limit": 7, "per": "5h", "by": "member"}]}
    ledger.set_account("acme", overrides={"tokens": terms}, overrides_plan="pro")

    assert not missing(
        await read_page(api, "/account", id="acme"),
        "Overrides, only on pro (not in force) tokens:",
        "unlimited allowance",
        "counted per week",
        "overage of 5",
        "unlimited concurrency",
        "a bonus of 2 per day",
        "at most 7 per 5h for each member",
    )


async def test_every_list_of_an_account_goes_on(api, use_policy, ledger, clock):
    use_policy(POLICY + "[resources.files]\nstock = true")
    for number in range(9):
        clock.advance(seconds=1)
        ledger.set_account("acme", plan=("pro", "free")[number % 2])
        ledger.grant("acme", "requests", 5, key=f"grant-{number}")
        ledger.set_cap("acme", f"cap-{number}", "requests", 99, per="day", by="member", value=f"m{number}")
        ledger.set_item("acme", "files", f"file-{number}", force=True)
        ledger.reserve("acme", "requests", 1, key=f"hold-{number}")

    for card, onward, last in [
        ("grants", "Newer", "grant-8"),
        ("caps", "Next", "cap-8"),
        ("items-files", "Next", "file-8"),
        ("held", "Newer", "hold-8"),
        ("plans", "Older", "09:00 free → pro direct"),
    ]:
        assert "These are the first 8" in await read_page(api, "/account", card, id="acme")
        assert last in await follow(api, "/account", card, onward, id="acme")
    assert "3 more of its grants have 15 left" in await read_page(api, "/account", id="acme")


async def test_changes_of_plan_are_ordered_by_time_whatever_their_ids(api, ledger, clock, sql):
    for plan in ("pro", "free"):
        clock.advance(minutes=1)
        ledger.set_account("acme", plan=plan)
    sql("UPDATE quota.plan_changes SET id = -id")  # as two nodes of Citus may number them

    plans = await read_page(api, "/account", "plans", id="acme")

    assert plans.index("pro → free") < plans.index("free → pro")


async def test_a_filtered_journal_says_so(api, ledger):
    for key in ("wanted", "other"):
        ledger.charge("acme", "requests", 1, key=key)

    journal = await read_page(api, "/account", "journal", id="acme", reservation="wanted")

    assert not missing(journal, "only reservation wanted, newest first", "Clear")
    assert "other" not in journal


@pytest.mark.parametrize(
    ("address", "cause", "field"),
    [
        ("/accounts?search=a/b", "no &#39;/&#39;", 'name="search" value="a/b"'),
        ("?first=2026-06-15&last=2026-06-14", "before its first", 'aria-label="Last day" value="2026-06-14"'),
        ("/refusals?first=2026-06-15&last=2026-06-14", "before its first", 'name="last"'),
        ("/refusals?range=a/b", "range", 'name="last"'),
        ("/account?id=acme&by=member&value=a/b", "value: ", 'name="value" value="a/b"'),
        ("/account?id=acme&by=colour&value=red", "by: ", 'name="value" value="red"'),
    ],
)
async def test_a_mistake_is_shown_with_its_form(api, ledger, address, cause, field):
    ledger.set_account("acme")

    response = await api.get(f"/console{address}")

    assert response.status_code == 422
    assert cause in re.search(r'role="alert">(.*?)</p>', response.text)[1]
    assert field in response.text
