"""Retention."""

from functools import partial

from quota_ledger.reconciliation.retention import prune
from quota_ledger_api.jobs.job import Job
from quota_ledger_api.service import Service


def jobs(service: Service) -> list[Job]:
    return [Job("prune", 600, partial(prune, service.database))]
