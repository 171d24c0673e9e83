"""The whole story of one reservation, or of one grant."""

from typing import Any

from quota_ledger.errors import NotFound
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.reports import grants, reservations

STEPS = 50


@page("/reservation", "reservation.html", section="Accounts", about=("account", "id"))
async def reservation(visit: Visit) -> dict[str, Any]:
    account, id, ledger = visit.asked["account"], visit.asked["id"], visit.service.ledger
    found = await ledger.get_reservation(account, id)
    stored = await visit.run(reservations.stored(account, id))
    return {
        "reservation": found,
        "estimate": stored.estimate,
        "carriers": await visit.run(reservations.carriers(account, id)),
        "steps": await ledger.list_entries(
            account,
            reservation=id,
            from_=found.created_at,
            to=stored.journal_end,
            **dict(visit.paging("cursor", STEPS)),
        ),
    }


@page("/grant", "grant.html", section="Accounts", about=("account", "id"))
async def grant(visit: Visit) -> dict[str, Any]:
    account, id = visit.asked["account"], visit.asked["id"]
    await visit.service.ledger.get_account(account)  # brings it up to date, and refuses one that is erased
    if not (found := await visit.run(grants.grant(account, id, visit.now))):
        raise NotFound(f"The account has no grant {id!r}.")
    return {"grant": found}
