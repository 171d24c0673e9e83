"""One worker's counts, kept as plain numbers because they change on every request.

The workers of one `serve` share a folder. Each publishes its counts there, and whichever is scraped adds
them up. A worker that has died leaves its last file behind, so no counter ever goes down.

prometheus-client's multiprocess mode does the same job, but takes a lock and writes a file at each change.
A debit's three changes were measured at 7 to 11 µs there, and 0.5 µs here, of 160 µs for the request.
"""

import json
import os
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import psutil

from quota_ledger import Decision
from quota_ledger_api.service import Service

PUBLISH_SECONDS = 0.25
DEBITS = ("reserve", "charge")  # the commands whose outcomes are `ledger_decisions`
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0)
_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Sample(NamedTuple):
    name: str
    value: float
    labels: Mapping[str, str] = {}


class Histogram:
    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self._sum = 0.0

    def observe(self, value: float) -> None:
        self._counts[bisect_left(self._bounds, value)] += 1
        self._sum += value

    def samples(self, name: str, **labels: str) -> Iterator[Sample]:
        bounds = [*(str(float(bound)) for bound in self._bounds), "+Inf"]
        for bound, count in zip(bounds, accumulate(self._counts), strict=True):
            yield Sample(f"{name}_bucket", count, {**labels, "le": bound})
        yield Sample(f"{name}_count", sum(self._counts), labels)
        yield Sample(f"{name}_sum", self._sum, labels)


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE  # it may take a minute to be collected
    except psutil.NoSuchProcess:
        return False


class WorkerMetrics:
    def __init__(self, shared_folder: Path | None) -> None:
        self.requests: dict[tuple[str, int], int] = defaultdict(int)
        self.seconds: dict[str, Histogram] = defaultdict(lambda: Histogram(_SECONDS))
        self.gate_decisions: dict[str, int] = defaultdict(int, allowed=0)
        self.ledger_decisions: dict[str, int] = defaultdict(int, allowed=0)
        self.batch_sizes = Histogram(_BATCH_SIZES)
        self.job_failures: Counter[str] = Counter()
        self._file = shared_folder and shared_folder / f"{uuid4().hex}.json"
        self._published = ""

    def count_gate_decision(self, decision: Decision) -> None:
        self.gate_decisions[decision.outcome] += 1

    async def publish(self, service: Service) -> None:
        if self._file is None:
            return
        text = json.dumps([os.getpid(), list(self._counters(service)), list(self._gauges(service))])
        if text != self._published or not self._file.exists():
            self._file.parent.mkdir(mode=0o700, exist_ok=True)  # temporary folders get cleaned
            draft = self._file.with_suffix(".draft")
            draft.write_text(text)
            draft.replace(self._file)
            self._published = text

    async def of_all_workers(self, service: Service) -> list[Sample]:
        """Each worker's samples, not yet added up."""
        if self._file is None:
            return [*self._counters(service), *self._gauges(service)]
        await self.publish(service)
        samples = []
        for file in self._file.parent.glob("*.json"):
            pid, counters, gauges = json.loads(file.read_text())
            samples += [Sample(*each) for each in counters + (gauges if _is_alive(pid) else [])]
        return samples

    def _counters(self, service: Service) -> Iterator[Sample]:
        for source, decisions in (("gate", self.gate_decisions), ("ledger", self.ledger_decisions)):
            for outcome, count in decisions.items():
                yield Sample("decisions_total", count, {"source": source, "outcome": outcome})
        for (route, status), count in self.requests.items():
            yield Sample("requests_total", count, {"route": route, "status": str(status)})
        for route, histogram in self.seconds.items():
            yield from histogram.samples("request_duration_seconds", route=route)
        yield from self.batch_sizes.samples("batch_size")
        for job, count in self.job_failures.items():
            yield Sample("job_failures_total", count, {"name": job})
        yield Sample("redis_outages_total", service.gate.stats().redis_outages)
        for cause, count in service.identify_by_jwt.failed_tokens.items():
            yield Sample("failed_tokens_total", count, {"cause": cause})

    def _gauges(self, service: Service) -> Iterator[Sample]:
        gate = service.gate.stats()
        yield Sample("workers", 1)
        yield Sample("workers_without_redis", int(gate.redis_is_down))
        yield Sample("in_process_keys", gate.local_keys)
        yield Sample("requests_in_flight", service.in_flight)
