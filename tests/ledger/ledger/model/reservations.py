"""A reservation's life, and the lines that it puts on the bill."""

from collections import Counter as Tally
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import ceil, inf

from tests.ledger.ledger.model.answers import OneOf, Refused
from tests.ledger.ledger.model.budgets import Budgets, labels_of
from tests.ledger.ledger.model.counters import available, finite, payable
from tests.ledger.ledger.model.periods import NEVER
from tests.ledger.ledger.model.prices import find_rate, price, rates_of

BILLED_AS = {
    "bonus": "from_allowance",
    "allowance": "from_allowance",
    "grant": "from_grants",
    "overage": "from_overage",
}


@dataclass
class Part:
    """What a reservation has of one resource."""

    reserved: int = 0
    committed: int = 0
    refunded: int = 0
    units: list = field(default_factory=list)  # for each unit, its payer and then its caps
    billed: Tally = field(default_factory=Tally)
    billed_usage: Tally = field(default_factory=Tally)

    @property
    def uncovered(self):
        return self.committed - self.refunded - len(self.units)


@dataclass
class Reservation:
    request: tuple | None
    made_at: datetime
    settled_at: datetime
    resource: str | None = None
    parts: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    policy: dict | None = None  # in force at the reserve
    state: str = "released"
    expires_at: datetime | None = None
    rate: str | None = None
    usage: dict | None = None
    reserved_usage: dict | None = None
    usage_so_far: dict | None = None
    used_so_far: int | None = None

    @property
    def main(self):
        return self.parts.get(self.resource, Part())

    @property
    def tags(self):
        return {name: value for name, value in self.labels.items() if name not in ("member", "rate")}

    def costs(self, column):
        return {resource: getattr(part, column) for resource, part in self.parts.items()}


