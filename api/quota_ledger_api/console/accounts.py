"""The lists of accounts."""

from typing import Any

from quota_ledger.commands import LIST_ACCOUNTS
from quota_ledger.values import Id, Input
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.reports import allowances

ROWS = 20
FEW_ROWS = 8


class _Nearest(Input):
    plan: Id | None = None
    resource: Id | None = None
    band: allowances.Band | None = None


@page("/accounts", "accounts.html", section="Accounts")
async def accounts(visit: Visit) -> dict[str, Any]:
    wanted, nearest = visit.read(LIST_ACCOUNTS.request, limit=ROWS), visit.read(_Nearest)
    values: dict[str, Any] = {"found": None, "nearest": None}
    if not nearest.band:
        values["found"] = found = await visit.service.ledger.execute(LIST_ACCOUNTS.bind(wanted))
        ids = [each.account for each in found.items]
        uses = await visit.run(
            allowances.fullest(visit.now, len(ids) * len(visit.policy.resources), accounts=ids)
        )
        values["fullest"] = {use.account: use for use in reversed(uses)}
    if not (wanted.search or wanted.cursor):
        top = 100 if nearest.band else FEW_ROWS
        values["nearest"] = await visit.run(allowances.fullest(visit.now, top, **dict(nearest)))
    return values
