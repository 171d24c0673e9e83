"""How the CPU time of a call divides between the processes that take part in it."""

import os
from contextlib import suppress
from statistics import median

import psutil

PARTS = ("Worker", "PostgreSQL", "Redis", "Proxy", "Load generator")


def servers_in(folder):
    """The process ids of a data folder's private servers, by part."""
    files = {"PostgreSQL": "postgres/data/postmaster.pid", "Redis": "redis/data/redis.pid"}
    return {
        part: int((folder / name).read_text().split()[0])
        for part, name in files.items()
        if (folder / name).exists()
    }


def _seconds_used(pid):
    """With its descendants, living or ended. Of this process, only with those that have ended, as wrk has."""
    root, total = psutil.Process(pid), 0
    for process in [root] if pid == os.getpid() else [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


class Metered:
    """One side of a contest, which also notes what each round costs the processes in `pids`."""

    def __init__(self, side, pids):
        self._side, self._pids, self._rounds = side, {"Load generator": os.getpid()} | pids, []

    def __call__(self, seconds):
        # This process is read last and then first, so that reading the others does not count as its work.
        before = {part: _seconds_used(pid) for part, pid in reversed(self._pids.items())}
        measure = self._side(seconds=seconds)
        calls = measure.per_second * seconds
        self._rounds.append(
            {part: (_seconds_used(pid) - before[part]) / calls for part, pid in self._pids.items()}
        )
        return measure

    def microseconds_a_call(self):
        """By part, as the median of the rounds after the one that warms up."""
        return {part: median(each[part] for each in self._rounds[1:]) * 1e6 for part in self._pids}
