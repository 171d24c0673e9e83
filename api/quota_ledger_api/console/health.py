"""Billing and health, and the policy's versions."""

from datetime import timedelta
from functools import partial
from typing import Any

from pydantic import Field

from quota_ledger.billing.lists import OpenEvent, open_events
from quota_ledger.errors import NotFound
from quota_ledger.ledger.outbox import unsent
from quota_ledger.policy import policy_changes
from quota_ledger.values import Input
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.console.ranked import ranked
from quota_ledger_api.reports import holds, search
from quota_ledger_api.reports.health import health as read_health

ROWS = 15
TROUBLE_DAYS = 7
VERSIONS = 30


class _Version(Input):
    version: int | None = Field(None, ge=1, lt=2**31)


@page("/health", "health.html", section="Health")
async def health(visit: Visit) -> dict[str, Any]:
    since = visit.now - timedelta(days=TROUBLE_DAYS)
    sends_events = visit.service.payments.events is not None
    events = await ranked(visit, "events", ROWS, open_events)
    return {
        "health": await read_health(
            visit.service.database, visit.now, trouble_since=since, sends_events=sends_events
        ),
        "days": TROUBLE_DAYS,
        "events": events,
        "accounts": {event: await _accounts_of(visit, event) for event in events.items},
        "unsent": await ranked(visit, "unsent", ROWS, partial(unsent, sends_events=sends_events)),
        "sends_events": sends_events,
        "trouble": await ranked(visit, "trouble", ROWS, partial(holds.worst_trouble, since)),
        "redis_is_down": visit.service.gate.stats().redis_is_down,
    }


async def _accounts_of(visit: Visit, event: OpenEvent) -> list[str]:
    """The one that it names, or else those that its customer pays for."""
    if event.account or not event.customer:
        return [event.account] if event.account else []
    linked = await visit.run(search.billed(event.customer))
    return [each.account for each in linked if each.provider == event.provider]


@page("/policy", "policy.html", section="Policy")
async def policy(visit: Visit) -> dict[str, Any]:
    ledger = visit.service.ledger
    in_force = await ledger.get_policy()
    version = visit.read(_Version).version or in_force.version
    if version > in_force.version:
        raise NotFound(f"The policy has no version {version}.")
    shown = in_force if version == in_force.version else await ledger.get_policy(version)
    return {
        "version": version,
        "shown": shown,
        "source": shown.source if version else None,
        "changes": policy_changes(await ledger.get_policy(version - 1), shown) if version > 1 else [],
        "versions": await visit.service.database.rows(
            "SELECT version, applied_at FROM quota.policies WHERE version <= :newest"
            " ORDER BY version DESC LIMIT :top",
            newest=min(version + VERSIONS // 2, 2**31 - 1),
            top=VERSIONS,
        ),
    }
