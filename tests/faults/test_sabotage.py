"""The checker fails on a ledger that is broken on purpose."""

from functools import cache
from typing import NamedTuple

import pytest
import uvloop

from tests.faults.harness import Round, staged
from tests.faults.sabotage import SABOTAGES

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

MOST_PLAYS = 15


class Sign(NamedTuple):
    """What the checker must say of a sabotage."""

    sabotage: str
    rule: str
    words: str

    def is_in(self, violations):
        return any(each.rule == self.rule and self.words in each.detail for each in violations)


class Trial(NamedTuple):
    """Sabotages share a round where none can leave another's sign."""

    signs: tuple[Sign, ...]
    fault: str | None = None
    is_upgrade: bool = False


TRIALS = [
    Trial((Sign("idempotency", "twice", "times"),), fault="drop_replies"),
    Trial((Sign("durability", "lost", "was acknowledged"),), fault="crash_postgres"),
    Trial((Sign("standby", "lost", "was acknowledged"),), fault="failover"),
    Trial((Sign("migration", "wrong_figure", "used by its cap"),), is_upgrade=True),
    Trial((Sign("expiry", "stuck", "still held"),)),
    Trial(
        (
            Sign("prices", "wrong_price", "priced at"),
            Sign("also", "overspent", "passed requests"),
            Sign("tag_caps", "overspent", "passed team_cap"),
            Sign("tag_caps", "overspent", "passed red_team_cap"),
            Sign("tag_caps", "overspent", "passed large_rate_cap"),
            Sign("own_caps", "overspent", "passed own_cap"),
            Sign("windows", "overspent", "passed window_cap"),
            Sign("stock", "overspent", "took projects"),
            Sign("features", "wrong_answer", "export was answered ok"),
            Sign("low_balance", "wrong_event", "balance.low"),
            Sign("webhook_order", "wrong_plan", "undid the newer one"),
        )
    ),
    Trial(
        (Sign("seats", "wrong_payer", "the allowance"), Sign("refusals", "wrongly_refused", "it fitted")),
    ),
    Trial(
        (Sign("priority", "wrong_payer", "from_grants"), Sign("give_up", "unasked", "the remote client")),
        fault="drop_all_replies",
    ),
    Trial(
        (
            Sign("bonus", "wrong_payer", "the bonus"),
            Sign("batch_order", "wrong_answer", "reserve was answered reservation_closed"),
            Sign("webhooks", "lost", "the webhook for"),
        )
    ),
    Trial(
        (
            Sign("rollover", "wrong_rollover", "rolled over"),
            Sign("batch_answers", "wrong_answer", "the answer that belongs to"),
            Sign("pruning", "wrong_pruning", "'input'"),
        ),
        fault="prune",
    ),
]


async def play_until_caught(trial):
    """Whether traffic meets a sabotage depends on timing. So it goes on, with new accounts, until it has."""
    round = Round(
        calls=200 if trial.is_upgrade else 700,
        clients=32,
        faults=2 if trial.fault else 0,
        seed=1,
        kinds=(trial.fault,),
        longest_seconds=1,
        is_upgrade=trial.is_upgrade,
        sabotage=tuple(sign.sabotage for sign in trial.signs),
    )
    violations = []
    async with staged(round) as play:
        for _ in range(MOST_PLAYS):
            violations += (await play()).violations
            if all(sign.is_in(violations) for sign in trial.signs):
                break
    return violations


@cache
def violations_of(trial):
    return uvloop.run(play_until_caught(trial))


@pytest.mark.parametrize(
    ("trial", "sign"),
    [pytest.param(trial, sign, id=sign.sabotage) for trial in TRIALS for sign in trial.signs],
)
def test_the_checker_catches(trial, sign):
    assert sign.is_in(violations_of(trial))


def test_every_sabotage_is_tried():
    assert {sign.sabotage for trial in TRIALS for sign in trial.signs} == set(SABOTAGES)
