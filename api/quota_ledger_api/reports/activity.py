"""One account lately: its usage by day, member, rate and tag."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from quota_ledger_api.database import Query, Row
from quota_ledger_api.reports.spans import midnight

DAYS = 30
MOST_ENTRIES = 100_000  # a statement is the way to add up more


@dataclass
class ResourceActivity:
    """Net of refunds."""

    by_day: list[int] = field(default_factory=lambda: [0] * DAYS)
    by_tag: dict[str, Counter[str | None]] = field(default_factory=lambda: defaultdict(Counter))
    """With `member` and `rate` among the tags."""


class Activity(NamedTuple):
    days: list[date]
    resources: dict[str, ResourceActivity]
    complete_from: datetime | None
    """Set if the account has more than `MOST_ENTRIES` in these days: earlier ones were not read."""


def recent_activity(
    account: str, now: datetime, zone: ZoneInfo, *, by: str | None = None, value: str | None = None
) -> Query[Activity]:
    """Of the whole account, or of the calls whose member, rate or tag `by` had this `value`."""
    today = now.astimezone(zone).date()
    days = [today - timedelta(days=back) for back in reversed(range(DAYS))]

    def parse(rows: Sequence[Row]) -> Activity:
        resources: dict[str, ResourceActivity] = {}
        for row in rows:
            if row["net"]:
                activity = resources.setdefault(row["resource"], ResourceActivity())
                if row["split"] == "day":
                    activity.by_day[int(row["value"]) - 1] = int(row["net"])
                else:
                    activity.by_tag[row["split"]][row["value"]] = int(row["net"])
        by_day = [row for row in rows if row["split"] == "day"]
        was_cut = sum(row["entries"] for row in by_day) == MOST_ENTRIES
        earliest = min(row["earliest"] for row in by_day) if was_cut else None
        return Activity(days, dict(sorted(resources.items())), earliest)

    return Query(
        """
        WITH newest AS MATERIALIZED (
            SELECT at, resource, member, rate, tags,
                   CASE WHEN CAST(:value AS text) IS NULL OR :value = CASE CAST(:by AS text)
                       WHEN 'member' THEN member WHEN 'rate' THEN rate ELSE tags ->> CAST(:by AS text) END
                       THEN net ELSE 0 END AS net,
                   width_bucket(at, CAST(:midnights AS timestamptz[])) AS day
              FROM quota.entry
             WHERE account = :account AND at >= :start AND at <= :now ORDER BY at DESC LIMIT :most
        )
        SELECT resource, 'day' AS split, CAST(day AS text) AS value, sum(net) AS net,
               count(*) AS entries, min(at) AS earliest
          FROM newest GROUP BY resource, day
         UNION ALL
        SELECT resource, 'member', member, sum(net), NULL, NULL FROM newest GROUP BY resource, member
         UNION ALL
        SELECT resource, 'rate', rate, sum(net), NULL, NULL FROM newest WHERE rate IS NOT NULL GROUP BY 1, 3
         UNION ALL
        SELECT resource, key, value, sum(net), NULL, NULL
          FROM newest, jsonb_each_text(tags) WHERE tags IS NOT NULL GROUP BY 1, 2, 3
        """,
        {
            "account": account,
            "midnights": [midnight(day, zone) for day in days],
            "start": midnight(days[0], zone),
            "now": now,
            "by": by,
            "value": value,
            "most": MOST_ENTRIES,
        },
        parse,
    )
