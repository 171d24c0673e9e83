"""What guards the console's actions. test_actions_in_a_browser.py does each as support would."""

import asyncio
import html
import re

import psycopg
import pytest

from quota_ledger import Ledger
from quota_ledger_api.api_keys import Scope, create_key
from quota_ledger_api.console.actions.kinds import ACTIONS
from tests.support.consoles import MARKUP, POLICY, read_page, sign_in
from tests.support.ledgers import prepare
from tests.support.services import in_process
from tests.support.standbys import configure, with_standby

GRANT = "/console/action?do=grant&account=acme"
FIVE = {"resource": "requests", "amount": "5", "reason": "Ticket 7"}


@pytest.fixture(autouse=True)
async def acme(use_policy, ledger, clock, api):
    use_policy(POLICY)
    ledger.set_account("acme", plan="pro")
    ledger.charge("acme", "requests", 60, key="job")
    ledger.reserve("acme", "tokens", 40, key="hold")
    await sign_in(api)


@pytest.fixture
def written(sql):
    """How many entries and records there are, beyond the two entries that every test starts with."""
    counts = (
        "SELECT (SELECT count(*) - 2 FROM quota.entries) a, (SELECT count(*) FROM quota.console_actions) b"
    )
    return lambda: tuple(sql(counts)[0].values())


def hidden(response):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)">', response.text)
    return {name: html.unescape(value) for name, value in found}


async def review(api, address, fields):
    return await api.post(address, data=hidden(await api.get(address)) | fields)


async def test_a_preview_changes_nothing(api, written, sql):
    for name, fields in {"grant": FIVE, "change-plan": {"plan": "free"}, "suspend": {}}.items():
        preview = await review(api, f"/console/action?do={name}&account=acme", fields | {"reason": "r"})
        assert "once" in hidden(preview)

    assert written() == (0, 0)
    assert sql("SELECT plan, suspended FROM quota.accounts") == [{"plan": "pro", "suspended": False}]


@pytest.mark.parametrize(
    ("query", "fields"),
    [
        ("do=grant&account=acme", FIVE),
        ("do=refund&account=acme&id=job", {"amount": "5"}),
        ("do=refund&account=acme&id=job", {}),
        ("do=release&account=acme&id=hold", {}),
    ],
)
async def test_many_clicks_do_it_once(api, written, query, fields):
    address = f"/console/action?{query}"
    confirmed = hidden(await review(api, address, fields | {"reason": "r"}))

    clicks = await asyncio.gather(*(api.post(address, data=confirmed) for _ in range(4)))
    clicks.append(await api.post(address, data=confirmed))

    assert len({(click.status_code, click.headers["Location"]) for click in clicks}) == 1
    assert written() == (1, 1)


async def test_a_second_click_is_not_answered_until_the_standby_has_the_first(own_postgres):
    prepare(own_postgres.url, POLICY)
    with with_standby(own_postgres) as pair, Ledger(pair.url) as ledger:
        ledger.set_account("acme", plan="pro")
        async with in_process(pair.url, timeout_seconds=2) as api:
            await sign_in(api)
            confirmed = hidden(await review(api, GRANT, FIVE))
            pair.standby.stop()
            configure(pair.primary, synchronous_standby_names="")
            assert (await api.post(GRANT, data=confirmed)).status_code == 303  # on the primary alone
            configure(pair.primary, synchronous_standby_names="*")

            assert (await api.post(GRANT, data=confirmed)).status_code == 503


async def test_an_old_form_that_is_sent_again_does_not_undo_what_came_since(api, ledger):
    address = "/console/action?do=suspend&account=acme"
    confirmed = hidden(await review(api, address, {"reason": "Fraud?"}))
    await api.post(address, data=confirmed)
    ledger.set_account("acme", suspended=False)

    await api.post(address, data=confirmed)

    assert not ledger.get_account("acme").suspended


async def test_only_the_form_that_this_session_was_shown_is_taken(api, ledger, written):
    ledger.set_account("other")
    blank, confirmed = hidden(await api.get(GRANT)), hidden(await review(api, GRANT, FIVE))

    answers = [
        await api.post(GRANT, data=FIVE),
        await api.post(GRANT, data=confirmed | {"signature": "é"}),
        await api.post(GRANT, data=confirmed | blank),
        await api.post(GRANT, data=confirmed | {"amount": "5000"}),
        await api.post(GRANT, data=confirmed | {"once": "another"}),
        await api.post(GRANT.replace("acme", "other"), data=confirmed),
        await api.post(GRANT, data=confirmed, headers={"Sec-Fetch-Site": "same-site"}),
    ]
    await sign_in(api)
    answers.append(await api.post(GRANT, data=confirmed))

    assert [answer.status_code for answer in answers] == [403] * 8
    assert written() == (0, 0)


