"""What the gate decided about one request, and the headers that tell the caller."""

from dataclasses import dataclass, field
from typing import NamedTuple

from quota_ledger.errors import QuotaError
from quota_ledger.gate.explain import whole_seconds
from quota_ledger.gate.identity import Identity
from quota_ledger.gate.rate_limits import NEVER, Verdict
from quota_ledger.ledger.answers import Debit
from quota_ledger.ledger.models import Reservation

LIMIT_HEADERS = (
    "RateLimit",
    "RateLimit-Policy",
    "Retry-After",
    "X-RateLimit-Blocked-By",
    "X-RateLimit-Limit",
    "X-RateLimit-Plan",
    "X-RateLimit-Remaining",
    "X-RateLimit-Reset",
)
"""For CORS's `expose_headers`, without which a page cannot read them."""


class Gauge(NamedTuple):
    """The figures of the `X-RateLimit-*` headers."""

    limit: int
    remaining: int
    resets_at: int | None
    """In Unix seconds; None if it never resets."""

    @classmethod
    def of(cls, verdict: Verdict, now: int) -> "Gauge":
        resets_at = now + verdict.wait if verdict.outcome and verdict.wait < NEVER else verdict.resets_at
        return cls(verdict.rule.capacity, verdict.remaining, whole_seconds(resets_at))

    @classmethod
    def of_debit(cls, debit: Debit) -> "Gauge | None":
        if debit.limit is None or debit.remaining is None:
            return None
        return cls(
            debit.limit, debit.remaining, int(debit.resets_at.timestamp()) if debit.resets_at else None
        )

    def with_more(self, units: int) -> "Gauge":
        remaining = self.remaining + units
        return Gauge(max(self.limit, remaining), remaining, self.resets_at)


class Shortfall(NamedTuple):
    """The part of a budget that has no room, for the `RateLimit` headers."""

    name: str
    limit: int
    remaining: int
    seconds_left: int | None

    @classmethod
    def of(cls, debit: Debit, now: int) -> "Shortfall | None":
        refusal, gauge = debit.outcome, Gauge.of_debit(debit)
        if not (isinstance(refusal, QuotaError) and refusal.blocked_by and gauge):
            return None
        until_reset = gauge.resets_at and max(0, gauge.resets_at - now // 1000)
        return cls(refusal.blocked_by, gauge.limit, gauge.remaining, refusal.retry_after or until_reset)


@dataclass(slots=True)
class Decision:
    operation: str | None = None
    """None if the request belongs to no operation."""
    address: str | None = None
    """The client's address, or its /64."""
    identity: Identity | None = None
    """None if the request was decided before anyone asked."""
    plan: str | None = None
    """The account's plan, or "anonymous"."""
    exempt: bool = False
    reservation: Reservation | None = None
    """The hold or charge, if the caller has an account and the operation a resource."""
    refusal: QuotaError | None = None
    seconds: float = 0.0
    """How long deciding took."""

    _verdicts: list[Verdict] = field(default_factory=list, repr=False)
    _gauge: Gauge | None = field(default=None, repr=False)
    _now: int = field(default=0, repr=False)
    _shortfall: Shortfall | None = field(default=None, repr=False)
    _free_statuses: frozenset[int] = field(default=frozenset(), repr=False)

    @property
    def allowed(self) -> bool:
        return self.refusal is None

    @property
    def outcome(self) -> str:
        """`allowed`, `exempt`, or the refusal's code."""
        return self.refusal.code if self.refusal else "exempt" if self.exempt else "allowed"

    @property
    def blocked_by(self) -> str | None:
        return self.refusal.blocked_by if self.refusal else None

    @property
    def headers(self) -> dict[str, str]:
        """To be sent with the answer, whether or not the request was allowed."""
        return self._headers(self._gauge)

    def _headers(self, gauge: Gauge | None) -> dict[str, str]:
        headers = {}
        longest = None
        policies, states = [], []
        for verdict in self._verdicts:
            rule = verdict.rule
            if rule.dry_run or rule.ban_only:
                continue
            if longest is None or rule.window > longest.rule.window:
                longest = verdict
            seconds = whole_seconds(
                verdict.wait if 0 < verdict.wait < NEVER else verdict.resets_at - self._now
            )
            policies.append(rule.listing)
            states.append(_state(rule.name, verdict.remaining, seconds))
        if budget := self._shortfall:
            policies.append(f'"{budget.name}";q={budget.limit}')
            states.append(_state(budget.name, budget.remaining, budget.seconds_left))

        gauge = gauge or (Gauge.of(longest, self._now) if longest else None)
        if gauge:
            headers["X-RateLimit-Limit"] = str(gauge.limit)
            headers["X-RateLimit-Remaining"] = str(gauge.remaining)
            if gauge.resets_at is not None:
                headers["X-RateLimit-Reset"] = str(gauge.resets_at)
        if self.plan:
            headers["X-RateLimit-Plan"] = self.plan
        if policies:
            headers["RateLimit-Policy"] = ", ".join(policies)
            headers["RateLimit"] = ", ".join(states)
        if self.refusal:
            headers |= self.refusal.headers
            if self.refusal.blocked_by:
                headers["X-RateLimit-Blocked-By"] = self.refusal.blocked_by
        return headers


def _state(name: str, left: int, seconds: int | None) -> str:
    # Drafts up to -11 call the two figures r and t, and -12 calls them a and w.
    if seconds is None:
        return f'"{name}";r={left};a={left}'
    return f'"{name}";r={left};t={seconds};a={left};w={seconds}'
