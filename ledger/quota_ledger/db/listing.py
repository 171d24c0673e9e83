"""Builds a list's query with SQLAlchemy Core, from the filters that were given."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import (
    ColumnElement,
    FromClause,
    Select,
    TableClause,
    column,
    literal_column,
    select,
    table,
    tuple_,
)
from sqlalchemy.dialects.postgresql import ENUM

from quota_ledger.db.calls import Query, Row
from quota_ledger.db.pages import Page, Paging

T = TypeVar("T")


def quota_table(name: str, *columns: str, enums: Mapping[str, str] | None = None) -> TableClause:
    """A table or view, with only the columns that a query names. `enums` gives such a column's SQL type."""
    typed = (column(each, ENUM(name=kind, schema="quota")) for each, kind in (enums or {}).items())
    return table(name, *map(column, columns), *typed, schema="quota")


def matching(source: FromClause, **values: object) -> list[ColumnElement[bool]]:
    """That each column equals its value. None asks for nothing."""
    return [source.c[name] == value for name, value in values.items() if value is not None]


def paged(
    source: FromClause,
    *conditions: ColumnElement[bool],
    paging: Paging,
    key: tuple[str, ...],
    key_type: TypeAdapter[Any],
    item: Callable[[Row], T],
    descending: bool = False,
) -> Query[Page[T]]:
    """A page of whole rows, sorted by the columns in `key`, whose values `key_type` checks in a cursor."""
    columns = [source.c[name] for name in key]
    statement: Select[Any] = select(literal_column("*")).select_from(source)
    statement = statement.where(*conditions).limit(paging.limit + 1)
    if after := paging.after(key_type):
        # The first column is bounded by itself too, for an index that has only that one.
        if descending:
            statement = statement.where(columns[0] <= after[0], tuple_(*columns) < after)
        else:
            statement = statement.where(columns[0] >= after[0], tuple_(*columns) > after)
    statement = statement.order_by(*(each.desc() if descending else each for each in columns))
    return Query(statement, {}, lambda rows: paging.page(rows, key, item))
