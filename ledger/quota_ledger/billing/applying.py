"""Applies facts: the one path by which a webhook, a replay or a reconciliation changes an account."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime

from quota_ledger.billing import facts
from quota_ledger.billing.direct_plans import record_plan
from quota_ledger.billing.packs import record_purchase, record_reversal
from quota_ledger.billing.subscriptions import record_checkout, record_subscription
from quota_ledger.billing.transaction import NotInPolicy, Transaction
from quota_ledger.client import AsyncLedger
from quota_ledger.db import clock
from quota_ledger.db.calls import Query, only_value
from quota_ledger.errors import UnknownPlan, UnknownResource
from quota_ledger.policy import Policy
from quota_ledger.policy.versions import policy_in_force


async def starting_point(ledger: AsyncLedger) -> tuple[Policy, datetime]:
    """The policy as it is this instant, and the time that fences a fetch: never the test clock's."""
    policy = await ledger.run(policy_in_force(await ledger.policy()))
    return policy, await ledger.run(Query("SELECT clock_timestamp()", {}, only_value))


@asynccontextmanager
async def applying(
    ledger: AsyncLedger, policy: Policy, provider: str, cause: str
) -> AsyncIterator[Transaction]:
    now = await ledger.run(clock.now())
    async with ledger.database.transaction() as connection:
        yield Transaction(ledger, connection, policy, now, provider, cause)


async def apply(transaction: Transaction, news: Sequence[facts.Fact]) -> str | None:
    """Returns the account that the facts turned out to be about."""
    account: str | None = None
    try:
        for fact in news:
            match fact:
                case facts.PlanSet():
                    account = await record_plan(transaction, fact)
                case facts.SubscriptionSeen():
                    account = await record_subscription(transaction, fact)
                case facts.CheckedOut():
                    account = await record_checkout(transaction, fact)
                case facts.PackBought():
                    account = await record_purchase(transaction, fact)
                case facts.PaymentReversed():
                    account = await record_reversal(transaction, fact)
    except (UnknownPlan, UnknownResource) as error:
        raise NotInPolicy(error.detail) from None
    return account
