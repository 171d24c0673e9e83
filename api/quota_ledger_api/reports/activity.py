"""One account lately: its usage by day and by member, and its changes of plan."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from quota_ledger import PlanChange
from quota_ledger_api.database import Query, Row
from quota_ledger_api.reports.spans import midnight

DAYS = 30
MOST_ENTRIES = 100_000  # a statement is the way to add up more


@dataclass
class ResourceActivity:
    """Net of refunds."""

    by_day: list[int] = field(default_factory=lambda: [0] * DAYS)
    by_member: Counter[str | None] = field(default_factory=Counter)


class Activity(NamedTuple):
    days: list[date]
    resources: dict[str, ResourceActivity]
    complete_from: datetime | None
    """Set if the account has more than `MOST_ENTRIES` in these days: earlier ones were not read."""


class MemberCapUse(NamedTuple):
    resource: str
    per: str
    member: str
    used: int
    held: int
    resets_at: datetime | None


def recent_activity(account: str, now: datetime, zone: ZoneInfo) -> Query[Activity]:
    today = now.astimezone(zone).date()
    days = [today - timedelta(days=back) for back in reversed(range(DAYS))]

    def parse(rows: Sequence[Row]) -> Activity:
        resources: dict[str, ResourceActivity] = {}
        for row in rows:
            if row["net"]:
                activity = resources.setdefault(row["resource"], ResourceActivity())
                if row["day"] is None:
                    activity.by_member[row["member"]] = int(row["net"])
                else:
                    activity.by_day[row["day"] - 1] = int(row["net"])
        was_cut = sum(row["entries"] for row in rows if row["day"]) == MOST_ENTRIES
        earliest = min(row["earliest"] for row in rows) if was_cut else None
        return Activity(days, dict(sorted(resources.items())), earliest)

    return Query(
        """
        SELECT resource, day, member, sum(net) AS net, count(*) AS entries, min(at) AS earliest
          FROM (SELECT at, resource, member, net, width_bucket(at, CAST(:midnights AS timestamptz[])) AS day
                  FROM quota.journal WHERE account = :account AND at >= :start AND at <= :now
                 ORDER BY at DESC LIMIT :most) AS newest
         GROUP BY GROUPING SETS ((resource, day), (resource, member))
        """,
        {
            "account": account,
            "midnights": [midnight(day, zone) for day in days],
            "start": midnight(days[0], zone),
            "now": now,
            "most": MOST_ENTRIES,
        },
        parse,
    )


def fullest_member_caps(account: str, now: datetime, top: int) -> Query[list[MemberCapUse]]:
    """For each member cap, the `top` members who have used most of it."""
    return Query(
        """
        SELECT resource, per, member, used, held, nullif(ends_at, 'infinity') AS resets_at
          FROM (SELECT *, row_number() OVER (PARTITION BY resource, per ORDER BY used + held DESC) AS place
                  FROM quota.counters
                 WHERE account = :account AND kind = 'member_cap'
                   AND starts_at <= :now AND ends_at > :now) AS ranked
         WHERE place <= :top ORDER BY place
        """,
        {"account": account, "now": now, "top": top},
        lambda rows: [MemberCapUse(**row) for row in rows],
    )


def latest_plan_changes(account: str, top: int) -> Query[list[PlanChange]]:
    return Query(
        "SELECT * FROM quota.plan_changes WHERE account = :account ORDER BY id DESC LIMIT :top",
        {"account": account, "top": top},
        lambda rows: [PlanChange.model_validate(dict(row)) for row in rows],
    )
