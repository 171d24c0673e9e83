"""Tells the seller of each lost dispute, once. Whether it should end a subscription is theirs to say."""

from pydantic_core import to_json

from quota_ledger.billing.facts import DisputeClosed
from quota_ledger.billing.transaction import NotLinked, Transaction

_PAYER = """
SELECT account, subscription FROM quota.payers WHERE provider = :provider AND payment = :payment
 ORDER BY subscription LIMIT 1
"""
_RECORD = """
INSERT INTO quota.disputes AS known (provider, id, payment, lost, amount, closed_at)
VALUES (:provider, :id, :payment, :lost, :amount, :as_of)
ON CONFLICT (provider, id) DO UPDATE SET lost = excluded.lost, amount = excluded.amount, closed_at = :as_of
 WHERE (known.closed_at, known.lost) < (excluded.closed_at, excluded.lost)
"""


async def record_dispute(transaction: Transaction, dispute: DisputeClosed) -> str | None:
    await transaction.rows(_RECORD, **dict(dispute))
    (known,) = await transaction.rows(
        "SELECT * FROM quota.disputes WHERE provider = :provider AND id = :id", id=dispute.id
    )
    account: str | None = known["account"]
    if account or not known["lost"]:
        return account
    if not (payers := await transaction.rows(_PAYER, payment=dispute.payment)):
        reason = f"A dispute on {dispute.payment!r} was lost, and no pack or subscription has that payment."
        transaction.left_over = NotLinked(reason, awaited=dispute.payment)
        return None

    (payer,) = payers
    await transaction.rows(
        "UPDATE quota.disputes SET account = :account, subscription = :subscription "
        "WHERE provider = :provider AND id = :id",
        id=dispute.id,
        **payer,
    )
    data = {
        "provider": transaction.provider,
        "dispute": dispute.id,
        "payment": dispute.payment,
        "subscription": payer["subscription"],
        "amount": known["amount"],
    }
    await transaction.rows(
        "SELECT quota.emit(:account, 'dispute.lost', CAST(:data AS jsonb), :now)",
        account=payer["account"],
        data=to_json(data).decode(),
        now=transaction.now,
    )
    return str(payer["account"])
