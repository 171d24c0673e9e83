"""Compares the totals of Stripe's meters with what was sent, and with the journal."""

import math
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal

import stripe
from pydantic import Field

from quota_ledger.billing.stripe.api import Json, everything, failure
from quota_ledger.billing.stripe.meters import Meter
from quota_ledger.db.database import Database
from quota_ledger.ledger.outbox import METER_EVENT
from quota_ledger.ledger.ranges import Range, shown
from quota_ledger.ledger.walk import Progress
from quota_ledger.values import Output

STRIPE_CATCHES_UP_WITHIN = timedelta(minutes=10)
OVERDUE_AFTER = timedelta(hours=1)
OUTAGE_AFTER_FAILURES = 5  # in a row

_CUSTOMERS = """
SELECT stripe_customer, array_agg(account) AS accounts FROM quota.accounts
 WHERE stripe_customer > :after GROUP BY 1 ORDER BY 1 LIMIT 100
"""
_COUNT = "SELECT count(DISTINCT stripe_customer) FROM quota.accounts"
_EVENTS = f"""
SELECT occurred_at, state, finished_at, reason, (data ->> 'value')::numeric AS value,
       (data ->> 'customer', data ->> 'event_name') = (:customer, :event_name) AS is_to_this_meter
  FROM quota.outbox WHERE account = :account AND type = '{METER_EVENT}' AND data ->> 'resource' = :resource
"""
# One statement, so that usage which is being queued is counted once.
_STANDING = f"""
WITH bounds AS (
    SELECT greatest(:from_, CAST(:since AS timestamptz),
                    coalesce(m.starts_at, first_month_from, billing_anchor)) AS starts_at,
           greatest(m.ends_at, :overdue) AS ends_at
      FROM quota.account LEFT JOIN quota.metered m USING (account) WHERE account = :account
), events AS (
    SELECT *, (state = 'waiting' AND occurred_at >= :overdue
               OR state = 'done' AND finished_at > :lately) AS in_transit
      FROM ({_EVENTS} AND occurred_at >= :from_ AND occurred_at < :to) e
)
SELECT (SELECT sum(CASE :report WHEN 'usage' THEN net ELSE from_overage END) FROM quota.entry
         WHERE account = :account AND resource = :resource
           AND at >= (SELECT starts_at FROM bounds)
           AND at < (SELECT least(ends_at, :to) FROM bounds)) AS ledger,
       sum(value) FILTER (WHERE state = 'done' AND NOT is_to_this_meter) AS elsewhere,
       sum(value) FILTER (WHERE state = 'done' AND is_to_this_meter) AS sent,
       sum(value) FILTER (WHERE state = 'failed') AS withheld,
       sum(value) FILTER (WHERE in_transit AND is_to_this_meter AND state = 'waiting') AS queued,
       sum(greatest(value, 0)) FILTER (WHERE in_transit AND is_to_this_meter) AS charges_in_transit,
       sum(least(value, 0)) FILTER (WHERE in_transit AND is_to_this_meter) AS credits_in_transit,
       max(reason) AS reason
  FROM events
"""
_PERIODS = f"""
SELECT p.ends_at, sum(value) AS total
  FROM ({_EVENTS} AND occurred_at >= :from_ - interval '31 days' AND occurred_at < :to) e,
       (SELECT billing_anchor FROM quota.accounts WHERE account = :account) a,
       quota.period('billing_month', 'UTC', billing_anchor, occurred_at) p
 WHERE state = 'done' AND is_to_this_meter AND p.ends_at > :from_ AND p.ends_at <= least(:to, :now)
   AND EXISTS ({_EVENTS} AND occurred_at >= :from_ - interval '31 days' AND (data ->> 'value')::numeric < 0)
 GROUP BY 1
"""
_FIGURES = ("ledger", "elsewhere", "sent", "withheld", "queued", "charges_in_transit", "credits_in_transit")


class MeterDifference(Output):
    kind: Literal["charge due", "credit due", "unsent", "unusable meter", "not compared"]
    event_name: str
    customer: str | None = None
    accounts: list[str] = Field(default=[])
    ledger: int | None = None
    sent: int | None = None
    stripe: int | None = None
    due: int | None = None
    """Units to charge or, if negative, to credit."""
    cause: str