@pytest.mark.parametrize(
    ("scope", "forbidden"),
    [(Scope.READ, set(ACTIONS)), (Scope.SUPPORT, {"change-plan", "suspend", "resume"}), (Scope.ADMIN, set())],
)
async def test_a_key_is_offered_and_allowed_only_what_its_scope_gives(api, scope, forbidden):
    await sign_in(api, (await create_key(api.service.database, "desk", scope)).key)
    ids = {"account": "acme", "id": "job", "rule": "login", "value": "192.0.2.1", "provider": "stripe"}

    statuses = {
        name: (await api.get("/console/action", params={"do": name, **ids})).status_code for name in ACTIONS
    }
    offered = re.findall(r"action\?do=([\w-]+)", (await api.get("/console/account?id=acme")).text)

    assert statuses == {name: 403 if name in forbidden else 200 for name in ACTIONS}
    assert set(offered) == {"grant", "set-cap", "change-plan", "suspend"} - forbidden


@pytest.mark.parametrize(
    ("query", "fields", "cause"),
    [
        ("do=grant&account=acme", FIVE | {"reason": " "}, "reason:"),
        ("do=grant&account=acme", FIVE | {"amount": "5.000"}, "amount: must be a whole number"),
        ("do=grant&account=acme", FIVE | {"amount": "1,5"}, "amount: must be a whole number"),
        ("do=grant&account=acme", FIVE | {"amount": ""}, "amount: is needed"),
        ("do=grant&account=acme", FIVE | {"resource": "gold"}, "has no resource 'gold'"),
        ("do=grant&account=acme", FIVE | {"last_day": "2026-06-14"}, "last day: is already over"),
        ("do=grant&account=acme", FIVE | {"last_day": "9999-12-31"}, "last day: must be a date"),
        ("do=refund&account=acme&id=job", {"amount": "61"}, "more than the 60"),
        ("do=refund&account=acme&id=hold", {}, "is held"),
        ("do=release&account=acme&id=job", {}, "already committed"),
        ("do=release&account=acme&id=mistyped", {}, "no reservation"),
        ("do=lift-ban&rule=gone&value=x", {}, "no rate limit 'gone'"),
        ("do=replay-webhook&provider=stripe&id=evt_1", {}, "no event 'evt_1'"),
    ],
)
async def test_a_mistake_is_named_beside_the_form(api, written, query, fields, cause):
    answer = await review(api, f"/console/action?{query}", {"reason": "r"} | fields)

    assert 400 <= answer.status_code < 500
    assert cause in html.unescape(re.search(r'role="alert">(.*?)</p>', answer.text)[1])
    assert (list(hidden(answer)), written()) == (["signature"], (0, 0))


async def test_no_action_opens_an_account(api):
    assert (await api.get(GRANT.replace("acme", "acne"))).status_code == 404


@pytest.mark.parametrize("query", ["do=release&account=acme&id=hold", "do=lift-ban&rule=login&value=nobody"])
async def test_one_that_fails_at_the_last_moment_is_not_recorded(api, ledger, sql, query):
    address = f"/console/action?{query}"
    confirmed = hidden(await review(api, address, {"reason": "r"}))
    ledger.commit("acme", "hold")

    assert (await api.post(address, data=confirmed)).status_code in (409, 422)
    assert sql("TABLE quota.console_actions") == []


@pytest.mark.slow
async def test_while_the_account_is_busy_the_same_form_is_to_be_sent_again(database_url, ledger, written):
    async with in_process(database_url, timeout_seconds=3) as api:
        await sign_in(api)
        confirmed = hidden(await review(api, GRANT, FIVE))
        with psycopg.connect(database_url) as locking:
            ledger.release("acme", "hold", connection=locking)
            busy = await api.post(GRANT, data=confirmed)
            locking.rollback()

        assert (busy.status_code, hidden(busy), written()) == (503, {}, (0, 0))
        assert ((await api.post(GRANT, data=confirmed)).status_code, written()) == (303, (1, 1))


async def test_a_reason_stays_text(api):
    preview = await review(api, GRANT, FIVE | {"reason": f'"{MARKUP}'})
    done = await api.post(GRANT, data=hidden(preview), follow_redirects=True)

    assert MARKUP not in preview.text + done.text
    assert f'Grant 5 requests, with no end acme "{MARKUP} env' in await read_page(api, "/actions", "actions")


async def test_the_preview_shows_that_a_refund_to_an_ended_period_adds_nothing(api, clock):
    async def afterwards():
        preview = await review(api, "/console/action?do=refund&account=acme&id=job", {"reason": "r"})
        words = " ".join(re.sub("<[^>]*>", " ", preview.text).split())
        return re.search("Available requests (.*) Available tokens", words)[1]

    assert await afterwards() == "40 100"
    clock.advance(days=1)
    assert await afterwards() == "100 the same"


async def test_change_goes_back_to_the_form_as_it_was_filled(api, written):
    form = await api.post(GRANT, data=hidden(await review(api, GRANT, FIVE)) | {"change": "1"})

    assert ('value="Ticket 7"' in form.text, written()) == (True, (0, 0))
