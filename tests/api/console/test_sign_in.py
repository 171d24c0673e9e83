import re

import pytest

from quota_ledger_api import api_keys
from quota_ledger_api.api_keys import Scope, create_key, revoke_key
from quota_ledger_api.console import router
from quota_ledger_api.console.sessions import COOKIE
from tests.support.consoles import sign_in
from tests.support.services import ADMIN_KEY, in_process

OPEN = {"/console/", "/console/sign-in", "/console/sign-out", "/console/console.css", "/console/logo.svg"}


async def is_signed_in(client):
    return (await client.get("/console/policy")).status_code == 200


async def test_every_page_needs_a_session(api):
    pages = {route.path for route in router.routes} - OPEN
    api.cookies[COOKIE] = ADMIN_KEY

    for page in pages:
        response = await api.get(page)
        assert (response.status_code, response.next_request.url.path) == (303, "/console/sign-in")
    assert {"/console", "/console/account", "/console/reservation"} <= pages


@pytest.mark.parametrize(("scope", "status"), [(Scope.READ, 303), (Scope.SPEND, 403), (Scope.ADMIN, 303)])
async def test_read_and_admin_keys_sign_in(api, scope, status):
    key = await create_key(api.service.database, "support", scope)

    response = await sign_in(api, f" {key.key}\n")

    assert (response.status_code, await is_signed_in(api)) == (status, status == 303)


@pytest.mark.parametrize("key", ["", "not-the-key", "\0é"])
async def test_a_wrong_key_is_refused_and_not_repeated(api, key):
    response = await sign_in(api, key)

    assert (response.status_code, await is_signed_in(api)) == (401, False)
    assert 'role="alert"' in response.text
    assert "not-the-key" not in response.text


async def test_the_cookie_is_not_the_key_and_opens_nothing_else(api, sql):
    cookie = (await sign_in(api, headers={"X-Forwarded-Proto": "https"})).headers["set-cookie"]
    token = re.match(f"{COOKIE}=(.*?);", cookie)[1]

    assert ADMIN_KEY not in cookie
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/console"} <= set(cookie.split("; "))
    assert (await api.get("/v1/usage", headers={"Authorization": f"Bearer {token}"})).status_code == 401
    assert token not in str(sql("SELECT * FROM quota.console_sessions"))


async def test_a_session_works_on_every_instance_until_its_key_is_revoked(api, database_url, monkeypatch):
    monkeypatch.setattr(api_keys, "REVOKED_WITHIN_SECONDS", 0)
    key = await create_key(api.service.database, "support", Scope.READ)
    await sign_in(api, key.key)
    async with in_process(database_url) as other:
        other.cookies = api.cookies
        assert await is_signed_in(other)

        await revoke_key(api.service.database, key.id)

        assert [await is_signed_in(api), await is_signed_in(other)] == [False, False]


async def test_changing_the_configured_key_ends_its_sessions(api, database_url):
    await sign_in(api)
    async with in_process(database_url, admin_key="another-" + ADMIN_KEY) as restarted:
        restarted.cookies = api.cookies
        assert not await is_signed_in(restarted)


async def test_a_session_ends_with_time_and_with_signing_out(api, sql):
    await sign_in(api)
    sql("UPDATE quota.console_sessions SET expires_at = expires_at - interval '12 hours'")
    assert not await is_signed_in(api)

    kept = (await sign_in(api)).cookies
    await api.post("/console/sign-out")
    api.cookies = kept
    assert not await is_signed_in(api)


@pytest.mark.parametrize(
    ("asked", "reached"),
    [
        ("/console/account?id=a%26b", "/console/account?id=a%26b"),
        ("//elsewhere.test/console", "/console"),
        ("/console/../v1/accounts", "/console"),
        ("/console?\r\nSet-Cookie: a=b", "/console"),
    ],
)
async def test_signing_in_leads_only_to_a_page_of_the_console(api, asked, reached):
    response = await api.post("/console/sign-in", data={"key": ADMIN_KEY, "next": asked})

    assert response.headers["location"] == reached


async def test_a_form_from_another_site_is_refused(api):
    response = await sign_in(api, headers={"Sec-Fetch-Site": "cross-site"})

    assert (response.status_code, await is_signed_in(api)) == (403, False)
