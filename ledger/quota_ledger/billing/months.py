"""Whole months, counted as the ledger counts billing months."""

from calendar import monthrange
from datetime import datetime, timedelta


def months_later(moment: datetime, months: int) -> datetime:
    """From the 31st, a short month ends on its last day."""
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    return moment.replace(year=year, month=month + 1, day=min(moment.day, monthrange(year, month + 1)[1]))


def is_a_renewal(moment: datetime, anchor: datetime, cycle_months: int, *, within: timedelta) -> bool:
    """Whether `moment` is a whole number of cycles from `anchor`."""
    cycles = round((moment - anchor) / timedelta(days=365.25 / 12 * cycle_months))
    return abs(months_later(anchor, cycles * cycle_months) - moment) < within
