"""The four algorithms, in process. `lua/algorithms.lua` does the same arithmetic, step for step.

Products are floats because Lua has nothing else; they are exact below 2^53.
"""

from collections import deque
from math import ceil, floor

from quota_ledger.gate.rate_limits.rules import Rule
from quota_ledger.policy.rules import MAX_LOGGED_HITS

LONGEST_REFILL = 10**13  # keeps the end of an absurd bucket within what Redis takes as a TTL


class Counter:
    """What one rule knows about one caller."""

    __slots__ = ("banned_until", "ends", "locked_until", "strikes", "strikes_end", "used", "written_at")

    def __init__(self) -> None:
        self.written_at = self.locked_until = self.banned_until = self.strikes = self.strikes_end = 0
        self.clear()

    def clear(self) -> None:
        self.ends = 0
        """When nothing that was counted matters any more."""
        self.used = 0

    def idle_at(self) -> int:
        return max(self.ends, self.locked_until, self.banned_until, self.strikes_end)

    def room(self, rule: Rule, now: int) -> int:
        """How much would pass now; negative after refused attempts. Always called before the others."""
        raise NotImplementedError

    def spend(self, rule: Rule, weight: int, now: int) -> None:
        raise NotImplementedError

    def wait(self, rule: Rule, weight: int, now: int) -> int:
        """How long until there is room, given that there is none now and `weight` is within capacity."""
        raise NotImplementedError


def _window_end(rule: Rule, now: int) -> int:
    return rule.calendar.around(now)[1] if rule.calendar else now + rule.window


class FixedWindow(Counter):
    __slots__ = ()

    def room(self, rule: Rule, now: int) -> int:
        return rule.limit - self.used

    def spend(self, rule: Rule, weight: int, now: int) -> None:
        self.ends = self.ends or _window_end(rule, now)
        self.used += weight

    def wait(self, rule: Rule, weight: int, now: int) -> int:
        return self.ends - now


class SlidingLog(Counter):
    __slots__ = ("_log",)

    def clear(self) -> None:
        super().clear()
        self._log: deque[tuple[int, int]] = deque()
        """When each hit leaves the window, and its weight."""

    def room(self, rule: Rule, now: int) -> int:
        log = self._log
        while log and log[0][0] <= now:
            self.used -= log.popleft()[1]
        return rule.limit - self.used

    def spend(self, rule: Rule, weight: int, now: int) -> None:
        log, leaves = self._log, now + rule.window
        self.used += weight
        # Refused attempts would grow the log without end, and only the newest can decide anything.
        if self.used > rule.limit and log and self.used - log[0][1] >= rule.limit:
            self.used -= log.popleft()[1]
        if leaves <= self.ends or len(log) >= MAX_LOGGED_HITS:
            weight += log.pop()[1] if log else 0
        if leaves > self.ends:
            self.ends = leaves
        log.append((self.ends, weight))

    def wait(self, rule: Rule, weight: int, now: int) -> int:
        excess = self.used + weight - rule.limit
        for leaves, logged in self._log:
            if (excess := excess - logged) <= 0:
                return leaves - now
        return self.ends - now


class SlidingCounter(Counter):
    """Counts this window, plus the part of the last one that still overlaps, as if evenly spread."""

    __slots__ = ("_previous", "_turns_at")

    def clear(self) -> None:
        super().clear()
        self._previous = self._turns_at = 0

    def room(self, rule: Rule, now: int) -> int:
        if now >= self._turns_at > 0:
            self._previous, self.used = self.used, 0
            self._turns_at = _window_end(rule, now if rule.calendar else self._turns_at)
        if not self._previous:
            return rule.limit - self.used
        overlap = min(self._turns_at - now, rule.window)
        return rule.limit - self.used - ceil(float(self._previous) * overlap / rule.window)

    def spend(self, rule: Rule, weight: int, now: int) -> None:
        self._turns_at = self._turns_at or _window_end(rule, now)
        self.ends = self._turns_at + rule.window
        self.used += weight

    def wait(self, rule: Rule, weight: int, now: int) -> int:
        if (spare := rule.limit - self.used - weight) >= 0:
            return self._turns_at - now - floor(float(spare) * rule.window / self._previous)
        return self.ends - now - floor(float(rule.limit - weight) * rule.window / self.used)


class TokenBucket(Counter):
    """Keeps the missing tokens times the window, so that a refill of `limit` a millisecond is whole."""

    __slots__ = ("_debt", "_debt_at", "_owed")

    def clear(self) -> None:
        super().clear()
        self._debt, self._debt_at = 0.0, 0

    def room(self, rule: Rule, now: int) -> int:
        refilled = float(max(0, now - self._debt_at)) * rule.limit
        self._owed = max(0.0, self._debt - refilled)
        return rule.capacity - ceil(self._owed / rule.window)

    def spend(self, rule: Rule, weight: int, now: int) -> None:
        empty = float(rule.capacity) * rule.window
        self._debt = self._owed = min(self._owed + float(weight) * rule.window, empty)
        self._debt_at = max(now, self._debt_at)
        self.ends = self._debt_at + min(ceil(self._debt / rule.limit), LONGEST_REFILL)

    def wait(self, rule: Rule, weight: int, now: int) -> int:
        refill = ceil((self._owed - float(rule.capacity - weight) * rule.window) / rule.limit)
        return min(max(0, self._debt_at - now) + refill, self.ends - now)


COUNTERS: dict[str, type[Counter]] = {
    "fixed_window": FixedWindow,
    "sliding_log": SlidingLog,
    "sliding_counter": SlidingCounter,
    "token_bucket": TokenBucket,
}
