"""A range of time, cut into the steps of a chart."""

from datetime import UTC, date, datetime, time, timedelta
from math import ceil
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from quota_ledger.errors import InvalidRequest

GRAIN = timedelta(minutes=5)  # of the stored totals
LONGEST = timedelta(days=400)
MOST_STEPS = 62

_STEPS = [timedelta(minutes=minutes) for minutes in (5, 15, 30, 60, 180, 360, 720, 1440, 7 * 1440)]
_HOUR = timedelta(hours=1)
_EPOCH = datetime.fromtimestamp(0, UTC)


def midnight(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def start_of(moment: datetime, step: timedelta = GRAIN) -> datetime:
    return moment - (moment - _EPOCH) % step


def _end_of(moment: datetime, step: timedelta = GRAIN) -> datetime:
    return moment + (_EPOCH - moment) % step


def _step_for(length: timedelta) -> timedelta:
    return next(step for step in _STEPS if length / step <= MOST_STEPS or step == _STEPS[-1])


class Span(NamedTuple):
    """Includes `start` and excludes `end`."""

    start: datetime
    end: datetime

    @classmethod
    def between(cls, start: datetime, end: datetime) -> Self:
        """Widened to whole five minutes."""
        if end <= start:
            raise InvalidRequest("to: must be later than `from`")
        if end - start > LONGEST:
            raise InvalidRequest(f"from: a range may be at most {LONGEST.days} days long")
        return cls(start_of(start), _end_of(end))

    @classmethod
    def latest(cls, length: timedelta, now: datetime, zone: ZoneInfo) -> Self:
        """Ends with the step that is running, and has steps that begin at round local times."""
        step = _step_for(length)
        end = now + step - (now - cls.day_of(now, zone).start) % step
        return cls.between(end - length, end)

    @classmethod
    def of_days(cls, first: date, last: date, zone: ZoneInfo) -> Self:
        return cls.between(midnight(first, zone), midnight(last + timedelta(days=1), zone))

    @classmethod
    def day_of(cls, moment: datetime, zone: ZoneInfo) -> Self:
        day = moment.astimezone(zone).date()
        return cls.of_days(day, day, zone)

    @property
    def step(self) -> timedelta:
        return _step_for(self.end - self.start)

    @property
    def steps(self) -> int:
        return ceil((self.end - self.start) / self.step)

    def last_moment(self, now: datetime) -> datetime:
        return min(now, self.end - timedelta(microseconds=1))

    def whole_hours(self, now: datetime) -> "Span":
        """Those of which no past moment is outside the span. It is empty if there are none."""
        start = _end_of(self.start, _HOUR)
        end = _end_of(self.end, _HOUR) if self.end > now else start_of(self.end, _HOUR)
        return Span(start, max(start, end))

    def step_of(self, moment: datetime) -> int:
        return (moment - self.start) // self.step
