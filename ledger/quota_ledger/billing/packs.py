"""What a one-off payment buys, once, and what its refunds and lost disputes take back."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from hashlib import blake2b

from pydantic_core import to_json

from quota_ledger.billing.facts import PackBought, PaymentReversed
from quota_ledger.billing.transaction import NotInPolicy, Transaction
from quota_ledger.db.calls import Row
from quota_ledger.ledger.calls import grant, revoke_part
from quota_ledger.values import did_you_mean

ORIGIN = "packs"
_THIS_PAYMENT = "provider = :provider AND id = :id"


async def record_purchase(transaction: Transaction, purchase: PackBought) -> str:
    payment = await transaction.locked_row("payments", purchase.payment)
    if payment["account"] is not None:
        return str(payment["account"])
    packs = transaction.policy.packs
    if (pack := packs.get(purchase.pack)) is None:
        hint = did_you_mean(purchase.pack, packs) or "."
        raise NotInPolicy(f"The policy has no pack {purchase.pack!r}{hint}")
    account = await transaction.account_of(purchase.payer)
    await transaction.change(account)

    (payment,) = await transaction.rows(
        "UPDATE quota.payments SET account = :account, pack = :pack, price = :price, bought_at = :now, "
        f"amount = :amount, plan = :plan, lasts = :lasts, kept = :lasts WHERE {_THIS_PAYMENT} RETURNING *",
        id=purchase.payment,
        account=account,
        pack=purchase.pack,
        price=purchase.price,
        now=transaction.now,
        **pack.model_dump(include={"amount", "plan", "lasts"}),
    )
    if pack.resource and pack.amount:
        credits = grant(
            account,
            pack.resource,
            pack.amount,
            key=_grant_id(payment),
            expires_at=transaction.now + pack.lasts if pack.lasts else None,
            reason=f"Pack {purchase.pack}, {transaction.provider} payment {purchase.payment}",
            connection=transaction.connection,
        )
        await transaction.ledger.run(credits)
    await _settle(transaction, payment)
    return account


async def record_reversal(transaction: Transaction, reversal: PaymentReversed) -> str | None:
    payment = await transaction.locked_row("payments", reversal.payment)
    oldest_first = sorted([*_reversals(payment), reversal], key=lambda each: (each.as_of, each.amount))
    latest = {(each.kind, each.id): each for each in oldest_first}
    (payment,) = await transaction.rows(
        f"UPDATE quota.payments SET reversals = :reversals WHERE {_THIS_PAYMENT} RETURNING *",
        id=reversal.payment,
        reversals=to_json(list(latest.values())).decode(),
    )
    account: str | None = payment["account"]
    if account is not None:  # otherwise the purchase will find it, if there ever is one
        await transaction.change(account)
        await _settle(transaction, payment)
    return account


def _reversals(payment: Row) -> list[PaymentReversed]:
    return [PaymentReversed(**each) for each in payment["reversals"]]


def _share_returned(payment: Row) -> Fraction:
    """How much of the payment has gone back to the payer, from 0 to 1."""
    reversals = _reversals(payment)

    def share(reversal: PaymentReversed, whole: int | None) -> Fraction:
        return Fraction(reversal.amount, reversal.out_of or whole or reversal.amount or 1)

    returned = sum(
        (share(each, payment["price"]) for each in reversals if each.kind == "dispute"), Fraction()
    )
    for total in (each for each in reversals if each.kind == "refunds"):
        failed = (each for each in reversals if each.kind == "failed_refund" and each.as_of >= total.as_of)
        whole = total.out_of or payment["price"]
        returned += max(share(total, whole) - sum(share(each, whole) for each in failed), Fraction())
    return min(returned, Fraction(1))


def _grant_id(payment: Row) -> str:
    digest = blake2b(f"{payment['provider']}/{payment['id']}".encode(), digest_size=10)
    return f"pack-{digest.hexdigest()}"


async def _settle(transaction: Transaction, payment: Row) -> None:
    """Brings what the payment bought into line with how much of the money we still have."""
    returned = _share_returned(payment)
    if payment["plan"] is not None:
        await _settle_time(transaction, payment, returned)
    elif payment["reversals"]:
        total = int(payment["amount"] * returned)
        await transaction.ledger.run(
            revoke_part(
                payment["account"],
                _grant_id(payment),
                total,
                reason=transaction.cause,
                connection=transaction.connection,
            )
        )


async def _settle_time(transaction: Transaction, payment: Row, returned: Fraction) -> None:
    account, lasts = payment["account"], payment["lasts"]
    if lasts is None:
        kept = timedelta() if returned == 1 else None
    else:
        stack = _stacked(await _time_bought(transaction, account))
        starts_at = next(start for each, start, _ in stack if _grant_id(each) == _grant_id(payment))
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
