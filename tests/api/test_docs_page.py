"""`/docs`, in real Chromium."""

import pytest
from playwright.sync_api import expect

from quota_ledger_api.cli.serve import STARTER_POLICY
from tests.support.browsers import browser as browser
from tests.support.browsers import page as page
from tests.support.services import ADMIN_KEY
from tests.support.threaded import serving_on_a_thread

pytestmark = pytest.mark.slow


def test_a_newcomer_makes_a_call_and_the_page_talks_to_nobody_else(page, ledger, database_url):
    ledger.apply_policy(STARTER_POLICY)
    with serving_on_a_thread(database_url) as url:
        mishaps = []
        page.on("console", lambda message: message.type == "error" and mishaps.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith((url, "data:")) or mishaps.append(request.url)
        )
        answer = page.goto(f"{url}/docs")
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".modal-ux input").fill(ADMIN_KEY)
        page.get_by_role("button", name="Apply credentials").click()
        page.locator(".modal-ux").get_by_role("button", name="Close").last.click()

        charge = page.locator(".opblock", has=page.locator("[data-path='/v1/accounts/{account}/charges']"))
        charge.locator(".opblock-summary-control").click()
        expect(charge).to_contain_text("Your own id for the customer.")
        charge.get_by_role("button", name="Try it out").click()
        charge.get_by_placeholder("account").fill("acme")
        charge.get_by_placeholder("Idempotency-Key").fill("first")
        charge.get_by_role("button", name="Execute").click()

        expect(charge.locator(".live-responses-table .response .response-col_status")).to_have_text("201")
        assert ledger.balance("acme", "tokens").allowance.used > 0
        assert mishaps == []
        assert "connect-src 'self';" in answer.headers["content-security-policy"]
        assert page.evaluate("localStorage.length") == 0  # the key is not kept
