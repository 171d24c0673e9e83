"""The ledger's rules again, as plainly as possible, with nothing imported from the product.

Where the SQL does arithmetic on ranges, this moves one unit at a time.
"""

from calendar import monthrange
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import ceil, inf
from zoneinfo import ZoneInfo

EVER, NEVER = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
PAYERS = ("allowance", "grant", "overage")


class Refused(Exception):
    pass


def add_months(moment, months):
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    return moment.replace(year=year, month=month + 1, day=min(moment.day, monthrange(year, month + 1)[1]))


def period(per, zone, anchor, now):
    local = now.astimezone(ZoneInfo(zone))
    midnight = local.replace(hour=0, minute=0, second=0, fold=0)
    if per == "lifetime":
        return EVER, NEVER
    if per == "hour":
        start = local.replace(minute=0, second=0).astimezone(UTC)
        return start, start + timedelta(hours=1)
    if per == "billing_month":
        months = max(n for n in range(-12, 120) if add_months(anchor, n) <= now)
        return add_months(anchor, months), add_months(anchor, months + 1)
    start = {
        "day": midnight,
        "week": midnight - timedelta(local.weekday()),
        "month": midnight.replace(day=1),
    }[per]
    end = add_months(start, 1) if per == "month" else start + timedelta(7 if per == "week" else 1)
    return start.astimezone(UTC), end.astimezone(UTC)


@dataclass(eq=False)
class Counter:
    name: tuple  # resource, kind, per or the grant's id, member
    start: datetime
    end: datetime
    size: float = 0
    used: int = 0
    held: int = 0

    @property
    def kind(self):
        return self.name[1]

    @property
    def room(self):
        return max(self.size - self.used - self.held, 0)


@dataclass
class Reservation:
    request: tuple | None
    resource: str | None = None
    member: str | None = None
    state: str = "released"
    reserved: int = 0
    committed: int = 0
    refunded: int = 0
    used_so_far: int = 0
    expires_at: datetime | None = None
    units: list = field(default_factory=list)  # for each unit, the counters that carry it


def available(counters):
    payable = sum(counter.room for counter in counters if counter.kind in PAYERS)
    return min([payable, *(counter.room for counter in counters if counter.kind not in PAYERS)])


