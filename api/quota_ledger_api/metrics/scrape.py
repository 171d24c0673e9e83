"""`GET /metrics`. No label holds an account, an address or anything else that a caller chooses."""

from collections.abc import Iterable
from datetime import timedelta

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from quota_ledger.errors import Unavailable
from quota_ledger_api.api_keys import Scope
from quota_ledger_api.http.reading import bearer_key
from quota_ledger_api.http.routing import TheService, authorize
from quota_ledger_api.metrics.worker import Sample
from quota_ledger_api.reports.health import health
from quota_ledger_api.service import Service

PREFIX = "quota_ledger_"
FAMILIES = {
    # Of this instance, over its workers.
    "decisions": ("counter", "Decisions of the gate, and of reserves and charges, by outcome."),
    "requests": ("counter", "HTTP requests answered."),
    "request_duration_seconds": ("histogram", "Time taken to answer an HTTP request."),
    "batch_size": ("histogram", "Ledger calls that shared one round trip to PostgreSQL."),
    "job_failures": ("counter", "Runs of a background job that ended in a fault."),
    "redis_outages": ("counter", "Times that a worker lost Redis."),
    "failed_tokens": ("counter", "End users' JWTs that failed, and so identified nobody."),
    "workers": ("gauge", "Live worker processes."),
    "workers_without_redis": ("gauge", "Workers that are deciding by on_outage."),
    "in_process_keys": ("gauge", "Rate-limit counters kept in the workers' memory."),
    "requests_in_flight": ("gauge", "API requests under way."),
    "postgres_up": ("gauge", "Whether PostgreSQL answered this scrape."),
    # Of the whole ledger, and so the same on every instance.
    "reservations_held": ("gauge", "Reservations that are held."),
    "reservations_overdue": ("gauge", "Held reservations that are past their expiry."),
    "reservations_expired_last_hour": ("gauge", "Holds that expired in the last hour."),
    "uncovered_last_hour": ("gauge", "Units of work in the last hour that no budget had room for."),
    "outbox_messages": ("gauge", "Messages that have not been delivered."),
    "outbox_age_seconds": ("gauge", "Age of the oldest waiting message."),
    "webhook_events": ("gauge", "Webhook events that have not been applied."),
    "check_findings": ("gauge", "Findings of the last audit or reconciliation."),
    "check_age_seconds": ("gauge", "Time since the last audit or reconciliation."),
}

router = APIRouter(include_in_schema=False)


class _Sums(Collector):
    def __init__(self, samples: Iterable[Sample]) -> None:
        self._sums: dict[tuple[str, tuple[tuple[str, str], ...]], float] = {}
        for name, value, labels in samples:
            key = name, tuple(labels.items())
            self._sums[key] = self._sums.get(key, 0) + value

    def collect(self) -> Iterable[Metric]:
        families = {name: Metric(PREFIX + name, text, kind) for name, (kind, text) in FAMILIES.items()}
        for (name, labels), value in self._sums.items():
            family = families[name if name in families else name.rpartition("_")[0]]
            family.add_sample(PREFIX + name, dict(labels), value)
        return families.values()


# Not `Reading`: it must answer while the service is shedding load.
@router.get("/metrics")
async def metrics(service: TheService, request: Request) -> Response:
    await authorize(service, bearer_key(request), Scope.READ)
    try:
        samples = [Sample("postgres_up", 1), *await _of_the_ledger(service)]
    except Unavailable:
        samples = [Sample("postgres_up", 0)]
    registry = CollectorRegistry()
    registry.register(_Sums(samples + await request.app.state.metrics.of_all_workers(service)))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _of_the_ledger(service: Service) -> list[Sample]:
    now, policy = await service.now(), await service.policy()
    found = await health(
        service.database,
        now,
        trouble_since=now - timedelta(hours=1),
        sends_events=service.payments.events is not None,
    )
    samples = [
        Sample("reservations_held", found.held.reservations),
        Sample("reservations_overdue", found.held.overdue),
        Sample("outbox_age_seconds", (now - (found.outbox.oldest_at or now)).total_seconds()),
    ]
    for resource, expired, uncovered in [*((name, 0, 0) for name in policy.resources), *found.trouble]:
        samples.append(Sample("reservations_expired_last_hour", expired, {"resource": resource}))
        samples.append(Sample("uncovered_last_hour", uncovered, {"resource": resource}))
    for name, box in (("outbox_messages", found.outbox), ("webhook_events", found.inbox)):
        samples.append(Sample(name, box.waiting, {"state": "waiting"}))
        samples.append(Sample(name, box.failed, {"state": "failed"}))
    for run in found.runs:
        samples.append(Sample("check_findings", run.findings, {"check": run.name}))
        samples.append(
            Sample("check_age_seconds", (now - run.finished_at).total_seconds(), {"check": run.name})
        )
    return samples
