"""The manual's three price lists, each through a year, against figures that were worked out on paper."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest

from quota_ledger import BudgetExhausted
from tests.support.services import in_process
from tests.support.webhooks import SECRETS, checkout, deliver, stripe_event

pytestmark = pytest.mark.slow

RECIPES = Path(__file__).parents[2] / "docs" / "recipes"


def policy_of(recipe):
    return re.search(r"```toml.*?\n(.*?)```", (RECIPES / recipe).read_text(), re.DOTALL)[1]


def on(month, day=1):
    """A day of 2027. Month 13 is the next January."""
    return datetime(2027 + (month - 1) // 12, (month - 1) % 12 + 1, day, tzinfo=UTC)


def days(start, end):
    return [start + timedelta(days=number) for number in range((end - start).days)]


def try_to_spend(ledger, account, amount, **terms):
    with suppress(BudgetExhausted):
        ledger.charge(account, "credits", amount, key=uuid4().hex, **terms)


def test_a_year_of_seats_with_a_pooled_allowance(ledger, use_policy, clock):
    """Each day the lead asks for 300, which the cap stops at 6,000 a month, and the others for 100 each."""
    changes = {
        on(1, 15): {"seats": 3, "lead": True, "others": 2},
        on(3, 25): {"seats": 5, "lead": True, "others": 4},
        on(5, 15): {"seats": 5, "lead": False, "others": 4},
        on(7, 15): {"seats": 8, "lead": True, "others": 4},
        on(9, 4): {"seats": 4, "lead": True, "others": 3},
    }
    # For the month that starts on the 15th: from the allowance, and from overage.
    expected = {
        1: (9_000, 2_000),  # 6,000 + 31 x 200 is wanted, which is more than there is
        2: (9_000, 2_000),
        3: (15_000, 1_400),  # 6,000 + 31 x 200 + 21 x 200; the two new seats count whole
        4: (15_000, 2_000),
        5: (12_400, 0),  # 31 x 400
        6: (12_000, 0),
        7: (18_400, 0),  # 6,000 + 31 x 400, of 24,000
        8: (14_000, 2_000),  # 20 x 700 had been used when the pool shrank to 12,000
        9: (12_000, 2_000),
        10: (12_000, 2_000),
        11: (1_000, 0),  # the plan and its seats have ended: the free 500 of November and of December
        12: (500, 0),
    }
    use_policy(policy_of("per-seat.md"))
    clock.set(on(1, 15))
    ledger.set_account("acme", plan="business", billing_anchor=on(1, 15), plan_expires_at=on(11, 15))
    for number in range(5):
        ledger.set_item("acme", "projects", f"project-{number}")

    for day in days(on(1, 15), on(13, 15)):
        clock.set(day + timedelta(hours=9))
        if day in changes:
            team = changes[day]
            ledger.set_account("acme", addons={"seat": team["seats"]})
        if team["lead"]:
            try_to_spend(ledger, "acme", 300, member="lead")
        for number in range(team["others"]):
            try_to_spend(ledger, "acme", 100, member=f"member-{number}")

    def billed(month):
        (line,) = ledger.statement("acme", on(month, 15), on(month + 1, 15)).lines
        return line.from_allowance, line.from_overage

    assert {month: billed(month) for month in expected} == expected
    assert ledger.features("acme") == []
    assert len(ledger.list_items("acme", "projects").items) == 5
    with pytest.raises(BudgetExhausted):
        ledger.set_item("acme", "projects", "one-more")
    assert ledger.audit().ok


def test_a_year_of_monthly_credits_with_a_bonus_and_rollover(ledger, use_policy, clock):
    """On each of a month's first ten days, one call asks for the day's bonus and a tenth of `wants`."""
    year = {
        1: {"starts_with": 100, "wants": 30, "gets": 30},  # 70 rolls over
        2: {"starts_with": 170, "wants": 0, "gets": 0},  # 80, which reaches the most
        3: {"starts_with": 250, "wants": 50, "gets": 50},  # January's last 20 expire; 70
        4: {"starts_with": 250, "wants": 200, "gets": 200},  # 50
        5: {"starts_with": 150, "wants": 300, "gets": 150},  # nothing
        6: {"starts_with": 100, "wants": 0, "gets": 0},  # 100
        7: {"starts_with": 200, "wants": 0, "gets": 0},  # 50
        8: {"starts_with": 250, "wants": 0, "gets": 0},  # June's 100 expire; 100
        9: {"starts_with": 250, "wants": 0, "gets": 0},  # July's 50 expire; 50
        10: {"starts_with": 250, "wants": 120, "gets": 120},  # 30 of September's is left; 100
        11: {"starts_with": 230, "wants": 10, "gets": 10},  # September's last 20 expire; 50
        12: {"starts_with": 250, "wants": 200, "gets": 200},  # 50
    }
    use_policy(policy_of("monthly-credits.md"))
    clock.set(on(1))
    for account in ("watched", "unwatched", "asleep"):
        ledger.set_account(account, plan="pro", billing_anchor=on(1))

    def without_the_bonus(account):
        balance = ledger.balance(account, "credits")
        return balance.available - balance.bonus.remaining

    found = {}
    for month, figures in year.items():
        left = []
        for day in days(on(month), on(month + 1)):
            clock.set(day + timedelta(hours=9))
            left.append(without_the_bonus("watched"))
            if day.day <= 10:
                try_to_spend(ledger, "free", 5)
                for account in ("watched", "unwatched") if figures["wants"] else ():
                    try_to_spend(ledger, account, 5 + figures["wants"] // 10)
        found[month] = {"starts_with": left[0], "wants": figures["wants"], "gets": left[0] - left[-1]}

    clock.set(on(13))
    assert found == year
    assert [without_the_bonus(account) for account in ("watched", "unwatched", "asleep")] == [150, 150, 250]
    # 760 as above, and the bonus of the 65 calls that passed.
    assert ledger.statement("unwatched", on(1), on(13)).lines[0].net == 760 + 65 * 5
    assert ledger.statement("free", on(1), on(13)).lines[0].net == 12 * 30
    assert ledger.audit().ok


async def test_a_year_of_prepaid_credits_with_top_ups(ledger, use_policy, clock, sql, database_url):
    """A call a day costs 3.3 + 30, so 34. The customer buys a top-up whenever the balance is reported low."""
    use_policy(policy_of("prepaid.md"))
    clock.set(on(1))
    topped_up = {}

    async with in_process(database_url, **SECRETS) as service:

        async def buy(pack):
            paid = checkout(pack, payment=f"pi_{uuid4().hex}")
            await deliver(
                service, stripe_event("checkout.session.completed", paid, int(clock.now.timestamp()))
            )

        await buy("top-up")
        await buy("welcome")
        for number, day in enumerate(days(on(1), on(13))):
            clock.set(day + timedelta(hours=9))
            usage = {"input": 1_100, "output": 2_000}
            left = ledger.charge("acme", "credits", rate="large", usage=usage, key=f"day-{number}").available
            if len(sql("SELECT FROM quota.outbox WHERE type = 'balance.low'")) > len(topped_up):
                topped_up[number] = left
                await buy("top-up")

    # The gift pays days 0 to 29, and its last 480 expire. Then 5,000 - 133 x 34, and 5,478 - 147 x 34.
    assert topped_up == {162: 478, 309: 480}
    assert ledger.balance("acme", "credits").available == 5_480 - 55 * 34
    (line,) = ledger.statement("acme", on(1), on(13)).lines
    assert (line.net, line.from_grants) == (365 * 34, 365 * 34)
    assert ledger.audit().ok
