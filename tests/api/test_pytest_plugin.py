"""The `quota` fixture, in a user's project, found by its entry point."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

HOME = Path.home()
POLICY = """
default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 100, per = "day" }
"""
USERS_TESTS = """
import os
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

from quota_ledger import Ledger, parse_policy

left_open = []


@pytest.fixture(scope="session")
def application(quota_url):
    Path(os.environ["PYTEST_XDIST_WORKER"] + ".url").write_text(quota_url)
    with Ledger(quota_url) as ledger:
        yield ledger


@pytest.mark.parametrize("again", range(2))
def test_each_starts_afresh(quota, application, again):
    assert abs(quota.clock.now - datetime.now(UTC)).total_seconds() < 60
    assert quota.ledger.list_accounts().items == []
    assert not application.charge("acme", "tokens", 100, key="same").replayed

    quota.clock.set("2130-01-31T23:59:00Z")
    application.reserve("acme", "tokens", 70, key="held", hold_seconds=30)
    assert quota.ledger.balance("acme", "tokens").available == 30
    quota.clock.advance(seconds=31)
    assert quota.clock.now == datetime(2130, 1, 31, 23, 59, 31, tzinfo=UTC)
    assert application.balance("acme", "tokens").available == 100
    assert quota.ledger.audit().ok

    left_open.append(psycopg.connect(quota.url))
    application.charge("acme", "tokens", 1, key="open", connection=left_open[-1])


@pytest.mark.quota_policy("small.toml")
def test_another_file(quota):
    assert quota.ledger.balance("acme", "tokens").available == 7


@pytest.mark.quota_policy(parse_policy(Path("small.toml").read_text().replace("tokens", "pages")))
def test_a_policy(quota):
    assert [each.resource for each in quota.ledger.balances("acme")] == ["pages"]
    with pytest.raises(ValueError, match="needs a time zone"):
        quota.clock.set("2030-01-01")


@pytest.mark.quota_policy("missing.toml")
def test_no_file(quota):
    pass
"""


def test_each_worker_has_a_server_and_each_test_an_empty_ledger(pytester, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(HOME))  # which pytester moves, and where a fetched PostgreSQL is kept
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    pytester.makeini("[pytest]\nquota_policy = plans.toml")
    pytester.makefile(".toml", plans=POLICY, small=POLICY.replace("100", "7"))
    pytester.makepyfile(USERS_TESTS)

    result = pytester.runpytest_subprocess("-n", "2", "--dist", "each", "--strict-markers")

    result.assert_outcomes(passed=8, errors=2)
    result.stdout.fnmatch_lines(["*missing.toml*", "*named by the setting or marker quota_policy*"])
    assert len({file.read_text() for file in pytester.path.glob("*.url")}) == 2
    assert list(tmp_path.glob("quota-ledger-*")) == []


def test_a_run_that_does_not_use_it_loads_nothing_heavy(pytester):
    pytester.makepyfile("""
        import sys

        def test_modules():
            assert "quota_ledger_api.pytest_plugin" in sys.modules
            assert not {"quota_ledger", "psycopg", "sqlalchemy"} & set(sys.modules)
    """)

    pytester.runpytest_subprocess().assert_outcomes(passed=1)
