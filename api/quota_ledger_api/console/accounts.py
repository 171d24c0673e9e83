"""Finding an account, and all about one."""

from typing import Any

from quota_ledger import Balance, CapUsage
from quota_ledger.commands import LIST_ACCOUNTS, LIST_ENTRIES
from quota_ledger.gate.records.refusals import RefusalFilter, list_refusals
from quota_ledger.values import Id, Input, checked_id
from quota_ledger_api.console import charts
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.reports import activity, allowances, caps

ROWS = 20
FEW_ROWS = 8
BUSIEST_VALUES = 3


class _Nearest(Input):
    plan: Id | None = None
    resource: Id | None = None
    band: allowances.Band | None = None


class _CapsOf(Input):
    by: Id = "member"
    value: str | None = None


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


# The id is in the query because a browser would rewrite a path that ends in the id "..".
@page("/account", "account.html", section="Accounts")
async def account(visit: Visit) -> dict[str, Any]:
    id = checked_id("id", visit.request.query_params.get("id", ""))
    ledger = visit.service.ledger
    found = await ledger.get_account(id)
    recent = await visit.run(activity.recent_activity(id, visit.now, visit.zone))
    entries = visit.read(LIST_ENTRIES.request, order="newest", limit=ROWS)
    balances = await ledger.balances(id)
    stock = [name for name, resource in visit.policy.resources.items() if resource.stock]
    return {
        "account": found,
        "features": await ledger.features(id),
        "balances": balances,
        "caps": await _caps(visit, id, balances),
        "own_caps": await ledger.list_caps(id, limit=ROWS),
        "kept": {name: await ledger.list_items(id, name, limit=FEW_ROWS) for name in stock},
        "activity": recent,
        "charts": {
            name: charts.by_day([charts.Series(name, "c0", usage.by_day)], recent.days)
            for name, usage in recent.resources.items()
        },
        "held": await ledger.list_reservations(id, state="held", limit=ROWS),
        "plan_changes": await visit.run(activity.latest_plan_changes(id, ROWS)),
        "refusals": await visit.run(list_refusals(RefusalFilter(account=id, dry_run=False, limit=5))),
        "entries": await ledger.execute(LIST_ENTRIES.bind(entries, account=id)),
    }


async def _caps(visit: Visit, account: str, balances: list[Balance]) -> dict[str, list[CapUsage]]:
    """By resource: for the value that was looked up, or else for the busiest."""
    values: dict[str, caps.Values]
    if (asked := visit.read(_CapsOf)).value:
        values = {balance.resource: {asked.by: [asked.value.strip()]} for balance in balances}
    else:
        values = await visit.run(caps.busiest_values(account, visit.policy, visit.now, BUSIEST_VALUES))
    return {
        balance.resource: await caps.caps_for(visit.service.ledger, balance, values.get(balance.resource, {}))
        for balance in balances
    }
