"""How the command line shows rates, tags, caps, add-ons, rollover, stock and features."""

import json

import pytest

from tests.support.price_lists import PRICE_LIST, use_everything

FIGURES = "charged,refunded,net,from_allowance,from_grants,from_overage,uncovered"


@pytest.fixture(autouse=True)
def _used(use_policy, ledger, clock):
    use_policy(PRICE_LIST)
    use_everything(ledger, clock)


def rows(result):
    assert result.returncode == 0, result.stderr
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_balances_shows_every_kind_of_counter(cli):
    shown = rows(cli("balances", "acme", "--member", "ann", "--rate", "large", "--tag", "team:ads"))

    assert {
        "Add-ons: seat (2)",
        "Features: audit-log, sso",
        "grant launch, priority 10 30 30 0 0 -",
        "rollover 49,600 60 0 49,540 2026-08-01 00:00:00Z",
        "member cap per 5h 2,000 60 0 1,940 2026-07-01 17:00:00Z",
        "rate cap per week 800 90 0 710 2026-07-06 00:00:00Z",
        "own team cap by-team per day 900 30 0 870 2026-07-02 00:00:00Z",
        "kept 50 1 0 49 -",
    } - set(shown) == set()


def test_entries_show_what_priced_them(cli):
    (row,) = rows(cli("entries", "acme", "--resource", "credits", "--limit", 1))[2:]

    assert row.endswith("charge credits 30 30 job-bob bob - large output:2000 team:ads")


def test_a_csv_statement_gains_only_the_columns_that_are_asked_for(cli):
    july = ("statement", "--month", "2026-07", "--csv")

    assert rows(cli(*july))[:2] == [f"account,resource,{FIGURES}", '"acme","credits",90,0,90,0,90,0,0']
    assert rows(cli(*july, "--by", "day, team,rate", "--by-member", "--timezone", "Etc/GMT-14"))[:3] == [
        f"account,resource,day,team,rate,member,{FIGURES}",
        '"acme","credits","2026-07-02","\'=search","large","ann",60,0,60,0,60,0,0',
        '"acme","credits","2026-07-02","ads","large","bob",30,0,30,0,30,0,0',
    ]


async def test_a_split_statement_is_the_same_as_over_rest_and_as_a_table(cli, api):
    wanted = ("statement", "--account", "acme", "--from", "2026-06-01", "--to", "2026-08-01", "--by", "team")
    query = {"from": "2026-06-01T00:00:00Z", "to": "2026-08-01T00:00:00Z", "by": "team"}

    over_rest = (await api.get("/v1/accounts/acme/statement", params=query)).json()

    assert json.loads(cli(*wanted, "--json").stdout) == over_rest
    assert {"acme credits - 400 0 400 400 0 0 0", "acme credits ads 30 0 30 0 30 0 0"} <= set(
        rows(cli(*wanted))
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["statement", "--month", "2026-07", "--csv", "--by", "teem"], "teem"),
        (["statement", "--month", "2026-07", "--csv", "--by", "day,,rate"], "by: "),
        (["balances", "acme", "--tag", "team"], "team:search"),
    ],
)
def test_a_bad_option_is_named_and_prints_nothing(cli, arguments, cause):
    result = cli(*arguments)

    assert (result.returncode, result.stdout, cause in result.stderr) == (2, "", True)
