"""Which of a ledger's own refusals go in the log, and as what. The gate records its own."""

from typing import Any

from quota_ledger import commands, errors, milliseconds
from quota_ledger.client.refusal_log import RefusalLog, Refused
from quota_ledger.commands import BoundCommand
from quota_ledger.ledger.requests import ReserveRequest

TURNED_DOWN = (
    errors.BudgetExhausted,
    errors.ConcurrencyExceeded,
    errors.NotInPlan,
    errors.AccountSuspended,
    errors.UnknownAccount,
    errors.AmountTooLarge,
)
"""What is said to a well-formed call. A mistake, a reused key and an outage are not refusals."""


def record(log: RefusalLog, bound: BoundCommand[Any], error: errors.QuotaError) -> bool:
    """Says whether it belongs in the log."""
    if bound.command not in (commands.RESERVE, commands.CHARGE):
        return False
    request: ReserveRequest = bound.request
    grounds = error._grounds
    resource = grounds.resource or request.resource
    amount = (request.also or {}).get(resource, request.amount) if grounds.amount is None else grounds.amount
    refused = Refused.of(
        dry_run=False,
        code=error.code,
        rule=error.blocked_by,
        plan=grounds.plan,
        operation=None,
        command=bound.command.name,
        account=bound.ids["account"],
        resource=resource,
        limit=grounds.limit,
        amount=amount,
        available=grounds.available,
        terms=grounds.terms,
        member=request.member,
        metadata=request.metadata,
    )
    log.record(refused, milliseconds.of(grounds.at) if grounds.at else None, grounds.lifts_at)
    return True
