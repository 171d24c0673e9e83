"""The answers that callers are waiting for. They share one timer, which costs far less than one each."""

import asyncio
from math import inf
from typing import Any

from quota_ledger.db.failures import no_answer

_LEAST_PAUSE_SECONDS = 0.025  # between two looks at them all


class Unanswered:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._deadlines: dict[asyncio.Future[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._next_look = inf

    def __len__(self) -> int:
        return len(self._deadlines)

    def add(self, deadline: float) -> asyncio.Future[Any]:
        """An answer that becomes `Unavailable` unless it is given by then."""
        answer = self._loop.create_future()
        self._deadlines[answer] = deadline
        if deadline < self._next_look:
            self._look_at(deadline)
        return answer

    def remove(self, answer: asyncio.Future[Any]) -> None:
        del self._deadlines[answer]

    def _look_at(self, moment: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._next_look, self._timer = moment, self._loop.call_at(moment, self._time_out)

    def _time_out(self) -> None:
        now, earliest = self._loop.time(), inf
        for answer, deadline in self._deadlines.items():
            if deadline > now:
                earliest = min(earliest, deadline)
            elif not answer.done():
                answer.set_exception(no_answer())
        self._next_look = inf
        if earliest < inf:
            self._look_at(max(earliest, now + _LEAST_PAUSE_SECONDS))
