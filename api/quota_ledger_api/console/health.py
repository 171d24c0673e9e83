"""Billing and health, and the policy's versions."""

from datetime import timedelta
from typing import Any

from pydantic import Field

from quota_ledger.billing.lists import list_events
from quota_ledger.errors import NotFound
from quota_ledger.ledger.outbox import unsent
from quota_ledger.policy import policy_changes
from quota_ledger.values import Input
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.reports import holds
from quota_ledger_api.reports.health import health as read_health

ROWS = 15
TROUBLE_DAYS = 7
VERSIONS = 30


class _Version(Input):
    version: int | None = Field(None, ge=1, lt=2**31)


@page("/health", "health.html", section="Health")
async def health(visit: Visit) -> dict[str, Any]:
    since = visit.now - timedelta(days=TROUBLE_DAYS)
    sends_events = visit.service.settings.events_url is not None
    return {
        "health": await read_health(
            visit.service.database, visit.now, trouble_since=since, sends_events=sends_events
        ),
        "days": TROUBLE_DAYS,
        "events": await visit.run(list_events(limit=ROWS)),
        "unsent": await visit.run(unsent(sends_events=sends_events, limit=ROWS)),
        "sends_events": sends_events,
        "trouble": await visit.run(holds.latest_trouble(since, ROWS)),
        "redis_is_down": visit.service.gate.stats().redis_is_down,
    }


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
