"""The overview: charges, traffic, refusals and the use of allowances over a range of time."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from pydantic import Field

from quota_ledger.errors import BY_CODE
from quota_ledger.gate.records import refusals, traffic
from quota_ledger.policy import ANONYMOUS, Policy
from quota_ledger.values import Output, UtcTime
from quota_ledger_api.database import Database, Query, only_value
from quota_ledger_api.reports.allowances import AllowanceBands, bands
from quota_ledger_api.reports.charges import Charge, charges
from quota_ledger_api.reports.spans import Span

ROWS_READ_FOR_DAILY_LIMITS = 100_000

_DAY = timedelta(days=1)
_SERIES = Field(description="One count for each step of the range.", examples=[[310, 475, 415]])


class PlanTraffic(Output):
    plan: str | None = Field(
        description='"anonymous" with no account; null if no plan was known yet.', examples=["free"]
    )
    requests: int = Field(description="Allowed or refused.", examples=[1200])
    refused: int = Field(description="How many of them were refused.", examples=[40])
    series: list[int] = _SERIES


class Cause(Output):
    code: str = Field(description="The error's `code`.", examples=["rate_limited"])
    rule: str | None = Field(description="The refusal's `blocked_by`.", examples=["burst-free"])
    refusals: int = Field(description="How many in the range.", examples=[1200])
    series: list[int] = _SERIES


class Usage(Output):
    from_: UtcTime = Field(description="The start of the range, included.", serialization_alias="from")
    to: UtcTime = Field(description="The end of the range, excluded.")
    step_seconds: int = Field(description="How long each figure of a `series` covers.", examples=[1800])
    charges: list[Charge] = Field(description="What all accounts were charged, by resource, plan and rate.")
    charges_are_complete: bool = Field(
        description="False if the range has too many entries that have not been summed yet."
    )
    requests: list[PlanTraffic] = Field(description="What the gate decided, exempt routes aside.")
    refusals: list[Cause] = Field(description="Without those of dry runs.")
    todays_429s: int = Field(description="Since midnight in the policy's time zone, whatever the range.")
    busiest_addresses: list[traffic.AddressTraffic] = Field(
        description="Those with the most requests in the range's whole hours, busiest first."
    )
    allowances: list[AllowanceBands] = Field(description="In the periods that the range ends in.")
    anonymous_at_daily_limit: int = Field(description="Addresses, on the day that the range ends in.")


async def usage(database: Database, policy: Policy, span: Span, now: datetime) -> Usage:
    zone = ZoneInfo(policy.timezone)
    last_moment = span.last_moment(now)
    today, last_day = Span.day_of(now, zone), Span.day_of(last_moment, zone)

    async def in_turn() -> dict[str, object]:
        todays = await database.run(refusals.totals(*today, _DAY))
        return {
            "allowances": await database.run(bands(last_moment)),
            "requests": _by_plan(await database.run(traffic.totals(*span, span.step)), span),
            "refusals": by_cause(await database.run(refusals.totals(*span, span.step)), span),
            "todays_429s": sum(
                each.refusals for each in todays if not each.dry_run and BY_CODE[each.code].status == 429
            ),
            "busiest_addresses": await database.run(traffic.busiest_addresses(*span.whole_hours(now))),
            "anonymous_at_daily_limit": await database.run(_at_daily_limit(policy, last_day)),
        }

    # Two connections at most: the pool is the ledger's.
    charged, figures = await asyncio.gather(charges(database, span), in_turn())
    times = {"from_": span.start, "to": span.end, "step_seconds": span.step.total_seconds()}
    figures |= {"charges": charged.lines, "charges_are_complete": charged.are_complete}
    return Usage.model_validate(times | figures)


def by_cause(totals: Sequence[refusals.Total], span: Span, *, dry_run: bool = False) -> list[Cause]:
    """The most frequent first."""
    series: dict[tuple[str, str | None], list[int]] = defaultdict(lambda: [0] * span.steps)
    for total in totals:
        if total.dry_run == dry_run:
            series[total.code, total.rule][span.step_of(total.at)] += total.refusals
    causes = [
        Cause(code=code, rule=rule, refusals=sum(counts), series=counts)
        for (code, rule), counts in series.items()
    ]
    return sorted(causes, key=lambda cause: (-cause.refusals, cause.code, cause.rule or ""))


def _by_plan(totals: Sequence[traffic.Total], span: Span) -> list[PlanTraffic]:
    series: dict[str | None, list[int]] = defaultdict(lambda: [0] * span.steps)
    refused: Counter[str | None] = Counter()
    for total in totals:
        series[total.plan][span.step_of(total.at)] += total.requests
        refused[total.plan] += total.refused
    plans = [
        PlanTraffic(plan=plan, requests=sum(counts), refused=refused[plan], series=counts)
        for plan, counts in series.items()
    ]
    return sorted(plans, key=lambda each: (-each.requests, each.plan or ""))


def daily_rules(policy: Policy) -> list[str]:
    """Those that give an anonymous address so much a day."""
    return [
        name
        for name, rule in policy.rate_limits.items()
        if rule.by == "ip" and rule.window in ("day", _DAY) and ANONYMOUS in (rule.plans or [ANONYMOUS])
    ]


def _at_daily_limit(policy: Policy, day: Span) -> Query[int]:
    return Query(
        """
        SELECT count(*) FROM (
            SELECT DISTINCT address
              FROM unnest(CAST(:rules AS text[])) AS daily (name),
                   LATERAL (SELECT address, account, dry_run FROM quota.refusals
                             WHERE rule = daily.name AND at >= :start AND at < :end
                             ORDER BY at DESC LIMIT :rows) AS newest
             WHERE account IS NULL AND address IS NOT NULL AND NOT dry_run) AS addresses
        """,
        {"rules": daily_rules(policy), **day._asdict(), "rows": ROWS_READ_FOR_DAILY_LIMITS},
        only_value,
    )
