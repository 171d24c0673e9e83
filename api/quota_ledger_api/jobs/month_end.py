"""Prunes, and reports usage to Stripe's meters."""

from quota_ledger_api.jobs.job import Job
from quota_ledger_api.service import Service


def jobs(service: Service) -> list[Job]:
    pruning = Job("prune", 600, service.ledger.prune)
    if service.payments.stripe is None:
        return [pruning]
    from quota_ledger.billing.stripe.meters import MeterSender  # loads Stripe's library

    sender = MeterSender(service.ledger, service.payments.stripe)
    return [pruning, Job("collect usage", 5, sender.collect), Job("send usage", 1, sender.send_due)]
