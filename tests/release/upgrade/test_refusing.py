"""The previous release is refused, before it changes anything, wherever it would misread something new."""

import psycopg
import pytest
from psycopg import sql

from quota_ledger import parse_policy
from tests.release.upgrade import rest
from tests.release.upgrade.story import KEYED, OPENING, POLICY, STORY, step, take, tokens
from tests.support.ledgers import differences
from tests.support.servers import wait_until
from tests.support.services import ADMIN_KEY, in_process, run_command

pytestmark = pytest.mark.slow

UNAVAILABLE = {"status": 503, "code": "unavailable", "blocked_by": None}
# It reads the account's row itself, and changes nothing.
CALLS = [each for each in STORY if each.verb != "get_account"]


def overriding(**budget):
    return "PUT", "", {"overrides": {"tokens": budget}}


NEW_ON_AN_ACCOUNT = {
    "own-cap": ("PUT", "/caps/mine", {"resource": "tokens", "limit": 4000, "per": "day"}),
    "priority": ("POST", "/grants", {"resource": "tokens", "amount": 5, "priority": 10}),
    "window": overriding(allowance=2000, per="5h"),
    "year": overriding(allowance=2000, per="year"),
    "cap-by-a-window": overriding(caps=[{"limit": 4000, "per": "5h"}]),
    "cap-with-a-value": overriding(caps=[{"limit": 4000, "per": "day", "by": "member", "value": "ana"}]),
    "bonus": overriding(bonus={"amount": 5, "per": "day"}),
    "rollover": overriding(rollover={"periods": 1}),
    "overrides-for-one-plan": ("PUT", "", {"overrides_plan": "free"}),
}
NEW_IN_THE_POLICY = {
    "tags": 'tags = ["team"]\n' + POLICY,
    "rates": POLICY + "[resources.tokens.rates]\nlarge = { input = 0.5 }",
    "add-ons": POLICY + "[addons.seat]\nadds = { tokens = 10 }",
    "a window": POLICY.replace('per = "billing_month"', 'per = "5h"'),
    "free statuses": POLICY + '[gate]\nfree_statuses = ["4xx"]',
}
_TABLES = """
SELECT table_name
  FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
 WHERE table_schema = 'quota' AND table_type = 'BASE TABLE' AND column_name = 'account'
   AND table_name NOT LIKE 'refusal%'
"""


def rows_of(url, account):
    rows = sql.SQL("SELECT t::text FROM quota.{} t WHERE account = %s ORDER BY 1")
    with psycopg.connect(url) as connection:
        return {
            table: connection.execute(rows.format(sql.Identifier(table)), [account]).fetchall()
            for (table,) in connection.execute(_TABLES).fetchall()
        }


async def change(url, changes):
    """`changes` has a method, a path and a body for each account."""
    async with in_process(url) as api:
        for account, (method, path, body) in changes.items():
            headers = {"Idempotency-Key": "something-new"} if method == "POST" else {}
            answer = await api.request(method, f"/v1/accounts/{account}{path}", json=body, headers=headers)
            assert answer.is_success, answer.text


async def test_only_an_account_that_holds_something_new_is_refused(old, new, blank_url):
    accounts, refused = list(NEW_ON_AN_ACCOUNT), [UNAVAILABLE] * len(CALLS)
    served = old.take("before", CALLS)
    old.take_in_batches(accounts, [OPENING, *KEYED])
    new.migrate()
    await change(blank_url, NEW_ON_AN_ACCOUNT)
    rows = [rows_of(blank_url, account) for account in accounts]

    for account in accounts:
        assert old.take(account, CALLS) == refused, account
        assert old.take_in_transactions(account, CALLS) == refused, account
        assert old.admit(account, "stream", key="request-1")[0] == "unavailable", account
    assert old.take_in_batches([*accounts, "neighbour"], CALLS) == [refused] * len(accounts) + [served]

    assert [rows_of(blank_url, account) for account in accounts] == rows
    assert all(new.charge(account, "tokens", 1, key="by-this-release").committed for account in accounts)
    assert (old.differences(), differences(blank_url)) == ([], [])


