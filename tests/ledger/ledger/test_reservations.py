"""A reservation's life, on an allowance of 100 a day."""

import pytest

from quota_ledger import (
    AccountSuspended,
    AmountTooLarge,
    BudgetExhausted,
    ConcurrencyExceeded,
    IdempotencyConflict,
    NotInPlan,
    QuotaError,
    RefundExceedsCharge,
    ReservationClosed,
    UnknownAccount,
    UnknownResource,
)
from quota_ledger.client import internals
from quota_ledger.ledger.calls import debit
from quota_ledger.ledger.lists import EntryFilter, list_entries
from quota_ledger.ledger.requests import ReserveRequest

CALLS = {
    "reserve again": lambda books: books.reserve("acme", "tokens", 40, key="job"),
    "commit 30": lambda books: books.commit("acme", "job", 30),
    "commit 20": lambda books: books.commit("acme", "job", 20),
    "release": lambda books: books.release("acme", "job"),
    "extend": lambda books: books.extend("acme", "job", 60),
    "refund all": lambda books: books.refund("acme", "job", key="refund"),
    "refund 10": lambda books: books.refund("acme", "job", 10, key="refund"),
}
CLOSED = "reservation_closed"


@pytest.mark.parametrize(
    ("state", "call", "outcome", "left"),
    [
        ("held", "reserve again", "held", 60),
        ("held", "commit 30", "committed", 70),
        ("held", "release", "released", 100),
        ("held", "extend", "held", 60),
        ("held", "refund all", "released", 100),
        ("held", "refund 10", "not_committed", 60),
        ("expired", "reserve again", CLOSED, 100),
        ("expired", "commit 30", "committed", 70),
        ("expired", "release", "released", 100),
        ("expired", "extend", CLOSED, 100),
        ("expired", "refund all", "released", 100),
        ("expired", "refund 10", "not_committed", 100),
        ("committed", "reserve again", "committed", 70),
        ("committed", "commit 30", "committed", 70),
        ("committed", "commit 20", CLOSED, 70),
        ("committed", "release", CLOSED, 70),
        ("committed", "extend", CLOSED, 70),
        ("committed", "refund all", "committed", 100),
        ("committed", "refund 10", "committed", 80),
        ("refunded", "reserve again", CLOSED, 100),
        ("refunded", "refund 10", "refund_exceeds_charge", 100),
        ("released", "reserve again", CLOSED, 100),
        ("released", "commit 30", CLOSED, 100),
        ("released", "release", "released", 100),
        ("released", "extend", CLOSED, 100),
        ("released", "refund all", "released", 100),
        ("released", "refund 10", "not_committed", 100),
        ("unknown", "commit 30", "unknown_reservation", 100),
        ("unknown", "release", "released", 100),
        ("unknown", "extend", "unknown_reservation", 100),
        ("unknown", "refund all", "unknown_reservation", 100),
    ],
)
def test_each_call_in_each_state(books, clock, available, state, call, outcome, left):
    if state != "unknown":
        CALLS["reserve again"](books)
    if state in ("committed", "refunded"):
        CALLS["commit 30"](books)
    if state in ("refunded", "released"):
        books.refund("acme", "job", key="earlier")
    clock.advance(minutes=5 if state == "expired" else 4)

    try:
        answer = CALLS[call](books).state
    except QuotaError as refusal:
        answer = refusal.code

    assert (answer, available()) == (outcome, left)


@pytest.mark.parametrize(
    ("cost", "committed", "uncovered", "left"),
    [
        pytest.param(None, 40, 0, 10, id="left out is all that was reserved"),
        pytest.param(0, 0, 0, 50, id="zero is zero"),
        pytest.param(25, 25, 0, 25, id="less"),
        pytest.param(50, 50, 0, 0, id="more, and it just fits"),
        pytest.param(51, 51, 1, 0, id="one more than fits"),
    ],
)
def test_a_commit_records_the_real_cost(books, cost, committed, uncovered, left):
    books.charge("acme", "tokens", 50, key="other")
    books.reserve("acme", "tokens", 40, key="job")

    done = books.commit("acme", "job", cost)

    assert (done.committed, done.uncovered, done.available) == (committed, uncovered, left)


def test_a_late_commit_is_charged_as_far_as_it_fits_and_only_that_can_be_refunded(books, clock):
    books.reserve("acme", "tokens", 60, key="slow", hold_seconds=2)
    clock.advance(seconds=2)
    books.charge("acme", "tokens", 90, key="other")

    late = books.commit("acme", "slow")

    assert (late.committed, late.uncovered, late.available) == (60, 50, 0)
    with pytest.raises(RefundExceedsCharge):
        books.refund("acme", "slow", 11, key="too much")
    assert books.refund("acme", "slow", key="all").refunded == 10


def test_a_release_that_overtakes_its_reserve_stops_it(books, available):
    books.release("acme", "job")

    with pytest.raises(ReservationClosed):
        books.reserve("acme", "tokens", 40, key="job")
    assert available() == 100


