"""Keeps the newest word on each subscription, and derives an account's plan from all of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from quota_ledger.billing.facts import (
    CheckedOut,
    FirstPaymentBounced,
    InvoicePaid,
    Payer,
    Subscription,
    SubscriptionSeen,
)
from quota_ledger.billing.months import is_a_renewal
from quota_ledger.billing.subscriptions import first_release
from quota_ledger.billing.subscriptions.calendars import change_between
from quota_ledger.billing.subscriptions.history import History, Sighting, rank, unpaid_since
from quota_ledger.billing.subscriptions.known import WITH_HISTORY, Known, claims_of
from quota_ledger.billing.transaction import NotInPolicy, Transaction
from quota_ledger.db.calls import Row
from quota_ledger.ledger.accounts import claim_addons, set_billing_calendar

_JUST_BEFORE = timedelta(microseconds=1)
_DRIFT = timedelta(days=1)  # a renewal that is this near its time does not move the months
_THIS_ONE = "provider = :provider AND id = :id"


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


def updated(old: Known | None, new: Known) -> Known:
    """What is known once `new` has been heard. Its `history` is the one so far."""
    if old and not is_newer(new.latest, old.latest):
        known = old
    else:
        subscription = _following(old.subscription, new.subscription) if old else new.subscription
        known = replace(new, latest=new.latest.model_copy(update={"subscription": subscription}))
    sightings = (
        Sighting.of(kept, at)
        for seen, at in _glimpses(new.latest, new.seen_at)
        if (kept := _following(known.subscription, seen)).is_live and kept.is_in_policy
    )
    return replace(known, history=new.history.including(sightings))


def _following(other: Subscription, subscription: Subscription) -> Subscription:
    subscription = subscription.keeping_the_terms_of(other)
    anchor, cycle = subscription.anchor, subscription.cycle_months
    if anchor and cycle and other.is_live and other.anchor:
        renews = other.anchor < anchor and is_a_renewal(anchor, other.anchor, cycle, within=_DRIFT)
        return subscription.model_copy(update={"anchor": other.anchor if renews else anchor})
    return subscription


def _glimpses(seen: SubscriptionSeen, at: datetime) -> Iterator[tuple[Subscription, datetime]]:
    yield seen.subscription, at
    if seen.before:
        yield seen.before.model_copy(update={"invoice": None}), at - _JUST_BEFORE
    if seen.as_sent:
        yield from _glimpses(seen.as_sent, seen.as_sent.as_of)


async def record_subscription(transaction: Transaction, seen: SubscriptionSeen) -> str | None:
    row, old, history = await _locked(transaction, seen.subscription.id)
    seen_at = transaction.now if seen.fetched else seen.as_of
    known = updated(old, Known(transaction.provider, seen, seen_at, history, transaction.policy))
    subscription = known.subscription
    if subscription.is_live and not subscription.is_in_policy:
        unknown = sorted({item.price for item in subscription.items or () if not item.addon})
        raise NotInPolicy(f"No plan in the policy has the price {' or '.join(map(repr, unknown))}.")
    return await _store(transaction, row, known)


async def record_collection(transaction: Transaction, fact: InvoicePaid | FirstPaymentBounced) -> str | None:
    row, old, history = await _locked(transaction, fact.subscription)
    if old and row["account"]:
        return await _store(transaction, row, replace(old, history=history.noting(fact)))
    await _store_history(transaction, fact.subscription, history.noting(fact), row["seen_at"])
    return None


async def record_checkout(transaction: Transaction, checkout: CheckedOut) -> str | None:
    if checkout.subscription:
        row, known, _ = await _locked(transaction, checkout.subscription)
        await transaction.rows(
            f"UPDATE quota.subscriptions SET checkout_account = :account WHERE {_THIS_ONE}",
            id=checkout.subscription,
            account=checkout.account,
        )
        if known and row["account"] != checkout.account:  # it came first, and went by its customer
            await _store(transaction, {**row, "checkout_account": checkout.account}, known)
    is_open = "SELECT true FROM quota.accounts WHERE account = :account"
    if not (checkout.opens or await transaction.rows(is_open, account=checkout.account)):
        return None
    await transaction.lock(checkout.account)
    if checkout.customer:
        await transaction.customers.link(transaction, checkout.account, checkout.customer, leads=False)
    return checkout.account


async def _locked(transaction: Transaction, id: str) -> tuple[Row, Known | None, History]:
    await transaction.locked_row("subscriptions", id)
    (row,) = await transaction.rows(f"{WITH_HISTORY} WHERE {_THIS_ONE}", id=id)
    known = Known.from_row(row, transaction.policy) if row["latest"] else None
    return row, known, known.history if known else History(**row["history"] or {})


async def _store(transaction: Transaction, row: Row, known: Known) -> str | None:
    account = await _account_of(transaction, row, known.subscription)
    before = {}
    for each in sorted(filter(None, {account, row["account"]})):  # two, if the subscription has moved
        await transaction.lock(each)
        before[each] = await _subscriptions_of(transaction, each)
    await transaction.rows(
        f"UPDATE quota.subscriptions SET account = :account, latest = :latest, arrears = :arrears "
        f"WHERE {_THIS_ONE}",
        id=row["id"],
        account=account,
        latest=first_release.written(known.latest),
        arrears=first_release.arrears(unpaid_since(known.sighting, known.history)),
    )
    await _store_history(transaction, row["id"], known.history, known.seen_at)
    for each, earlier in before.items():
        others = [other for other in earlier if other.key != known.key]
        await _derive(transaction, each, earlier, [*others, known] if each == account else others)
    return account


async def _account_of(transaction: Transaction, row: Row, subscription: Subscription) -> str | None:
    """None for a subscription to something else, whose checkout may have named anything."""
    payer = subscription.payer
    if not (subscription.is_in_policy or payer.account or row["account"]):
        return None
    named = Payer(account=payer.account or row["checkout_account"], customer=payer.customer)
    return await transaction.account_of(named, awaited=row["id"], last_known=row["account"])


async def _store_history(
    transaction: Transaction, id: str, history: History, seen_at: datetime | None
) -> None:
    await transaction.rows(
        "INSERT INTO quota.subscription_histories (provider, id, history, seen_at) "
        "VALUES (:provider, :id, :history, :seen_at) "
        "ON CONFLICT (provider, id) DO UPDATE SET history = excluded.history, seen_at = excluded.seen_at",
        id=id,
        history=history.model_dump_json(),
        seen_at=seen_at,
    )


async def _subscriptions_of(transaction: Transaction, account: str) -> list[Known]:
    """Every biller's."""
    rows = await transaction.rows(f"{WITH_HISTORY} WHERE account = :account", account=account)
    return [Known.from_row(row, transaction.policy) for row in rows]


