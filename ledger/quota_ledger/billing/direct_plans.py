"""Plans that a biller sets outright, where the latest event wins."""

from typing import Any

from quota_ledger.billing.facts import PlanSet
from quota_ledger.billing.transaction import Transaction

_TAKE_THE_LEAD = """
INSERT INTO quota.latest_changes AS latest VALUES (:field, :account, :as_of, :cause)
ON CONFLICT (field, account) DO UPDATE SET as_of = excluded.as_of, cause = excluded.cause
 WHERE (latest.as_of, latest.cause) < (excluded.as_of, excluded.cause)
RETURNING field
"""


async def record_plan(transaction: Transaction, change: PlanSet) -> str:
    async def is_latest(field: str) -> bool:
        values = {"account": change.account, "as_of": change.as_of, "cause": transaction.cause}
        return bool(await transaction.rows(_TAKE_THE_LEAD, field=field, **values))

    await transaction.change(change.account)
    fields: dict[str, Any] = {}
    if await is_latest("plan"):
        fields.update(plan=change.plan, plan_expires_at=change.plan_expires_at)
    # Ordered apart from the plan, because a later event may leave the anchor out.
    if change.billing_anchor and await is_latest("billing_anchor"):
        fields.update(billing_anchor=change.billing_anchor)
    if fields:
        await transaction.change(change.account, **fields)
    return change.account
