"""The calendar."""

from calendar import monthrange
from datetime import UTC, datetime, timedelta
from itertools import count
from zoneinfo import ZoneInfo

EVER, NEVER = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
BILLING_MONTHS = {"billing_month": 1, "billing_year": 12}
WINDOW_UNITS = {"m": "minutes", "h": "hours", "d": "days"}


def normal(per):
    """A window as its length, so that `24h` is `1d`. Any other period as its name."""
    return timedelta(**{WINDOW_UNITS[per[-1]]: int(per[:-1])}) if per[0].isdigit() else per


def is_window(per):
    return isinstance(per, timedelta)


def add_months(moment, months):
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    return moment.replace(year=year, month=month + 1, day=min(moment.day, monthrange(year, month + 1)[1]))


def period(per, zone, anchor, now):
    local = now.astimezone(ZoneInfo(zone))
    midnight = local.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    if per == "lifetime":
        return EVER, NEVER
    if per == "hour":
        start = local.replace(minute=0, second=0, microsecond=0).astimezone(UTC)
        return start, start + timedelta(hours=1)
    if step := BILLING_MONTHS.get(per):
        months = next(n for n in count(-12, step) if add_months(anchor, n) > now)
        return add_months(anchor, months - step), add_months(anchor, months)
    start = {
        "day": midnight,
        "week": midnight - timedelta(local.weekday()),
        "month": midnight.replace(day=1),
        "year": midnight.replace(month=1, day=1),
    }[per]
    end = {
        "day": start + timedelta(1),
        "week": start + timedelta(7),
        "month": add_months(start, 1),
        "year": add_months(start, 12),
    }[per]
    return start.astimezone(UTC), end.astimezone(UTC)
