"""Work that is under way, and work that went wrong: expired holds and uncovered usage."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func, literal_column, or_, select

from quota_ledger_api.database import Query, quota_table


class Held(NamedTuple):
    reservations: int
    overdue: int
    """Past their expiry, and not yet settled by a sweeper or a call."""


class TroubleTotal(NamedTuple):
    resource: str
    expired: int
    uncovered: int


class Trouble(NamedTuple):
    at: datetime
    account: str
    reservation: str | None
    resource: str
    kind: str
    amount: int
    uncovered: int


_ENTRY = quota_table("entry", *Trouble._fields)
# With literals, not parameters, so that a prepared plan can use the index entries_of_trouble.
_EXPIRED = _ENTRY.c.kind == literal_column("'expire'")
_IS_TROUBLE = or_(_EXPIRED, _ENTRY.c.uncovered != literal_column("0"))


def held(now: datetime) -> Query[Held]:
    return Query(
        "SELECT count(*) AS reservations, count(*) FILTER (WHERE expires_at < :now) AS overdue"
        " FROM quota.reservations WHERE state = 'held'",
        {"now": now},
        lambda rows: Held(**rows[0]),
    )


def trouble_totals(since: datetime) -> Query[list[TroubleTotal]]:
    expired = func.count().filter(_EXPIRED).label("expired")
    uncovered = func.sum(_ENTRY.c.uncovered).label("uncovered")
    return Query(
        select(_ENTRY.c.resource, expired, uncovered)
        .where(_IS_TROUBLE, _ENTRY.c.at >= since)
        .group_by(_ENTRY.c.resource)
        .order_by(_ENTRY.c.resource),
        {},
        lambda rows: [TroubleTotal(row["resource"], row["expired"], int(row["uncovered"])) for row in rows],
    )


def worst_trouble(since: datetime, *, limit: int, offset: int) -> Query[list[Trouble]]:
    """The most uncovered first, and then the newest."""
    worst_first = (_ENTRY.c.uncovered.desc(), _ENTRY.c.at.desc(), _ENTRY.c.account, _ENTRY.c.reservation)
    found = select(_ENTRY).where(_IS_TROUBLE, _ENTRY.c.at >= since).order_by(*worst_first)
    return Query(found.limit(limit).offset(offset), {}, lambda rows: [Trouble(**row) for row in rows])