async def compare_meters(
    database: Database,
    api: stripe.StripeClient,
    meters: list[Meter],
    period: Range,
    now: datetime,
    on_progress: Progress | None = None,
) -> tuple[int, list[MeterDifference]]:
    """How many customers were compared, and where they differ."""
    if not meters:
        return 0, []
    listed = await everything(api.v1.billing.meters.list_async, status="active")
    at_stripe = {each["event_name"]: each for each in listed}
    differences: list[MeterDifference] = []
    feeding: dict[str, list[Meter]] = {}
    for name in sorted({meter.event_name for meter in meters}):
        if cause := _why_unusable(at_stripe.get(name)):
            differences.append(MeterDifference(kind="unusable meter", event_name=name, cause=cause))
        else:
            feeding[name] = [meter for meter in meters if meter.event_name == name]

    total = (await database.rows(_COUNT))[0]["count"]
    done, after, failures = 0, "", 0
    while rows := await database.rows(_CUSTOMERS, after=after):
        for row in rows:
            after, accounts = row["stripe_customer"], sorted(row["accounts"])
            for name, its_meters in feeding.items():
                try:  # Stripe is asked first, so that all it has counted is among what we then read.
                    theirs = await _stripes_total(api, at_stripe[name]["id"], after, its_meters, period)
                except stripe.StripeError as error:
                    failures += error.http_status not in (400, 404)  # those are the customer's own
                    if failures == OUTAGE_AFTER_FAILURES:
                        raise
                    line = {"event_name": name, "customer": after, "accounts": accounts}
                    differences.append(MeterDifference(kind="not compared", cause=failure(error), **line))
                else:
                    failures = 0
                    differences += await _compare(database, after, accounts, its_meters, period, now, theirs)
            done += 1
            if on_progress:
                on_progress(done, max(done, total))
    return done, differences


def _why_unusable(meter: Json | None) -> str | None:
    if not meter or meter["default_aggregation"]["formula"] != "sum" or meter.get("event_time_window"):
        return "Stripe has no active meter with this event name, the formula `sum` and no time window."
    for setting, sent in (("customer_mapping", "stripe_customer_id"), ("value_settings", "value")):
        if (key := meter.get(setting, {}).get("event_payload_key", sent)) != sent:
            return f"Stripe's meter reads the payload key {key!r}, and the ledger sends {sent!r}."
    return None


async def _stripes_total(
    api: stripe.StripeClient, id: str, customer: str, meters: list[Meter], period: Range
) -> int:
    since = min(meter.since or period.from_ for meter in meters)
    start, end = (int(each.timestamp()) // 60 * 60 for each in (max(since, period.from_), period.to))
    if start >= end:
        return 0
    of_the_meter = partial(api.v1.billing.meters.event_summaries.list_async, id)
    summaries = await everything(of_the_meter, customer=customer, start_time=start, end_time=end)
    return round(math.fsum(each["aggregated_value"] for each in summaries))


async def _compare(
    database: Database,
    customer: str,
    accounts: list[str],
    meters: list[Meter],
    period: Range,
    now: datetime,
    at_stripe: int,
) -> list[MeterDifference]:
    """Several accounts may share a customer, and several resources a meter."""
    ours: Counter[str] = Counter()
    by_period: Counter[datetime] = Counter()
    reason = None
    times = {"now": now, "overdue": now - OVERDUE_AFTER, "lately": now - STRIPE_CATCHES_UP_WITHIN}
    for account in accounts:
        for meter in meters:
            values = {"account": account, "customer": customer, **dict(meter), **period.parameters(), **times}
            (row,) = await database.rows(_STANDING, **values)
            ours.update({name: int(row[name] or 0) for name in _FIGURES})
            reason = reason or row["reason"]
            by_period.update(
                {each["ends_at"]: int(each["total"]) for each in await database.rows(_PERIODS, **values)}
            )

    ledger = ours["ledger"] - ours["elsewhere"]
    # Whatever is in transit may have arrived or not, and is no finding either way.
    least, most = ledger - ours["charges_in_transit"], ledger - ours["credits_in_transit"]
    due = min(max(at_stripe, least), most) - at_stripe
    if abs(due) < math.ulp(at_stripe):  # Stripe's total is a float, so a vast one is rounded
        due = 0
    found = [
        (
            total,
            "credit due",
            f"Stripe invoices a negative total as 0, in the period ending {shown(end.astimezone(UTC))}.",
        )
        for end, total in sorted(by_period.items())
        if total < 0
    ]
    if due:
        kind = "charge due" if due > 0 else "credit due"
        if ours["withheld"]:
            cause = f"Withheld: {ours['withheld']:,}. {reason}"
        elif at_stripe == ours["sent"] and ledger != ours["sent"] + ours["queued"]:
            kind, cause = "unsent", reason or "Is `serve` running, with QUOTA_LEDGER_STRIPE_API_KEY?"
        elif at_stripe < ours["sent"]:
            cause = "Stripe accepted an event, and has not counted it."
        else:
            cause = "Stripe has usage that the ledger did not send, or has lost a credit."
        found.append((due, kind, cause))
    line = {"event_name": meters[0].event_name, "customer": customer, "accounts": accounts}
    figures = {"ledger": ledger, "sent": ours["sent"], "stripe": at_stripe}
    return [
        MeterDifference.model_validate({"kind": kind, "due": units, "cause": cause, **line, **figures})
        for units, kind, cause in found
    ]
