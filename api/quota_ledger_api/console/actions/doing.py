"""Tries a proposal out, and does it once."""

from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import text

from quota_ledger import AsyncLedger, QuotaError
from quota_ledger.commands import BoundCommand
from quota_ledger_api.console.actions.action import Form, Proposal
from quota_ledger_api.console.wording import number

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

_RECORD = text("""
INSERT INTO quota.console_actions VALUES (:id, quota.now(), :action, :account, :summary, :reason, :api_key)
    ON CONFLICT DO NOTHING RETURNING id
""")
_RECORD_OUTCOME = """
UPDATE quota.console_actions SET summary = :summary, account = coalesce(:account, account) WHERE id = :id
"""


class Figure(NamedTuple):
    name: str
    before: str
    after: str


async def rehearse(form: Form, proposal: Proposal) -> list[Figure]:
    """Runs a command and rolls it back, so that its figures and its refusal are the ledger's own."""
    if not isinstance(command := proposal.work, BoundCommand):
        return []
    ledger, account = form.service.ledger, command.ids["account"]
    async with form.service.database.transaction() as connection:
        before = await _figures(ledger, account, connection)
        await ledger.execute(command, connection=connection)
        after = await _figures(ledger, account, connection)
        await connection.rollback()
    return [Figure(name, before.get(name, "none"), after.get(name, "none")) for name in before | after]


async def carry_out(form: Form, proposal: Proposal, *, action: str, api_key: str) -> None:
    """The record comes first. A second click waits for it, finds it, and does nothing."""
    database, work = form.service.database, proposal.work
    record = {"id": form.id, "action": action, "account": proposal.account, "summary": proposal.summary}
    async with database.transaction() as connection:
        await connection.execute(text("SELECT quota.make_durable()"))  # also for a click that writes nothing
        recorded = await connection.execute(
            _RECORD, record | {"reason": form.values["reason"], "api_key": api_key}
        )
        if not recorded.all():
            return
        if isinstance(work, BoundCommand):
            await form.service.ledger.execute(work, connection=connection)
            return
    try:  # this cannot share the record's transaction
        outcome = await work()
    except QuotaError:
        await database.rows("DELETE FROM quota.console_actions WHERE id = :id", id=form.id)
        raise
    if outcome:
        summary = f"{proposal.summary}: {outcome.words}"
        await database.rows(_RECORD_OUTCOME, id=form.id, summary=summary, account=outcome.account)


async def _figures(ledger: AsyncLedger, id: str, connection: "AsyncConnection") -> dict[str, str]:
    account = await ledger.get_account(id, connection=connection)
    balances = await ledger.balances(id, connection=connection)
    return {
        "Plan": account.plan or "none",
        "State": "suspended" if account.suspended else "active",
        **{f"Available {each.resource}": number(each.available) for each in balances},
    }
