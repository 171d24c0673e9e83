"""Work that is under way, and work that went wrong: expired holds and uncovered usage."""

from datetime import datetime
from typing import NamedTuple

from quota_ledger.db.calls import Query

_TROUBLE = "(kind = 'expire' OR uncovered <> 0) AND at >= :since"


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


def held(now: datetime) -> Query[Held]:
    return Query(
        "SELECT count(*) AS reservations, count(*) FILTER (WHERE expires_at < :now) AS overdue"
        " FROM quota.reservations WHERE state = 'held'",
        {"now": now},
        lambda rows: Held(**rows[0]),
    )


def trouble_totals(since: datetime) -> Query[list[TroubleTotal]]:
    return Query(
        "SELECT resource, count(*) FILTER (WHERE kind = 'expire') AS expired, sum(uncovered) AS uncovered"
        f" FROM quota.journal WHERE {_TROUBLE} GROUP BY resource ORDER BY resource",
        {"since": since},
        lambda rows: [TroubleTotal(row["resource"], row["expired"], int(row["uncovered"])) for row in rows],
    )


def latest_trouble(since: datetime, top: int) -> Query[list[Trouble]]:
    return Query(
        "SELECT at, account, reservation, resource, kind, amount, uncovered"
        f" FROM quota.journal WHERE {_TROUBLE} ORDER BY at DESC LIMIT :top",
        {"since": since, "top": top},
        lambda rows: [Trouble(**row) for row in rows],
    )