def test_a_key_is_for_one_request_of_one_account(books):
    first = books.reserve("acme", "tokens", 40, key="K", metadata={"a": 1, "b": 2})

    assert books.reserve("acme", "tokens", 40, key="K", metadata={"b": 2, "a": 1}).replayed
    assert not first.replayed
    for other in (books.reserve, books.charge):
        with pytest.raises(IdempotencyConflict):
            other("acme", "tokens", 40, key="K")
    assert books.reserve("zenith", "tokens", 7, key="K").available == 93


def test_a_request_keeps_its_fingerprint_from_release_to_release():
    request = ReserveRequest(resource="tokens", amount=5, member="é", metadata={"b": [1.5], "a": None})
    call = debit("charge", "acme", "K", request)

    assert call.body["fingerprint"] == 5404414322183194133


def test_a_whole_refund_under_three_keys_is_given_once(books):
    books.charge("acme", "tokens", 20, key="other")
    books.charge("acme", "tokens", 50, key="job")

    answers = [books.refund("acme", "job", key=key) for key in "abc"]

    assert [(answer.refunded, answer.available) for answer in answers] == [(50, 80)] * 3


def test_partial_refunds_add_up_and_a_repeated_key_counts_once(books):
    books.charge("acme", "tokens", 50, key="job")

    answers = [books.refund("acme", "job", 20, key=key) for key in "aab"]

    assert [(answer.refunded, answer.replayed) for answer in answers] == [
        (20, False),
        (20, True),
        (40, False),
    ]
    with pytest.raises(IdempotencyConflict):
        books.refund("acme", "job", 5, key="a")


@pytest.mark.parametrize(
    ("resource", "used", "charged"),
    [
        pytest.param("tokens", None, 0, id="by default nothing"),
        pytest.param("tokens", 3, 3, id="the last progress that was reported"),
        pytest.param("exports", 3, 8, id="all of it under on_expiry = commit"),
    ],
)
def test_what_an_expiry_charges_until_it_is_corrected(books, clock, resource, used, charged):
    books.set_account("acme", plan="pro")
    books.reserve("acme", resource, 8, key="job")
    books.extend("acme", "job", 600, used=used)
    clock.advance(seconds=599)
    assert books.get_reservation("acme", "job").state == "held"

    clock.advance(seconds=1)

    assert books.balance("acme", resource).allowance.used == charged
    books.commit("acme", "job", 2)
    assert books.balance("acme", resource).allowance.used == 2


def test_neither_suspension_nor_a_lost_budget_refuses_a_settlement(books):
    books.set_account("acme", plan="pro")
    books.reserve("acme", "exports", 5, key="job")
    books.set_account("acme", plan="free", suspended=True)

    with pytest.raises(AccountSuspended):
        books.reserve("acme", "tokens", 1, key="new")
    assert books.reserve("acme", "exports", 5, key="job").replayed
    assert books.commit("acme", "job", 7).uncovered == 2
    assert books.refund("acme", "job", key="refund").refunded == 5


def test_concurrency_counts_holds_even_from_before_it_was_limited(books, terms):
    books.reserve("acme", "tokens", 0, key="a")
    books.reserve("acme", "tokens", 0, key="b")
    terms(concurrency=2)

    with pytest.raises(ConcurrencyExceeded) as refused:
        books.reserve("acme", "tokens", 0, key="c")

    assert (refused.value.blocked_by, refused.value.retry_after) == ("concurrency", None)
    assert books.charge("acme", "tokens", 1, key="takes no slot").available == 99
    books.commit("acme", "a")
    assert books.reserve("acme", "tokens", 0, key="c").state == "held"


@pytest.mark.parametrize(
    ("resource", "amount", "refusal"),
    [
        ("tokens", 101, BudgetExhausted),
        ("exports", 1, NotInPlan),
        ("exports", 11, AmountTooLarge),
        ("tokenz", 1, UnknownResource),
    ],
)
def test_a_refusal_does_not_even_open_the_account(books, sql, resource, amount, refusal):
    with pytest.raises(refusal):
        books.reserve("acme", resource, amount, key="job")

    with pytest.raises(UnknownAccount):
        books.get_account("acme")
    assert sql("SELECT FROM quota.counters") == sql("SELECT FROM quota.reservations") == []


def test_the_journal_tells_the_story_with_an_expiry_dated_when_it_was_due(books, clock):
    held = books.reserve("acme", "tokens", 40, key="job", metadata={"model": "large"})
    clock.advance(hours=1)
    done = books.commit("acme", "job", 30, metadata={"finish": "stop"})
    books.refund("acme", "job", 5, key="ticket", reason="slow")

    entries = internals(books).run(list_entries("acme", EntryFilter())).items

    assert [(entry.kind, entry.at, entry.net, entry.reason) for entry in entries] == [
        ("reserve", held.created_at, 0, None),
        ("expire", held.expires_at, 0, None),
        ("commit", clock.now, 30, None),
        ("refund", clock.now, -5, "slow"),
    ]
    assert done.metadata == {"model": "large", "finish": "stop"}
