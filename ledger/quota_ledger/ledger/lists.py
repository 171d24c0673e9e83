"""An account's reservations, journal, grants, caps and items, a page at a time."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, FromClause, func, literal_column, select, text

from quota_ledger.db.calls import Call, Query, Row, accepted
from quota_ledger.db.listing import matching, paged, quota_table
from quota_ledger.db.pages import Page, Paging
from quota_ledger.errors import InvalidRequest, UnknownResource
from quota_ledger.ledger.answers import parse_cap, parse_item, parse_reservation
from quota_ledger.ledger.filters import EntryFilter, HistoryFilter, ReservationFilter, ResourceFilter
from quota_ledger.ledger.models import AccountCap, Entry, Item, Reservation
from quota_ledger.values import Id, Time

T = TypeVar("T")

_TIME_AND_ID = TypeAdapter(tuple[Time, Id])
_ID = TypeAdapter(tuple[Id])
_ENTRY_KEY = TypeAdapter(tuple[Time, int])

_OWNERS = ("account", "resource", "member")
_journal = quota_table("entry", *_OWNERS, "at", "id", "reservation", enums={"kind": "entry_kind"})
_reservations = quota_table(
    "reservations", *_OWNERS, "created_at", "id", enums={"state": "reservation_state"}
)
_grants = quota_table("grants", "account", "created_at", "id")
_caps = quota_table("caps", "account", "resource", "id")
_items = quota_table("items", "account", "resource", "id")

# Only held reservations have an index of their own, which needs the state spelled out.
_held = (
    select(*_reservations.c[_OWNERS], _reservations.c.created_at.label("at"), *_reservations.c["id", "state"])
    .where(text("state = 'held'"))
    .subquery()
)
# The others are found by time through their first entry.
_made = (
    select(
        *_journal.c[_OWNERS],
        _journal.c.at,
        _journal.c.reservation.label("id"),
        select(_reservations.c.state)
        .where(_reservations.c.account == _journal.c.account, _reservations.c.id == _journal.c.reservation)
        .label("state"),
    )
    .where(text("kind IN ('reserve', 'charge')"))
    .where(
        # A reservation has a first entry for each of its resources, and is listed under the main one.
        _journal.c.resource
        == select(_reservations.c.resource)
        .where(_reservations.c.account == _journal.c.account, _reservations.c.id == _journal.c.reservation)
        .scalar_subquery()
    )
    .subquery()
)


def find_reservations(account: str, wanted: ReservationFilter) -> Query[Page[str]]:
    """Their ids, for `get_reservations`."""
    source = _held if wanted.state == "held" else _made
    conditions = matching(source, account=account, state=wanted.state)
    return _history(source, conditions, wanted, _TIME_AND_ID, lambda row: str(row["id"]))


def get_reservations(account: str, ids: Page[str]) -> Call[Page[Reservation]]:
    def parse(answers: Any) -> Page[Reservation]:
        # One that was pruned since it was found is a refusal, and is left out.
        items = [
            parse_reservation(account, answer) for answer in accepted(answers) if "refused" not in answer
        ]
        return Page(items=items, next_cursor=ids.next_cursor)

    return Call(account, {"op": "reservations", "ids": ids.items}, parse, reads=True)


def list_entries(account: str, wanted: EntryFilter) -> Query[Page[Entry]]:
    conditions = matching(_journal, account=account, kind=wanted.kind, reservation=wanted.reservation)
    shown = select(_journal.c.at, _journal.c.id, func.to_json(literal_column("entry")).label("fields"))
    shown = shown.add_columns(_journal.c.resource, _journal.c.member).where(*conditions)
    return _history(shown.subquery(), [], wanted, _ENTRY_KEY, _parse_entry)


def find_grants(account: str, paging: Paging) -> Query[Page[str]]:
    """Their ids, for `calls.get_grants`."""
    return paged(
        _grants,
        _grants.c.account == account,
        paging=paging,
        key=("created_at", "id"),
        key_type=_TIME_AND_ID,
        item=lambda row: str(row["id"]),
    )


def list_caps(account: str, wanted: ResourceFilter) -> Query[Page[AccountCap]]:
    conditions = matching(_caps, account=account, resource=wanted.resource)
    return paged(_caps, *conditions, paging=wanted, key=("id",), key_type=_ID, item=parse_cap)


def list_items(account: str, paging: Paging, resource: str) -> Query[Page[Item]]:
    conditions = matching(_items, account=account, resource=resource)
    return paged(_items, *conditions, paging=paging, key=("id",), key_type=_ID, item=parse_item)


def check_is_stock(resource: str) -> Query[None]:
    """A misspelt name must not look like an account with no items."""

    def check(rows: Sequence[Row]) -> None:
        if not rows:
            raise UnknownResource(f"resource: {resource!r} is not a resource of the policy")
        if not rows[0]["stock"]:
            raise InvalidRequest(f"resource: {resource!r} is not stock, so it has no items")

    return Query("SELECT stock FROM quota.resources WHERE name = :name", {"name": resource}, check)


def _history(
    source: FromClause,
    conditions: list[ColumnElement[bool]],
    wanted: HistoryFilter,
    key_type: TypeAdapter[Any],
    item: Callable[[Row], T],
) -> Query[Page[T]]:
    return paged(
        source,
        *conditions,
        *matching(source, resource=wanted.resource, member=wanted.member),
        *([source.c.at >= wanted.from_] if wanted.from_ else []),
        *([source.c.at < wanted.to] if wanted.to else []),
        paging=wanted,
        key=("at", "id"),
        key_type=key_type,
        item=item,
        descending=wanted.order == "newest",
    )


def _parse_entry(row: Row) -> Entry:
    return Entry.model_validate({**row["fields"], "tags": row["fields"]["tags"] or {}})
