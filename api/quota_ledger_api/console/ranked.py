"""Pages of a list that is sorted by figures that keep changing, and so has no key for a cursor."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import Field

from quota_ledger import Page
from quota_ledger.values import Input, validated
from quota_ledger_api.console.pages import Visit
from quota_ledger_api.database import Query

T = TypeVar("T")


class _Place(Input):
    cursor: int = Field(ge=0, lt=2**31)


async def ranked(visit: Visit, name: str, limit: int, query: Callable[..., Query[list[T]]]) -> Page[T]:
    """`query` takes a `limit` and an `offset`, and `name` is that of the offset in the page's address."""
    offset = validated(_Place, cursor=visit.asked.get(name, 0)).cursor
    rows = await visit.run(query(limit=limit + 1, offset=offset))
    return Page(items=rows[:limit], next_cursor=str(offset + limit) if rows[limit:] else None)
