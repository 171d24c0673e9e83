"""Unix time in milliseconds, which is how rate limits and their records count."""

import time
from datetime import UTC, datetime, timedelta

MILLISECOND = timedelta(milliseconds=1)
_EPOCH = datetime.fromtimestamp(0, UTC)


def of(moment: datetime) -> int:
    return (moment - _EPOCH) // MILLISECOND


def as_time(count: int) -> datetime:
    return _EPOCH + count * MILLISECOND


def now_unless(test_time: int | None) -> int:
    return time.time_ns() // 1_000_000 if test_time is None else test_time
