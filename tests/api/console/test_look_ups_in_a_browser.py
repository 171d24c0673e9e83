"""Each look-up in real Chromium, on a desk and on a phone, with its figures held against the API's."""

from collections import Counter

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browsers import browser as browser
from tests.support.browsers import page as page
from tests.support.price_lists import PRICE_LIST, use_everything
from tests.support.servers import wait_until
from tests.support.services import ADMIN_KEY, AS_ADMIN
from tests.support.threaded import serving_on_a_thread
from tests.support.webhooks import SECRETS, from_standard, standard_event

pytestmark = pytest.mark.slow

LONG = "0b9f6c1e-" * 8 + "end"
GATE = """
[operations.ask]
resource = "credits"
cost = 5_000
[rate_limits.tight]
limit = 1
window = "1h"
ban = { after = 1, within = "1h", lasts = "1h" }
"""
PAGES = [
    "",
    "/refusals",
    "/accounts",
    "/allowances?plan=free&band=under_10",
    "/account?id=acme",
    f"/account?id={LONG}",
    "/reservation?account=acme&id=chat",
    "/grant?account=acme&id=launch",
    f"/search?q={LONG}",
    "/health",
    "/policy",
]
OFF_SCREEN = """() => [...document.querySelectorAll("main *")]
    .filter(it => it.checkVisibility() && it.getBoundingClientRect().right > innerWidth + 1)
    .map(it => it.outerHTML.slice(0, 100))"""
LINKS_LIKE_TEXT = """() => [...document.querySelectorAll("main a:not(nav a, .button)")]
    .filter(it => getComputedStyle(it).textDecorationLine != "underline").map(it => it.outerHTML)"""
WITHOUT_A_WHOLE_RING = """() => [...document.querySelectorAll("a, button, input, select, summary")]
    .filter(it => it.checkVisibility()).filter(it => {
        it.focus();
        const style = getComputedStyle(it), box = it.getBoundingClientRect();
        const ring = parseFloat(style.outlineWidth) + parseFloat(style.outlineOffset);
        for (let outer = it.parentElement; outer; outer = outer.parentElement) {
            const edge = outer.getBoundingClientRect();
            const room = Math.min(
                box.left - edge.left, box.top - edge.top, edge.right - box.right, edge.bottom - box.bottom);
            if (getComputedStyle(outer).overflow != "visible" && room < ring) return true;
        }
        return style.outlineStyle == "none" && it.type != "date";
    }).map(it => it.outerHTML)"""


@pytest.fixture
def api(database_url, use_policy, ledger, clock):
    use_policy(PRICE_LIST + GATE)
    use_everything(ledger, clock)
    ledger.set_account("acme", stripe_customer="cus_42")
    work = {"rate": "large", "member": "cy", "tags": {"team": "ads"}, "metadata": {"thread": LONG}}
    ledger.reserve("acme", "credits", key="chat", usage={"output": 8_000}, **work)
    clock.advance(seconds=9)
    ledger.commit("acme", "chat", usage={"output": 6_000})
    ledger.refund("acme", "chat", 20, key="ticket-9", reason="cut off")
    ledger.charge("acme", "credits", 5, key="least", member="dee")
    ledger.reserve(LONG, "credits", 1, key=LONG, member=LONG)
    ledger.commit(LONG, LONG, 2_000)
    ledger.set_account("idle")
    with (
        serving_on_a_thread(database_url, test_clock=True, **SECRETS) as url,
        httpx.Client(base_url=url, headers=AS_ADMIN, timeout=60) as api,
    ):
        api.post(**from_standard(standard_event("plan.changed", account=LONG, plan="gold")))
        for _ in range(3):
            api.post("/v1/admit", json={"operation": "ask", "ip": "192.0.2.7", "account": "newcomer"})
        wait_until(lambda: sum(each["count"] for each in get(api, "/refusals")["items"]) == 3)
        yield api


