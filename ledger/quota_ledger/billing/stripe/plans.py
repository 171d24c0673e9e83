"""Compares Stripe's subscriptions with those that the ledger has heard of."""

from collections.abc import AsyncIterator

import stripe
from pydantic import ValidationError

from quota_ledger.billing.facts import Subscription
from quota_ledger.billing.stripe import objects
from quota_ledger.billing.stripe.provider import Stripe, refresh_subscription
from quota_ledger.billing.subscriptions import Known
from quota_ledger.client import AsyncLedger
from quota_ledger.db.calls import Row
from quota_ledger.db.retries import GiveUp, RetryLater
from quota_ledger.ledger.ranges import shown
from quota_ledger.policy import Policy
from quota_ledger.values import Output, invalid_request

_KNOWN = f"SELECT * FROM quota.subscriptions WHERE provider = '{Stripe.name}' AND latest IS NOT NULL"
_LIVE = f"""
SELECT id, account FROM ({_KNOWN}) known
 WHERE latest #>> '{{subscription,standing}}' IN ('paid', 'past_due') ORDER BY id
"""
_CLAIMS = f"""
SELECT account, plan FROM quota.plan_sources WHERE origin = '{Stripe.name}' AND account = ANY (:accounts)
"""


class PlanDifference(Output):
    subscription: str
    account: str | None
    stripe: str
    ledger: str
    fixed: bool = False
    note: str | None = None


async def compare_plans(
    ledger: AsyncLedger, api: stripe.StripeClient, policy: Policy, *, fix: bool
) -> tuple[int, list[PlanDifference]]:
    """How many subscriptions Stripe has, and those that the ledger has wrong."""
    seen: set[str] = set()
    differences: list[PlanDifference] = []
    async for page in _pages(api):
        seen.update(each.id for each in page)
        differences += await _compare_page(ledger, policy, page)

    # The list leaves out those on one of Stripe's test clocks.
    for row in await ledger.database.rows(_LIVE):
        if row["id"] not in seen:
            try:
                unlisted = await api.v1.subscriptions.retrieve_async(row["id"])
            except stripe.InvalidRequestError:
                differences.append(
                    PlanDifference(
                        subscription=row["id"], account=row["account"], stripe="not found", ledger="live"
                    )
                )
            else:
                differences += await _compare_page(ledger, policy, [unlisted])
    return len(seen), [await _mended(ledger, api, each) if fix else each for each in differences]


async def _pages(api: stripe.StripeClient) -> AsyncIterator[list[stripe.Subscription]]:
    page = await api.v1.subscriptions.list_async({"status": "all", "limit": 100})
    while page.data:
        yield page.data
        page = await page.next_page_async()


async def _compare_page(
    ledger: AsyncLedger, policy: Policy, page: list[stripe.Subscription]
) -> list[PlanDifference]:
    rows = await ledger.database.rows(f"{_KNOWN} AND id = ANY (:ids)", ids=[each.id for each in page])
    claims = await ledger.database.rows(_CLAIMS, accounts=[row["account"] for row in rows])
    claimed = {(claim["account"], claim["plan"]) for claim in claims}
    known = {row["id"]: row for row in rows}
    return [found for each in page if (found := _compare(each, known.get(each.id), claimed, policy))]


def _compare(
    listed: stripe.Subscription, row: Row | None, claimed: set[tuple[str, str]], policy: Policy
) -> PlanDifference | None:
    ours = Known.from_row(row).subscription if row else None
    account = row["account"] if row else None
    try:
        theirs = objects.Subscription.model_validate(listed.to_dict()).as_fact(policy)
    except (GiveUp, ValidationError) as error:
        fault = str(invalid_request(error.errors()) if isinstance(error, ValidationError) else error)
        return PlanDifference(
            subscription=listed.id, account=account, stripe="unreadable", ledger=_terms(ours), note=fault
        )

    if ours is None:
        is_another_product = theirs.plan is None and theirs.payer.account is None
        if not theirs.gives_plan or is_another_product:
            return None
    elif ours.gives_plan or theirs.gives_plan:
        theirs = theirs.keeping_the_plan_of(ours)
    else:
        return None

    note = None
    if ours is not None and _essentials(ours) == _essentials(theirs):
        if theirs.payer.account not in (None, account):
            note = f"It has moved to the account {theirs.payer.account!r}."
        elif (account, ours.plan) not in claimed:
            note = "The account does not have the plan."
        else:
            return None
    return PlanDifference(
        subscription=listed.id,
        account=account or theirs.payer.account,
        stripe=_terms(theirs),
        ledger=_terms(ours),
        note=note,
    )


def _essentials(subscription: Subscription) -> tuple[object, ...]:
    """What decides the plan and its periods. A renewal changes none of it."""
    return subscription.standing, subscription.plan, subscription.cancel_at, subscription.anchor


def _terms(subscription: Subscription | None) -> str:
    if subscription is None:
        return "never heard of it"
    terms = [subscription.status, subscription.plan or " + ".join(subscription.prices)]
    if subscription.gives_plan and subscription.anchor:
        terms.append(f"anchor {shown(subscription.anchor)}")
    if subscription.gives_plan and subscription.cancel_at:
        terms.append(f"ends {shown(subscription.cancel_at)}")
    return ", ".join(terms)


async def _mended(ledger: AsyncLedger, api: stripe.StripeClient, found: PlanDifference) -> PlanDifference:
    try:
        account = await refresh_subscription(ledger, api, found.subscription, cause="reconcile stripe")
    except (RetryLater, GiveUp) as error:
        return found.model_copy(update={"note": str(error)})
    return found.model_copy(update={"account": account, "fixed": True})
