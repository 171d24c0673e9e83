"""What a one-off payment buys, once, and what its refunds and lost disputes take back."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from hashlib import blake2b

from pydantic_core import to_json

from quota_ledger.billing.facts import Invoiced, PackBought, PaymentReversed
from quota_ledger.billing.reversals import merged, share_returned
from quota_ledger.billing.transaction import NotInPolicy, Transaction
from quota_ledger.db.calls import Query, Row
from quota_ledger.db.retries import GiveUp
from quota_ledger.ledger.calls import grant, revoke_part
from quota_ledger.ledger.requests import GrantRequest
from quota_ledger.values import did_you_mean, validated

ORIGIN = "packs"

_LONGEST_PURCHASE = timedelta(days=1000 * 365)
_THIS_PAYMENT = "provider = :provider AND id = :id"
_REVERSALS = """
SELECT reversals FROM quota.payments
 WHERE provider = :provider AND id = ANY (CAST(:id AS text) || ARRAY(
       SELECT p.payment FROM quota.invoices i
         JOIN quota.invoice_payments p ON (p.provider, p.invoice) = (i.provider, i.id)
        WHERE i.provider = :provider AND i.purchases @> ARRAY[CAST(:id AS text)]))
"""


async def record_purchase(transaction: Transaction, purchase: PackBought) -> str:
    if purchase.invoice:
        await transaction.locked_row("invoices", purchase.invoice)
        await transaction.rows(
            "UPDATE quota.invoices SET purchases = purchases || CAST(:purchase AS text) "
            "WHERE provider = :provider AND id = :id AND :purchase <> ALL (purchases)",
            id=purchase.invoice,
            purchase=purchase.payment,
        )
    payment = await transaction.locked_row("payments", purchase.payment)
    if payment["account"] is None:
        payment = await _deliver(transaction, purchase)
    elif not purchase.invoice:
        return str(payment["account"])
    await _settle(transaction, payment)
    return str(payment["account"])


async def record_reversal(transaction: Transaction, reversal: PaymentReversed) -> str | None:
    payment = await transaction.locked_row("payments", reversal.payment)
    (payment,) = await transaction.rows(
        f"UPDATE quota.payments SET reversals = :reversals WHERE {_THIS_PAYMENT} RETURNING *",
        id=reversal.payment,
        reversals=to_json(merged([*_read([payment]), reversal])).decode(),
    )
    if payment["account"] is not None:
        await _settle(transaction, payment)
        return str(payment["account"])
    # Otherwise it paid an invoice, or its purchase will find it, if there ever is one.
    invoices = await transaction.rows(
        "SELECT invoice FROM quota.invoice_payments WHERE provider = :provider AND payment = :id",
        id=reversal.payment,
    )
    return await _settle_invoice(transaction, invoices[0]["invoice"]) if invoices else None


async def record_invoice(transaction: Transaction, news: Invoiced) -> str | None:
    payment = await transaction.locked_row("payments", news.payment) if news.payment else None
    await transaction.rows(
        "INSERT INTO quota.invoices AS known (provider, id, subscription) "
        "VALUES (:provider, :invoice, :subscription) ON CONFLICT (provider, id) "
        "DO UPDATE SET subscription = coalesce(excluded.subscription, known.subscription)",
        **dict(news),
    )
    if payment is None:
        return None
    await transaction.rows(
        "INSERT INTO quota.invoice_payments (provider, payment, invoice) "
        "VALUES (:provider, :payment, :invoice) ON CONFLICT DO NOTHING",
        **dict(news),
    )
    return await _settle_invoice(transaction, news.invoice) if payment["reversals"] else None


def reversals_of(provider: str, purchase: str) -> Query[list[PaymentReversed]]:
    """Those of the payment itself, and of whatever paid its invoice."""
    return Query(_REVERSALS, {"provider": provider, "id": purchase}, _read)


def _read(payments: Sequence[Row]) -> list[PaymentReversed]:
    return [PaymentReversed(**each) for payment in payments for each in payment["reversals"]]


async def _deliver(transaction: Transaction, purchase: PackBought) -> Row:
    packs = transaction.policy.packs
    if (pack := packs.get(purchase.pack)) is None:
        hint = did_you_mean(purchase.pack, packs) or "."
        raise NotInPolicy(f"The policy has no pack {purchase.pack!r}{hint}")
    times_over = purchase.quantity if pack.plan else 1  # more credits do not last longer
    if pack.lasts and times_over > _LONGEST_PURCHASE / pack.lasts:
        raise GiveUp(f"{times_over:,} of the pack {purchase.pack!r} would last for over a thousand years.")
    account = await transaction.account_of(purchase.payer, awaited=purchase.payment)
    await transaction.lock(account)

    amount = pack.amount and pack.amount * purchase.quantity
    if pack.resource and amount:
        credits = validated(
            GrantRequest,
            resource=pack.resource,
            amount=amount,
            expires_at=transaction.now + pack.lasts if pack.lasts else None,
            priority=pack.priority,
            reason=f"Pack {purchase.pack}, {transaction.provider} payment {purchase.payment}",
        )
        await transaction.run(grant(account, _grant_id(transaction.provider, purchase.payment), credits))
    (payment,) = await transaction.rows(
        "UPDATE quota.payments SET account = :account, pack = :pack, price = :price, bought_at = :now, "
        f"amount = :amount, plan = :plan, lasts = :lasts, kept = :lasts WHERE {_THIS_PAYMENT} RETURNING *",
        id=purchase.payment,
        account=account,
        pack=purchase.pack,
        price=purchase.price,
        now=transaction.now,
        amount=amount,
        plan=pack.plan,
        lasts=pack.lasts and pack.lasts * times_over,
    )
    return payment


def _grant_id(provider: str, payment: str) -> str:
    return f"pack-{blake2b(f'{provider}/{payment}'.encode(), digest_size=10).hexdigest()}"


async def _settle_invoice(transaction: Transaction, id: str) -> str | None:
    account = None
    for purchase in (await transaction.locked_row("invoices", id))["purchases"]:
        payment = await transaction.locked_row("payments", purchase)
        await _settle(transaction, payment)
        account = payment["account"]
    return account


async def _settle(transaction: Transaction, payment: Row) -> None:
    """Brings what the payment bought into line with how much of the money we still have."""
    await transaction.lock(payment["account"])
    reversals = await transaction.run(reversals_of(transaction.provider, payment["id"]))
    returned = share_returned(reversals, payment["price"])
    if payment["plan"] is not None:
        await _settle_time(transaction, payment, returned)
    elif reversals:
        id, total = _grant_id(transaction.provider, payment["id"]), int(payment["amount"] * returned)
        await transaction.run(
            revoke_part(payment["account"], id, total, reason=transaction.cause, connection=None)
        )


async def _settle_time(transaction: Transaction, payment: Row, returned: Fraction) -> None:
    account, lasts = payment["account"], payment["lasts"]
    if lasts is None:
        kept = timedelta() if returned == 1 else None
    else:
        stack = _stacked(await _time_bought(transaction, account))
        key = payment["provider"], payment["id"]
        starts_at = next(start for each, start, _ in stack if (each["provider"], each["id"]) == key)
        # Time that has passed is spent. Taking it back would shorten the packs stacked after this one.
        spent = min(transaction.now - starts_at, payment["kept"])
        kept = max(timedelta(seconds=int(int(lasts.total_seconds()) * (1 - returned))), spent)
    await transaction.rows(
        f"UPDATE quota.payments SET kept = :kept WHERE {_THIS_PAYMENT}", id=payment["id"], kept=kept
    )

    payments = await _time_bought(transaction, account)
    ends_by_plan: dict[str, datetime | None] = {each["plan"]: end for each, _, end in _stacked(payments)}
    ends_by_plan = {plan: end for plan, end in ends_by_plan.items() if end and end > transaction.now}
    ends_by_plan |= {each["plan"]: None for each in payments if each["kept"] is None}
    await transaction.claim(account, ORIGIN, ends_by_plan)


async def _time_bought(transaction: Transaction, account: str) -> Sequence[Row]:
    return await transaction.rows(
        "SELECT * FROM quota.payments WHERE account = :account AND plan IS NOT NULL "
        "ORDER BY bought_at, provider, id",
        account=account,
    )


def _stacked(payments: Sequence[Row]) -> Iterator[tuple[Row, datetime, datetime]]:
    """When each payment's time starts and ends: at its purchase, or after its plan's earlier ones."""
    ends: dict[str, datetime] = {}
    for payment in payments:
        if payment["kept"] is not None:
            # In a zone with summer time, a day is not always 24 hours.
            bought_at: datetime = payment["bought_at"].astimezone(UTC)
            starts_at = max(bought_at, ends.get(payment["plan"], bought_at))
            ends[payment["plan"]] = starts_at + payment["kept"]
            yield payment, starts_at, ends[payment["plan"]]
