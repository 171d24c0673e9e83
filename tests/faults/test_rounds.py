"""A short round of the fault harness, and proof that its checker can fail."""

import subprocess
import sys
from copy import deepcopy
from functools import cache
from pathlib import Path

import pytest
import uvloop

from tests.faults.checker import check
from tests.faults.faults import KINDS
from tests.faults.harness import Round, run

pytestmark = pytest.mark.slow

QUICK = {"seed": 1, "clients": 64, "longest_seconds": 1}


@pytest.fixture(scope="module")
def outcome():
    return uvloop.run(run(Round(calls=3000, faults=len(KINDS), **QUICK)))


def rules(violations):
    return {violation.rule for violation in violations}


def test_the_guarantees_hold_under_every_kind_of_fault(outcome):
    assert outcome.violations == []
    assert outcome.audit_differences == []
    assert "Traceback" not in outcome.servers_log


def test_the_round_put_the_guarantees_to_the_test(outcome):
    record = outcome.record

    assert record.faults.keys() == set(KINDS)
    assert record.attempts.keys() >= {"no answer", "budget_exhausted", "not_in_plan"}
    assert record.landed_unseen > 0
    assert any(entry["kind"] == "expire" for books in outcome.books.values() for entry in books.entries)
    entries = [entry for books in outcome.books.values() for entry in books.entries]
    assert {entry["resource"] for entry in entries} == {"tokens", "requests", "projects"}
    assert {entry["kind"] for entry in entries} >= {"cap", "item"}
    assert any(entry.get("usage") for entry in entries)
    assert any(
        grant.get("source") and grant["used"] for b in outcome.books.values() for grant in b.balance["grants"]
    )
    assert any(event["type"] == "balance.low" for event in record.events.values())


@pytest.mark.parametrize(
    ("sabotage", "fault", "rule"),
    [
        ("idempotency", "drop_replies", "twice"),
        ("durability", "crash_postgres", "lost"),
        ("standby", "failover", "lost"),
    ],
)
def test_the_checker_fails_on_a_ledger_that_is_broken_on_purpose(sabotage, fault, rule):
    outcome = uvloop.run(run(Round(calls=1200, faults=3, kinds=(fault,), sabotage=(sabotage,), **QUICK)))

    assert rule in rules(outcome.violations)


@cache
def sabotaged(names):
    return uvloop.run(run(Round(calls=1200, faults=0, kinds=(), sabotage=names, **QUICK))).violations


# Sabotages share a round where none can set off another's check.
ROUNDS = [
    ("prices", "also", "tag_caps", "own_caps", "windows", "stock", "features", "low_balance"),
    ("seats", "refusals"),
    ("priority",),
    ("bonus",),
    ("rollover",),
]


@pytest.mark.parametrize(
    ("sabotage", "rule", "words"),
    [
        ("prices", "wrong_price", "priced at"),
        ("also", "overspent", "passed requests"),
        ("tag_caps", "overspent", "passed team_cap"),
        ("tag_caps", "overspent", "passed red_team_cap"),
        ("tag_caps", "overspent", "passed large_rate_cap"),
        ("own_caps", "overspent", "passed own_cap"),
        ("windows", "overspent", "passed window_cap"),
        ("stock", "overspent", "took projects"),
        ("features", "wrong_answer", "export was answered ok"),
        ("low_balance", "wrong_event", "balance.low"),
        ("priority", "wrong_payer", "from_grants"),
        ("bonus", "wrong_payer", "the bonus"),
        ("rollover", "wrong_rollover", "rolled over"),
        ("seats", "wrong_payer", "the allowance"),
        ("refusals", "wrongly_refused", "it fitted"),
    ],
)
def test_the_checker_fails_on_each_broken_feature(sabotage, rule, words):
    violations = sabotaged(next(names for names in ROUNDS if sabotage in names))

    assert any(violation.rule == rule and words in violation.detail for violation in violations)


@pytest.mark.parametrize("limit", ["allowance", "cap", "member_cap", "concurrency"])
def test_the_checker_notices_each_limit_being_passed(outcome, limit):
    record = deepcopy(outcome.record)
    record.policies = [each._replace(limits=each.limits._replace(**{limit: 1})) for each in record.policies]
    # A smaller allowance also changes who should have paid, what rolls over, and when the balance is low.
    follows = {"wrong_payer", "wrong_rollover", "wrong_event"} if limit == "allowance" else set()

    assert rules(check(record, outcome.books)) - follows == {"overspent"}


@pytest.mark.parametrize(
    ("kind", "tamper", "rule"),
    [
        pytest.param("refund", lambda entry: [], "lost", id="a refund is missing"),
        pytest.param("commit", lambda entry: [entry, entry], "twice", id="a commit is repeated"),
        pytest.param("expire", lambda entry: [], "stuck", id="a hold never ends"),
        pytest.param("charge", lambda entry: [entry, entry | {"reservation": "x"}], "unasked", id="a stray"),
        pytest.param("commit", lambda entry: [entry | {"net": -1}], "wrong_figure", id="a wrong bill"),
    ],
)
def test_the_checker_notices_one_wrong_entry(outcome, kind, tamper, rule):
    settled = {job.id for job in outcome.record.jobs if job.calls[-1].op in ("release", "commit")}
    account, index, entry = next(
        (account, index, entry)
        for account, books in outcome.books.items()
        for index, entry in enumerate(books.entries)
        if (entry["kind"], entry["resource"]) == (kind, "tokens")
        and (kind != "expire" or entry["reservation"] not in settled)
    )
    books = outcome.books | {account: deepcopy(outcome.books[account])}
    books[account].entries[index : index + 1] = tamper(entry)

    assert rule in rules(check(outcome.record, books))


def test_the_checker_shares_no_code_with_the_product():
    script = "import sys, tests.faults.checker; print(*sys.modules)"

    modules = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], text=True
    )

    assert "tests.faults.checker" in modules
    assert "quota_ledger" not in modules
