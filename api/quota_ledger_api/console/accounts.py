"""The lists of accounts."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from quota_ledger import QuotaError
from quota_ledger.commands import LIST_ACCOUNTS
from quota_ledger.values import Id, Input
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.console.ranges import chosen_span
from quota_ledger_api.console.ranked import ranked
from quota_ledger_api.reports import allowances, search
from quota_ledger_api.reports.headroom import Headroom, headroom, shortlist

ROWS = 20
FEW_ROWS = 8
BAND_ROWS = 50


class _Narrowed(Input):
    plan: Id | None = None
    resource: Id | None = None


class _Band(Input):
    """One count of the overview. With no `plan`, it is of the accounts that have none."""

    band: allowances.Band = "exhausted"


@page("/accounts", "accounts.html", section="Accounts")
async def accounts(visit: Visit) -> dict[str, Any]:
    wanted, narrowed = visit.read(LIST_ACCOUNTS.request, limit=ROWS), visit.read(_Narrowed)
    found = await visit.service.ledger.execute(LIST_ACCOUNTS.bind(wanted))
    rooms = await asyncio.gather(*(_tightest(visit, each.account, narrowed.resource) for each in found.items))
    values: dict[str, Any] = {
        "found": found,
        "tightest": {each.account: room for each, room in zip(found.items, rooms, strict=True)},
        "unopened": None,
        "nearest": None,
    }
    if wanted.search and not wanted.plan:
        values["unopened"] = await visit.run(
            search.unopened_accounts(wanted.search, visit.paging("unopened", FEW_ROWS))
        )
    if not (wanted.search or wanted.cursor):
        listed = await ranked(visit, "nearest", FEW_ROWS, partial(shortlist, visit.now, **dict(narrowed)))
        rooms = await asyncio.gather(*(_tightest(visit, row.account, row.resource) for row in listed.items))
        fullest_first = sorted(filter(None, rooms), key=lambda each: -each.share)
        values["nearest"] = listed.model_copy(update={"items": fullest_first})
        values["suspended"] = {each.account for each in listed.items if each.suspended}
    return values


@page("/allowances", "allowances.html", section="Accounts")
async def allowances_in_band(visit: Visit) -> dict[str, Any]:
    narrowed, band = visit.read(_Narrowed), visit.read(_Band).band
    at = chosen_span(visit).last_moment(visit.now)
    uses = await ranked(visit, "cursor", BAND_ROWS, partial(allowances.in_band, at, band, **dict(narrowed)))
    return {"band": band, "at": at, "uses": uses}


async def _tightest(visit: Visit, account: str, resource: str | None) -> Headroom | None:
    with suppress(QuotaError):  # one that is busy, or has just been erased, must not take the list with it
        balances = await visit.service.ledger.balances(account)
        rooms = filter(None, (headroom(each) for each in balances if resource in (None, each.resource)))
        return max(rooms, key=lambda each: each.share, default=None)
    return None
