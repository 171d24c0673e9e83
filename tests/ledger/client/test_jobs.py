"""One account that is broken or locked never stops a job for the others."""

from datetime import UTC, datetime

import pytest

from quota_ledger import Ledger, Unavailable

JUNE = datetime(2026, 6, 1, tzinfo=UTC), datetime(2026, 7, 1, tzinfo=UTC)


@pytest.fixture
def broken(ledger, clock, sql):
    """Accounts a, b and c have used 1 and hold 2, and b's entries and hold cannot be read."""
    for account in "abc":
        ledger.charge(account, "tokens", 1, key="paid")
        ledger.reserve(account, "tokens", 2, key="held")
    sql("UPDATE quota.entries SET moves = 'garbage' WHERE account = 'b'")
    sql("UPDATE quota.reservations SET parts = 'garbage' WHERE account = 'b'")
    clock.advance(days=500)


def test_the_sweep(ledger, broken, caplog):
    assert ledger.sweep() == 2
    assert "account 'b'" in caplog.text


def test_pruning(ledger, broken):
    report = ledger.prune()

    assert ([each.account for each in report.skipped], report.reservations) == (["b"], 4)


def test_the_audit(ledger, broken, sql):
    sql("UPDATE quota.counters SET used = 7 WHERE account = 'c' AND kind = 'allowance'")

    report = ledger.audit()

    assert ([each.account for each in report.skipped], report.accounts) == (["b"], 2)
    assert {each.account for each in report.differences} == {"c"}


def test_an_audit_that_skipped_an_account_is_not_clean(ledger, broken):
    report = ledger.audit()

    assert (report.ok, report.differences) == (False, [])


def lines_until_the_error(ledger):
    found = []
    with pytest.raises(Unavailable, match="lacks the accounts 'b'"):
        found.extend((line.account, line.net) for line in ledger.statement_lines(*JUNE))
    return found


def test_a_statement_gives_the_others_and_then_names_a_broken_account(ledger, broken):
    assert lines_until_the_error(ledger) == [("a", 1), ("c", 1)]


@pytest.mark.slow
def test_a_statement_gives_the_others_and_then_names_a_locked_account(ledger, clock, engine, database_url):
    for account in "abc":
        ledger.charge(account, "tokens", 1, key="paid")
    with engine.begin() as slow, Ledger(database_url, timeout=2) as impatient:
        ledger.charge("b", "tokens", 1, key="slow", connection=slow)

        assert lines_until_the_error(impatient) == [("a", 1), ("c", 1)]


@pytest.mark.usefixtures("one_server")
def test_a_database_that_takes_no_writes_ends_a_job(ledger, clock, database_url):
    for account in "abcdefgh":
        ledger.reserve(account, "tokens", 1, key="held")
    clock.advance(days=1)
    option = ("&" if "?" in database_url else "?") + "options=-cdefault_transaction_read_only%3Don"

    with Ledger(database_url + option) as standby, pytest.raises(Unavailable, match="read-only"):
        standby.sweep()
