"""Plans that a biller sets outright, where the latest event wins."""

from typing import Any

from quota_ledger.billing.facts import PlanSet
from quota_ledger.billing.transaction import NotInPolicy, Transaction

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

    account = await transaction.change(change.account)
    fields: dict[str, Any] = {}
    if await is_latest("plan"):
        fields.update(plan=change.plan, plan_expires_at=change.plan_expires_at)
    # Ordered apart from the plan, because a later event may leave them out.
    if change.billing_anchor and await is_latest("billing_anchor"):
        fields.update(billing_anchor=change.billing_anchor)
    if change.addons is not None and await is_latest("addons"):
        if unknown := change.addons.keys() - {*transaction.policy.addons, *account.total_addons}:
            raise NotInPolicy(f"addons: the policy has no add-on {min(unknown)!r}")
        fields.update(addons=change.addons)
    if fields:
        await transaction.change(change.account, **fields)
    return change.account
