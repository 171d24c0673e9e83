"""Compares Stripe with the ledger: payments, plans and meters."""

from datetime import datetime, timedelta

import stripe
from pydantic import Field

from quota_ledger.billing.stripe.api import failure
from quota_ledger.billing.stripe.meters import meters_of
from quota_ledger.billing.stripe.payments import PaymentComparison, PaymentDifference
from quota_ledger.billing.stripe.plans import PlanDifference, compare_plans
from quota_ledger.billing.stripe.totals import MeterDifference, compare_meters
from quota_ledger.client import AsyncLedger, internals
from quota_ledger.db import clock
from quota_ledger.db.database import Database
from quota_ledger.errors import InvalidRequest, Unavailable
from quota_ledger.ledger.checkpoints import refuse_to_split_a_checkpoint
from quota_ledger.ledger.outbox import METER_EVENT
from quota_ledger.ledger.ranges import Range, between
from quota_ledger.ledger.walk import Progress
from quota_ledger.policy.versions import policy_in_force
from quota_ledger.values import Output, UtcTime

LOOKS_BACK = timedelta(days=35)

_GRAIN_SECONDS = 15 * 60  # no meter event spans such a boundary
_OLDEST_LATELY_WITHHELD = f"""
SELECT least(min(occurred_at), :since) AS at FROM quota.outbox
 WHERE state = 'failed' AND type = '{METER_EVENT}' AND finished_at >= :since
"""


class StripeReport(Output):
    ok: bool
    """Nothing differs, or everything that did has been fixed."""
    from_: UtcTime = Field(serialization_alias="from")
    to: UtcTime
    subscriptions: int
    customers: int
    plans: list[PlanDifference]
    payments: list[PaymentDifference]
    meters: list[MeterDifference]
    unreadable: list[str]
    """What was left out, because the API key may not list it."""


async def reconcile_stripe(
    ledger: AsyncLedger,
    api: stripe.StripeClient,
    period: Range | None = None,
    *,
    fix: bool = False,
    on_progress: Progress | None = None,
) -> StripeReport:
    """Plans are compared as they are now, and the rest over `period`. Nothing at Stripe is changed."""
    database = internals(ledger).database
    policy = await database.run(policy_in_force())
    now = await database.run(clock.now())
    period = period or await _recently(database, now)
    if any(bound.timestamp() % _GRAIN_SECONDS for bound in (period.from_, period.to)):
        raise InvalidRequest("Meters are compared by the quarter of an hour: round `from` and `to`.")
    await refuse_to_split_a_checkpoint(internals(ledger), period, None)
    meters = await meters_of(database, policy)
    payments = PaymentComparison(ledger, api, policy, period, now, fix)
    try:
        await payments.compare_purchases()
        subscriptions, plans = await compare_plans(ledger, api, now, fix=fix)
        await payments.compare_reversals()
        customers, totals = await compare_meters(database, api, meters, period, now, on_progress)
    except stripe.StripeError as error:
        raise Unavailable(f"{failure(error)} The comparison was not finished.") from None
    return StripeReport(
        ok=not totals
        and all(each.fixed for each in plans)
        and all(each.fixed for each in payments.differences),
        from_=period.from_,
        to=period.to,
        subscriptions=subscriptions,
        customers=customers,
        plans=plans,
        payments=payments.differences,
        meters=totals,
        unreadable=payments.unreadable,
    )


async def _recently(database: Database, now: datetime) -> Range:
    (oldest,) = await database.rows(_OLDEST_LATELY_WITHHELD, since=now - LOOKS_BACK)
    start = oldest["at"].astimezone(now.tzinfo).replace(hour=0, minute=0, second=0, microsecond=0)
    return between(start, now.replace(minute=0, second=0, microsecond=0) + timedelta(hours=1))
