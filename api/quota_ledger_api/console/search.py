"""One box for whatever id a customer's message has in it."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from quota_ledger import Account
from quota_ledger.errors import AccountErased, InvalidRequest, UnknownAccount, UnknownReservation
from quota_ledger.policy.addresses import address_key
from quota_ledger.values import checked_id
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.console.ranges import as_range
from quota_ledger_api.reports import grants, search
from quota_ledger_api.reports.spans import Span

ROWS = 10
ADDRESS_DAYS = 30


@page("/search", "search.html", section="Search")
async def search_everything(visit: Visit) -> dict[str, Any]:
    text = visit.asked.get("q", "")
    found: dict[str, Any] = {}
    if address := address_key(text):
        found["address"] = await _address(visit, address)
    if text and "/" not in text:
        found |= await _anyones(visit, checked_id("The search", text))
    elif text and not address:
        account, _, id = (part.strip() for part in text.partition("/"))
        if not (account and id) or "/" in id:
            raise InvalidRequest("No id has a / in it. To search one account, write ACCOUNT/ID.")
        found |= await _owned(visit, checked_id("The search", id), checked_id("The search", account))
    return {"found": found}


async def _anyones(visit: Visit, id: str) -> dict[str, Any]:
    ledger = visit.service.ledger
    accounts = await ledger.list_accounts(search=id, limit=ROWS)
    exact: list[Account] = []  # it may not be among the first that merely contain the id
    is_erased = False
    try:
        exact = [await ledger.get_account(id)]
    except (UnknownAccount, AccountErased) as error:
        is_erased = isinstance(error, AccountErased)
    return {
        "is_erased": is_erased,
        "accounts": exact + [each for each in accounts.items if each.account != id],
        "has_more_accounts": accounts.next_cursor is not None,
        "unopened": await visit.run(search.unopened_accounts(id, visit.paging("unopened", ROWS))),
        "billed": await visit.run(search.billed(id)),
        **await _owned(visit, id),
    }


async def _owned(visit: Visit, id: str, account: str | None = None) -> dict[str, Any]:
    reserved = await visit.run(search.reservation_owners(id, visit.paging("reservations", ROWS), account))
    granted = await visit.run(search.grant_owners(id, visit.paging("grants", ROWS), account))
    reservations = []
    for owner in reserved.items:
        with suppress(AccountErased, UnknownReservation):  # since it was found
            reservations.append(await visit.service.ledger.get_reservation(owner, id))
    given = [await visit.run(grants.grant(owner, id, visit.now)) for owner in granted.items]
    return {
        "reservations": reserved.model_copy(update={"items": reservations}),
        "grants": granted.model_copy(update={"items": list(filter(None, given))}),
    }


async def _address(visit: Visit, address: str) -> dict[str, Any]:
    span = Span.latest(timedelta(days=ADDRESS_DAYS), visit.now, visit.zone)
    return {
        "key": address,
        "days": ADDRESS_DAYS,
        "range": as_range(span),
        "refused": await visit.run(search.refused_at(address, *span)),
        "bans": [ban for ban in await visit.service.gate.bans() if ban.value == address],
    }
