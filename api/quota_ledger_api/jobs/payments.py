"""Retries the webhook events that are waiting, and sends the ledger's own."""

from functools import partial

from quota_ledger.ledger.outbox import discard_unwanted_events
from quota_ledger_api.jobs.job import Job
from quota_ledger_api.service import Service


def jobs(service: Service) -> list[Job]:
    inbox, events = service.payments.inbox, service.payments.events
    incoming = [Job("retry webhook events", 1, inbox.retry_due)] if inbox.providers else []
    if events is None:
        return [*incoming, Job("discard events", 60, partial(discard_unwanted_events, service.database))]
    return [*incoming, Job("send events", 0.5, events.send_due)]
