"""Prunes, erases closed accounts, and reports usage to Stripe's meters."""

from functools import partial

from quota_ledger.ledger.erasure.job import finish_erasures
from quota_ledger_api.database import internals
from quota_ledger_api.jobs.job import Job
from quota_ledger_api.service import Service


def jobs(service: Service) -> list[Job]:
    reports_usage = service.payments.stripe is not None
    erase = partial(finish_erasures, internals(service.ledger), reports_usage=reports_usage)
    removing = [Job("prune", 600, service.ledger.prune), Job("erase", 1, erase)]
    if service.payments.stripe is None:
        return removing
    from quota_ledger.billing.stripe.meters import MeterSender  # loads Stripe's library

    sender = MeterSender(service.ledger, service.payments.stripe)
    return [*removing, Job("collect usage", 5, sender.collect), Job("send usage", 1, sender.send_due)]