@pytest.fixture(params=[1280, 360], ids=["desk", "phone"])
def console(request, page, api):
    page.set_viewport_size({"width": request.param, "height": 800})
    page.goto(f"{api.base_url}/console")
    page.get_by_label("API key").fill(ADMIN_KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
    return page


def get(api, path, **query):
    return api.get(f"/v1{path}", params=query).raise_for_status().json()


def numbers(*figures):
    return [f"{figure:,}" for figure in figures]


def find(console, text, card, link):
    console.get_by_label("Search everything").fill(text)
    console.keyboard.press("Enter")
    expect(console.get_by_role("heading", level=1)).to_have_text(f"Search for {text.strip()}")
    console.locator(card).get_by_role("link", name=link, exact=True).click()


def test_each_look_up_has_the_apis_figures(console, api):
    today = {"from": "2026-07-01T00:00:00Z", "to": "2026-07-02T00:00:00Z"}
    by_rate = Counter()
    for account in ("acme", LONG):
        for line in get(api, f"/accounts/{account}/statement", by="rate", **today)["lines"]:
            by_rate[line.get("rate")] += line["net"] * (line["resource"] == "credits")
    expect(console.locator("#totals .figure").first).to_have_text(f"{by_rate.total():,}")
    expect(console.locator("#rates-credits .number")).to_have_text(numbers(by_rate[None], by_rate["large"]))

    find(console, " chat ", "#reservations", "chat")
    chat = get(api, "/accounts/acme/reservations/chat")
    steps = get(api, "/accounts/acme/entries", reservation="chat")["items"]
    charged = sum(step["net"] for step in steps)
    expect(console.locator(".figure")).to_have_text(
        numbers(chat["reserved"], chat["committed"], chat["refunded"], charged)
    )
    expect(console.locator("#payers td.number")).to_have_text([f"{charged} credits"])
    expect(console.locator("#steps .badge")).to_have_text([step["kind"] for step in steps])
    expect(console.locator("#steps code")).to_have_text(["chat", "chat", "ticket-9"])

    find(console, "launch", "#grants", "launch")
    (grant,) = (each for each in get(api, "/accounts/acme/grants")["items"] if each["id"] == "launch")
    expect(console.locator(".figure")).to_have_text(
        numbers(grant["amount"], grant["used"], grant["revoked"], grant["remaining"])
    )

    find(console, "192.0.2.7", "#address", "192.0.2.7")
    refusals = get(api, "/refusals", address="192.0.2.7")["items"]
    expect(console.locator("#log td.number")).to_have_text(numbers(*(each["count"] for each in refusals)))

    find(console, "newcomer", "#unopened", "newcomer")
    expect(console.locator("#refusals")).to_contain_text("192.0.2.7")

    find(console, "cus_42", "#billed", "acme")
    balances = get(api, "/accounts/acme/balances")["items"]
    expect(console.locator(".available")).to_have_text(
        ["unlimited" if each["available"] is None else f"{each['available']:,}" for each in balances]
    )

    find(console, "ACM", "#accounts", "acme")
    for by, value, query in (("member", "dee", {"member": "dee"}), ("team", "ads", {"tag": "team:ads"})):
        console.get_by_label("Look up a").select_option(by)
        console.get_by_label("Its id").fill(value)
        console.get_by_role("button", name="Look up").click()
        caps = get(api, "/accounts/acme/balances/credits", **query)["caps"]
        (cap,) = (each for each in caps if each["by"] == by)
        expect(console.locator(".gauge", has_text=f" {value} per")).to_contain_text(
            f"{cap['used']:,} of {cap['limit']:,}"
        )
        lines = get(api, "/accounts/acme/statement", by=by, **today)["lines"]
        (line,) = (
            each
            for each in lines
            if each["resource"] == "credits" and value in (each.get("member"), each.get("tags", {}).get(by))
        )
        console.locator("#usage-credits summary").press("Enter")
        expect(console.locator("#usage-credits .figures li")).to_have_text([f"1 Jul credits {line['net']}"])
        expect(console.locator("#usage-credits .figures li")).to_be_visible()


def test_every_page_fits_and_can_be_used_from_the_keyboard(console, api):
    for address in PAGES:
        assert console.goto(f"{api.base_url}/console{address}").ok
        console.keyboard.press("Tab")
        expect(console.locator(":focus")).to_have_text("Skip to the content")
        console.keyboard.press("Enter")
        console.keyboard.press("Tab")
        assert console.evaluate("!document.querySelector('header.top').contains(document.activeElement)")
        console.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")

        faults = [console.evaluate(check) for check in (OFF_SCREEN, LINKS_LIKE_TEXT, WITHOUT_A_WHOLE_RING)]

        assert faults == [[], [], []], address
        assert console.evaluate("document.documentElement.scrollWidth == innerWidth"), address
