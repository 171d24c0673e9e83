"""Which subscription an account's billing months follow, whichever biller it is from, and when that changes.

The aim is one allowance for each month that was paid for: none early, and none missing.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from quota_ledger.billing.months import months_later
from quota_ledger.billing.subscriptions.history import rank
from quota_ledger.billing.subscriptions.known import Known

LONGEST_FIRST_MONTH = timedelta(days=45)
_SHORTEST_FIRST_MONTH = timedelta(days=15)
_A_DOUBLE_WITHIN = timedelta(days=1)  # as when a checkout is sent twice

Running = Literal["restart", "finish", "stretch"]
"""What becomes of the billing month that is under way: see `set_billing_calendar`."""


class Calendar(NamedTuple):
    anchor: datetime
    first_month_from: datetime | None = None


class Change(NamedTuple):
    calendar: Calendar
    running: Running


def change_between(before: Sequence[Known], after: Sequence[Known]) -> Change | None:
    """Only what has changed at a biller is written, so an anchor that was set by hand stays until then."""
    old, new = _leader(before), _leader(after)
    if new is None or (calendar := _calendar(new)) is None:
        return None
    if old is None:
        return Change(calendar, "restart")
    if not new.subscription.is_live or (old.subscription.is_live and _goes_on(_calendar(old), calendar)):
        return None
    if old.key == new.key:
        return Change(calendar, "stretch" if calendar.first_month_from and _overlap(old, new) else "restart")

    old_now = next((each for each in after if each.key == old.key), old)
    if _is_over_before(old_now, new):
        return Change(calendar, "restart")
    return Change(calendar, "stretch" if _has_had_its_month(new, old) else "finish")


def _has_had_its_month(new: Known, old: Known) -> bool:
    """The two ran side by side. Whether the running month's allowance was in truth the new leader's."""
    is_dearer = rank(new.subscription.plan, new.policy) > rank(old.subscription.plan, old.policy)
    is_a_double = abs(_started_at(new) - _started_at(old)) < _A_DOUBLE_WITHIN
    return is_dearer or is_a_double or old.entitlement.is_unpaid


def _leader(subscriptions: Sequence[Known]) -> Known | None:
    """The oldest that still gives a plan, so that a second one moves nothing. With none, the last to end."""
    dated = [each for each in subscriptions if each.subscription.is_in_policy and _calendar(each)]
    live = [each for each in dated if each.subscription.is_live]
    if not live:
        return max(dated, key=lambda each: (each.ends_at, each.key), default=None)

    def precedence(each: Known) -> tuple[object, ...]:
        was_replaced = any(_is_over_before(each, other) for other in live if other is not each)
        return was_replaced, each.subscription.plan is None, _started_at(each), each.key

    return min(live, key=precedence)


def _started_at(known: Known) -> datetime:
    subscription = known.subscription
    return subscription.started_at or min(filter(None, (subscription.anchor, subscription.period_start)))


def _is_over_before(one: Known, other: Known) -> bool:
    starts_at = other.entitlement.period.period_start
    return bool(one.ends_at and starts_at and one.ends_at <= starts_at)


def _overlap(old: Known, new: Known) -> bool:
    """Whether the period was changed in its course, as when a trial or a billing day is moved."""
    ends_at, starts_at = old.entitlement.period.period_end, new.entitlement.period.period_start
    return old.subscription.is_live and not (ends_at and starts_at and ends_at <= starts_at)


def _calendar(known: Known) -> Calendar | None:
    anchor, starts_at = known.entitlement.period.anchor, known.entitlement.period.period_start
    if anchor is None:
        return None
    if starts_at is None or anchor <= starts_at:
        return Calendar(anchor)
    first_renewal, months = anchor, 0
    if anchor - starts_at > LONGEST_FIRST_MONTH:
        # Months are counted back from the anchor, and a few odd days join the first of them.
        while (earlier := months_later(anchor, months := months - 1)) - starts_at >= _SHORTEST_FIRST_MONTH:
            first_renewal = earlier if earlier.day == anchor.day else first_renewal
    return Calendar(first_renewal, starts_at)


def _goes_on(old: Calendar | None, new: Calendar) -> bool:
    """The end of the first month is no change."""
    return old is not None and new in (old, Calendar(old.anchor))
