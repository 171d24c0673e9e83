"""What the gate enforces: operations, rate limits, and whom it trusts."""

from collections.abc import Mapping
from datetime import timedelta
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, model_validator

from quota_ledger.policy.fields import (
    SECOND,
    Duration,
    Name,
    ResourceName,
    between,
    defined_in,
    format_duration,
    parse_duration,
)
from quota_ledger.policy.routes import Pattern
from quota_ledger.values import Amount, Flag, Input, did_you_mean

ANONYMOUS = "anonymous"
"""Stands for the plan of a caller with no account."""

MAX_LIMIT = 10**12
MAX_LOGGED_HITS = 10_000  # a sliding log stores every hit
MAX_TIMER = timedelta(days=366)

Algorithm = Literal["fixed_window", "sliding_log", "sliding_counter", "token_bucket"]
ClockWindow = Literal["minute", "hour", "day"]
CLOCK_WINDOW_SECONDS: dict[str, int] = {"minute": 60, "hour": 3_600, "day": 86_400}


def _parse_window(value: object) -> object:
    if value in get_args(ClockWindow):
        return value
    try:
        if SECOND <= (window := parse_duration(value)) <= MAX_TIMER:
            return window
    except ValueError:
        pass
    hint = did_you_mean(str(value), CLOCK_WINDOW_SECONDS)
    raise ValueError(
        f'must be a duration from "1s" to "{format_duration(MAX_TIMER)}", or "minute", "hour" or "day"{hint}'
    )


def format_window(window: timedelta | str) -> str:
    return window if isinstance(window, str) else format_duration(window)


def _parse_network(value: object) -> IPv4Network | IPv6Network:
    if not isinstance(value, str):
        raise ValueError('must be an address or a network, such as "10.0.0.0/8"')
    return ip_network(value)


def _refuse(faults: Mapping[str, object]) -> None:
    if found := [fault for fault, present in faults.items() if present]:
        raise ValueError("; ".join(found))


def _check_route(route: str) -> str:
    Pattern.parse(route)
    return route


def _parse_statuses(value: object) -> object:
    if value in ("2xx", "3xx", "4xx", "5xx") or (type(value) is int and 200 <= value <= 599):
        return value
    raise ValueError('must be a status from 200 to 599, or a class of them such as "4xx"')


Statuses = Annotated[int | str, PlainValidator(_parse_statuses)]
Route = Annotated[str, Field(strict=True), AfterValidator(_check_route)]
Network = Annotated[
    IPv4Network | IPv6Network, PlainValidator(_parse_network), PlainSerializer(str, when_used="json")
]
Count = Annotated[int, Field(strict=True, ge=1, le=MAX_LIMIT)]
Timer = Annotated[Duration, between(SECOND, MAX_TIMER)]
Window = Annotated[
    timedelta | ClockWindow, PlainValidator(_parse_window), PlainSerializer(format_window, when_used="json")
]


class GateSettings(Input):
    trusted_proxies: list[Network] = Field(default=[])
    exempt: list[Route] = Field(default=[])
    free_statuses: list[Statuses] | None = None
    """Answers that cost nothing, unless the handler reported usage."""


class Operation(Input):
    """A named class of routes, with what one request costs."""

    routes: list[Route] = Field(default=[])
    resource: ResourceName | None = None
    cost: Amount = 1
    hold: Flag = False
    rate: Annotated[str, Field(strict=True, min_length=1)] | None = None
    """Labels the debit, and prices the usage that is reported for it."""
    also: dict[ResourceName, Amount] = Field(default={})
    requires: Name | None = None
    """A feature that the caller's plan or add-ons must have."""
    free_statuses: list[Statuses] | None = None
    """Takes the place of `gate.free_statuses`."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        needing = {"hold": self.hold, "rate": self.rate, "also": self.also}
        faults = {
            f"`{key}` needs a `resource`": given and self.resource is None for key, given in needing.items()
        }
        faults["`also` cannot name the operation's own `resource`"] = self.resource in self.also
        _refuse(faults)
        return self


class Ban(Input):
    after: Count
    within: Timer
    lasts: Timer


class RateLimit(Input):
    """One rule. `operations` and `plans` narrow it; left out, it applies to all."""

    operations: Annotated[list[Annotated[str, defined_in("operations")]], Field(min_length=1)] | None = None
    plans: Annotated[list[Annotated[str, defined_in("plans", ANONYMOUS)]], Field(min_length=1)] | None = None
    by: Literal["ip", "account", "member", "subject", "global"] = "ip"
    algorithm: Algorithm = "fixed_window"
    limit: Count
    window: Window
    burst: Count | None = None
    counts: Literal["requests", "cost", "attempts"] = "requests"
    before_identity: Flag = False
    cooldown: Timer | None = None
    ban: Ban | None = None
    on_outage: Literal["local", "allow", "deny"] = "local"
    dry_run: Flag = False

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        faults = {
            '`burst` needs algorithm = "token_bucket"': self.burst and self.algorithm != "token_bucket",
            '`before_identity` needs by = "ip" or "global"': (
                self.before_identity and self.by not in ("ip", "global")
            ),
            "`before_identity` cannot go with `plans`: the plan is not known yet": (
                self.before_identity and self.plans
            ),
            'a `ban` with by = "global" would lock everyone out': self.ban and self.by == "global",
            f'an anonymous caller has no {self.by}; use by = "ip"': (
                self.plans == [ANONYMOUS] and self.by in ("account", "member")
            ),
            f"a sliding log stores every hit, so its `limit` is at most {MAX_LOGGED_HITS} requests": (
                self.algorithm == "sliding_log" and self.counts != "cost" and self.limit > MAX_LOGGED_HITS
            ),
        }
        _refuse(faults)
        return self