class Reservations(Budgets):
    def __init__(self, policy, now):
        super().__init__(policy, now)
        self.reservations, self.journal = {}, []

    def holds(self, resource):
        return sum(r.state == "held" and r.resource == resource for r in self.reservations.values())

    def take_unit(self, part, counters, column):
        payer = next(counter for counter in counters if counter.pays and counter.room)
        part.units.append([payer, *(counter for counter in counters if not counter.pays)])
        for counter in part.units[-1]:
            counter.add(column, self.now)

    def charge_units(self, reservation, resource, count):
        """Makes the reservation's charge `count` units, or as many as fit."""
        part = reservation.parts[resource]
        for counter in (counter for unit in part.units for counter in unit if reservation.state == "held"):
            counter.held, counter.used = counter.held - 1, counter.used + 1
        while len(part.units) > count:
            for counter in part.units.pop():
                counter.used = max(counter.used - 1, 0)
        counters, had = self.applying(resource, reservation.labels), len(part.units)
        while len(part.units) < count and available(counters):
            self.take_unit(part, counters, "used")
        if len(part.units) > had:
            self.open(counters)

    def put_on_the_bill(self, reservation, resource, due, usage):
        """Journals how the part's charge differs from what it has been billed."""
        part = reservation.parts[resource]
        figures, quantities = due.copy(), Tally(usage)
        figures.subtract(part.billed)
        quantities.subtract(part.billed_usage)
        part.billed, part.billed_usage = due, Tally(usage)
        figures["net"] = sum(figures[column] for column in set(BILLED_AS.values()))
        labels = reservation.labels | {"rate": reservation.rate, "day": self.now.date()}
        self.journal.append({"resource": resource, "labels": labels, "figures": figures, "usage": quantities})
        reservation.settled_at = self.now

    def bill(self, reservation, resource, usage):
        part = reservation.parts[resource]
        due = Tally(BILLED_AS[payer.kind] for payer, *_ in part.units) + Tally(uncovered=part.uncovered)
        self.put_on_the_bill(reservation, resource, due, usage)

    def unbill(self, reservation, resource):
        self.put_on_the_bill(reservation, resource, Tally(), None)

    def close(self, reservation, state, costs, usage=None):
        for resource, part in reservation.parts.items():
            allowance, funds_before = self.allowance(resource), self.funds(resource)
            used_before = allowance.used if allowance else 0
            charged_before = 0 if reservation.state == "held" else len(part.units)
            part.committed = costs.get(resource, 0)
            self.charge_units(reservation, resource, part.committed)
            self.bill(reservation, resource, usage if part is reservation.main else None)
            if len(part.units) > charged_before:
                self.announce_low(resource, funds_before)
            if (allowance := self.allowance(resource)) and allowance.used > used_before:
                self.announce_thresholds(allowance)
        reservation.state = state

    def expire(self, id):
        r = self.reservations[id]
        cost, usage = r.used_so_far or 0, r.usage_so_far
        if self.policy["resources"][r.resource].get("on_expiry") == "commit" and cost < r.main.reserved:
            cost, usage = r.main.reserved, r.reserved_usage
        self.close(r, "expired", r.costs("reserved") | {r.resource: cost} if cost else {}, usage)
        self.emit("reservation.expired", id=id, reserved=r.main.reserved, committed=cost)

    def show(self, id, replayed=False):
        r = self.reservations[id]
        also = r.costs("committed" if r.state == "committed" else "reserved")
        return {
            **{name: getattr(r, name) for name in ("state", "expires_at", "rate", "usage", "tags")},
            **{name: getattr(r.main, name) for name in ("reserved", "committed", "refunded")},
            "uncovered": 0 if r.state == "held" else r.main.uncovered,
            "used_so_far": r.used_so_far if r.state in ("held", "expired") else None,
            "also": {resource: amount for resource, amount in also.items() if resource != r.resource},
            "available": finite(available(self.applying(r.resource, r.labels))) if r.resource else 0,
            "replayed": replayed,
        }

    def retry_after(self, amounts, labels):
        ends = {counter.end for resource in amounts for counter in self.applying(resource, labels)}
        for moment in sorted(end for end in ends if end < (self.plan_expires_at or NEVER)):
            if all(available(self.applying(name, labels, moment)) >= n for name, n in amounts.items()):
                return ceil((moment - self.now).total_seconds())
        return None

    def objection(self, resource, amount):
        """What no wait would mend."""
        if self.is_stock(resource):
            return "invalid_request"
        if amount > self.policy["resources"][resource].get("max_amount", inf):
            return "amount_too_large"
        if self.suspended:
            return "account_suspended"
        return None if self.payers(resource, self.now) else "not_in_plan"

    def refuse_what_does_not_fit(self, amounts, labels):
        def naming(resources):
            return {"resource": OneOf(resources)} if len(amounts) > 1 else {}

        for resource, amount in amounts.items():
            if code := self.objection(resource, amount):
                raise Refused(code, **naming([resource]))
        met = {resource: self.applying(resource, labels) for resource in amounts}
        if short := [resource for resource, amount in amounts.items() if amount > available(met[resource])]:
            fields = naming(short)
            if all(amounts[resource] <= payable(met[resource]) for resource in short):
                full = [c for r in short for c in met[r] if not c.pays and c.room < amounts[r]]
                fields["blocked_by"] = OneOf(f"{cap.name.by}_cap".removeprefix("account_") for cap in full)
                fields["cap"] = OneOf(cap.id for cap in full)
            raise Refused("budget_exhausted", self.retry_after(amounts, labels), **fields)

    def reserve(
        self,
        resource,
        key,
        member,
        amount=None,
        hold_seconds=None,
        rate=None,
        usage=None,
        also=None,
        tags=None,
    ):
        request = (resource, amount, member, hold_seconds, rate, usage, also, tags)
        if earlier := self.reservations.get(key):
            if earlier.request not in (request, None):
                raise Refused("idempotency_conflict")
            is_refunded = any(part.refunded and not part.units for part in earlier.parts.values())
            if earlier.state in ("released", "expired") or is_refunded:
                raise Refused("reservation_closed")
            return self.show(key, replayed=True)

        if not (tags or {}).keys() <= set(self.policy.get("tags", [])):
            raise Refused("invalid_request")
        prices = rate and find_rate(resource, rate, self.policy)
        amounts = {resource: amount if usage is None else price(prices, usage), **(also or {})}
        labels = labels_of(member, rate, tags)
        self.refuse_what_does_not_fit(amounts, labels)
        concurrency = self.budget(resource).get("concurrency")
        if hold_seconds and concurrency is not None and self.holds(resource) >= concurrency:
            raise Refused("concurrency_exceeded")

        parts = {name: Part(reserved=n) for name, n in amounts.items()}
        new = Reservation(request, self.now, self.now, resource, parts, labels, self.policy, "held")
        new.rate, new.usage, new.reserved_usage = rate, usage, usage
        self.reservations[key] = new
        for name, part in parts.items():
            counters = self.applying(name, labels)
            for _ in range(part.reserved):
                self.take_unit(part, counters, "held")
            self.open(counters)
        if hold_seconds:
            new.expires_at = self.now + timedelta(seconds=hold_seconds)
        else:
            self.close(new, "committed", amounts, usage)
        return self.show(key)

    charge = reserve

    def find(self, id, *states):
        if id not in self.reservations:
            raise Refused("unknown_reservation")
        if states and self.reservations[id].state not in states:
            raise Refused("reservation_closed")
        return self.reservations[id]

    def policy_that_prices(self, reservation, rate):
        """The one in force at the reserve, or today's for a rate that did not exist then."""
        if rate is None:
            raise Refused("invalid_request")
        for policy in (reservation.policy, self.policy):
            if rate in rates_of(reservation.resource, policy):
                return policy
        raise Refused("unknown_rate")

    def commit(self, id, amount=None, rate=None, usage=None, also=None):
        r = self.find(id, "held", "expired", "committed")
        quantities = usage or (r.reserved_usage if amount is None else None)
        policy = r.policy
        if rate or usage:
            policy = self.policy_that_prices(r, rate or r.labels["rate"])
            if quantities:
                amount = price(find_rate(r.resource, rate or r.labels["rate"], policy), quantities)
        if not (also or {}).keys() <= r.parts.keys() - {r.resource}:
            raise Refused("invalid_request")
        costs = r.costs("reserved") | (also or {}) | ({} if amount is None else {r.resource: amount})

        if r.state == "committed":
            if costs != r.costs("committed") or rate not in (None, r.rate) or usage not in (None, r.usage):
                raise Refused("reservation_closed")
            return self.show(id, replayed=True)
        if rate not in (None, r.rate):
            for resource in r.parts:
                self.unbill(r, resource)
        r.rate, r.usage, r.policy = rate or r.rate, quantities or r.usage, policy
        self.close(r, "committed", costs, quantities)
        return self.show(id)

    def release(self, id):
        if id not in self.reservations:
            self.reservations[id] = Reservation(None, self.now, self.now)
        elif self.reservations[id].state == "released":
            return self.show(id, replayed=True)
        else:
            self.close(self.find(id, "held", "expired"), "released", {})
        return self.show(id)

    def extend(self, id, hold_seconds, used=None, usage=None):
        r = self.find(id, "held")
        if usage is not None:
            used = price(find_rate(r.resource, r.rate, self.policy_that_prices(r, r.rate)), usage)
        if used is not None:
            r.used_so_far, r.usage_so_far, r.usage = used, usage, usage or r.reserved_usage
        r.expires_at = self.now + timedelta(seconds=hold_seconds)
        return self.show(id)

    def refund(self, id, amount, key):
        r = self.find(id)
        if self.is_repeat(("refund", key), (id, amount)):
            return self.show(id, replayed=True)
        if r.state != "committed":
            if amount is not None:
                raise Refused("not_committed")
            self.release(id)
        elif amount is not None and amount > len(r.main.units):
            raise Refused("refund_exceeds_charge")
        else:
            whole = {resource: len(part.units) for resource, part in r.parts.items()}
            for resource, units in (whole if amount is None else {r.resource: amount}).items():
                part = r.parts[resource]
                part.refunded += units
                self.charge_units(r, resource, len(part.units) - units)
                if units:
                    self.bill(r, resource, part.billed_usage)
        self.remember(("refund", key), (id, amount))
        return self.show(id)
