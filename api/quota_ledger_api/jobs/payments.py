from quota_ledger_api.jobs.job import Job
from quota_ledger_api.service import Service


def jobs(service: Service) -> list[Job]:
    return []
