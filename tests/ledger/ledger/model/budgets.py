"""Which counters a call meets, the grants among them, and the events that their figures send."""

from math import inf

from tests.ledger.ledger.model.answers import Refused
from tests.ledger.ledger.model.counters import Counter, Name, available, finite
from tests.ledger.ledger.model.periods import NEVER, is_window, normal, period
from tests.ledger.ledger.model.terms import Terms, caps_for


def labels_of(member=None, rate=None, tags=None):
    return {"member": member, "rate": rate, **(tags or {})}


class Budgets(Terms):
    def __init__(self, policy, now):
        super().__init__(policy, now)
        self.now = now
        self.counters, self.grants, self.own_caps, self.keys = {}, [], {}, {}
        self.events, self.said_low = [], set()

    def period(self, per, moment):
        return period(per, self.zone, self.billing_anchor, moment)

    def counter(self, name, size, now, id=None):
        """The running period's, which is only kept once it is opened."""
        same = self.counters.get(name, [])
        if same and now < same[-1].end:
            found = same[-1]
        elif is_window(name.per):
            found = Counter(name)
        else:
            start, end = self.period(name.per, now)
            found = Counter(name, max(start, same[-1].end) if same else start, end)
        found.size, found.id = size, id
        return found

    def open(self, counters):
        for counter in counters:
            is_waiting = is_window(counter.name.per) and counter.end == NEVER
            if counter.kind != "grant" and not is_waiting:
                same = self.counters.setdefault(counter.name, [])
                same += [] if counter in same[-1:] else [counter]

    def allowance(self, resource, now=None):
        if budget := self.budget(resource):
            name = Name(resource, "allowance", budget["per"])
            return self.counter(name, budget["allowance"], now or self.now)
        return None

    def live_grants(self, resource, now):
        return [g for g in self.grants if g.name.resource == resource and g.end > now and g.size]

    def payers(self, resource, now):
        budget = self.budget(resource)
        payers = [g for g in self.live_grants(resource, now) if not g.source or budget.get("rollover")]
        if budget:
            payers.append(self.allowance(resource, now))
        if bonus := budget.get("bonus"):
            payers.append(self.counter(Name(resource, "bonus", normal(bonus["per"])), bonus["amount"], now))
        if budget.get("overage"):
            payers.append(self.counter(Name(resource, "overage", budget["per"]), budget["overage"], now))
        return sorted(payers, key=lambda payer: payer.place_in_line)

    def caps(self, resource, labels, now):
        own = [cap for cap in self.own_caps.values() if cap["resource"] == resource]
        return [
            self.counter(Name(resource, kind, per, by, labels.get(by)), cap["limit"], now, cap.get("id"))
            for kind, caps in (("cap", self.budget(resource).get("caps", [])), ("own_cap", own))
            for (per, by), cap in caps_for(caps, labels).items()
        ]

    def applying(self, resource, labels, now=None):
        return self.payers(resource, now or self.now) + self.caps(resource, labels, now or self.now)

    def funds(self, resource):
        return sum(payer.unspent for payer in self.payers(resource, self.now) if payer.kind != "overage")

    def notice_funds(self):
        """Before the account is changed, a balance that is above `low` allows another event."""
        low = {name: self.policy["resources"][name]["low"] for name in self.said_low}
        self.said_low = {name for name in self.said_low if self.funds(name) <= low[name]}

    def announce_low(self, resource, funds_before):
        low, remaining = self.policy["resources"][resource].get("low"), self.funds(resource)
        if low is not None and remaining <= low and (resource not in self.said_low or funds_before > low):
            self.said_low.add(resource)
            self.emit("balance.low", resource=resource, remaining=remaining, low=low)

    def announce_thresholds(self, allowance):
        """They start afresh under a limit other than the last that was announced."""
        resource, used, limit = allowance.name.resource, allowance.used, allowance.size
        for percent in self.policy["resources"][resource].get("alerts", []):
            is_news = limit != allowance.announced_limit or percent > allowance.announced_percent
            if is_news and 0 < limit < inf and used * 100 >= percent * limit:
                allowance.announced_limit, allowance.announced_percent = limit, percent
                self.emit("budget.threshold", resource=resource, threshold=percent, used=used, limit=limit)

    def emit(self, type, **data):
        self.events.append({"at": self.now, "type": type, **data})

    def is_repeat(self, key, request):
        if key in self.keys and self.keys[key]["request"] != request:
            raise Refused("idempotency_conflict")
        return key in self.keys

    def remember(self, key, request):
        self.keys[key] = {"request": request, "at": self.now}

    def give(self, grant):
        self.grants.append(grant)
        self.said_low.discard(grant.name.resource)

    def find_grant(self, id):
        for grant in self.grants:
            if grant.id == id:
                return grant
        raise Refused("unknown_grant")

    def grant(self, resource, amount, key, expires_at, priority=None):
        request = (resource, amount, expires_at, priority)
        if not (replayed := self.is_repeat(("grant", key), request)):
            if self.is_stock(resource):
                raise Refused("invalid_request")
            self.remember(("grant", key), request)
            end = expires_at or NEVER
            self.give(Counter(Name(resource, "grant"), end=end, size=amount, id=key, priority=priority))
        grant = self.find_grant(key)
        remaining = grant.room if grant.end > self.now else 0
        return grant.figures() | {"remaining": remaining, "replayed": replayed}

    def revoke(self, id):
        self.notice_funds()
        grant = self.find_grant(id)
        grant.size = 0
        return grant.figures()

    def adjust(self, resource, used, key, reason):
        self.notice_funds()
        counters = self.applying(resource, {})
        if not (replayed := self.is_repeat(("adjust", key), (resource, used))):
            if not self.budget(resource):
                raise Refused("not_in_plan")
            self.remember(("adjust", key), (resource, used))
            allowance = next(counter for counter in counters if counter.kind == "allowance")
            added = min(used, allowance.room)
            for _ in range(added):
                allowance.add("used", self.now)
            for _ in range(min(-used, allowance.used)):
                allowance.used -= 1
            self.open(counters)
            if added > 0:
                self.announce_thresholds(allowance)
        return {"available": finite(available(counters)), "replayed": replayed}
