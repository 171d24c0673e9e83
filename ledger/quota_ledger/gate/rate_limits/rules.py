"""The policy's rate limits in the form that both limiters run. Times are Unix milliseconds."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from quota_ledger.milliseconds import MILLISECOND
from quota_ledger.policy import RateLimit
from quota_ledger.policy.rules import CLOCK_WINDOW_SECONDS

NEVER = 2**52
"""The wait for something that is larger than the limit itself."""


class Calendar:
    """The minutes, hours or days of one time zone."""

    def __init__(self, unit: str, zone: str) -> None:
        self._unit, self._zone = unit, ZoneInfo(zone)
        self._latest = (0, 0)

    def around(self, now: int) -> tuple[int, int]:
        """The start and end of the one that `now` is in."""
        start, end = self._latest
        if start <= now < end:
            return start, end
        local = datetime.fromtimestamp(now // 1000, self._zone)
        if self._unit == "day":
            midnight = datetime.combine(local.date(), time(), self._zone)
            start, end = (int(day.timestamp()) * 1000 for day in (midnight, midnight + timedelta(days=1)))
        else:
            length = CLOCK_WINDOW_SECONDS[self._unit] * 1000
            start = now - (now + (local.utcoffset() or timedelta()) // MILLISECOND) % length
            end = start + length
        self._latest = (start, end)
        return start, end


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    name: str
    terms: RateLimit
    store: str
    """Names its counters. Changing the limit keeps them; changing what they mean starts afresh."""
    by: str
    algorithm: str
    counts: str
    limit: int
    capacity: int
    """The most that can pass at once: a token bucket's `burst`, otherwise `limit`."""
    window: int
    calendar: Calendar | None
    cooldown: int
    ban_after: int
    ban_within: int
    ban_lasts: int
    dry_run: bool
    ban_only: bool = False
    """The request is outside the rule's operations or plans, so only a ban can refuse it."""
    listing: str = field(init=False)
    """Its item in the `RateLimit-Policy` header."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "listing", f'"{self.name}";q={self.limit};w={self.window // 1000}')

    @classmethod
    def of(cls, name: str, terms: RateLimit, timezone: str = "UTC") -> Self:
        window, ban = terms.window, terms.ban
        follows_clock = isinstance(window, str) and terms.algorithm in ("fixed_window", "sliding_counter")
        length = CLOCK_WINDOW_SECONDS[window] * 1000 if isinstance(window, str) else window // MILLISECOND
        meaning = [terms.by, terms.algorithm, str(window if follows_clock else length)]
        meaning += ["cost"] * (terms.counts == "cost") + ["dry"] * terms.dry_run
        return cls(
            name=name,
            terms=terms,
            store=f"{name}:{'.'.join(meaning)}",
            by=terms.by,
            algorithm=terms.algorithm,
            counts=terms.counts,
            limit=terms.limit,
            capacity=terms.burst or terms.limit,
            window=length,
            calendar=Calendar(str(window), timezone) if follows_clock else None,
            cooldown=terms.cooldown // MILLISECOND if terms.cooldown else 0,
            ban_after=ban.after if ban else 0,
            ban_within=ban.within // MILLISECOND if ban else 0,
            ban_lasts=ban.lasts // MILLISECOND if ban else 0,
            dry_run=terms.dry_run,
        )

    def share(self, instances: int) -> Self:
        """One process's part of the rule."""
        return replace(
            self, limit=max(1, self.limit // instances), capacity=max(1, self.capacity // instances)
        )


class RuleSet:
    """The rules that one kind of request meets, with whatever can be worked out once for all of them."""

    def __init__(self, rules: Iterable[Rule], instances: int = 1) -> None:
        self.rules = tuple(rules)
        self.instances = instances

    @cached_property
    def as_json(self) -> bytes:
        """For `admit.lua`."""
        fields = ("algorithm", "counts", "limit", "capacity", "window", "cooldown")
        flags = ("ban_after", "ban_within", "ban_lasts", "dry_run", "ban_only")
        tables = [
            {name: value for name in fields + flags if (value := getattr(rule, name))}
            | ({"calendar": True} if rule.calendar else {})
            for rule in self.rules
        ]
        return json.dumps(tables, separators=(",", ":")).encode()

    @cached_property
    def calendars(self) -> list[Calendar]:
        return [rule.calendar for rule in self.rules if rule.calendar]

    @cached_property
    def by_slot(self) -> list["RuleSet"]:
        """Grouped as Redis Cluster needs: the account's rules (perhaps none) first, and global ones last."""
        groups = (("account", "member"), ("subject",), ("ip",), ("global",))
        first, *rest = (
            RuleSet([rule for rule in self.rules if rule.by in group], self.instances) for group in groups
        )
        return [first, *(group for group in rest if group.rules)]

    @cached_property
    def in_process(self) -> tuple[Rule, ...]:
        return tuple(rule.share(self.instances) for rule in self.rules)

    @cached_property
    def in_outage(self) -> tuple[Rule, ...]:
        return tuple(rule for rule in self.in_process if rule.terms.on_outage == "local")


class Outcome(IntEnum):
    """Shared with `admit.lua`."""

    PASSED = 0
    LIMITED = 1
    LIMITED_AND_BANNED = 2
    """This refusal began a ban."""
    BANNED = 3


@dataclass(slots=True)
class Verdict:
    """One rule's answer to one request."""

    rule: Rule
    outcome: Outcome
    remaining: int
    resets_at: int
    """When the whole limit is there again."""
    wait: int
    """Milliseconds until this rule would pass the same request again, or `NEVER`."""


class ActiveBan(NamedTuple):
    rule: str
    value: str
    """The address, account, `account/member` or subject that is banned."""
    until: datetime
