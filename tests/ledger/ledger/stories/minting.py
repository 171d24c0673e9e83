"""A search for units that come from nowhere, which asks the model nothing.

A customer changes plans, seats, anchors and zones, and holds and refunds across the ends of periods. The
clock stops just before each end and again on it, and the ledger is held to what it showed there itself.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from quota_ledger import QuotaError
from tests.ledger.ledger.stories import price_lists, script
from tests.ledger.ledger.stories.script import SECONDS, START, Genre, made_concrete
from tests.ledger.ledger.stories.telling import Difference, parsed
from tests.support.ledgers import empty

# Rollover outlasts any story, so that no expiry makes up for a unit too many.
POLICY = """
default_plan = "free"
resources.credits = { on_expiry = "commit" }
addons.seat.adds = { credits = 20 }
plans.free.budgets.credits = { allowance = 10, per = "day" }
plans.daily.budgets.credits = { allowance = 30, per = "day", rollover = { periods = 1000, max = 150 } }
plans.lite.budgets.credits = { allowance = 25, per = "billing_month", rollover = { periods = 99, max = 150 } }
plans.plus.budgets.credits = { allowance = 60, per = "billing_month", rollover = { periods = 99, max = 150 } }
"""
ALLOWANCES, SEAT, MOST_ROLLOVER = {"free": 10, "daily": 30, "lite": 25, "plus": 60}, 20, 150
TICK = timedelta(microseconds=1)
MOST_ENDS_IN_A_WAIT = 2

DEBIT = {"resource": ["credits"], "amount": [5, 10, 10, 25, 30, 60], "key": ["new"]}
PLANS = price_lists.plans("daily", "daily", "lite", "plus", "plus", "free")
MINTING = Genre(
    "minting",
    [POLICY],
    debits=[("reserve", {**DEBIT, "hold_seconds": SECONDS})] * 2 + [("charge", DEBIT)],
    settlements=[*price_lists.SETTLEMENTS, price_lists.REFUND],
    credits=[("set_account", {"addons": [{}, {"seat": 1}, {"seat": 3}]})],
    changes=[PLANS, *price_lists.CALENDARS],
    balances=[],
    steps=[script.one_call, script.work_on_after_time_has_passed, script.a_period_ends, script.a_period_ends],
    openings=[PLANS],
)


class Minted(Difference):
    pass


@dataclass
class Period:
    starts_at: datetime
    resets_at: datetime
    largest_limit: int = 0
    is_cut_short: bool = False


class Watch:
    """Acts out acme's part of a story."""

    def __init__(self, genre, ledger, admin, clock):
        self.ledger, self.admin, self.clock = ledger, admin, clock
        self.transcript, self.calls, self.debits, self.known_ids = [], 0, [], []
        self.periods, self.rollover, self.anchors = {"day": [], "billing_month": []}, {}, set()

    async def tell(self, story):
        empty(self.admin)
        self.clock.set(START)
        await self.ledger.apply_policy(parsed(POLICY))
        self.account = await self.ledger.set_account("acme")
        await self.look()
        for event in story:
            await getattr(self, event.kind)(*event.values)
        await self.count_everything()

    def insist(self, holds, rule):
        if not holds:
            raise Minted(f"{rule}: {self.balance!r}")

    async def send(self, *calls):
        for planned in calls:
            call = made_concrete(
                planned._replace(account="acme"), self.clock.now, self.debits, self.known_ids
            )
            self.transcript.append(str(call))
            self.calls += 1
            with suppress(QuotaError):
                answer = await getattr(self.ledger, call.op)("acme", **call.arguments)
                if call.op in ("reserve", "charge"):
                    self.known_ids.append(answer.id)
                elif call.op == "set_account":
                    self.account = answer
                    self.anchors.add(answer.billing_anchor)
            await self.look()

    async def sweep(self):
        await self.count_everything()

    async def wait_for_a_reset(self, seconds_after):
        await self.wait((self.balance.allowance.resets_at - self.clock.now).total_seconds() + seconds_after)

    async def wait(self, seconds):
        until = self.clock.now + timedelta(seconds=max(seconds, 0))
        for _ in range(MOST_ENDS_IN_A_WAIT):
            end = min(self.balance.allowance.resets_at, self.account.plan_expires_at or until, until)
            if end <= self.clock.now:
                return
            await self.look(end - TICK)
            ends = self.balance.allowance.resets_at == end and self.balance.plan != "free"
            earns = ends and not self.periods[self.balance.allowance.per][-1].is_cut_short
            await self.look(end, may_roll_over=self.balance.allowance.remaining if earns else 0)

    async def look(self, at=None, may_roll_over=0):
        if at:
            self.clock.set(at)
            self.transcript.append(f"the clock moves to {at}")
            if self.account.plan_expires_at == at:
                self.account = await self.ledger.get_account("acme")
        self.balance = await self.ledger.balance("acme", "credits")
        grants = {grant.id: grant for grant in (await self.ledger.list_grants("acme", limit=1000)).items}
        grown = sum(g.amount for g in grants.values()) - sum(g.amount for g in self.rollover.values())
        self.rollover = grants
        self.insist(grown <= may_roll_over, f"{grown} rolled over, where {may_roll_over} were left")
        if grown:
            self.insist(sum(g.amount - g.used for g in grants.values()) <= MOST_ROLLOVER, "more than `max`")
        self.note_the_period(self.balance.allowance)

    def note_the_period(self, shown):
        sold = ALLOWANCES[self.account.plan] + SEAT * self.account.total_addons.get("seat", 0)
        self.insist(shown.limit <= sold, f"the limit is over the {sold} that were sold")
        if self.balance.plan == "free" and not shown.used + shown.held:
            return  # it is not in use, and has given nothing
        periods = self.periods[shown.per]
        if not periods or periods[-1].starts_at != shown.starts_at:
            if periods and shown.starts_at not in self.anchors:
                self.insist(
                    periods[-1].resets_at <= shown.starts_at, "a period began before the last had ended"
                )
            periods.append(Period(shown.starts_at, shown.resets_at))
        period = periods[-1]
        period.is_cut_short |= shown.resets_at < period.resets_at
        period.resets_at, period.largest_limit = shown.resets_at, max(period.largest_limit, shown.limit)

    async def count_everything(self):
        """All that was charged, is held, or is left of rollover, against all that the periods gave."""
        statement = await self.ledger.statement("acme", START, self.clock.now + TICK)
        holds = await self.ledger.list_reservations("acme", state="held", limit=1000)
        had = (
            sum(line.net for line in statement.lines)
            + sum(hold.reserved for hold in holds.items)
            + sum(grant.remaining for grant in self.rollover.values())
        )
        given = sum(period.largest_limit for periods in self.periods.values() for period in periods)
        self.insist(had <= given, f"the account has had {had}, and its periods gave {given}")
