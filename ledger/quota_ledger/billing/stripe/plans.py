"""Compares Stripe's subscriptions with those that the ledger has heard of."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import stripe

from quota_ledger.billing.applying import starting_point
from quota_ledger.billing.stripe.api import (
    Json,
    failure,
    fetch_subscription,
    pages,
    patiently,
    with_every_item,
)
from quota_ledger.billing.stripe.customers import CUSTOMERS
from quota_ledger.billing.stripe.provider import as_fetched, refresh_subscription
from quota_ledger.billing.subscriptions.history import History
from quota_ledger.billing.subscriptions.known import WITH_HISTORY, Known, claims_of
from quota_ledger.billing.subscriptions.recording import updated
from quota_ledger.client import AsyncLedger, internals
from quota_ledger.db.calls import Row
from quota_ledger.db.retries import GiveUp, RetryLater
from quota_ledger.ledger.ranges import shown
from quota_ledger.policy import Policy
from quota_ledger.values import Output

_KNOWN = f"{WITH_HISTORY} WHERE provider = 'stripe' AND latest IS NOT NULL AND id = ANY (:ids)"
_LIVE = """
SELECT id, account FROM quota.subscriptions
 WHERE provider = 'stripe' AND latest #>> '{subscription,standing}' IN ('paid', 'past_due') ORDER BY id
"""
_PLANS_GIVEN = """
SELECT account, plan, ends_at FROM quota.plan_sources WHERE origin = 'stripe' AND account = ANY (:accounts)
"""
_ADDONS_GIVEN = """
SELECT account, addon, sum(quantity) AS quantity FROM quota.addon_sources
 WHERE origin = 'stripe' AND account = ANY (:accounts) AND (ends_at IS NULL OR ends_at > :now) GROUP BY 1, 2
