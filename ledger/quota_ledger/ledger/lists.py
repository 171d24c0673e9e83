"""An account's reservations and journal, a page at a time."""

from typing import Any, Literal

from pydantic import Field, TypeAdapter

from quota_ledger.db.calls import Call, Query, Row, accepted
from quota_ledger.db.pages import Page, Paging, where
from quota_ledger.ledger.calls import parse_reservation
from quota_ledger.ledger.models import Entry, EntryKind, Reservation, State
from quota_ledger.values import Id, Time

_RESERVATION_KEY = TypeAdapter(tuple[Time, Id])
_ENTRY_KEY = TypeAdapter(tuple[Time, int])

_HELD = "(SELECT * FROM quota.reservations WHERE state = 'held') held"
_MADE = """(
    SELECT account, at AS created_at, reservation AS id, resource, member,
           (SELECT state FROM quota.reservations r WHERE r.account = e.account AND r.id = e.reservation)
      FROM quota.journal e WHERE kind IN ('reserve', 'charge')) made"""


class _Filter(Paging):
    resource: Id | None = None
    member: Id | None = None
    from_: Time | None = Field(None, alias="from", description="Included.")
    to: Time | None = Field(None, description="Excluded.")
    order: Literal["oldest", "newest"] = Field("oldest", description="Which comes first.")

    def select(
        self,
        columns: str,
        source: str,
        account: str,
        time: str,
        after: tuple[Any, Any] | None,
        more: dict[str, Any],
    ) -> tuple[str, dict[str, Any]]:
        beyond, direction = (">", "ASC") if self.order == "oldest" else ("<", "DESC")
        conditions = {
            "account = :account": account,
            "resource = :resource": self.resource,
            "member = :member": self.member,
            f"{time} >= :from_": self.from_,
            f"{time} < :to": self.to,
            f"{time} {beyond}= :after_time AND ({time}, id) {beyond} (:after_time, :after_id)": after,
            **more,
        }
        after_time, after_id = after or (None, None)
        return (
            f"SELECT {columns} FROM {source} WHERE {where(conditions)} "
            f"ORDER BY {time} {direction}, id {direction} LIMIT :limit + 1",
            {**dict(self), "account": account, "after_time": after_time, "after_id": after_id},
        )


class ReservationFilter(_Filter):
    state: State | None = None


class EntryFilter(_Filter):
    kind: EntryKind | None = None
    reservation: Id | None = None


def find_reservations(account: str, wanted: ReservationFilter) -> Query[Page[str]]:
    """Their ids, for `get_reservations`."""
    source = _HELD if wanted.state == "held" else _MADE
    more = {"state = CAST(:state AS quota.reservation_state)": wanted.state}
    sql, parameters = wanted.select(
        "created_at, id", source, account, "created_at", wanted.after(_RESERVATION_KEY), more
    )
    return Query(
        sql, parameters, lambda rows: wanted.page(rows, ["created_at", "id"], lambda row: str(row["id"]))
    )


def get_reservations(account: str, ids: Page[str]) -> Call[Page[Reservation]]:
    def parse(answers: Any) -> Page[Reservation]:
        # One that was pruned since it was found is a refusal, and is left out.
        items = [
            parse_reservation(account, answer) for answer in accepted(answers) if isinstance(answer, list)
        ]
        return Page(items=items, next_cursor=ids.next_cursor)

    return Call(account, {"op": "reservations", "ids": ids.items}, parse, reads=True)


def list_entries(account: str, wanted: EntryFilter) -> Query[Page[Entry]]:
    more = {
        "kind = CAST(:kind AS quota.entry_kind)": wanted.kind,
        "reservation = :reservation": wanted.reservation,
    }
    sql, parameters = wanted.select("*", "quota.journal", account, "at", wanted.after(_ENTRY_KEY), more)
    return Query(sql, parameters, lambda rows: wanted.page(rows, ["at", "id"], _parse_entry))


def _parse_entry(row: Row) -> Entry:
    moves = [{"counter": counter, "used": used, "held": held} for counter, used, held in row["moves"]]
    return Entry.model_validate({**row, "moves": moves})
