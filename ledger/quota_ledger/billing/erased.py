"""Tells the events that are about an erased account, before any of their facts is stored."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from quota_ledger.billing import facts
from quota_ledger.billing.transaction import Transaction
from quota_ledger.db.calls import Query, only_value
from quota_ledger.db.retries import GiveUp

Kind = Literal["account", "payment", "invoice", "subscription", "customer"]

ERASED = "Its account has been erased."
PAID_WHILE_ERASED = "It is a new payment for an erased account, and bought nothing. Refund it at the biller."

_LOCK = "SELECT pg_advisory_xact_lock_shared(quota.tombstones_lock())"
_ERASED_AMONG = """
SELECT kind, id FROM unnest(CAST(:kinds AS text[]), CAST(:ids AS text[])) named (kind, id)
 WHERE CASE kind WHEN 'account' THEN quota.erasure_of(id) IS NOT NULL
                 ELSE quota.is_erased_id(:provider, kind, id) END
"""
_SUBSCRIBERS = """
SELECT true FROM quota.subscriptions
 WHERE provider = :provider AND id = ANY (:ids) AND coalesce(account, checkout_account) IS NOT NULL
"""
# Until its hashes are written, a closed account's rows are still there.
_KNOWN = """
SELECT 'payment' AS kind, id FROM quota.payments
 WHERE provider = :provider AND id = ANY (:ids) AND account IS NOT NULL
UNION ALL
SELECT 'invoice', id FROM quota.invoices WHERE provider = :provider AND id = ANY (:ids)
"""


class AboutErased(GiveUp):
    """The event must change nothing, and its body must not be kept."""

    def __init__(self, *, is_new_payment: bool) -> None:
        super().__init__(PAID_WHILE_ERASED if is_new_payment else ERASED)
        self.is_new_payment = is_new_payment


def is_erased_payment(provider: str, id: str) -> Query[bool]:
    return Query(
        "SELECT quota.is_erased_id(:provider, 'payment', :id)", {"provider": provider, "id": id}, only_value
    )


async def refuse_if_erased(transaction: Transaction, news: Sequence[facts.Fact]) -> None:
    """Raises `AboutErased`. No tombstone is written between this and the end of the transaction."""
    await transaction.rows(_LOCK)
    named = {(kind, id) for fact in news for kind, id in _names(fact, transaction.provider) if id}
    kinds, ids = [kind for kind, _ in named], [id for _, id in named]
    if not (rows := await transaction.rows(_ERASED_AMONG, kinds=kinds, ids=ids)):
        return
    erased = {(row["kind"], row["id"]) for row in rows}
    if await _is_theirs(transaction, named, {kind for kind, _ in erased}):
        raise await refusal(transaction, news)


async def refusal(transaction: Transaction, news: Sequence[facts.Fact]) -> AboutErased:
    """For an event that is known to be about an erased account."""
    invoices = {fact.invoice for fact in news if isinstance(fact, facts.Invoiced)}
    paid = {("payment", fact.payment) for fact in news if isinstance(fact, facts.PackBought)} | {
        ("invoice", fact.invoice)
        for fact in news
        if isinstance(fact, facts.InvoicePaid) and fact.invoice in invoices
    }
    kinds, ids = [kind for kind, _ in paid], [id for _, id in paid]
    old = await transaction.rows(f"{_ERASED_AMONG} UNION ALL {_KNOWN}", kinds=kinds, ids=ids)
    return AboutErased(is_new_payment=bool(paid - {(row["kind"], row["id"]) for row in old}))


async def _is_theirs(transaction: Transaction, named: set[tuple[Kind, str]], erased: set[Kind]) -> bool:
    """The surest sign decides: a subscription or a customer may have gone on to another account."""
    ids = defaultdict(list)
    for kind, id in named:
        ids[kind].append(id)
    if erased & {"account", "payment"}:
        return True
    if ids["account"] or await transaction.rows(_SUBSCRIBERS, ids=ids["subscription"]):
        return False
    return erased != {"customer"} or not await transaction.run(
        transaction.customers.accounts_of(ids["customer"])
    )


def _names(fact: facts.Fact, provider: str) -> Iterator[tuple[Kind, str | None]]:
    match fact:
        case facts.PlanSet():
            yield "account", fact.account
        case facts.SubscriptionSeen(subscription=subscription):
            yield from _payer(subscription.payer)
            yield "subscription", subscription.id
        case facts.CheckedOut():
            yield "account", fact.account
        case facts.InvoicePaid() | facts.FirstPaymentBounced():
            yield "subscription", fact.subscription
        case facts.Invoiced():
            yield from (
                ("invoice", fact.invoice),
                ("subscription", fact.subscription),
                ("payment", fact.payment),
            )
        case facts.PackBought():
            yield from _payer(fact.payer)
            yield "payment", fact.payment
        case facts.PaymentReversed() | facts.DisputeClosed():
            yield "payment", fact.payment
            if provider == "standard":
                yield "account", fact.payment.partition("/")[0]


def _payer(payer: facts.Payer) -> Iterator[tuple[Kind, str | None]]:
    yield "account", payer.account
    yield "customer", payer.customer
