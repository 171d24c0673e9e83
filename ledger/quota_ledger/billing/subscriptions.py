"""Keeps the newest word on each subscription, and derives an account's plan from all of its own."""

from datetime import datetime
from typing import NamedTuple, Self

from pydantic import Field

from quota_ledger.billing.facts import CheckedOut, Payer, Subscription, SubscriptionSeen
from quota_ledger.billing.transaction import NotInPolicy, Transaction
from quota_ledger.db.calls import Row
from quota_ledger.policy import Policy
from quota_ledger.values import Output, UtcTime


class Arrears(Output):
    """Which periods are unpaid, so that a second one does not start the grace again."""

    paid_up_at: UtcTime | None = None
    seen_unpaid_at: dict[UtcTime, UtcTime] = Field(default={})
    """By the period's start, when it was last seen unpaid."""

    def including(self, seen: SubscriptionSeen) -> "Arrears":
        paid_up_at, unpaid = self.paid_up_at, dict(self.seen_unpaid_at)
        if seen.subscription.standing == "paid":
            paid_up_at = max(paid_up_at or seen.as_of, seen.as_of)
        elif seen.subscription.standing == "past_due" and (start := seen.subscription.period_start):
            unpaid[start] = max(unpaid.get(start, seen.as_of), seen.as_of)
        still_unpaid = {start: at for start, at in unpaid.items() if at >= (paid_up_at or at)}
        return Arrears(paid_up_at=paid_up_at, seen_unpaid_at=still_unpaid)


class Known(NamedTuple):
    """A subscription as we hold it."""

    subscription: Subscription
    arrears: Arrears

    @classmethod
    def from_row(cls, row: Row) -> Self:
        return cls(SubscriptionSeen(**row["latest"]).subscription, Arrears(**row["arrears"]))

    def ends_at(self, policy: Policy) -> datetime | None:
        unpaid_since = min(self.arrears.seen_unpaid_at, default=None)
        return self.subscription.ends_at(policy.billing.past_due_grace, unpaid_since)


def is_newer(new: SubscriptionSeen, old: SubscriptionSeen) -> bool:
    if new.fetched:
        # The fence: a request that began earlier loses, however late its answer comes. If it saw a
        # later change, that change has an event of its own still to come.
        return not old.fetched or new.as_of >= old.as_of
    return _place(new, old) > _place(old, new)


def _place(seen: SubscriptionSeen, other: SubscriptionSeen) -> tuple[object, ...]:
    stage = {"unstarted": 0, "ended": 2}.get(seen.subscription.standing, 1)
    follows_the_other = seen.before == other.subscription
    # The last item means nothing, but is the same in any order of arrival.
    return stage, seen.as_of, follows_the_other, seen.before is not None, seen.subscription.model_dump_json()


async def record_subscription(transaction: Transaction, seen: SubscriptionSeen) -> str:
    row = await transaction.locked_row("subscriptions", seen.subscription.id)
    old = SubscriptionSeen(**row["latest"]) if row["latest"] else None
    latest = old if old and not is_newer(seen, old) else _with_a_plan(seen, old)
    return await _store(transaction, row, latest, Arrears(**row["arrears"]).including(seen))


async def record_checkout(transaction: Transaction, checkout: CheckedOut) -> str:
    if checkout.subscription:
        (row,) = await transaction.rows(
            "INSERT INTO quota.subscriptions (provider, id, checkout_account) "
            "VALUES (:provider, :id, :account) "
            "ON CONFLICT (provider, id) DO UPDATE SET checkout_account = excluded.checkout_account "
            "RETURNING *",
            id=checkout.subscription,
            account=checkout.account,
        )
        if row["latest"] and row["account"] != checkout.account:  # it came first, and went by its customer
            await _store(transaction, row, SubscriptionSeen(**row["latest"]), Arrears(**row["arrears"]))
    account = await transaction.change(checkout.account)
    if checkout.stripe_customer and account.stripe_customer is None:
        await transaction.change(checkout.account, stripe_customer=checkout.stripe_customer)
    return checkout.account


async def _store(transaction: Transaction, row: Row, latest: SubscriptionSeen, arrears: Arrears) -> str:
    payer = latest.subscription.payer
    named = Payer(account=payer.account or row["checkout_account"], stripe_customer=payer.stripe_customer)
    account = await transaction.account_of(named, subscription=row)
    accounts = sorted({account, row["account"] or account})  # two, if the subscription has moved
    leaders = {}
    for each in accounts:
        await transaction.change(each)
        leaders[each] = _leader(await _subscriptions_of(transaction, each), transaction.policy)
    await transaction.rows(
        "UPDATE quota.subscriptions SET account = :account, latest = :latest, arrears = :arrears "
        "WHERE provider = :provider AND id = :id",
        id=row["id"],
        account=account,
        latest=latest.model_dump_json(),
        arrears=arrears.model_dump_json(),
    )
    for each in accounts:
        await _derive(transaction, each, leaders[each])
    return account


def _with_a_plan(seen: SubscriptionSeen, old: SubscriptionSeen | None) -> SubscriptionSeen:
    subscription = seen.subscription.keeping_the_plan_of(old.subscription) if old else seen.subscription
    if subscription.plan is None and subscription.gives_plan:
        raise NotInPolicy(
            f"No plan in the policy has the price {' or '.join(map(repr, subscription.prices))}."
        )
    return seen.model_copy(update={"subscription": subscription})


async def _subscriptions_of(transaction: Transaction, account: str) -> list[Known]:
    rows = await transaction.rows(
        "SELECT * FROM quota.subscriptions WHERE provider = :provider AND account = :account", account=account
    )
    return [Known.from_row(row) for row in rows]


def _leader(known: list[Known], policy: Policy) -> Subscription | None:
    """The subscription whose anchor and customer the account takes: its best live one, else its last."""
    ranks = {plan: rank for rank, plan in enumerate(policy.plans)}

    def precedence(subscription: Subscription) -> tuple[object, ...]:
        rank = ranks.get(subscription.plan or "", -1) if subscription.gives_plan else -2
        return rank, subscription.anchor, subscription.id

    candidates = (each.subscription for each in known if each.subscription.plan and each.subscription.anchor)
    return max(candidates, key=precedence, default=None)


async def _derive(transaction: Transaction, account: str, last_leader: Subscription | None) -> None:
    known = await _subscriptions_of(transaction, account)
    ends_by_plan: dict[str, datetime | None] = {}
    for each in known:
        if (plan := each.subscription.plan) and each.subscription.gives_plan:
            ends_at = each.ends_at(transaction.policy)
            other = ends_by_plan.get(plan, ends_at)
            ends_by_plan[plan] = max(ends_at, other) if ends_at and other else None
    await transaction.claim(account, transaction.provider, ends_by_plan)

    # Only what has changed at the biller is written, so a value that was set by hand stays until then.
    if leader := _leader(known, transaction.policy):
        before = _account_fields(last_leader) if last_leader else {}
        changed = {
            name: new for name, new in _account_fields(leader).items() if new and new != before.get(name)
        }
        if changed:
            await transaction.change(account, **changed)


def _account_fields(leader: Subscription) -> dict[str, object]:
    return {"billing_anchor": leader.anchor, "stripe_customer": leader.payer.stripe_customer}
