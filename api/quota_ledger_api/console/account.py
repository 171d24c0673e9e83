"""All about one account."""

from typing import Any, get_args

from pydantic import Field

from quota_ledger import Balance, Entry, Page
from quota_ledger.commands import LIST_ENTRIES
from quota_ledger.errors import InvalidRequest, UnknownAccount
from quota_ledger.gate.records.refusals import RefusalFilter, list_refusals
from quota_ledger.ledger.account_lists import list_plan_changes
from quota_ledger.policy.model import rate_names
from quota_ledger.policy.tags import BUILT_IN_TAGS
from quota_ledger.values import Input, checked_id
from quota_ledger_api.console import charts
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.reports import activity, caps
from quota_ledger_api.reports.actions import latest_actions
from quota_ledger_api.reports.subscriptions import subscriptions_of

ROWS = 20
FEW_ROWS = 8
BUSIEST_VALUES = 3


class _LookUp(Input):
    """One member, rate or value of a tag; or with no `value`, all that have a cap running."""

    by: str | None = None
    value: str | None = None
    after: int = Field(0, ge=0, lt=2**31)


@page("/account", "account.html", section="Accounts", about=("id",))
async def account(visit: Visit) -> dict[str, Any]:
    id, ledger = visit.asked["id"], visit.service.ledger
    refusals = await visit.run(list_refusals(RefusalFilter(account=id, dry_run=False, limit=5)))
    try:
        found = await ledger.get_account(id)
    except UnknownAccount:
        if not refusals.items:
            raise
        return {"id": id, "account": None, "refusals": refusals}
    look_up = _look_up(visit)
    balances = await ledger.balances(id, **caps.as_labels(_labels(visit, look_up)))
    entries = visit.read(LIST_ENTRIES.request, order="newest", limit=ROWS)
    return {
        "id": id,
        "account": found,
        "features": await ledger.features(id),
        "subscriptions": await visit.run(subscriptions_of(id)),
        "balances": balances,
        "look_up": look_up,
        "refusals": refusals,
        "entries": await ledger.execute(LIST_ENTRIES.bind(entries, account=id)),
        "entry_kinds": get_args(Entry.model_fields["kind"].annotation),
        **await _caps(visit, id, balances, look_up),
        **await _usage(visit, id, look_up),
        **await _lists(visit, id),
    }


def _look_up(visit: Visit) -> _LookUp:
    asked = visit.read(_LookUp)
    if (asked.by or asked.value) and asked.by not in (*BUILT_IN_TAGS, *visit.policy.tags):
        raise InvalidRequest("by: must be member, rate or a tag of the policy")
    if asked.value:
        checked_id("value", asked.value)
    return asked


def _labels(visit: Visit, asked: _LookUp) -> dict[str, str]:
    """A rate that the policy has dropped still has its usage, but the ledger knows no caps for it."""
    if not (asked.by and asked.value) or (asked.by == "rate" and asked.value not in rate_names(visit.policy)):
        return {}
    return {asked.by: asked.value}


async def _caps(visit: Visit, account: str, balances: list[Balance], asked: _LookUp) -> dict[str, Any]:
    """By resource: for what was looked up, or else for the busiest values of each tag."""
    if asked.value:
        return {"caps": {each.resource: each.caps for each in balances}, "caps_cut_at": []}
    top = ROWS if asked.by else BUSIEST_VALUES
    counted = await visit.run(
        caps.busiest_values(account, visit.policy, visit.now, top=top, after=asked.after, tag=asked.by)
    )
    last_shown = {(each.resource, each.tag): each for each in counted}.values()
    return {
        "caps": {
            each.resource: await caps.caps_for(visit.service.ledger, each, counted) for each in balances
        },
        "caps_cut_at": [each for each in last_shown if each.place < each.out_of],
    }


async def _usage(visit: Visit, account: str, asked: _LookUp) -> dict[str, Any]:
    recent = await visit.run(
        activity.recent_activity(account, visit.now, visit.zone, by=asked.by, value=asked.value)
    )
    return {
        "activity": recent,
        "charts": {
            name: charts.by_day([charts.Series(name, "c0", usage.by_day)], recent.days)
            for name, usage in recent.resources.items()
        },
    }


async def _lists(visit: Visit, account: str) -> dict[str, Page[Any] | dict[str, Page[Any]]]:
    ledger = visit.service.ledger

    def paging(name: str) -> dict[str, Any]:
        return dict(visit.paging(name, FEW_ROWS))

    stock = [name for name, resource in visit.policy.resources.items() if resource.stock]
    return {
        "actions_done": await visit.run(latest_actions(visit.paging("actions", FEW_ROWS), account)),
        "grants": await ledger.list_grants(account, **paging("grants")),
        "own_caps": await ledger.list_caps(account, **paging("caps")),
        "kept": {name: await ledger.list_items(account, name, **paging(f"items-{name}")) for name in stock},
        "held": await ledger.list_reservations(account, state="held", **paging("held")),
        "plan_changes": await visit.run(
            list_plan_changes(account, visit.paging("plans", FEW_ROWS), newest_first=True)
        ),
    }
