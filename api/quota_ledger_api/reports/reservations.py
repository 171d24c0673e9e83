"""What the ledger's answer for a reservation leaves out: its steps, and the counters that carry it."""

from datetime import datetime
from typing import NamedTuple

from quota_ledger_api.database import Query


class Carrier(NamedTuple):
    """A counter, and how many of a reservation's units it has now."""

    resource: str
    kind: str
    pays: bool
    units: int
    per: str | None
    starts_at: datetime | None
    grant_id: str | None
    is_rollover: bool | None
    scope: str


class Stored(NamedTuple):
    journal_end: datetime | None
    """Just past its last entry. The journal is in time order, so this bounds the search for its steps."""
    estimate: dict[str, int] | None
    """The usage that it was reserved for."""


def carriers(account: str, id: str) -> Query[list[Carrier]]:
    """For each of its resources, in the order of spending."""
    return Query(
        """
        SELECT c.resource, c.kind, quota.pays(c.kind) AS pays,
               CAST(sum(end_unit - first_unit) AS bigint) AS units, c.per,
               nullif(c.starts_at, '-infinity') AS starts_at, c.grant_id, c.is_rollover, c.member AS scope
          FROM quota.reservations r,
               unnest(ARRAY[r.parts] || ARRAY(SELECT parts FROM unnest(r.also)))
                   WITH ORDINALITY AS line (parts, number),
               unnest(quota.parts(line.parts)) part, quota.counters c
         WHERE r.account = :account AND r.id = :id AND c.account = r.account AND c.id = part.counter
           AND c.kind <> 'concurrency'
         GROUP BY line.number, c.account, c.id ORDER BY line.number, min(first_unit), c.id
        """,
        {"account": account, "id": id},
        lambda rows: [Carrier(**row) for row in rows],
    )


def stored(account: str, id: str) -> Query[Stored]:
    return Query(
        "SELECT coalesce(changed_at, created_at) + interval '1 microsecond' AS journal_end, usage AS estimate"
        " FROM quota.reservations WHERE account = :account AND id = :id",
        {"account": account, "id": id},
        lambda rows: Stored(**rows[0]) if rows else Stored(None, None),
    )