"""
_ALL_OF_THE_ACCOUNTS = f"{WITH_HISTORY} WHERE provider = 'stripe' AND account = ANY (:accounts)"


class PlanDifference(Output):
    subscription: str
    account: str | None
    stripe: str
    ledger: str
    fixed: bool = False
    note: str | None = None


async def compare_plans(
    ledger: AsyncLedger, api: stripe.StripeClient, now: datetime, *, fix: bool
) -> tuple[int, list[PlanDifference]]:
    """How many subscriptions Stripe has, and those that the ledger has wrong."""
    comparison = _Comparison(ledger, *await starting_point(ledger), now)
    seen: set[str] = set()
    differences: list[PlanDifference] = []
    async for page in _pages(api):
        seen.update(each["id"] for each in page)
        differences += await comparison.of([await with_every_item(api, each) for each in page])

    # The list leaves out those on one of Stripe's test clocks.
    for row in await internals(ledger).database.rows(_LIVE):
        if row["id"] not in seen:
            try:
                unlisted = await patiently(partial(fetch_subscription, api, row["id"]))
            except stripe.StripeError as error:
                is_gone = error.http_status == 404
                differences.append(
                    PlanDifference(
                        subscription=row["id"],
                        account=row["account"],
                        stripe="not found" if is_gone else "unknown",
                        ledger="live",
                        note=None if is_gone else failure(error),
                    )
                )
            else:
                differences += await comparison.of([unlisted])
    return len(seen), [await _mended(ledger, api, each) if fix else each for each in differences]


async def _pages(api: stripe.StripeClient) -> AsyncIterator[list[Json]]:
    every = partial(pages, api.v1.subscriptions.list_async, status="all")
    try:
        async for page in every(expand=["data.latest_invoice"]):
            yield page
    except stripe.PermissionError:  # a restricted key, which is refused on the first page
        async for page in every():
            yield page


@dataclass
class _Comparison:
    ledger: AsyncLedger
    policy: Policy
    started_at: datetime
    now: datetime

    async def of(self, page: list[Json]) -> list[PlanDifference]:
        database = internals(self.ledger).database
        rows = {row["id"]: row for row in await database.rows(_KNOWN, ids=[each["id"] for each in page])}
        amiss = await self._accounts_amiss(list(filter(None, (row["account"] for row in rows.values()))))
        return [found for each in page if (found := self._of_one(each, rows.get(each["id"]), amiss))]

    def _of_one(self, listed: Json, row: Row | None, amiss: dict[str, str]) -> PlanDifference | None:
        ours = Known.from_row(row, self.policy) if row else None
        account = row["account"] if row else None
        found = partial(PlanDifference, subscription=listed["id"], ledger=_described(ours))
        try:
            theirs = self._once_fetched(listed, ours)
        except GiveUp as error:
            return found(account=account, stripe="unreadable", note=str(error))

        subscription, note = theirs.subscription, None
        if ours is None:
            is_another_product = not (subscription.is_in_policy or subscription.payer.account)
            if is_another_product or not subscription.is_live:
                return None
        elif _essentials(ours) == _essentials(theirs):
            if subscription.is_live and subscription.payer.account not in (None, account):
                note = f"It has moved to the account {subscription.payer.account!r}."
            elif (note := amiss.pop(account or "", None)) is None:  # mending one mends the account
                return None
        return found(account=account or subscription.payer.account, stripe=_described(theirs), note=note)

    def _once_fetched(self, listed: Json, ours: Known | None) -> Known:
        """What the ledger would hold after `--fix`."""
        seen, collection = as_fetched(listed, self.policy, self.started_at)
        history = ours.history if ours else History()
        for fact in collection:
            history = history.noting(fact)
        return updated(ours, Known(CUSTOMERS.provider, seen, self.now, history, self.policy))

    async def _accounts_amiss(self, accounts: list[str]) -> dict[str, str]:
        """Those that do not have what their stored subscriptions give under today's policy, with what."""
        rows = partial(internals(self.ledger).database.rows, accounts=accounts)
        subscriptions: defaultdict[str, list[Known]] = defaultdict(list)
        plans: defaultdict[str, dict[str, datetime | None]] = defaultdict(dict)
        addons: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for row in await rows(_ALL_OF_THE_ACCOUNTS):
            subscriptions[row["account"]].append(Known.from_row(row, self.policy))
        for row in await rows(_PLANS_GIVEN):
            if self._is_running(row["ends_at"]):
                plans[row["account"]][row["plan"]] = row["ends_at"]
        for row in await rows(_ADDONS_GIVEN, now=self.now):
            addons[row["account"]][row["addon"]] = int(row["quantity"])

        amiss = {}
        for account, known in subscriptions.items():
            claims = claims_of(known)
            due = {
                plan: ends_at for plan, ends_at in claims.ends_by_plan.items() if self._is_running(ends_at)
            }
            for claim in claims.addons:
                if self._is_running(claim.ends_at):
                    addons[account][claim.addon] -= claim.quantity
            if due.keys() - plans[account].keys():
                amiss[account] = "The account does not have the plan."
            elif due != plans[account]:
                amiss[account] = "The account's plan has another end."
            elif any(count for addon, count in addons[account].items() if addon in self.policy.addons):
                amiss[account] = "The account has other add-ons."
        return amiss

    def _is_running(self, ends_at: datetime | None) -> bool:
        return ends_at is None or ends_at > self.now


def _essentials(known: Known) -> tuple[object, ...]:
    """What decides the plan, the add-ons and their periods. A renewal changes none of it."""
    subscription = known.subscription
    if not subscription.is_live:
        return ()
    is_unpaid, is_paused = known.entitlement.is_unpaid, subscription.collection_paused
    terms = subscription.plan, subscription.addons or {}
    return is_unpaid, is_paused, *terms, subscription.cancel_at, subscription.anchor


def _described(known: Known | None) -> str:
    if known is None:
        return "never heard of it"
    subscription = known.subscription
    terms = [subscription.status, subscription.plan or " + ".join(subscription.prices)]
    if subscription.is_live:
        terms += [f"{quantity:,} {addon}" for addon, quantity in (subscription.addons or {}).items()]
        terms += ["collection paused"] if subscription.collection_paused else []
        terms += ["first payment bounced"] if known.history.unpaid_bounce else []
        terms += [f"anchor {shown(subscription.anchor)}"] if subscription.anchor else []
        terms += [f"ends {shown(known.ends_at)}"] if known.ends_at else []
    return ", ".join(terms)


async def _mended(ledger: AsyncLedger, api: stripe.StripeClient, found: PlanDifference) -> PlanDifference:
    try:
        account = await refresh_subscription(ledger, api, found.subscription, cause="reconcile stripe")
    except (RetryLater, GiveUp) as error:
        return found.model_copy(update={"note": str(error)})
    return found.model_copy(update={"account": account, "fixed": True})
