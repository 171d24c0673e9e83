"""Support settles cases in real Chromium, on a desk and on a phone. Each figure is held against the API's."""

import httpx
import pytest
from playwright.sync_api import expect

from quota_ledger_api.api_keys import Scope, create_key
from quota_ledger_api.database import database_of
from tests.support import webhooks
from tests.support.browsers import browser as browser
from tests.support.consoles import POLICY
from tests.support.gates import emptied
from tests.support.ledgers import differences, run_async
from tests.support.servers import wait_until
from tests.support.services import AS_ADMIN
from tests.support.threaded import serving_on_a_thread

pytestmark = pytest.mark.slow


class Desk:
    """One person's browser, and the API beside it."""

    def __init__(self, page, api, database_url):
        self.page, self.api, self._database_url = page, api, database_url

    def sign_in(self, scope):
        self.key = run_async(
            self._database_url, lambda ledger: create_key(database_of(ledger), "desk", scope)
        )
        self.open("/sign-in")
        self.page.get_by_label("API key").fill(self.key.key)
        self.click("Sign in", "button")

    def open(self, path):
        self.page.goto(f"{self.api.base_url}/console{path}")
        self.check_it_fits()

    def click(self, name, role="link"):
        with self.page.expect_navigation():
            self.page.get_by_role(role, name=name, exact=True).first.click()
        self.check_it_fits()

    def check_it_fits(self):
        assert self.page.evaluate("document.documentElement.scrollWidth") == self.page.viewport_size["width"]

    def figures(self):
        account, balances = (self.api.get(f"/v1/accounts/acme{path}").json() for path in ("", "/balances"))
        return {
            "Plan": account["plan"],
            "State": "suspended" if account["suspended"] else "active",
            **{f"Available {each['resource']}": f"{each['available']:,}" for each in balances["items"]},
        }

    def do(self, button, summary, **fields):
        """Gives the figures that changed, once the preview's have proved to be the API's."""
        page, before = self.page, self.figures()
        self.click(button)
        for name, value in fields.items():
            field = page.get_by_label(name.replace("_", " ").capitalize(), exact=True)
            field.select_option(value) if field.evaluate("it => it.tagName") == "SELECT" else field.fill(
                value
            )
        page.get_by_label("Reason").fill(f"Ticket for {button}")
        self.click("Review", "button")
        expect(page.locator("#preview h2")).to_have_text(summary)
        rows = [row.locator("td").all_inner_texts() for row in page.locator("#preview tbody tr").all()]
        assert self.figures() == before

        page.get_by_role("button", name="Confirm").dblclick()

        expect(page.get_by_role("status")).to_contain_text(summary)
        self.check_it_fits()
        changed = {name: later for name, _, later in rows if later != "the same"}
        if rows:
            assert {name: now for name, now, _ in rows if now != "none"} == before
            assert {
                name: each for name, each in (before | changed).items() if each != "none"
            } == self.figures()
        return changed


@pytest.fixture(params=[(1280, 800), (360, 700)], ids=["desktop", "phone"])
def desk(request, browser, database_url, redis_url, use_policy, ledger, clock):
    use_policy(POLICY)
    ledger.set_account("acme", plan="pro")
    clock.advance(seconds=1)
    width, height = request.param
    settings = {"test_clock": True, "redis_url": emptied(redis_url), **webhooks.SECRETS}
    with (
        serving_on_a_thread(database_url, **settings) as url,
        httpx.Client(base_url=url, headers=AS_ADMIN, timeout=60) as api,
        browser.new_context(viewport={"width": width, "height": height}) as context,
    ):
        context.set_default_timeout(60_000)
        yield Desk(context.new_page(), api, database_url)
    assert differences(database_url) == []


