"""`grant` and `refund`."""

import json
import re

import pytest

from tests.support.consoles import POLICY


@pytest.fixture(autouse=True)
def acme(use_policy, ledger, clock):
    use_policy(POLICY)
    ledger.set_account("acme", plan="pro")
    ledger.charge("acme", "requests", 60, key="job")


def test_a_grant_is_made_once_for_its_key(cli, ledger):
    words = ("grant", "acme", "requests", 1500, "--reason", "Outage", "--expires-at", "2026-07-01")

    first = cli(*words)
    repeat = cli(*words, "--key", re.search(r"--key (\S+)", first.stderr)[1])

    assert first.stdout == "Granted 1,500 requests. Available now: 1,540.\n"
    assert repeat.stdout == "This key had already granted 1,500 requests. Available now: 1,540.\n"
    (grant,) = ledger.list_grants("acme").items
    assert (grant.reason, grant.expires_at.isoformat()) == ("Outage", "2026-07-01T03:00:00+00:00")


def test_a_refund_gives_back_a_part_and_then_the_rest(cli, ledger):
    part = cli("refund", "acme", "job", 25, "--reason", "Cut short")
    rest = cli("refund", "acme", "job", "--json")

    assert part.stdout == "25 of its 60 requests are refunded. Available now: 65.\n"
    assert json.loads(rest.stdout)["refunded"] == 60
    assert [entry.reason for entry in ledger.list_entries("acme", kind="refund").items] == ["Cut short", None]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("grant acne requests 5", "There is no account 'acne'"),
        ("grant acme requests 5 --expires-at soon", "expires_at"),
        ("refund acme job 61", "more than the 60"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(cli, sql, words, cause):
    result = cli(*words.split())

    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert sql("SELECT account, count(*) FROM quota.entries GROUP BY 1") == [{"account": "acme", "count": 1}]
