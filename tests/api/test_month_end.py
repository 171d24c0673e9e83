import csv
import json

import pytest

from tests.support.servers import wait_until
from tests.support.services import serving
from tests.support.stripe_meters import Meters
from tests.support.webhooks import subscription

POLICY = """
timezone = "America/Sao_Paulo"
default_plan = "free"
[resources.tokens]
stripe_meter = { event_name = "tokens", report = "usage" }
[plans.free]
budgets.tokens = { allowance = 5000, per = "month" }
[plans.pro]
stripe_prices = ["price_pro"]
"""
JUNE = {"from": "2026-06-01T03:00:00Z", "to": "2026-07-01T03:00:00Z"}
FIGURES = {"charged": 1500, "refunded": 300, "net": 1200, "from_allowance": 1200}
FIGURES |= {"from_grants": 0, "from_overage": 0, "uncovered": 0}
STATEMENT = {"account": "acme", **JUNE, "lines": [{"resource": "tokens", **FIGURES}]}


@pytest.fixture(autouse=True)
def _usage(clock, use_policy, ledger):
    use_policy(POLICY)
    ledger.charge("acme", "tokens", 1500, key="job", member="ana")
    ledger.refund("acme", "job", 300, key="back")
    ledger.charge("=1+1", "tokens", 7, key="job")
    clock.advance(seconds=1)


async def test_the_route_answers_with_a_statement_or_a_problem(api):
    async def get(account, **query):
        return (await api.get(f"/v1/accounts/{account}/statement", params=query)).json()

    assert await get("acme", **JUNE) == STATEMENT
    assert (await get("acme", **JUNE, by="member"))["lines"] == [
        {"resource": "tokens", "member": "ana", **FIGURES}
    ]
    assert (await get("nobody", **JUNE))["code"] == "unknown_account"
    assert (await get("acme", to=JUNE["to"]))["detail"] == "from: Field required"


def test_one_account_in_json_is_the_routes_answer(cli):
    assert (
        json.loads(cli("statement", "--account", "acme", "--month", "2026-06", "--json").stdout) == STATEMENT
    )


def test_the_table_has_a_row_for_each_line(cli):
    rows = cli("statement", "--month", "2026-06", "--by-member").stdout.splitlines()

    assert rows[-1].split() == ["acme", "tokens", "ana", "1,500", "300", "1,200", "1,200", "0", "0", "0"]
    assert len({len(row) for row in rows[2:]}) == 1


@pytest.mark.slow
def test_the_csv_is_utf_8_whatever_the_locale(cli, ledger, monkeypatch):
    ledger.charge("東京", "tokens", 7, key="job")
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")

    assert '"東京","tokens",7' in cli("statement", "--month", "2026-06", "--csv", new_interpreter=True).stdout


def test_a_refused_statement_prints_no_heading(cli):
    result = cli("statement", "--account", "nobody", "--month", "2026-06", "--csv")

    assert (result.returncode, result.stdout) == (2, "")


def test_the_csv_keeps_ids_as_text_and_reconciles_until_it_is_changed(cli, tmp_path, sql):
    exported, bill = cli("statement", "--month", "2026-06", "--csv").stdout, tmp_path / "bill.csv"

    def reconcile(text):
        bill.write_text(text)
        return cli("reconcile", "usage", bill, "--month", "2026-06", "--quantity-column", "net")

    assert [row["account"] for row in csv.DictReader(exported.splitlines())] == ["'=1+1", "acme"]
    assert reconcile(exported).returncode == 0
    changed = reconcile(exported.replace("300,1200", "300,1500"))
    assert changed.returncode == 1
    assert "the bill leaves out 300 refunded in the period" in changed.stdout
    assert sql("SELECT name, findings FROM quota.last_runs") == [{"name": "reconcile usage", "findings": 1}]
    damaged = reconcile(exported.replace("300,1200", "300,lots"))
    assert damaged.returncode == 2
    assert "row 3: the quantity 'lots' is not a number" in damaged.stderr


def test_reconcile_stripe_finds_a_lost_webhook_and_fixes_it(cli, ledger, clock, stripe_stand_in):
    Meters(stripe_stand_in, clock)
    stripe_stand_in.put(subscription())

    found = cli("reconcile", "stripe", **stripe_stand_in.settings)
    fixed = cli("reconcile", "stripe", "--fix", **stripe_stand_in.settings)

    assert (found.returncode, fixed.returncode) == (1, 0)
    assert "never heard of it" in found.stdout
    assert ledger.get_account("acme").plan == "pro"


@pytest.mark.slow
def test_a_server_reports_usage_by_itself(database_url, ledger, clock, stripe_stand_in):
    meters = Meters(stripe_stand_in, clock)
    ledger.set_account("acme", stripe_customer="cus_1")

    with serving("--test-clock", database_url=database_url, **stripe_stand_in.settings):
        wait_until(lambda: meters.values == [1200], seconds=60)