def test_support_finds_why_a_call_was_refused_and_puts_it_right(desk, ledger):
    page, api = desk.page, desk.api
    ledger.charge("acme", "requests", 60, key="job")
    ledger.reserve("acme", "tokens", 400, key="stuck")
    too_much = {"json": {"resource": "requests", "amount": 50}, "headers": {"Idempotency-Key": "next"}}
    assert api.post("/v1/accounts/acme/charges", **too_much).status_code == 429
    wait_until(lambda: api.get("/v1/refusals").json()["items"])
    desk.sign_in(Scope.SUPPORT)

    desk.open("/refusals")
    (refusal,) = api.get("/v1/refusals").json()["items"]
    assert (refusal["amount"], refusal["limit"], refusal["lifts_at"]) == (50, 100, "2026-06-16T03:00:00Z")
    for words in ("50 requests", "An allowance of 100 per day; 40 left", "16 Jun, 00:00:00"):
        expect(page.locator("#log")).to_contain_text(words)

    desk.open("/account?id=acme")
    summary = "Grant 1,500 requests, to the end of 30 Jun 2026"
    assert desk.do("Grant credits", summary, amount="1,500", last_day="2026-06-30") == {
        "Available requests": "1,540"
    }
    (grant,) = api.get("/v1/accounts/acme/grants").json()["items"]
    assert (grant["expires_at"], grant["reason"]) == ("2026-07-01T03:00:00Z", "Ticket for Grant credits")

    cap = {"name": "brake", "limit": "70", "per": "day"}
    assert desk.do("Set a cap", "Set the cap brake to 70 requests per day in all", **cap) == {
        "Available requests": "10"
    }
    assert desk.do("Remove", "Remove the cap brake") == {"Available requests": "1,540"}

    desk.click(grant["id"])
    summary = f"Revoke what is unspent of the grant {grant['id']}"
    assert desk.do("Revoke", summary) == {"Available requests": "40"}

    desk.open("/reservation?account=acme&id=job")
    summary = "Refund 25 of the 60 requests charged for job"
    assert desk.do("Refund", summary, amount="25") == {"Available requests": "65"}

    desk.open("/reservation?account=acme&id=stuck")
    assert desk.do("Release", "Release the 400 tokens held for stuck") == {"Available tokens": "600"}

    desk.open("/account?id=acme")
    expect(page.locator("#actions tbody tr", has_text=f"desk {desk.key.id}")).to_have_count(6)
    expect(page.locator("#actions")).to_contain_text("Ticket for Release")
    entries = api.get("/v1/accounts/acme/entries").json()["items"]
    signed = [
        entry["kind"] for entry in entries if entry["api_key"] == desk.key.id and entry["kind"] != "cap"
    ]
    assert signed == ["grant", "revoke", "refund", "release"]


def test_support_lifts_a_ban_and_replays_a_webhook(desk, use_policy):
    def log_in():
        return desk.api.post("/v1/admit", json={"operation": "login", "ip": "203.0.113.7"})

    assert [log_in().json().get("code") for _ in range(4)][-1] == "banned"
    purchase = webhooks.standard_event("pack.purchased", account="acme", pack="top-up", payment="payment-1")
    assert desk.api.post(**webhooks.from_standard(purchase)).json()["state"] == "waiting"
    desk.sign_in(Scope.SUPPORT)

    desk.open("/refusals")
    desk.do("Lift", "Lift the ban on 203.0.113.7 under the rule login")
    expect(desk.page.locator("#bans")).to_contain_text("No bans")
    assert log_in().status_code == 200

    desk.open("/health")
    summary = f"Replay the standard event {purchase['id']} (pack.purchased)"
    desk.do("Replay", summary)
    expect(desk.page.get_by_role("status")).to_contain_text("it is still waiting")
    use_policy(POLICY + '[packs.top-up]\nresource = "requests"\namount = 500')
    desk.do("Replay", summary)
    expect(desk.page.get_by_role("status")).to_contain_text("it is applied")
    assert desk.figures()["Available requests"] == "600"

    desk.click("Actions")
    expect(desk.page.locator("#actions tbody tr")).to_have_count(3)


def test_an_admin_changes_the_plan_suspends_and_resumes(desk):
    desk.sign_in(Scope.ADMIN)
    desk.open("/account?id=acme")

    changed = desk.do("Change the plan", "Give the plan free, with no end", plan="free")
    assert changed == {"Plan": "free", "Available requests": "10", "Available tokens": "none"}
    assert desk.api.get("/v1/accounts/acme/plan-changes").json()["items"][-1]["api_key"] == desk.key.id

    assert desk.do("Suspend", "Suspend the account")["State"] == "suspended"
    assert desk.do("Resume", "Resume the account")["State"] == "active"
    expect(desk.page.locator("#actions tbody tr")).to_have_count(3)