class Account:
    def __init__(self, policy, now):
        self.policy, self.now = policy, now
        self.anchor, self.zone, self.suspended, self.overrides = now, "UTC", False, {}
        self.plan, self.plan_ends = None, None
        self.counters, self.reservations, self.keys = [], {}, {}

    def budget(self, resource):
        budget = self.policy["plans"][self.plan or self.policy["default_plan"]]["budgets"].get(resource)
        if resource in self.overrides:
            return (budget or {"allowance": 0, "per": "month"}) | self.overrides[resource]
        return budget or {}

    def counter(self, name, size, now):
        same = [counter for counter in self.counters if counter.name == name]
        found = next((counter for counter in same if counter.start <= now < counter.end), None)
        if not found:
            start, end = period(name[2], self.zone, self.anchor, now)
            found = Counter(name, max([start, *(counter.end for counter in same)]), end)
        found.size = inf if size == "unlimited" else size
        return found

    def applying(self, resource, member, now=None):
        now, budget = now or self.now, self.budget(resource)
        grants = [c for c in self.counters if c.name[:2] == (resource, "grant") and c.end > now and c.size]
        counters = sorted(grants, key=lambda grant: grant.end)
        if budget:
            counters.insert(
                0, self.counter((resource, "allowance", budget["per"], None), budget["allowance"], now)
            )
        if budget.get("overage"):
            counters.append(self.counter((resource, "overage", budget["per"], None), budget["overage"], now))
        for cap in budget.get("caps", []):
            kind, whose = ("member_cap", member) if cap.get("by") == "member" else ("cap", None)
            counters.append(self.counter((resource, kind, cap["per"], whose), cap["limit"], now))
        return counters

    def holds(self, resource):
        return sum(r.state == "held" and r.resource == resource for r in self.reservations.values())

    def open(self, counters):
        self.counters += [counter for counter in counters if counter not in self.counters]

    def take_unit(self, reservation, counters, column):
        payer = next(counter for counter in counters if counter.kind in PAYERS and counter.room)
        reservation.units.append([payer, *(counter for counter in counters if counter.kind not in PAYERS)])
        for counter in reservation.units[-1]:
            setattr(counter, column, getattr(counter, column) + 1)

    def charge_units(self, reservation, count):
        """Makes the reservation's charge `count` units, or as many as fit."""
        for counter in (
            counter for unit in reservation.units for counter in unit if reservation.state == "held"
        ):
            counter.held, counter.used = counter.held - 1, counter.used + 1
        while len(reservation.units) > count:
            for counter in reservation.units.pop():
                counter.used = max(counter.used - 1, 0)
        counters = self.applying(reservation.resource, reservation.member)
        while len(reservation.units) < count and available(counters):
            self.open(counters)
            self.take_unit(reservation, counters, "used")

    def close(self, reservation, state, cost):
        self.charge_units(reservation, cost)
        reservation.state, reservation.committed = state, cost

    def move_to(self, now):
        due = [
            (r.expires_at, id)
            for id, r in self.reservations.items()
            if r.state == "held" and r.expires_at <= now
        ]
        for self.now, id in [*sorted(due), (now, None)]:
            if self.plan_ends and self.plan_ends <= self.now:
                self.plan = self.plan_ends = None
            if reservation := self.reservations.get(id):
                whole = self.policy["resources"][reservation.resource].get("on_expiry") == "commit"
                self.close(reservation, "expired", max(reservation.used_so_far, reservation.reserved * whole))

    def show(self, id, replayed=False):
        r = self.reservations[id]
        room = available(self.applying(r.resource, r.member))
        return {
            **{
                name: getattr(r, name)
                for name in ("state", "reserved", "committed", "refunded", "expires_at")
            },
            "uncovered": 0 if r.state == "held" else r.committed - r.refunded - len(r.units),
            "available": None if room == inf else room,
            "replayed": replayed,
        }

    def retry_after(self, resource, member, amount):
        for moment in sorted(counter.end for counter in self.applying(resource, member)):
            if (
                moment < (self.plan_ends or NEVER)
                and available(self.applying(resource, member, moment)) >= amount
            ):
                return ceil((moment - self.now).total_seconds())
        return None

    def reserve(self, resource, amount, key, member, hold_seconds=None):
        request = (resource, amount, member, hold_seconds)
        if earlier := self.reservations.get(key):
            if earlier.request not in (request, None):
                raise Refused("idempotency_conflict")
            if earlier.state in ("released", "expired") or (earlier.refunded and not earlier.units):
                raise Refused("reservation_closed")
            return self.show(key, replayed=True)

        counters = self.applying(resource, member)
        if amount > self.policy["resources"][resource].get("max_amount", inf):
            raise Refused("amount_too_large")
        if self.suspended:
            raise Refused("account_suspended")
        if not counters:
            raise Refused("not_in_plan")
        if amount > available(counters):
            raise Refused("budget_exhausted", self.retry_after(resource, member, amount))
        concurrency = self.budget(resource).get("concurrency")
        if hold_seconds and concurrency is not None and self.holds(resource) >= concurrency:
            raise Refused("concurrency_exceeded")

        self.open(counters)
        self.reservations[key] = new = Reservation(request, resource, member, "committed", amount, amount)
        if hold_seconds:
            new.state, new.committed, new.expires_at = "held", 0, self.now + timedelta(seconds=hold_seconds)
        for _ in range(amount):
            self.take_unit(new, counters, "held" if hold_seconds else "used")
        return self.show(key)

    charge = reserve

    def find(self, id, *states):
        if id not in self.reservations:
            raise Refused("unknown_reservation")
        if states and self.reservations[id].state not in states:
            raise Refused("reservation_closed")
        return self.reservations[id]

    def commit(self, id, amount):
        reservation = self.find(id)
        cost = reservation.reserved if amount is None else amount
        if reservation.state == "committed" and reservation.committed == cost:
            return self.show(id, replayed=True)
        self.close(self.find(id, "held", "expired"), "committed", cost)
        return self.show(id)

    def release(self, id):
        if id not in self.reservations:
            self.reservations[id] = Reservation(None)
        elif self.reservations[id].state == "released":
            return self.show(id, replayed=True)
        else:
            self.close(self.find(id, "held", "expired"), "released", 0)
        return self.show(id)

    def extend(self, id, hold_seconds, used):
        reservation = self.find(id, "held")
        reservation.expires_at = self.now + timedelta(seconds=hold_seconds)
        reservation.used_so_far = reservation.used_so_far if used is None else used
        return self.show(id)

    def is_repeat(self, key, request):
        if self.keys.get(key, request) != request:
            raise Refused("idempotency_conflict")
        return key in self.keys

    def refund(self, id, amount, key):
        reservation = self.find(id)
        if self.is_repeat(("refund", key), (id, amount)):
            return self.show(id, replayed=True)
        if reservation.state != "committed":
            if amount is not None:
                raise Refused("not_committed")
            self.release(id)
        elif amount is not None and amount > len(reservation.units):
            raise Refused("refund_exceeds_charge")
        else:
            units = len(reservation.units) if amount is None else amount
            reservation.refunded += units
            self.charge_units(reservation, len(reservation.units) - units)
        self.keys["refund", key] = (id, amount)
        return self.show(id)

    def grant(self, resource, amount, key, expires_at):
        if not (replayed := self.is_repeat(("grant", key), (resource, amount, expires_at))):
            self.keys["grant", key] = (resource, amount, expires_at)
            self.counters.append(Counter((resource, "grant", key, None), EVER, expires_at or NEVER, amount))
        grant = next(counter for counter in self.counters if counter.name[1:3] == ("grant", key))
        remaining = grant.room if grant.end > self.now else 0
        return {"used": grant.used, "held": grant.held, "remaining": remaining, "replayed": replayed}

    def revoke(self, id):
        grant = next((counter for counter in self.counters if counter.name[1:3] == ("grant", id)), None)
        if not grant:
            raise Refused("unknown_grant")
        grant.size = 0
        return {"used": grant.used, "held": grant.held, "remaining": 0}

    def adjust(self, resource, used, key, reason):
        if not (replayed := self.is_repeat(("adjust", key), (resource, used))):
            if not self.budget(resource):
                raise Refused("not_in_plan")
            self.keys["adjust", key] = (resource, used)
            self.open(counters := self.applying(resource, None))
            counters[0].used = max(counters[0].used + min(used, counters[0].room), 0)
        return {"available": self.balance(resource, None)["available"], "replayed": replayed}

    def set_account(self, **changes):
        self.plan, self.plan_ends = (
            changes.get("plan", self.plan),
            changes.get("plan_expires_at", self.plan_ends),
        )
        self.zone, self.suspended = (
            changes.get("timezone", self.zone),
            changes.get("suspended", self.suspended),
        )
        self.overrides = changes.get("overrides", self.overrides)
        if (anchor := changes.get("billing_anchor", self.anchor)) != self.anchor:
            self.anchor = anchor
            for counter in self.counters:
                is_running = counter.name[2] == "billing_month" and counter.start <= self.now < counter.end
                if is_running and counter.start < anchor < counter.end:
                    counter.end = anchor
        return {"plan": self.plan or self.policy["default_plan"], "billing_anchor": self.anchor}

    def balance(self, resource, member):
        counters = self.applying(resource, member)
        room = available(counters)
        return {
            "available": None if room == inf else room,
            "held_reservations": self.holds(resource),
            "counters": [(c.used, c.held, None if c.end == NEVER else c.end) for c in counters],
        }
