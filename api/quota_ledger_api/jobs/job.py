"""One piece of background work."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple


class Job(NamedTuple):
    name: str
    pause_seconds: float
    """Before the first run, and between runs."""
    run: Callable[[], Awaitable[object]]
