"""Statements by day, member, rate and tag, before and after pruning."""

from datetime import UTC, date, datetime

import pytest

from quota_ledger import InvalidRequest

POLICY = """
timezone = "America/Sao_Paulo"
default_plan = "free"
tags = ["team", "net"]
retention.ledger = "35d"
resources.requests = {}
resources.credits.rates.large = { input = 1, output = 5 }
resources.credits.rates.gift = { input = 0 }
plans.free.budgets.credits = { allowance = "unlimited" }
plans.free.budgets.requests = { allowance = "unlimited" }
"""
JUNE = datetime(2026, 6, 1, tzinfo=UTC), datetime(2026, 7, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _usage(clock, use_policy, ledger):
    use_policy(POLICY)

    def charge(key, at, **terms):
        clock.set(f"2026-06-{at}:00Z")
        ledger.charge("acme", "credits", key=key, **terms)

    charge(
        "a", "15T12:00", rate="large", usage={"input": 10, "output": 2}, member="ana", tags={"team": "red"}
    )
    charge(
        "b", "15T22:30", rate="large", usage={"input": 3}, member="ana", tags={"team": "blue", "net": "5g"}
    )
    charge("c", "16T02:00", rate="gift", usage={"input": 7})
    charge("d", "16T03:00", amount=100, also={"requests": 1}, tags={"team": "red"})
    ledger.refund("acme", "a", 4, key="back")


def credits(ledger, **options):
    return [line for line in ledger.statement("acme", *JUNE, **options).lines if line.resource == "credits"]


def by_day_member_and_rate(ledger):
    lines = credits(ledger, by="day, member,rate")
    return [(line.day.day, line.member, line.rate, line.charged, line.refunded, line.usage) for line in lines]


SPLIT = [
    (15, None, "gift", 0, 0, {"input": 7}),
    (15, "ana", "large", 23, 0, {"input": 13, "output": 2}),
    (16, None, None, 100, 0, {}),
    (16, "ana", "large", 0, 4, {}),
]


def test_a_line_sums_the_quantities_and_shows_only_the_splits_that_were_asked_for(ledger):
    (line,) = credits(ledger)

    assert (line.net, line.usage) == (119, {"input": 20, "output": 2})
    assert not line.model_dump().keys() & {"day", "member", "rate", "tags"}


def test_lines_come_in_the_order_of_by_and_days_follow_the_policys_zone(ledger):
    assert by_day_member_and_rate(ledger) == SPLIT


@pytest.mark.parametrize(
    ("zone", "nets"), [("UTC", {15: 23, 16: 96}), ("CET", {15: 20, 16: 99}), ("Pacific/Honolulu", {15: 119})]
)
def test_days_may_follow_another_zone_with_its_summer_time(ledger, zone, nets):
    found = {line.day: line.net for line in credits(ledger, by=["day"], timezone=zone)}

    assert found == {date(2026, 6, day): net for day, net in nets.items()}


def test_tags_split_a_line_even_one_that_is_named_like_a_figure_or_has_left_the_policy(ledger, use_policy):
    use_policy(POLICY.replace('["team", "net"]', '["net"]'))

    assert [(line.tags, line.net) for line in credits(ledger, by=["team", "net"])] == [
        ({}, 0),
        ({"team": "blue", "net": "5g"}, 3),
        ({"team": "red"}, 116),
    ]


@pytest.mark.parametrize(
    ("by", "cause"),
    [
        ("tem", "did you mean 'team'"),
        ("day,,rate", "by: must be 1 to"),
        ("account", "'account' is not"),
        ([1], "by"),
    ],
)
def test_a_bad_split_is_named(ledger, by, cause):
    with pytest.raises(InvalidRequest, match=cause):
        credits(ledger, by=by)


def test_pruning_keeps_day_member_and_rate_and_refuses_what_it_cannot_tell(ledger, clock):
    clock.advance(days=60)
    assert ledger.prune().entries > 0
    ledger.charge("acme", "credits", 1, key="recent", tags={"team": "red"})

    assert by_day_member_and_rate(ledger) == SPLIT
    with pytest.raises(InvalidRequest, match=r"keeps the day, member and rate, but not 'team'.*2026-07-11"):
        credits(ledger, by="team")
    with pytest.raises(InvalidRequest, match="'team'"):
        next(ledger.statement_lines(*JUNE, by="team"))
    with pytest.raises(InvalidRequest, match="spans midnight in Asia/Tokyo"):
        credits(ledger, by="day", timezone="Asia/Tokyo")
    (since,) = ledger.statement_lines(JUNE[1], datetime(2027, 1, 1, tzinfo=UTC), by="team")
    assert (since.tags, since.net) == ({"team": "red"}, 1)
