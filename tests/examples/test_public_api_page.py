"""The page of examples/public_api, in real Chromium."""

import pytest
from playwright.sync_api import expect

from examples.public_api.app import create_app
from quota_ledger import AsyncLedger, Gate
from tests.support.browsers import browser as browser
from tests.support.browsers import page as page
from tests.support.threaded import serving_asgi

pytestmark = pytest.mark.slow


@pytest.fixture
def site(page, database_url, clock):
    """Open, at a time that the server and the browser agree on. No script may fail."""

    async def now():
        return clock.now

    clock.set("2026-06-15T06:48:59-03:00")
    page.clock.set_fixed_time(clock.now)
    faults = []
    page.on("pageerror", faults.append)
    ledger = AsyncLedger(database_url, timeout=30)
    with serving_asgi(create_app(ledger, Gate(ledger, clock=now), renderer_secret="s" * 32)) as url:
        page.goto(url)
        expect(page.locator("#who")).to_have_text("You are not signed in.")
        yield page
    assert faults == []


def press(page, button):
    page.get_by_role("button", name=button).click()


def look_up(page, times=1):
    for _ in range(times):
        with page.expect_response("**/api/companies/*"):
            press(page, "Look up")


def enter(page, button, name="ann", password="a long password"):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    press(page, button)


def reads(page, **texts):
    """None stands for hidden."""
    for name, text in texts.items():
        part = expect(page.locator(f"#{name.replace('_', '-')}"))
        if text is None:
            part.to_be_hidden()
        else:
            part.to_have_text(text)
            part.to_be_visible()


def test_limits_and_times_are_in_words_on_the_way_from_anonymous_to_pro(site, ledger):
    look_up(site, 4)
    reads(site, usage="Plan: anonymous. 46 of 50 left today.", warning=None)
    look_up(site)
    reads(site, warning="Only 5 left this minute.")
    look_up(site, 5)
    reads(site, usage="Plan: anonymous. 40 of 50 left today.", warning="None left this minute.")
    look_up(site)
    expect(site.locator("#reason")).to_contain_text("You have none left this minute. Try again in ")
    reads(site, result=None, offer="Sign in below, or create a free account for 200 a day.")

    enter(site, "Create a free account")
    reads(site, usage="Plan: free. 199 of 200 left today.", refusal=None)
    ledger.charge("user:ann", "requests", 197, key="most of the day")
    look_up(site)
    reads(site, warning="Only 1 left today.")
    look_up(site, 2)
    reads(site, reason="You have none left today. Try again tomorrow at 00:00.")

    press(site, "Upgrade to Pro")
    reads(site, usage="Plan: pro. 4,799 of 5,000 left today.", refusal=None)


def test_a_user_signs_out_and_in_and_after_a_lost_session(site, ledger):
    enter(site, "Create a free account")
    reads(site, who="Signed in as ann.")
    ledger.set_account("user:ann", plan="pro")
    site.reload()
    reads(site, who="Signed in as ann.", sign_in=None)

    press(site, "Sign out")
    reads(site, who="You are not signed in.")
    look_up(site)
    reads(site, usage="Plan: anonymous. 49 of 50 left today.", account_problem=None)
    enter(site, "Sign in", password="wrong")
    reads(site, account_problem="Wrong name or password.")
    enter(site, "Create a free account", name="ann smith")
    reads(site, account_problem="Use letters, digits and . @ - in the name.")
    enter(site, "Sign in")
    reads(site, who="Signed in as ann.", account_problem=None)

    site.context.clear_cookies()
    look_up(site)
    reads(site, who="You are not signed in.", account_problem="Your session has ended. Sign in again.")
    enter(site, "Sign in")
    reads(site, who="Signed in as ann.")
    look_up(site)
    reads(site, usage="Plan: pro. 4,999 of 5,000 left today.")


def test_a_failed_request_shows_an_error_in_place_of_the_last_answer(site):
    for fail in (
        lambda route: route.abort(),
        lambda route: route.fulfill(status=502, body="<h1>Bad Gateway"),
    ):
        look_up(site)
        reads(site, result="Example Company 12345", refusal=None)

        site.route("**/api/companies/*", fail, times=1)
        press(site, "Look up")

        reads(site, reason="Something went wrong, or the server is out of reach. Try again.", result=None)
