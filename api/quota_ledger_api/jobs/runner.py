"""Repeats each job for as long as the worker lives."""

import asyncio
import logging
import multiprocessing
import random
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from quota_ledger.errors import Unavailable
from quota_ledger_api.jobs import month_end, payments
from quota_ledger_api.jobs.job import Job
from quota_ledger_api.metrics.worker import PUBLISH_SECONDS, WorkerMetrics
from quota_ledger_api.reports.charges import sum_settled_charges
from quota_ledger_api.service import Service

log = logging.getLogger("quota_ledger.jobs")


@asynccontextmanager
async def running_jobs(service: Service, metrics: WorkerMetrics, *, enabled: bool) -> AsyncIterator[None]:
    jobs = [
        Job("sweep", 1, service.ledger.sweep),
        Job("follow the supervisor", 0.5, _stop_if_orphaned),
        Job("publish metrics", PUBLISH_SECONDS, partial(metrics.publish, service)),
        Job("sum charges", 60, partial(sum_settled_charges, service.database)),
        *payments.jobs(service),
        *month_end.jobs(service),
    ]
    tasks = [asyncio.create_task(_repeat(job, metrics), name=job.name) for job in jobs if enabled]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _repeat(job: Job, metrics: WorkerMetrics) -> None:
    was_available = True
    while True:
        await asyncio.sleep(job.pause_seconds * random.uniform(0.75, 1.25))  # keeps workers out of step
        try:
            await job.run()
        except Unavailable as error:
            if was_available:
                log.warning("job %r is paused: %s", job.name, error.detail)
            was_available = False
        except Exception:
            metrics.job_failures[job.name] += 1
            log.exception("job %r failed, and will run again", job.name)
        else:
            was_available = True


async def _stop_if_orphaned() -> None:
    """After `kill -9` of `serve --workers N`, the workers would keep its port from the next start."""
    supervisor = multiprocessing.parent_process()
    if supervisor is not None and not supervisor.is_alive():
        signal.raise_signal(signal.SIGTERM)
