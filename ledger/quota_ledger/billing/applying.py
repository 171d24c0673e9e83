"""Applies facts: the one path by which a webhook, a replay or a reconciliation changes an account."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime

from quota_ledger.billing import erased, facts
from quota_ledger.billing.customers import Customers
from quota_ledger.billing.direct_plans import record_plan
from quota_ledger.billing.disputes import record_dispute
from quota_ledger.billing.packs import record_invoice, record_purchase, record_reversal
from quota_ledger.billing.subscriptions.recording import (
    record_checkout,
    record_collection,
    record_subscription,
)
from quota_ledger.billing.transaction import AccountLocked, NotInPolicy, Transaction
from quota_ledger.client import AsyncLedger, internals
from quota_ledger.db import clock
from quota_ledger.db.calls import Query, only_value
from quota_ledger.errors import AccountErased, UnknownPlan, UnknownResource
from quota_ledger.policy import Policy
from quota_ledger.policy.versions import policy_in_force

LOCKED_PAUSE_SECONDS = 0.2


async def starting_point(ledger: AsyncLedger) -> tuple[Policy, datetime]:
    """The policy as it is this instant, and the time that fences a fetch: never the test clock's."""
    postgres = internals(ledger)
    policy = await postgres.run(policy_in_force(await postgres.policy()))
    return policy, await postgres.run(Query("SELECT clock_timestamp()", {}, only_value))


@asynccontextmanager
async def applying(
    ledger: AsyncLedger, policy: Policy, customers: Customers, cause: str
) -> AsyncIterator[Transaction]:
    postgres = internals(ledger)
    now = await postgres.run(clock.now())
    async with postgres.database.transaction() as connection:
        transaction = Transaction(ledger, connection, policy, now, customers, cause)
        yield transaction
    if transaction.left_over:
        raise transaction.left_over


async def mend(
    ledger: AsyncLedger, policy: Policy, customers: Customers, news: Sequence[facts.Fact], *, cause: str
) -> str | None:
    """Applies facts that no stored event brought. Raises what such an event would have waited for."""
    deadline = time.monotonic() + internals(ledger).database.pool.timeout
    while True:
        try:
            async with applying(ledger, policy, customers, cause) as transaction:
                return await apply(transaction, news)
        except AccountLocked:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(LOCKED_PAUSE_SECONDS)


async def apply(transaction: Transaction, news: Sequence[facts.Fact]) -> str | None:
    """Returns the account that the facts turned out to be about."""
    await erased.refuse_if_erased(transaction, news)
    account: str | None = None
    try:
        for fact in news:
            account = await _record(transaction, fact) or account
    except (UnknownPlan, UnknownResource) as error:
        raise NotInPolicy(error.detail) from None
    except AccountErased:  # it is closed, and its billers' ids have yet to be hashed
        raise await erased.refusal(transaction, news) from None
    return account


async def _record(transaction: Transaction, fact: facts.Fact) -> str | None:
    match fact:
        case facts.PlanSet():
            return await record_plan(transaction, fact)
        case facts.SubscriptionSeen():
            return await record_subscription(transaction, fact)
        case facts.CheckedOut():
            return await record_checkout(transaction, fact)
        case facts.InvoicePaid() | facts.FirstPaymentBounced():
            return await record_collection(transaction, fact)
        case facts.Invoiced():
            return await record_invoice(transaction, fact)
        case facts.PackBought():
            return await record_purchase(transaction, fact)
        case facts.PaymentReversed():
            return await record_reversal(transaction, fact)
        case facts.DisputeClosed():
            return await record_dispute(transaction, fact)
        case facts.UnknownPurchase():
            transaction.left_over = NotInPolicy(f"No pack in the policy has the price {fact.price!r}.")
            return None
