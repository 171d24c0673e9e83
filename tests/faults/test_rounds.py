"""Short rounds of the fault harness, and proof that its checker notices small errors in their books."""

import json
import subprocess
import sys
from copy import deepcopy
from datetime import datetime
from pathlib import Path

import psycopg
import pytest
import uvloop

from tests.faults.checker import check
from tests.faults.faults import KINDS
from tests.faults.harness import Round, staged
from tests.faults.summary import Summary, keep_evidence, summarise

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

MOST_PLAYS = 5


def rules(violations):
    return {violation.rule for violation in violations}


def untested(outcome):
    """What the traffic happened not to reach. That depends on timing, so a round is played until it has."""
    record, counts = outcome.record, summarise(outcome).counts
    entries = [entry for books in outcome.books.values() for entry in books.entries]
    grants = [grant for books in outcome.books.values() for grant in books.balance["grants"]]
    seen = {name for counted in counts.values() for name in +counted} | {e["resource"] for e in entries}
    seen |= {"a retry that found its work done"} if record.landed_unseen else set()
    seen |= {grant.get("source") for grant in grants if grant["used"]}
    seen |= {"an abandoned hold"} if list(whole_entries(outcome, "expire")) else set()
    return {
        *KINDS,
        *("route", "batch", "remote", "no answer", "a retry that found its work done", "an abandoned hold"),
        *("budget_exhausted", "not_in_plan", "requests", "projects", "cap", "checkpoint", "rollover"),
        *("balance.low", "plan.changed"),
    } - seen


def whole_entries(outcome, kind):
    """Each with its account and place, of jobs that were accepted, on accounts that were not pruned."""
    for name, books in outcome.books.items():
        account = outcome.record.accounts[name]
        for index, entry in enumerate([] if account.pruned_before else books.entries):
            if (entry["kind"], entry["resource"]) == (kind, "tokens"):
                calls = account.jobs[entry["reservation"]].calls
                if calls[0].code == "ok" and (kind != "expire" or calls[-1].op in ("reserve", "extend")):
                    yield name, index, entry


@pytest.fixture(scope="module")
def outcomes():
    async def play_until_all_is_tested():
        played = []
        async with staged(
            Round(calls=4000, clients=32, faults=len(KINDS), seed=1, longest_seconds=1)
        ) as play:
            while not played or (untested(played[-1]) and len(played) < MOST_PLAYS):
                played.append(await play())
        return played

    return uvloop.run(play_until_all_is_tested())


@pytest.fixture
def outcome(outcomes):
    return outcomes[-1]


def test_the_guarantees_hold_under_every_kind_of_fault(outcomes):
    for outcome in outcomes:
        assert outcome.violations == []
        assert outcome.audit_differences == []
        assert "Traceback" not in outcome.servers_log


def test_the_round_put_the_guarantees_to_the_test(outcome):
    assert untested(outcome) == set()


def test_the_guarantees_hold_through_a_rolling_upgrade():
    async def upgrade():
        kinds = ("drop_replies", "deliver_late", "crash_postgres")
        round = Round(
            calls=1200, faults=6, seed=1, clients=32, kinds=kinds, longest_seconds=1, is_upgrade=True
        )
        async with staged(round) as play:
            return await play()

    summary = summarise(uvloop.run(upgrade()))

    assert summary.problems == []
    assert (summary.counts["Faults"]["migrate"], summary.counts["Faults"]["replace_server"]) == (1, 2)
    assert summary.counts["Calls by way"].keys() == {"route", "batch", "remote"}


def test_early_pruning_spares_the_events_that_a_killed_server_had_claimed(monkeypatch):
    def put_every_event_under_a_lease(url, _):
        with psycopg.connect(url) as connection:
            connection.execute("ALTER TABLE quota.outbox ALTER due_at SET DEFAULT now() + '10 minutes'")

    def has_pruned_an_event(record):
        return any(
            datetime.fromisoformat(event["timestamp"]).timestamp()
            < record.accounts[event["data"]["account"]].pruned_before
            for event in record.events.values()
            if event["data"]["account"] in record.accounts
        )

    async def play_until_an_event_is_pruned():
        async with staged(Round(calls=2000, faults=4, seed=1, clients=32, kinds=("prune",))) as play:
            for _ in range(MOST_PLAYS):
                outcome = await play()
                assert outcome.violations == []
                if has_pruned_an_event(outcome.record):
                    return
        pytest.fail("No event was old enough to be pruned.")

    monkeypatch.setattr("tests.faults.cluster.sabotage_database", put_every_event_under_a_lease)
    uvloop.run(play_until_an_event_is_pruned())


@pytest.mark.parametrize("limit", ["allowances", "cap", "member_cap", "concurrency"])
def test_the_checker_notices_each_limit_being_passed(outcome, limit):
    record = deepcopy(outcome.record)
    smaller = dict.fromkeys(record.policies[0].limits.allowances, 1) if limit == "allowances" else 1
    record.policies = [
        each._replace(limits=each.limits._replace(**{limit: smaller})) for each in record.policies
    ]
    # A smaller allowance also changes who should have paid, what rolls over, and when the balance is low.
    follows = {"wrong_payer", "wrong_rollover", "wrong_event"} if limit == "allowances" else set()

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
    account, index, entry = next(whole_entries(outcome, kind))
    books = outcome.books | {account: deepcopy(outcome.books[account])}
    books[account].entries[index : index + 1] = tamper(entry)

    assert rule in rules(check(outcome.record, books))


def test_rounds_add_up_and_a_violation_leaves_its_evidence(outcome, tmp_path):
    account, index, entry = next(whole_entries(outcome, "commit"))
    broken = deepcopy(outcome)
    del broken.books[account].entries[index]
    broken.violations = check(broken.record, broken.books)

    whole = Summary()
    for each in (outcome, broken):
        whole.add(summarise(each))
    keep_evidence(broken, tmp_path)

    assert whole.total("Calls") == 2 * outcome.record.calls
    assert any(line.startswith(f"lost: {account}: {entry['reservation']}") for line in whole.lines())
    kept = json.loads((tmp_path / f"{account}.json").read_text())
    assert "commit" in [call["ask"]["op"] for call in kept["jobs"][entry["reservation"]]["calls"]]
    assert {fault["kind"] for fault in json.loads((tmp_path / "round.json").read_text())["faults"]} == {
        *KINDS
    }


def test_the_checker_shares_no_code_with_the_product():
    script = "import sys, tests.faults.checker; print(*sys.modules)"

    modules = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], text=True
    )

    assert "tests.faults.checker" in modules
    assert "quota_ledger" not in modules
