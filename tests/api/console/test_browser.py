"""The console, in real Chromium."""

import threading
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from quota_ledger_api.app import create_app
from quota_ledger_api.cli.serve import listen
from quota_ledger_api.settings import Settings
from tests.support.consoles import MARKUP, POLICY, known_traffic
from tests.support.servers import program, wait_until
from tests.support.services import ADMIN_KEY, AS_ADMIN

pytestmark = pytest.mark.slow

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-background-networking"]
        )


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@contextmanager
def served(app):
    with listen("127.0.0.1", 0) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, proxy_headers=False))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def console(page, database_url, use_policy, clock):
    """Signed in, after the known traffic. No page may open a dialog, break its policy or call elsewhere."""
    use_policy(POLICY)
    settings = Settings(database_url=database_url, admin_key=ADMIN_KEY, test_clock=True, timeout_seconds=20)
    with served(create_app(settings, jobs=False)) as url, httpx.Client(base_url=url, headers=AS_ADMIN) as api:
        api.put("/v1/accounts/acme", json={"plan": "pro"})
        for body in known_traffic(clock):
            api.post("/v1/admit", json=body)

        def is_written():
            usage = api.get("/v1/usage").json()
            return (sum(each["requests"] for each in usage["requests"]), usage["todays_429s"]) == (41, 9)

        wait_until(is_written)
        mishaps = []
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: mishaps.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or mishaps.append(request.url))
        page.goto(f"{url}/console")
        page.get_by_label("API key").fill(ADMIN_KEY)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
        yield page
        assert mishaps == []


def go_to(page, section):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()
    expect(page).to_have_title(f"{section} · quota-ledger")


def test_the_overview_has_the_figures_of_known_traffic(console):
    expect(console.locator("#totals .figure")).to_have_text(["22", "10", "9"])
    expect(console.locator("#gate .figure")).to_have_text(["41", "10", "1"])
    expect(console.locator("#requests .legend li")).to_have_text(["free 17", "pro 7", "anonymous 17"])
    expect(console.locator("#causes .legend")).to_contain_text("daily 6allowance 2")
    expect(console.locator("#allowances tbody tr").first.locator(".number")).to_have_text(
        ["0", "0", "1", "1"]
    )
    expect(console.locator("#addresses tbody tr").first.locator("td")).to_have_text(["192.0.2.1", "12", "2"])
    bars = console.locator("#requests .chart rect.rest").all()
    assert [bar.bounding_box()["height"] for bar in bars] == pytest.approx(
        [bars[0].bounding_box()["height"] / 4 * requests for requests in (4, 10, 3)], abs=0.1
    )

    console.get_by_role("link", name="1 hour").click()
    expect(console.locator(".figure")).to_have_text(["0", "2", "9", "3", "2", "1"])

    console.get_by_role("button", name="Sign out").click()
    expect(console.get_by_label("API key")).to_be_visible()


def test_refusals_are_filtered_by_the_form_and_by_a_click(console):
    go_to(console, "Refusals")

    console.get_by_label("Rule").fill("daily")
    console.get_by_role("button", name="Filter").click()
    expect(console.locator("#log td.number")).to_have_text(["5", "1"])

    console.locator("#noisiest").get_by_role("link", name="198.51.100.9").click()
    expect(console.locator("#log td.number")).to_have_text(["1"])
    expect(console.get_by_label("Rule")).to_have_value("daily")


def test_an_id_a_path_and_metadata_that_look_like_markup_stay_text(console):
    go_to(console, "Accounts")
    console.get_by_label("Search accounts").fill(MARKUP)
    console.get_by_role("button", name="Search").click()
    expect(console.locator("#found")).to_contain_text("Matching accounts")

    console.get_by_role("link", name=MARKUP).click()

    expect(console.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(console.locator("#balances")).to_contain_text("10 of 10")
    expect(console.locator("#refusals")).to_contain_text(f"GET /api/{MARKUP}")
    expect(console.locator("#refusals")).to_contain_text(f'{{"visitor": "{MARKUP}"}}')
    expect(console.locator("main img")).to_have_count(0)


def test_the_console_follows_the_colour_scheme(console):
    background = "getComputedStyle(document.body).backgroundColor"
    light = console.evaluate(background)
    console.emulate_media(color_scheme="dark")

    assert console.evaluate(background) != light
