"""Replays an account's journal on counters of its own, as the manual describes them.

So each debit, and each refusal, is held to the limits of its moment, and not only the totals.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.faults.history import applied_webhooks
from tests.faults.policies import DEFAULT_PLAN
from tests.faults.prices import cost_of
from tests.faults.record import NEVER, Job, Webhook, seconds

WINDOW_SECONDS = 60
USUAL_PRIORITY, ROLLOVER_PRIORITY = 50, 25
BILLED_AS = ("from_allowance", "from_grants", "from_overage")


@dataclass(eq=False)
class Pot:
    """A payer, which has a size and a column of the bill, or a cap, which has neither."""

    billed_as: str | None = None
    size: int = 0
    priority: int = USUAL_PRIORITY
    used: int = 0
    held: int = 0

    @property
    def taken(self):
        return self.used + self.held

    @property
    def room(self):
        return max(self.size - self.taken, 0)


class Part(NamedTuple):
    pot: Pot
    first_unit: int
    units: int


@dataclass
class Line:
    """What one job has of one resource."""

    parts: list[Part] = field(default_factory=list)
    held: int | None = None
    charged: int = 0


class Step(NamedTuple):
    """An entry, the sending of a refused call, a webhook taking effect, or else the end of the month."""

    at: float
    entry: dict | None = None
    refused: Job | None = None
    webhook: Webhook | None = None


def check_replay(record, account, books, events):
    steps = [Step(account.month_ends_at)] if account.month_ends_at != NEVER else []
    steps += [Step(seconds(entry["at"]), entry) for entry in books.entries]
    steps += [Step(at, webhook=webhook) for at, webhook in applied_webhooks(account, books)]
    for job in account.jobs.values():
        if job.calls[0].op != "item" and job.calls[0].code in ("budget_exhausted", "concurrency_exceeded"):
            steps.append(Step(job.calls[0].sent_at, refused=job))
    steps.sort(key=lambda step: step.at)

    # The journal does not say when the seats came. Some moment while they were being set must explain it.
    times = [step.at for step in steps]
    first, last = bisect_left(times, account.seats.sent_at), bisect_right(times, account.seats.answered_at)

    def violations(seats_from):
        return Replay(record, account).run(steps, seats_from, books, events)

    if any(next(violations(seats_from), None) is None for seats_from in range(last, first - 1, -1)):
        return []
    return min((list(violations(seats_from)) for seats_from in {first, last}), key=len)


class Replay:
    def __init__(self, record, account):
        self.record, self.account, self.jobs = record, account, account.jobs
        self.terms = record.policies[0].limits
        self.plan, self.seats = DEFAULT_PLAN, 0
        self.grants = {}
        self.caps = defaultdict(Pot)
        self.window, self.window_ends_at = Pot(), 0
        self.requests = Pot("from_allowance", self.terms.requests)
        self.projects = 0
        self.lines = defaultdict(Line)
        self.holds = set()
        self.refunded = 0
        self.may_announce = True
        self.rollovers, self.low_balances = [], []
        self.begin_month()

    def run(self, steps, seats_from, books, events):
        unexplained = []
        for index, step in enumerate([*steps, Step(NEVER, {"kind": "the end", "resource": None})]):
            for job in [job for job in unexplained if job.calls[0].answered_at < step.at]:
                unexplained.remove(job)
                yield "wrongly_refused", f"{job.id}: it fitted from when it was sent until it was answered"
            if index == seats_from:
                self.change_terms(self.plan, self.account.seats.value or self.seats)
            if step.refused:
                unexplained.append(step.refused)
            elif step.webhook:
                self.change_terms(step.webhook.plan, step.webhook.seats)
            elif step.entry:
                yield from self.apply(step.entry, step.at)
            else:
                self.end_month()
            unexplained = [job for job in unexplained if not self.may_refuse(job, step.at)]
        yield from self.compare(books, events)

    def begin_month(self):
        self.bonus = Pot("from_allowance", self.terms.bonus)
        self.allowance = Pot("from_allowance", self.allowance_size())
        self.overage = Pot("from_overage", self.terms.overage)

    def allowance_size(self):
        return self.terms.allowances[self.plan] + self.seats * self.terms.per_seat

    def change_terms(self, plan, seats):
        self.may_announce |= self.unspent() > self.terms.low
        self.plan, self.seats = plan, seats
        self.allowance.size = self.allowance_size()

    def end_month(self):
        if left := min(self.allowance.room, self.terms.rollover_max):
            self.rollovers.append(left)
            self.grant("rollover", left, ROLLOVER_PRIORITY)
        self.begin_month()

    def grant(self, id, amount, priority):
        self.grants[id] = Pot("from_grants", amount, USUAL_PRIORITY if priority is None else priority)
        self.may_announce = True

    def payers(self):
        """In the order of spending. The sort is stable, so the allowance wins a tie."""
        by_priority = sorted([self.allowance, *self.grants.values()], key=lambda pot: pot.priority)
        return [self.bonus, *by_priority, self.overage]

    def unspent(self):
        return sum(max(pot.size - pot.used, 0) for pot in self.payers() if pot is not self.overage)

    def caps_on(self, job, at):
        """By the name of their limit."""
        if at >= self.window_ends_at:
            self.window = Pot()
        caps = {
            "cap": self.caps["all"],
            "member_cap": self.caps["member", job.member],
            "red_team_cap" if job.team == "red" else "team_cap": self.caps["team", job.team],
            "window_cap": self.window,
        }
        if job.calls[0].ask.rate == "large":
            caps["large_rate_cap"] = self.caps["large"]
        return caps

    def rooms(self, job, at, *, at_most):
        """The room that each limit has for the job's tokens, at most or at least, with the terms in doubt."""
        policies = self.record.policies_between(min(job.calls[0].sent_at, at), max(job.ended_at, at))
        pick = max if at_most else min

        def limit(name):
            return pick([getattr(policy.limits, name) for policy in policies])

        rooms = {name: limit(name) - pot.taken for name, pot in self.caps_on(job, at).items()}
        rooms["payers"] = sum(pot.room for pot in self.payers())
        own = self.account.own_cap
        if at_most and at > own.answered_at:
            rooms["own_cap"] = own.value - self.caps["all"].taken
        elif not at_most and max(job.ended_at, at) >= own.sent_at:
            # It starts from what was charged before, and refunds of that do not lower it.
            rooms["own_cap"] = own.value - self.caps["all"].taken - self.refunded
        return rooms, limit("concurrency") - len(self.holds)

    def may_refuse(self, job, at):
        call, seats = job.calls[0], self.account.seats
        if call.sent_at <= seats.answered_at and seats.sent_at <= call.answered_at:
            return True
        rooms, turns = self.rooms(job, at, at_most=False)
        if call.code == "concurrency_exceeded":
            return turns < 1
        policies = self.record.policies_between(call.sent_at, call.answered_at)
        cost = max(cost_of(call.ask, None, policy.prices) for policy in policies)
        return cost > min(rooms.values()) or (call.ask.requests or 0) > self.requests.room

    def apply(self, entry, at):
        job = self.jobs.get(entry.get("reservation") or entry.get("key"))
        if job is None:
            return
        if entry["kind"] == "grant":
            self.grant(job.id, entry["amount"], job.calls[0].ask.priority)
        elif entry["kind"] == "item":
            self.projects += entry["amount"]
            is_forced = any(call.ask.force for call in job.calls)
            if entry["amount"] > 0 and self.projects > self.terms.projects and not is_forced:
                yield "overspent", f"entry {entry['id']} took projects to {self.projects}"
        else:
            before = self.unspent()
            yield from self.move(job, entry, at)
            if entry["resource"] == "tokens" and entry["net"] > 0 and self.unspent() <= self.terms.low:
                if self.may_announce or before > self.terms.low:
                    self.low_balances.append(self.unspent())
                self.may_announce = False

    def move(self, job, entry, at):
        """The journal says how much is charged. Who pays, and whether it fits, is worked out here."""
        line, is_tokens = self.lines[job.id, entry["resource"]], entry["resource"] == "tokens"
        holds, bill = entry["kind"] == "reserve", Counter()
        covered = line.charged if line.held is None else line.held
        wanted = entry["amount"] if holds else line.charged + entry["net"]
        if is_tokens:
            self.refunded += max(-entry["net"], 0)
            self.holds.discard(job.id)
        self.cut(line, wanted, bill)

        rooms, turns = (
            self.rooms(job, at, at_most=True) if is_tokens else ({"requests": self.requests.room}, 1)
        )
        if holds and turns < 1:
            yield "overspent", f"entry {entry['id']} passed concurrency"
        if (excess := wanted - covered) > 0:
            for name in (name for name, room in rooms.items() if excess > room):
                yield "overspent", f"entry {entry['id']} passed {name} by {excess - rooms[name]}"
            self.take(job, line, is_tokens, Part(None, covered, excess), at, bill, holds=holds)
        if holds:
            line.held = wanted
            self.holds.add(job.id)
        else:
            line.charged = wanted

        if entry["uncovered"] > 0:
            rooms = self.rooms(job, at, at_most=False)[0] if is_tokens else {"requests": self.requests.room}
            if min(rooms.values()) > 0:
                yield "wrongly_refused", f"entry {entry['id']} left units uncovered that had room"
        expected, billed = ({name: figures[name] for name in BILLED_AS} for figures in (bill, entry))
        if expected != billed and sum(billed.values()) == entry["net"]:
            yield "wrong_payer", f"entry {entry['id']} is billed as {billed}, and not {expected}"

    def cut(self, line, cost, bill):
        """The first `cost` units stay where they came from, as used. The rest go back there."""
        for pot, first_unit, units in line.parts:
            kept = min(units, max(cost - first_unit, 0))
            change = kept - units if line.held is None else kept
            pot.held -= 0 if line.held is None else units
            pot.used += change
            bill[pot.billed_as] += change
        line.parts = [part._replace(units=min(part.units, cost - part.first_unit)) for part in line.parts]
        line.parts, line.held = [part for part in line.parts if part.units > 0], None

    def take(self, job, line, is_tokens, whole, at, bill, *, holds):
        payers = self.payers() if is_tokens else [self.requests]
        parts = [whole._replace(pot=pot) for pot in self.caps_on(job, at).values()] if is_tokens else []
        if is_tokens and at >= self.window_ends_at:
            self.window_ends_at = at + WINDOW_SECONDS
        paid = 0
        for pot in payers:
            units = whole.units - paid if pot is payers[-1] else min(whole.units - paid, pot.room)
            parts.append(Part(pot, whole.first_unit + paid, units))
            paid += units
        for pot, _, units in parts:
            if holds:
                pot.held += units
            else:
                pot.used += units
                bill[pot.billed_as] += units
        line.parts += parts

    def compare(self, books, events):
        for id in self.holds:
            yield "stuck", f"{id} never ends in the journal"
        rolled = [e["amount"] for e in books.entries if e["kind"] == "grant" and e["key"] not in self.jobs]
        if rolled != self.rollovers:
            yield "wrong_rollover", f"{rolled} rolled over, and not {self.rollovers}"
        announced = [event["data"]["remaining"] for event in events if event["type"] == "balance.low"]
        if sorted(announced) != sorted(self.low_balances):
            yield "wrong_event", f"balance.low was sent at {announced}, and not at {self.low_balances}"

        shown = {name: books.balance.get(name) or {} for name in ("bonus", "allowance", "overage")}
        for name, usage in shown.items():
            pot = getattr(self, name)
            if (usage.get("limit", 0), usage.get("used", 0)) != (pot.size, pot.used):
                yield "wrong_payer", f"the {name} is {usage}, and should have {pot.used} used of {pot.size}"
        used = {grant.get("source") or grant["id"]: grant["used"] for grant in books.balance["grants"]}
        if used != (expected := {id: pot.used for id, pot in self.grants.items()}):
            yield "wrong_payer", f"the grants have {used} used, and not {expected}"
