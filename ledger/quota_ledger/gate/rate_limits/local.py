"""Rate limits in this process's memory. `lua/admit.lua` makes the same decisions in Redis."""

import heapq
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from quota_ledger import milliseconds
from quota_ledger.gate.rate_limits.counters import COUNTERS, Counter
from quota_ledger.gate.rate_limits.rules import NEVER, ActiveBan, Outcome, Rule, Verdict

MAX_KEYS_PER_RULE = 50_000
SWEEP_MILLISECONDS = 10_000
CLOCK_SLACK_MILLISECONDS = 1_000  # a clock that goes back further has been set, and the counters are void

_PASSED, _LIMITED, _LIMITED_AND_BANNED, _BANNED = Outcome


class LocalLimiter:
    """Thread-safe. Idle keys are dropped, and a full rule forgets those that are nearest to idle."""

    def __init__(self, max_keys_per_rule: int = MAX_KEYS_PER_RULE) -> None:
        self._max_keys = max_keys_per_rule
        self._stores: defaultdict[str, dict[str, Counter]] = defaultdict(dict)
        self._lock = threading.Lock()
        self._sweep_at = 0

    @property
    def keys(self) -> int:
        with self._lock:
            return sum(map(len, self._stores.values()))

    def check(self, rules: Sequence[Rule], values: Mapping[str, str], cost: int, now: int) -> list[Verdict]:
        """Check every rule, then spend on all or none. `values` has the caller's key for each `by`."""
        # Threads that queue on a lock form a convoy, which costs a context switch for every call.
        while not self._lock.acquire(False):
            time.sleep(0.001)
        try:
            if now >= self._sweep_at:
                self._sweep(now)
            refused = False
            checked = []
            for rule in rules:
                counter = self._stores[rule.store].get(values[rule.by])
                is_new = counter is None
                if counter is None or now < counter.written_at - CLOCK_SLACK_MILLISECONDS:
                    counter, is_new = COUNTERS[rule.algorithm](), True
                elif now >= counter.ends:
                    counter.clear()
                weight = cost if rule.counts == "cost" else 1
                room = counter.room(rule, now)
                passes = now >= counter.banned_until and (
                    rule.ban_only or (weight <= room and now >= counter.locked_until)
                )
                if not (passes or rule.dry_run):
                    refused = True
                checked.append((rule, counter, is_new, weight, room, passes))

            verdicts = []
            for rule, counter, is_new, weight, room, passes in checked:
                outcome = _PASSED
                if not passes:
                    outcome = _refuse(rule, counter, now)
                    if counter.written_at == now:
                        room = counter.room(rule, now)
                elif weight and not rule.ban_only and (not refused or rule.counts == "attempts"):
                    counter.spend(rule, weight, now)
                    counter.written_at = now
                    room -= weight
                if is_new and counter.written_at:
                    self._keep(rule, values[rule.by], counter)
                if passes and (weight <= room or rule.ban_only):
                    verdicts.append(Verdict(rule, outcome, room if room > 0 else 0, counter.ends or now, 0))
                else:
                    verdicts.append(_waiting(rule, counter, outcome, weight, room, now))
            return verdicts
        finally:
            self._lock.release()

    def clear(self, rule: Rule, value: str) -> None:
        with self._lock:
            self._stores[rule.store].pop(value, None)

    def bans(self, rules: Iterable[Rule], now: int) -> list[ActiveBan]:
        with self._lock:
            return [
                ActiveBan(rule.name, value, milliseconds.as_time(counter.banned_until))
                for rule in rules
                for value, counter in self._stores[rule.store].items()
                if now < counter.banned_until
            ]

    def drop_idle(self, now: int) -> None:
        """For a limiter that gets no more calls, as after an outage."""
        if now >= self._sweep_at:
            with self._lock:
                self._sweep(now)

    def _keep(self, rule: Rule, value: str, counter: Counter) -> None:
        store = self._stores[rule.store]
        if len(store) >= self._max_keys:
            # A tenth at once pays for the search. Bans end last, so a flood of new keys lifts none.
            for key in heapq.nsmallest(self._max_keys // 10 + 1, store, key=lambda key: store[key].idle_at()):
                del store[key]
        store[value] = counter

    def _sweep(self, now: int) -> None:
        self._sweep_at = now + SWEEP_MILLISECONDS
        for store in self._stores.values():
            for key in [key for key, each in store.items() if now >= each.ends and now >= each.idle_at()]:
                del store[key]


def _refuse(rule: Rule, counter: Counter, now: int) -> Outcome:
    if now < counter.banned_until:
        return _BANNED
    if now >= counter.locked_until:
        if rule.cooldown:
            counter.clear()
            counter.locked_until, counter.written_at = now + rule.cooldown, now
        elif rule.counts == "attempts":
            counter.spend(rule, 1, now)
            counter.written_at = now
    if rule.ban_after:
        if now >= counter.strikes_end:
            counter.strikes, counter.strikes_end = 0, now + rule.ban_within
        counter.strikes += 1
        counter.written_at = now
        if counter.strikes >= rule.ban_after:
            counter.strikes_end, counter.banned_until = 0, now + rule.ban_lasts
            return _LIMITED_AND_BANNED
    return _LIMITED


def _waiting(rule: Rule, counter: Counter, outcome: Outcome, weight: int, room: int, now: int) -> Verdict:
    free_at = counter.banned_until
    if counter.locked_until > free_at and not rule.ban_only:
        free_at = counter.locked_until
    wait = 0
    if weight > room and not rule.ban_only:
        wait = NEVER if weight > rule.capacity else counter.wait(rule, weight, now)
    if now >= free_at:
        return Verdict(rule, outcome, room if room > 0 else 0, counter.ends or now, wait)
    return Verdict(rule, outcome, 0, max(counter.ends, free_at), max(wait, free_at - now))
