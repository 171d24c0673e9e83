"""The numbers that the manual works out in its prose, where no example runs them."""

import gc
import time
from datetime import UTC, datetime
from itertools import repeat

import httpx
import pytest

from quota_ledger import BlockingGate, BudgetExhausted, parse_policy
from tests.support.servers import wait_until
from tests.support.threaded import serving_asgi
from tests.test_docs import ROOT, examples

HUNDRED_A_MONTH = """
default_plan = "free"
resources.credits = {}
plans.free.budgets.credits = { allowance = 100, per = "month", rollover = { periods = 1 } }
"""


def on(month, day, hour=0):
    return datetime(2027, month, day, hour, tzinfo=UTC)


def test_a_trial_ends_by_itself_and_gives_one_allowance(ledger, use_policy, clock):
    use_policy(examples(ROOT / "docs/recipes/trials.md")[0]["text"])
    clock.set(on(6, 25))
    ledger.set_account("acme", plan="trial", plan_expires_at=on(7, 9))
    ledger.charge("acme", "credits", 300, key="job-1")

    clock.set(on(7, 8))
    assert ledger.balance("acme", "credits").available == 1_700
    clock.set(on(7, 9))
    assert (ledger.balance("acme", "credits").available, ledger.features("acme")) == (100, [])
    ledger.set_account("acme", plan="trial", plan_expires_at=on(7, 23))
    assert ledger.balance("acme", "credits").available == 1_700


def test_a_cost_over_the_hold_is_charged_as_far_as_it_fits(ledger, use_policy, clock):
    use_policy(HUNDRED_A_MONTH)
    ledger.reserve("acme", "credits", 60, key="job")

    assert ledger.commit("acme", "job", 130).uncovered == 30


def test_what_is_held_over_a_months_end_does_not_roll_over(ledger, use_policy, clock):
    use_policy(HUNDRED_A_MONTH)
    clock.set(on(6, 30))
    ledger.reserve("acme", "credits", 30, key="job", hold_seconds=3 * 86_400)
    clock.set(on(7, 1))

    assert ledger.release("acme", "job").available == 100 + 70


def test_a_statement_dates_work_by_its_commit_and_a_refund_by_its_own_time(ledger, use_policy, clock):
    use_policy(HUNDRED_A_MONTH)
    clock.set(on(6, 30))
    ledger.reserve("acme", "credits", 100, key="job", hold_seconds=3 * 86_400)
    clock.set(on(7, 1))
    ledger.commit("acme", "job")
    clock.set(on(8, 2))
    ledger.refund("acme", "job", key="ticket")

    statements = [ledger.statement("acme", on(month, 1), on(month + 1, 1)) for month in (6, 7, 8)]
    assert [sum(line.net for line in each.lines) for each in statements] == [0, 100, -100]


@pytest.mark.parametrize(("amount", "wait"), [(1, 3_600), (500, None)])
def test_retry_after_is_given_only_where_waiting_helps(ledger, use_policy, clock, amount, wait):
    use_policy('default_plan = "f"\nresources.c = {}\nplans.f.budgets.c = { allowance = 100, per = "day" }')
    clock.set(on(6, 1, hour=23))
    ledger.charge("acme", "c", 100, key="first")

    with pytest.raises(BudgetExhausted) as refusal:
        ledger.charge("acme", "c", amount, key="second")

    assert refusal.value.retry_after == wait


@pytest.mark.parametrize("path", ["/V1//chat/x", "/v1/a/../chat/x"])
def test_the_gate_sees_through_a_paths_spelling_and_a_callers_own_forwarded_address(path):
    policy = 'gate.trusted_proxies = ["10.0.0.0/8"]\noperations.chat.routes = ["/v1/chat/*"]'
    gate = BlockingGate(policy=parse_policy(policy))

    decision = gate.admit(
        method="GET", path=path, ip="10.0.0.5", forwarded_for="198.51.100.1, 203.0.113.7, 10.0.0.9"
    )
    gate.close()

    assert (decision.operation, decision.address) == ("chat", "203.0.113.7")


def test_the_recipes_stream_is_settled_when_its_reader_leaves(ledger, database_url, tmp_path, monkeypatch):
    policy, *blocks = examples(ROOT / "docs/recipes/streaming.md")
    (tmp_path / "quota.toml").write_text(policy["text"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATABASE_URL", database_url)
    recipe = {"__name__": "example"}
    exec("".join(block["text"] for block in blocks), recipe)
    recipe["model"] = lambda: (time.sleep(0.01) or piece for piece in repeat(("Endless. ", 1)))

    def holds():
        return ledger.balance("acme", "credits").held_reservations

    gc.disable()  # or the collector might close the generator
    try:
        with recipe["ledger"], serving_asgi(recipe["app"]) as url:
            with httpx.stream("POST", f"{url}/chat?prompt_tokens=1000") as answer:
                pieces = answer.iter_text()
                assert (next(pieces).startswith("Endless"), holds()) == (True, 1)
            wait_until(lambda: holds() == 0)
    finally:
        gc.enable()
