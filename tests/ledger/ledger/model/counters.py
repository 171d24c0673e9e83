"""The one kind of counter: an allowance's period, a grant, a cap."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from math import inf
from typing import NamedTuple

from tests.ledger.ledger.model.periods import EVER, NEVER, is_window


class Name(NamedTuple):
    resource: str
    kind: str  # bonus, allowance, grant, overage, cap or own_cap
    per: str | timedelta | None = None
    by: str | None = None
    value: str | None = None


@dataclass(eq=False)
class Counter:
    name: Name
    start: datetime = EVER
    end: datetime = NEVER
    size: float = 0
    used: int = 0
    held: int = 0
    id: str | None = None  # of a grant, or of the account's own cap that sets its size
    priority: int | None = None
    source: str | None = None
    cut_short: bool = False
    announced_limit: int | None = None
    announced_percent: int = 0

    @property
    def kind(self):
        return self.name.kind

    @property
    def pays(self):
        return self.kind not in ("cap", "own_cap")

    @property
    def room(self):
        return max(self.size - self.used - self.held, 0)

    @property
    def unspent(self):
        return max(self.size - self.used, 0)

    @property
    def place_in_line(self):
        priority = 50 if self.priority is None else self.priority
        return self.kind != "bonus", self.kind == "overage", priority, self.kind == "grant", self.end

    def add(self, column, now):
        if is_window(self.name.per) and self.end == NEVER:
            self.start, self.end = now, now + self.name.per
        setattr(self, column, getattr(self, column) + 1)

    def figures(self):
        shown = {"used": self.used, "held": self.held, "remaining": finite(self.room)}
        end = None if self.end == NEVER else self.end
        if self.kind == "grant":
            return shown | {"expires_at": end, "priority": self.priority, "source": self.source}
        shown |= {"limit": finite(self.size), "resets_at": end}
        return shown if self.pays else shown | {"by": self.name.by, "id": self.id}


def finite(figure):
    return None if figure == inf else figure


def payable(counters):
    return sum(counter.room for counter in counters if counter.pays)


def available(counters):
    return min([payable(counters), *(counter.room for counter in counters if not counter.pays)])
