"""One account: what time does to it, the changes that can be made to it, and what it shows."""

from collections import Counter as Tally
from collections import defaultdict
from math import inf

from tests.ledger.ledger.model.answers import Refused
from tests.ledger.ledger.model.budgets import labels_of
from tests.ledger.ledger.model.counters import Counter, Name, available, finite
from tests.ledger.ledger.model.periods import BILLING_MONTHS, EVER, NEVER, is_window, normal
from tests.ledger.ledger.model.reservations import Reservations

FIGURES = ("charged", "refunded", "net", "from_allowance", "from_grants", "from_overage", "uncovered")


def shape_of(cap):
    return cap["resource"], normal(cap["per"]), cap["by"], cap["value"]


class Account(Reservations):
    def __init__(self, policy, now):
        super().__init__(policy, now)
        self.items, self.pruned_before = {}, EVER

    def call(self, op, **arguments):
        answer = getattr(self, op)(**arguments)
        self.open_rolling_periods()  # only now: a new account begins in the zone that it is given
        return answer

    def open_rolling_periods(self):
        """A period with rollover is always in use."""
        rolls = [name for name in self.policy["resources"] if self.budget(name).get("rollover")]
        self.open(allowances := [self.allowance(name) for name in rolls])
        return allowances

    def move_to(self, now):
        """At one instant periods roll over first, then the plan ends, then holds expire."""
        while self.now < now:
            rolling = self.open_rolling_periods()
            holds = {id: r.expires_at for id, r in self.reservations.items() if r.state == "held"}
            self.now = min(now, self.plan_expires_at or NEVER, *holds.values(), *(a.end for a in rolling))
            for allowance in rolling:
                if allowance.end == self.now and not allowance.cut_short:
                    self.roll_over(allowance)
            self.open_rolling_periods()
            if self.plan_expires_at == self.now:
                self.notice_funds()
                self.call("end_the_plan")
            for id in sorted(id for id, end in holds.items() if end == self.now):
                self.expire(id)

    def roll_over(self, allowance):
        resource = allowance.name.resource
        rollover = self.budget(resource)["rollover"]
        kept = sum(grant.unspent for grant in self.live_grants(resource, self.now) if grant.source)
        amount = min(allowance.room, (rollover.get("max") or inf) - kept)
        end = self.now
        for _ in range(rollover["periods"]):
            _, end = self.period(allowance.name.per, end)
        if amount > 0:
            self.give(Counter(Name(resource, "grant"), end=end, size=amount, priority=25, source="rollover"))

    def apply_policy(self, policy):
        if policy != self.policy:
            self.notice_funds()
            self.policy = policy

    def set_account(self, **changes):
        self.notice_funds()
        if (anchor := changes.get("billing_anchor", self.billing_anchor)) != self.billing_anchor:
            for *_, counter in self.counters.values():
                is_running = counter.name.per in BILLING_MONTHS and self.now < counter.end
                if is_running and counter.start < anchor < counter.end:
                    counter.end, counter.cut_short = anchor, True
        vars(self).update(changes)
        return {
            "plan": self.plan_in_force,
            "billing_anchor": self.billing_anchor,
            "total_addons": {name: count for name, count in self.addons.items() if count},
        }

    def set_cap(self, id, resource, limit, per, by="account", value=None):
        cap = {"id": id, "resource": resource, "limit": limit, "per": per, "by": by, "value": value}
        twins = [other["id"] for other in self.own_caps.values() if shape_of(other) == shape_of(cap)]
        if twins not in ([], [id]) or self.is_stock(resource):
            raise Refused("invalid_request")
        self.own_caps[id] = cap
        if not twins:
            self.drop_uncapped_counters()
            self.start_cap(cap)
        return {name: cap[name] for name in ("id", "resource", "limit", "by", "value")}

    def start_cap(self, cap):
        """From the reservations of its running period. Only those still held will move it again."""
        resource, per, by, value = shape_of(cap)
        if is_window(per):
            return
        since = max(self.period(per, self.now)[0], self.pruned_before)
        counting = [counter for *_, counter in self.counters.values() if counter.end > self.now]
        for r in self.reservations.values():
            if r.made_at < since or resource not in r.parts or value not in (None, r.labels.get(by)):
                continue
            counter = self.counter(Name(resource, "own_cap", per, by, r.labels.get(by)), 0, self.now)
            for unit in [] if counter in counting else r.parts[resource].units:
                counter.add("held" if r.state == "held" else "used", self.now)
                unit.extend([counter] if r.state == "held" else [])
                self.open([counter])

    def delete_cap(self, id):
        self.own_caps.pop(id, None)
        self.drop_uncapped_counters()

    def drop_uncapped_counters(self):
        """They would miss what is spent from now on."""
        for name, periods in list(self.counters.items()):
            capped = [counter.name for counter in self.caps(name.resource, {name.by: name.value}, self.now)]
            if name.kind == "own_cap" and name not in capped and periods[-1].end > self.now:
                periods.pop()
        self.counters = {name: periods for name, periods in self.counters.items() if periods}

    def set_item(self, resource, id, amount, force=False):
        if not self.is_stock(resource):
            raise Refused("invalid_request")
        kept = self.counter(Name(resource, "allowance", "lifetime"), 0, self.now)
        growth = amount - self.items.get((resource, id), 0)
        if growth > 0 and not force:
            if self.suspended:
                raise Refused("account_suspended")
            if not self.budget(resource):
                raise Refused("not_in_plan")
            if growth > self.allowance(resource).room:
                raise Refused("budget_exhausted")
        self.items[resource, id] = amount
        kept.used += growth
        self.open([kept])
        return {"id": id, "amount": amount}

    def delete_item(self, resource, id):
        self.set_item(resource, id, 0)
        del self.items[resource, id]

    def prune(self, before):
        self.pruned_before = before
        self.events = [event for event in self.events if event["at"] >= before]
        self.reservations = {
            id: r for id, r in self.reservations.items() if r.state == "held" or r.settled_at >= before
        }
        self.keys = {
            (op, key): use for (op, key), use in self.keys.items() if op == "grant" or use["at"] >= before
        }

    def balance(self, resource, **labels):
        counters = self.applying(resource, labels_of(**labels))
        shown = defaultdict(list)
        for counter in counters:
            shown[counter.kind].append(counter.figures())
        return {
            "plan": self.plan_in_force,
            "available": finite(available(counters)),
            "held_reservations": self.holds(resource),
            **{kind: next(iter(shown[kind]), None) for kind in ("bonus", "allowance", "overage")},
            "grants": shown["grant"],
            "caps": shown["cap"] + sorted(shown["own_cap"], key=lambda cap: cap["id"]),
        }

    def statement(self, by):
        """The lines of all time, by their resource and the values of `by`. Days are UTC's."""
        figures, usage = defaultdict(Tally), defaultdict(Tally)
        for entry in self.journal:
            line, net = (entry["resource"], *map(entry["labels"].get, by)), entry["figures"]["net"]
            figures[line].update(entry["figures"], charged=max(net, 0), refunded=max(-net, 0))
            usage[line].update(entry["usage"])
        return {
            line: {name: figures[line][name] for name in FIGURES}
            | {"usage": {unit: quantity for unit, quantity in usage[line].items() if quantity}}
            for line in figures
            if any(figures[line][name] for name in ("charged", "refunded", "uncovered"))
            or any(usage[line].values())
        }
