"""One account's life, with every verb. Both releases import this, so it uses only what both export."""

import threading
from collections import Counter
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple

from quota_ledger import QuotaError

POLICY = """
default_plan = "free"

[resources.requests]
[resources.tokens]
alerts = [50]

[plans.free]
budgets.requests = { allowance = "unlimited", per = "lifetime" }
budgets.tokens = { allowance = 100, per = "lifetime" }

[plans.pro]
stripe_prices = ["price_pro"]
[plans.pro.budgets.tokens]
allowance = 1000
per = "billing_month"
overage = 200
concurrency = 3
caps = [{ limit = 5000, per = "lifetime" }, { limit = 1600, per = "lifetime", by = "member" }]

[packs.top-up]
resource = "tokens"
amount = 300

[operations.lookup]
resource = "requests"
[operations.stream]
resource = "tokens"
cost = 60
hold = true

[rate_limits.burst]
by = "account"
limit = 3
window = "1h"
"""
FAR_OFF = datetime(2100, 1, 1, tzinfo=UTC)
UUID = "0b9f6c1e-52d7-4a38-9c41-7e3d2f8a6b05"


class Step(NamedTuple):
    """A method of `Ledger`, and its arguments after the account."""

    verb: str
    arguments: dict


def step(verb, **arguments):
    return Step(verb, arguments)


def tokens(verb, amount, key, **more):
    return step(verb, resource="tokens", amount=amount, key=key, **more)


OPENING = step("set_account", plan="pro", timezone="Europe/Lisbon", overrides={"tokens": {"overage": 300}})
KEYED = [
    tokens("grant", 500, "welcome", expires_at=FAR_OFF, reason="Welcome"),
    tokens("grant", 700, "mistake"),
    step("revoke", id="mistake"),
    step("adjust", resource="tokens", used=40, key="import", reason="Imported"),
    step("adjust", resource="tokens", used=-10, key="correction", reason="Too much"),
    tokens("charge", 0, "nothing"),
    tokens("charge", 70, UUID, member="ana", metadata={"modelo": "grande", "n": [1, 2.5], "cidade": "São"}),
    step("refund", id=UUID, amount=20, key="part", reason="Cut short"),
    tokens("reserve", 100, "held", member="bo", hold_seconds=3600),
    tokens("reserve", 1000, "three-payers", member="ana", metadata={"job": 7}),
    step("commit", id="three-payers", amount=1500, metadata={"done": True}),
    tokens("reserve", 10, "as-reserved"),
    step("commit", id="as-reserved"),
]
"""Each can be repeated once all have run, and then answers `replayed`."""
CLOSING = [
    step("extend", id="held", hold_seconds=1800, used=30),
    tokens("charge", 60, "over-the-member-cap", member="ana"),
    tokens("reserve", 1000, "over-the-budget"),
    tokens("reserve", 50, "released"),
    tokens("reserve", 0, "slot"),
    tokens("reserve", 1, "one-too-many"),
    step("release", id="released"),
    step("release", id="never-arrived"),
    tokens("reserve", 5, "never-arrived"),
    step("refund", id="as-reserved", key="whole"),
    step("refund", id="three-payers", amount=9999, key="too-much"),
    tokens("charge", 71, UUID),
    step("commit", id="held", amount=900),
    step("commit", id="unknown"),
]
READS = [
    step("get_reservation", id="three-payers"),
    step("balance", resource="tokens", member="ana"),
    step("balances"),
    step("get_account"),
]
STORY = [OPENING, *KEYED, *CLOSING, *READS]

_OF_ONE_TELLING = ("account", "billing_anchor", "at", "retry_after", "detail", "next_cursor", "from", "to")


def comparable(answer):
    """Without what differs between two tellings of a story: the account, times and serial numbers."""
    if isinstance(answer, list):
        return list(map(comparable, answer))
    if not isinstance(answer, dict):
        return answer
    return {
        name: comparable(value)
        for name, value in answer.items()
        if not (name in _OF_ONE_TELLING or name.endswith("_at") or (name == "id" and "kind" in answer))
    }


def plain(result):
    """A method's result or refusal, as values that can pass from one release to the other."""
    if isinstance(result, list):
        return list(map(plain, result))
    if isinstance(result, QuotaError):
        return {"status": result.status, "code": result.code, "blocked_by": result.blocked_by}
    return comparable(result.model_dump(mode="json")) | {"replayed": getattr(result, "replayed", False)}


def take(ledger, account, steps, **options):
    def answer(verb, arguments):
        try:
            return getattr(ledger, verb)(account, **arguments, **options)
        except QuotaError as refusal:
            return refusal

    return [plain(answer(*each)) for each in steps]


async def take_async(ledger, account, steps):
    async def answer(verb, arguments):
        try:
            return await getattr(ledger, verb)(account, **arguments)
        except QuotaError as refusal:
            return refusal

    return [plain(await answer(*each)) for each in steps]


class Load:
    """Repeats each activity in a thread, and notes each time that it gives other answers than at first.

    An activity takes the name of an account that is new to it.
    """

    def __init__(self, **activities):
        self.rounds, self.surprises = Counter(dict.fromkeys(activities, 0)), []
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=[name, work, work(f"{name}-first")], daemon=True)
            for name, work in activities.items()
        ]
        for thread in self._threads:
            thread.start()

    def _repeat(self, name, work, expected):
        for number in count():
            try:
                answers = work(f"{name}-{number}")
                pairs = zip(expected, answers, strict=True)
                self.surprises += [f"{name}: {now} instead of {then}" for then, now in pairs if now != then]
            except Exception as error:
                self.surprises.append(f"{name}: {error!r}")
            self.rounds[name] += 1
            if self._stopping.wait(0.01):
                return

    def stop(self):
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        return self.surprises
