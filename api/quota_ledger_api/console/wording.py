"""How the templates write numbers, times, rules, terms and addresses of pages."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from jinja2 import pass_context
from jinja2.runtime import Context

from quota_ledger import AccountCap, GrantUsage, Policy
from quota_ledger.gate.records.refusals import Refusal
from quota_ledger.policy import Bonus, Budget, Cap, Rollover, format_duration
from quota_ledger.policy.rules import format_window
from quota_ledger_api.reports.usage import Cause

_ALLOWANCE_PRIORITY = 50
_WITH_NO_LIMIT = {
    "not_in_plan": "Its plan does not include this",
    "account_suspended": "The account was suspended",
    "unknown_account": "There was no such account, and no default plan",
    "amount_too_large": "More than one call may ask for",
    "unavailable": "Redis or PostgreSQL was unavailable",
}
_LIFTED_BY = {
    "concurrency_exceeded": "when a hold ends",
    "account_suspended": "when it is resumed",
    "not_in_plan": "with another plan",
    "amount_too_large": "not by waiting",
}


def link(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"/console{path}?{urlencode(given)}" if given else f"/console{path}"


def number(value: int | None) -> str:
    return "unlimited" if value is None else f"{value:,}"


def compact(value: float) -> str:
    for size, letter in ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"


def percent(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    if not part or not whole:
        return "0%"
    tenths = part * 1000 // whole
    return "<0.1%" if tenths == 0 else f"{tenths / 10:g}%" if tenths < 100 else f"{tenths // 10}%"


def length_of_time(span: timedelta) -> str:
    seconds = int(abs(span.total_seconds()))
    for size, unit in ((86_400, "days"), (3_600, "hours"), (60, "min")):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{seconds} s"


@pass_context
def local(context: Context, moment: datetime, seconds: bool = False, timezone: str | None = None) -> str:
    """In the policy's time zone, or in another, which is then named."""
    zone = ZoneInfo(timezone) if timezone else context["zone"]
    at = moment.astimezone(zone)
    year = "" if at.year == context["now"].astimezone(zone).year else f" {at.year}"
    shown = f"{at.day} {at:%b}{year}, {at:%H:%M}" + (f":{at:%S}" if seconds else "")
    return shown if zone.key == context["zone"].key else f"{shown} in {zone.key}"


@pass_context
def relative(context: Context, moment: datetime) -> str:
    span = length_of_time(moment - context["now"])
    return f"in {span}" if moment > context["now"] else f"{span} ago"


def cause_name(cause: Cause | Refusal) -> str:
    if cause.code == "banned":
        return f"{cause.rule} (ban)"
    return cause.rule or cause.code.replace("_", " ")


def cause_terms(cause: Cause, policy: Policy) -> str:
    """What the rule says in today's policy."""
    if (rule := policy.rate_limits.get(cause.rule or "")) is None:
        return "No longer in the policy"
    if cause.code == "banned" and rule.ban:
        return f"Banned for {format_duration(rule.ban.lasts)} after {rule.ban.after:,} refusals"
    scope = {"ip": "by address", "global": "in all"}.get(rule.by, f"by {rule.by}")
    return f"{rule.limit:,} per {format_window(rule.window)}, {scope}"


def terms_then(refusal: Refusal) -> str:
    """What refused it, as it stood at the time."""
    terms = refusal.terms or (refusal.limit is not None and f"A limit of {refusal.limit:,}")
    if not terms:
        return _WITH_NO_LIMIT.get(refusal.code, "")
    return terms if refusal.available is None else f"{terms}; {refusal.available:,} left"


def lifts_when(refusal: Refusal) -> str:
    """For one that has no `lifts_at`."""
    return _LIFTED_BY.get(refusal.code, "" if refusal.limit is None else "not by waiting")


def every(per: str) -> str:
    return "for life" if per == "lifetime" else f"per {per.replace('_', ' ')}"


def quantities(by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{quantity:,} {name}" for name, quantity in by_name.items())


def priority(grant: GrantUsage) -> int:
    return _ALLOWANCE_PRIORITY if grant.priority is None else grant.priority


def pays_early(grant: GrantUsage) -> bool:
    """Before the allowance."""
    return priority(grant) < _ALLOWANCE_PRIORITY


def whom(cap: Cap | AccountCap) -> str:
    """Whose usage a cap counts."""
    if cap.by == "account":
        return "in all"
    return f"for {cap.by} {cap.value}" if cap.value else f"for each {cap.by}"


def budget_terms(budget: Budget, is_stock: bool) -> list[str]:
    """A phrase for each thing that a plan says of a resource, the allowance first."""
    if budget.allowance == "unlimited":
        terms = ["unlimited"]
    else:
        terms = [f"{budget.allowance:,} {'at a time' if is_stock else every(budget.per)}"]
    if budget.bonus:
        terms.append(_bonus_terms(budget.bonus))
    if budget.rollover:
        terms.append(_rollover_terms(budget.rollover))
    if budget.overage:
        terms.append(f"overage of up to {budget.overage:,}")
    terms += map(_cap_terms, budget.caps)
    if budget.concurrency is not None:
        terms.append(f"{budget.concurrency:,} holds at once")
    return terms


def override_terms(override: Mapping[str, Any]) -> list[str]:
    """A phrase for each thing that an account's override changes in its plan's budget."""
    return [phrase for key, value in override.items() for phrase in _overridden(key, value)]


def _overridden(key: str, value: Any) -> list[str]:
    match key, value:
        case "allowance" | "concurrency", None | "unlimited":
            return [f"unlimited {key}"]
        case _, None | []:
            return [f"no {key}"]
        case "per", _:
            return [f"counted {every(value)}"]
        case "caps", _:
            return [_cap_terms(Cap(**cap)) for cap in value]
        case "bonus", _:
            return [_bonus_terms(Bonus(**value))]
        case "rollover", _:
            return [_rollover_terms(Rollover(**value))]
    return [f"{key} of {value:,}"]


def _bonus_terms(bonus: Bonus) -> str:
    return f"a bonus of {bonus.amount:,} {every(bonus.per)}"


def _rollover_terms(rollover: Rollover) -> str:
    periods = "one period" if rollover.periods == 1 else f"{rollover.periods:,} periods"
    return f"rolls over for {periods}" + (f", up to {rollover.max:,}" if rollover.max else "")


def _cap_terms(cap: Cap) -> str:
    return f"at most {cap.limit:,} {every(cap.per)} {whom(cap)}"


FILTERS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (number, compact, percent, length_of_time, local, relative)},
    **{each.__name__: each for each in (cause_name, cause_terms, every, quantities, whom, budget_terms)},
    **{each.__name__: each for each in (override_terms, priority, pays_early)},
    **{each.__name__: each for each in (terms_then, lifts_when)},
    "format_duration": format_duration,
    "as_json": lambda value: json.dumps(value, ensure_ascii=False),
    "spaced": lambda name: name.replace("_", " "),
}
