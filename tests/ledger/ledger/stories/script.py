"""A story is a list of events, made up from a seed before anything runs."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from random import Random
from typing import NamedTuple

SEED = os.environ.get("MODEL_SEED", "20261225")
SIZE = float(os.environ.get("MODEL_SIZE", "1"))  # times the usual number of stories

START = datetime(2028, 1, 31, 22, 30, tzinfo=UTC)  # before a short month, a leap day and summer time
STEPS = 25
TIMES = {"expires_at", "plan_expires_at", "billing_anchor"}
ACCOUNTS = ["acme", "acme", "acme", "zenith"]
SECONDS = [1, 60, 60, 3600, 86400, 30 * 86400]
KEYS = "klmnop"
RECENT = [0, 0, 0, 1, 1, 2, 3, 5]  # how many reservations back


class Call(NamedTuple):
    account: str
    op: str
    arguments: dict

    def __str__(self):
        given = (f"{name}={str(v) if v and name in TIMES else v!r}" for name, v in self.arguments.items())
        return f"{self.op}({', '.join([repr(self.account), *given])})"


def made_concrete(call, now, debits, known_ids):
    """As planned, a time is in seconds from now, and a reservation is so many back among the known ones."""
    arguments = dict(call.arguments)
    for name in arguments.keys() & TIMES:
        if arguments[name] is not None:
            arguments[name] = now + timedelta(seconds=arguments[name])
    if call.op in ("reserve", "charge"):
        if arguments["key"] == "retry" and debits:
            return debits[-min(len(debits), 1 + arguments.get("amount", len(debits)) % 4)]
        arguments["key"] = f"job-{len(debits) - (arguments['key'] == 'reused')}"
        debits.append(call._replace(arguments=arguments))
    elif isinstance(back := arguments.get("id"), int):
        arguments["id"] = known_ids[-1 - back % len(known_ids)] if known_ids else f"job-{len(debits)}"
    return call._replace(arguments=arguments)


class Event(NamedTuple):
    kind: str  # the method that acts it out
    values: tuple = ()


@dataclass
class Genre:
    """Each call is listed with the choices for its arguments. What is listed twice is twice as likely."""

    name: str
    policies: list  # the first is in force at the start
    debits: list
    settlements: list
    credits: list
    changes: list
    balances: list  # read after every step, as a resource and its labels
    steps: list = field(default_factory=lambda: list(USUAL_STEPS))
    openings: list = field(default_factory=list)

    @property
    def any_call(self):
        return self.debits * 4 + self.settlements * 2 + self.credits + self.changes


def pick(random, calls, account=None):
    """An argument named `...` stands for several that go together. A choice may be a function of the dice."""
    op, choices = random.choice(calls)
    arguments = {}
    for name, values in choices.items():
        value = random.choice(values)
        value = value(random) if callable(value) else value
        arguments |= value if name is ... else {name: value}
    return Call(account or random.choice(ACCOUNTS), op, arguments)


def send(calls):
    return Event("send", tuple(calls))


def one_call(random, genre):
    yield send([pick(random, genre.any_call)])


def a_batch_of_debits(random, genre):
    yield send(pick(random, genre.debits) for _ in range(4))


def a_mixed_batch(random, genre):
    yield send(pick(random, genre.any_call) for _ in range(12))


def work_on_after_time_has_passed(random, genre):
    yield send(
        pick(random, calls) for calls in (genre.changes, genre.credits, genre.debits, genre.settlements)
    )
    yield from the_clock_moves(random, genre)
    yield send(pick(random, genre.settlements) for _ in range(3))


def the_clock_moves(random, genre):
    yield Event("wait", (random.choice([*SECONDS, 59, 5400, 6 * 86400]),))
    if random.random() < 0.3:
        yield Event("sweep")


USUAL_STEPS = (one_call, a_batch_of_debits, a_mixed_batch, work_on_after_time_has_passed, the_clock_moves)


def a_period_ends(random, genre):
    yield Event("wait_for_a_reset", (random.choice([-60, -1, 0, 0]),))
    yield send(pick(random, genre.debits + genre.changes) for _ in range(3))


def a_long_sleep(random, genre):
    for _ in range(3):
        yield Event("wait", (random.choice([1, 1, 2, 9, 31, 45, 200]) * 86400,))
        if random.random() < 0.3:
            yield from the_policy_changes(random, genre)


def the_policy_changes(random, genre):
    yield Event("apply_policy", (random.randrange(len(genre.policies)),))


def stories(genre, count):
    for number in range(max(round(count * SIZE), 1)):
        random = Random(f"{SEED} {genre.name} {number}")
        opening = [send(pick(random, [call], name) for name in ("acme", "zenith")) for call in genre.openings]
        yield opening + [event for _ in range(STEPS) for event in random.choice(genre.steps)(random, genre)]