async def test_such_an_account_breaks_no_old_list_page_or_job(old, new, start_old_service, blank_url):
    server = start_old_service()
    server.client.post("/console/sign-in", data={"key": ADMIN_KEY})
    new.migrate()
    for account in (*NEW_ON_AN_ACCOUNT, "plain"):
        take(new, account, [OPENING, *KEYED])
    await change(blank_url, NEW_ON_AN_ACCOUNT)
    for account in (*NEW_ON_AN_ACCOUNT, "plain"):
        new.reserve(account, "tokens", 1, key="abandoned", hold_seconds=1)

    def status_of(path):
        return server.client.get(path, headers={"Connection": "close"}).status_code

    with psycopg.connect(blank_url, autocommit=True) as connection:
        abandoned = "SELECT FROM quota.reservations WHERE id = 'abandoned' AND state = 'held'"
        wait_until(lambda: not connection.execute(abandoned).rowcount, 60)
    shared = [*rest.PAGES, "/console", "/console/accounts", "/console/health"]
    own = [f"/v1/accounts/{account}{path}" for account in NEW_ON_AN_ACCOUNT for path in ("", *rest.LISTS)]
    own += [f"/console/account?id={account}" for account in NEW_ON_AN_ACCOUNT]

    failed = [path for path in shared if status_of(path) != 200]
    assert failed + [path for path in own if status_of(path) not in (200, 503)] == [], rest.complaints(server)
    assert differences(blank_url) == []


async def test_an_account_is_served_again_once_it_holds_nothing_new(old, new, start_old_service, blank_url):
    server = start_old_service()
    new.migrate()
    changes = {account: NEW_ON_AN_ACCOUNT[account] for account in ("window", "year", "bonus")}
    for account in changes:
        take(new, account, [OPENING, tokens("charge", 10, "before")])
    await change(blank_url, changes)
    for account in changes:
        new.charge(account, "tokens", 10, key="meanwhile")
    await change(blank_url, dict.fromkeys(changes, ("PUT", "", {"overrides": {}})))

    for account in changes:
        (charge,) = old.take(account, [tokens("charge", 10, "after")])
        assert charge.get("available") == new.balance(account, "tokens").available, (account, charge)
        for path in ("", "/balances", *rest.LISTS):
            server.client.get(f"/v1/accounts/{account}{path}").raise_for_status()
    assert (old.differences(), differences(blank_url)) == ([], [])


def test_an_old_commit_settles_every_resource_of_a_new_reservation(old, new, blank_url):
    new.migrate()
    new.reserve("acme", "requests", 1, key="job", also={"tokens": 30})

    (commit,) = old.take("acme", [step("commit", id="job")])

    tokens_left = new.balance("acme", "tokens").allowance
    assert (commit["state"], tokens_left.used, tokens_left.held) == ("committed", 30, 0)
    assert (old.differences(), differences(blank_url)) == ([], [])


@pytest.mark.parametrize("policy", NEW_IN_THE_POLICY.values(), ids=NEW_IN_THE_POLICY)
def test_every_account_is_refused_once_the_policy_uses_a_new_key(old, new, blank_url, policy):
    old.take("acme", [OPENING, *KEYED])
    old.admit("warm", "lookup")
    new.migrate()
    version = new.apply_policy(parse_policy(policy))
    new.get_account("acme")  # brings it up to the new policy, which an old read is allowed to do as well
    rows = {account: rows_of(blank_url, account) for account in ("acme", "unopened")}

    for account in rows:
        assert old.take(account, CALLS) == [UNAVAILABLE] * len(CALLS)
    assert old.take_in_batches(list(rows), CALLS) == [[UNAVAILABLE] * len(CALLS)] * 2
    assert old.admit("acme", "stream", key="request-1")[0] == "unavailable"
    assert old.apply_policy(POLICY) == UNAVAILABLE

    assert {account: rows_of(blank_url, account) for account in rows} == rows
    assert new.apply_policy(parse_policy(policy)) == version


def test_policy_apply_warns_first_and_an_old_service_then_answers_503(
    old, new, start_old_service, blank_url, tmp_path
):
    def apply(text, *flags):
        (file := tmp_path / "quota.toml").write_text(text)
        result = run_command("policy", "apply", file, *flags, database_url=blank_url)
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    def charge(key):
        (answer,) = rest.take(server.client, "acme", [tokens("charge", 1, key)])
        return answer["status"], answer.get("code")

    warning = "warning: instances of 0.1 cannot read this policy"
    server = start_old_service()
    new.migrate()

    assert warning not in apply(POLICY.replace("overage = 200", "overage = 250"))
    assert warning in apply(NEW_IN_THE_POLICY["tags"], "--dry-run")
    assert charge("before") == (201, None)
    assert warning in apply(NEW_IN_THE_POLICY["tags"])
    assert charge("after") == (503, "unavailable")
