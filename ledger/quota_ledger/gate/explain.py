"""From the rules' verdicts to the refusal that a caller reads."""

from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache

from quota_ledger.errors import Banned, CapacityExceeded, NotInPlan, QuotaError, RateLimited
from quota_ledger.gate.rate_limits import NEVER, Outcome, Rule, Verdict
from quota_ledger.grounds import Grounds
from quota_ledger.policy.fields import format_duration

_SCOPES = {
    "ip": "for each address",
    "account": "for each account",
    "member": "for each member",
    "subject": "for each subject",
    "global": "across all callers",
}


def whole_seconds(milliseconds: int) -> int:
    return -(-milliseconds // 1000)


def blocking(verdicts: Sequence[Verdict]) -> Verdict | None:
    """The refusal to report: a ban, else the caller's own limit that lasts longest, else a global one."""
    refusing = [verdict for verdict in verdicts if verdict.outcome and not verdict.rule.dry_run]
    if not refusing:
        return None
    return max(
        refusing, key=lambda each: (each.outcome is Outcome.BANNED, each.rule.by != "global", each.wait)
    )


def longest_wait(verdicts: Sequence[Verdict]) -> int:
    """In milliseconds, or `NEVER`."""
    return max((verdict.wait for verdict in verdicts if not verdict.rule.dry_run), default=0)


def sure_wait(verdicts: Sequence[Verdict], at_least: int = 1) -> int | None:
    """Seconds until every rule would pass the same request, including those that it has just filled."""
    wait = longest_wait(verdicts)
    return None if wait >= NEVER else max(at_least, whole_seconds(wait))


def _error_type(verdict: Verdict) -> type[QuotaError]:
    if verdict.outcome is Outcome.BANNED:
        return Banned
    return CapacityExceeded if verdict.rule.by == "global" else RateLimited


def refusal(verdict: Verdict, retry_after: int | None) -> QuotaError:
    remedy = (
        f"Retry in {retry_after} s." if retry_after else "This request costs more than that; ask for less."
    )
    return _refusal(verdict, remedy, retry_after)


def refusal_by_both(verdict: Verdict, shortfall: QuotaError) -> QuotaError:
    """A rule's refusal of a request that the budget has no room for either."""
    error = _refusal(verdict, f"The budget has no room either. {shortfall.detail}", shortfall.retry_after)
    error._grounds = error._grounds._replace(lifts_at=shortfall._grounds.lifts_at)
    return error


def with_the_rules_wait(shortfall: QuotaError, verdicts: Sequence[Verdict]) -> QuotaError:
    """The budget's refusal, with a wait that is also enough for the rules that the request has filled."""
    wait = shortfall.retry_after and sure_wait(verdicts, at_least=shortfall.retry_after)
    error = QuotaError.from_problem(shortfall.problem() | {"retry_after": wait})
    error._grounds = shortfall._grounds
    return error


def missing_feature(operation: str | None, feature: str, account: str | None) -> QuotaError:
    who = "an anonymous caller" if account is None else f"account {account!r}"
    return NotInPlan(f"The operation {operation!r} needs the feature {feature!r}, which {who} does not have.")


def _refusal(verdict: Verdict, remedy: str, retry_after: int | None) -> QuotaError:
    is_banned = verdict.outcome >= Outcome.LIMITED_AND_BANNED
    cause, grounds = _in_words(verdict.rule, is_banned, verdict.remaining)
    error = _error_type(verdict)(f"{cause}. {remedy}", blocked_by=verdict.rule.name, retry_after=retry_after)
    error._grounds = grounds
    return error


@lru_cache(maxsize=1024)  # refusals come in floods, all alike
def _in_words(rule: Rule, is_banned: bool, remaining: int) -> tuple[str, Grounds]:
    """For the caller, and for the log."""
    unit, window = "units" if rule.counts == "cost" else rule.counts, rule.terms.window
    per = f"per {format_duration(window) if isinstance(window, timedelta) else window} {_SCOPES[rule.by]}"
    cause = f"The rate limit {rule.name!r} allows {rule.limit} {unit} {per}"
    terms = f"{rule.limit:,} {unit.removesuffix('s') if rule.limit == 1 else unit} {per}"
    if is_banned and (ban := rule.terms.ban):
        cause += ", and too many refusals have led to a ban"
        terms += f", and a ban of {format_duration(ban.lasts)} after {ban.after:,} refusals"
    return cause, Grounds(limit=rule.limit, available=remaining, terms=terms)
