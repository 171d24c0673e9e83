import json

import pytest

from tests.support.consoles import POLICY

ACCOUNT = "[bold]acme"


@pytest.fixture(autouse=True)
def activity(use_policy, ledger, clock):
    use_policy(POLICY)
    ledger.set_account(ACCOUNT, plan="pro")
    ledger.grant(ACCOUNT, "tokens", 300, key="welcome", reason="\x1b[2J")
    ledger.charge(ACCOUNT, "tokens", 250, key="[red]job", member="chat")
    ledger.reserve(ACCOUNT, "tokens", 40, key="running", member="chat")


def rows(result):
    assert result.returncode == 0, result.stderr
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_balances_lists_every_counter(cli):
    assert {
        "tokens: 310 available",
        "allowance per month 1,000 250 40 710 2026-07-01 03:00:00Z",
        "grant welcome 300 0 0 300 -",
        "overage per month 500 0 0 500 2026-07-01 03:00:00Z",
        "member cap per day 600 250 40 310 2026-06-16 03:00:00Z",
        "concurrency 4 - 1 3 -",
    } <= set(rows(cli("balances", ACCOUNT, "--member", "chat")))


def test_entries_come_newest_first_and_stay_text(cli):
    assert [row.partition("Z ")[2] for row in rows(cli("entries", ACCOUNT))[2:]] == [
        "reserve tokens 40 0 running chat -",
        "charge tokens 250 250 [red]job chat -",
        r"grant tokens 300 0 welcome - \x1b[2J",
    ]
    (latest,) = json.loads(cli("entries", ACCOUNT, "--limit", 1, "--json").stdout)
    assert latest["reservation"] == "running"


def test_a_mistyped_account_is_an_error_rather_than_an_unused_default_plan(cli):
    result = cli("balances", "acne")

    assert (result.returncode, result.stdout) == (2, "")
    assert "acne" in result.stderr


@pytest.mark.parametrize(("command", "status"), [("audit", 1), ("prune", 0)])
def test_a_job_names_the_account_that_it_could_not_read(cli, ledger, clock, sql, command, status):
    ledger.charge("unreadable", "requests", 1, key="job")
    sql("UPDATE quota.entries SET moves = 'garbage' WHERE account = 'unreadable'")
    clock.advance(days=500)

    result = cli(command)

    assert (result.returncode, "unreadable" in result.stdout) == (status, True)
