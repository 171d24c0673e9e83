"""Real Chromium, shared by a module's tests. Import the fixtures: most modules need no Playwright."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import program

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-background-networking"]
        )


@pytest.fixture
def page(browser):
    with browser.new_context(locale="en-GB", timezone_id="America/Sao_Paulo") as context:
        context.set_default_timeout(60_000)
        yield context.new_page()
