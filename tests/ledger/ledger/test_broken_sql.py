"""The stories can fail: each fault below is put into the SQL, and one of them must notice it."""

from contextlib import contextmanager
from typing import NamedTuple

import pytest

from quota_ledger import AsyncLedger
from tests.ledger.ledger.stories.budgets import BUDGETS
from tests.ledger.ledger.stories.minting import MINTING, Watch
from tests.ledger.ledger.stories.price_lists import PRICED, SUBSCRIBED
from tests.ledger.ledger.stories.script import Genre, stories
from tests.ledger.ledger.stories.telling import Difference, Telling, tell

MOST_STORIES = 60


class Fault(NamedTuple):
    genre: Genre
    right: str
    wrong: str


FAULTS = {
    "caps are ignored": Fault(BUDGETS, "least(v_payable, v_permitted)", "v_payable"),
    "a batch forgets its own holds": Fault(BUDGETS, "v_slot.held := v_slot.held + v_units;", ""),
    "a refund forgets earlier ones": Fault(BUDGETS, "line.refunded + p_entry.amount", "p_entry.amount"),
    "grants in the wrong order": Fault(BUDGETS, "(priority), ends_at, id", "(priority), ends_at DESC, id"),
    "an expiry forgets what was used": Fault(BUDGETS, "greatest(used_so_far,", "greatest(0,"),
    "uncovered usage is lost": Fault(BUDGETS, "line.uncovered - v_was_uncovered", "0"),
    "prices are rounded to the nearest": Fault(PRICED, "SELECT ceil(coalesce(", "SELECT round(coalesce("),
    "above starts a token early": Fault(PRICED, "above_tokens < (", "above_tokens <= ("),
    "a commit is priced as of today": Fault(
        PRICED, "v_entry.usage, reservation.policy_version,", "v_entry.usage, p_account.policy_version,"
    ),
    "entries keep the rate that was given up": Fault(
        PRICED, "rate := coalesce(reservation.reported_rate, reservation.rate)", "rate := reservation.rate"
    ),
    "a whole refund leaves also": Fault(PRICED, "WHERE quota.charged(line) > 0", "WHERE false"),
    "settlements lose their tags": Fault(PRICED, "p_entry.tags := reservation.tags;", ""),
    "a cap for one value is passed over": Fault(PRICED, "v_limit.sizes IS NOT NULL", "false"),
    "an account's cap starts empty": Fault(PRICED, "v_slot.used := v_usage.used;", ""),
    "a deleted cap keeps its counter": Fault(PRICED, "SET per = NULL, ends_at = p_now", "SET per = per"),
    "a window is twice as long": Fault(PRICED, "p_slot.per::interval", "2 * p_slot.per::interval"),
    "a billing year is a month": Fault(PRICED, "WHEN 'billing_year' THEN 12", "WHEN 'billing_year' THEN 1"),
    "priority 50 goes before the allowance": Fault(SUBSCRIBED, ") < quota.priority(NULL)", ") <= 50"),
    "folded grants count for nothing": Fault(SUBSCRIBED, "least(sum(unspent), quota.max_amount())", "0"),
    "the bonus is not billed": Fault(
        SUBSCRIBED,
        "WHEN 'allowance', 'bonus' THEN",
        "WHEN 'bonus' THEN RETURN p_entry; WHEN 'allowance' THEN",
    ),
    "periods slept through earn nothing": Fault(SUBSCRIBED, "v_left := p_terms.allowance;", "v_left := 0;"),
    "rollover is spent on any plan": Fault(SUBSCRIBED, "(p_rolls_over OR is_rollover IS NULL)", "true"),
    "add-ons count once": Fault(SUBSCRIBED, " * (p_addons ->> name)::numeric", ""),
    "overrides apply on any plan": Fault(SUBSCRIBED, "p_overrides_plan = p_plan", "true"),
    "force is ignored": Fault(SUBSCRIBED, "(p_call -> 'force')::boolean IS NOT TRUE", "true"),
    "add-ons give no features": Fault(SUBSCRIBED, "p_account.total_addons ? name", "false"),
    "a low balance is announced at every charge": Fault(SUBSCRIBED, "IF FOUND OR ", "IF true OR "),
    "a threshold has to be passed": Fault(SUBSCRIBED, "* 100 < v_slot.size", "* 100 <= v_slot.size"),
    "pruning loses what grants paid": Fault(
        SUBSCRIBED, "sum(from_grants) AS from_grants", "0 AS from_grants"
    ),
    "held units roll over too": Fault(MINTING, "quota.room(v_running)", "v_running.size - v_running.used"),
    "a month that was cut short rolls over": Fault(
        MINTING, "cut_short = v_ends_at < ends_at", "cut_short = false"
    ),
    "rollover has no max": Fault(MINTING, "IF p_terms.rollover_max IS NOT NULL", "IF false"),
}


def function_with(admin, text):
    sources = admin.execute(
        "SELECT pg_get_functiondef(oid) FROM pg_proc "
        "WHERE pronamespace = 'quota'::regnamespace AND strpos(prosrc, %s) > 0",
        [text],
    ).fetchall()
    assert len(sources) == 1, f"{len(sources)} functions have {text!r}"
    return sources[0][0]


@contextmanager
def broken(admin, fault):
    source = function_with(admin, fault.right)
    admin.execute(source.replace(fault.right, fault.wrong))
    try:
        yield
    finally:
        admin.execute(source)


def test_each_fault_has_its_one_place_in_the_sql(admin):
    for fault in FAULTS.values():
        assert fault.right in function_with(admin, fault.right)


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
async def test_the_stories_notice_broken_sql(database_url, admin, clock, fault):
    teller = Watch if fault.genre is MINTING else Telling

    async def first_to_differ(candidates):
        async with AsyncLedger(database_url, timeout=30) as ledger:
            for number, story in enumerate(candidates):
                try:
                    await tell(teller(fault.genre, ledger, admin, clock), story)
                except Difference as difference:
                    print(f"story {number}: {difference}")
                    return story
        return None

    with broken(admin, fault):
        story = await first_to_differ(stories(fault.genre, MOST_STORIES))

    assert story, "no story noticed"
    assert await first_to_differ([story]) is None, "it differs without the fault too"