async def _derive(
    transaction: Transaction, account: str, before: Sequence[Known], after: Sequence[Known]
) -> None:
    provider, cause = transaction.provider, transaction.cause
    # First, so that a month which ends here is closed on the terms that it had.
    if change := change_between(before, after):
        anchor, first_month_from = change.calendar
        await transaction.run(
            set_billing_calendar(
                account, anchor, first_month_from=first_month_from, running=change.running, cause=cause
            )
        )
    claims = claims_of(each for each in after if each.provider == provider)
    await transaction.claim(account, provider, claims.ends_by_plan)
    await transaction.run(claim_addons(account, provider, claims.addons, cause=cause))

    # Only a change at the biller is written, so a customer that was set by hand stays until then.
    if (customer := _best_customer(after, provider)) and customer != _best_customer(before, provider):
        await transaction.customers.link(transaction, account, customer, leads=True)


def _best_customer(subscriptions: Sequence[Known], provider: str) -> str | None:
    """Of the biller's best live subscription, else of its last. One that was never paid has no anchor."""

    def precedence(each: Known) -> tuple[object, ...]:
        subscription = each.subscription
        return subscription.is_live, rank(subscription.plan, each.policy), subscription.anchor, each.key

    candidates = (
        each
        for each in subscriptions
        if each.provider == provider and each.subscription.is_in_policy and each.subscription.anchor
    )
    best = max(candidates, key=precedence, default=None)
    return best.subscription.payer.customer if best else None
