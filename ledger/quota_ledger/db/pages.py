"""Lists that page by an opaque cursor: the sort key of the last row that was shown."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, Field, TypeAdapter
from pydantic_core import to_json

from quota_ledger.errors import InvalidRequest
from quota_ledger.values import Input

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    """Part of a list. Pass `next_cursor` as `cursor` for the next part, until it is None."""

    items: list[T] = Field(description="This page of the list.")
    next_cursor: str | None = Field(description="Null on the last page.")


class Paging(Input):
    cursor: Annotated[str, Field(max_length=2000)] | None = Field(None, description="A page's `next_cursor`.")
    limit: int = Field(100, ge=1, le=1000, description="The most items on a page.")

    def after(self, key_type: TypeAdapter[T]) -> T | None:
        """The sort key that this page starts after."""
        if self.cursor is None:
            return None
        try:
            return key_type.validate_json(urlsafe_b64decode(self.cursor + "=="))
        except ValueError:
            raise InvalidRequest("cursor: is not one that this list gave out") from None

    def page(
        self, rows: Sequence[Mapping[str, Any]], key: Sequence[str], item: Callable[[Mapping[str, Any]], T]
    ) -> Page[T]:
        """From up to `limit + 1` rows, sorted by the columns in `key`."""
        shown = rows[: self.limit]
        cursor = None
        if len(rows) > self.limit:
            cursor = urlsafe_b64encode(to_json([shown[-1][column] for column in key])).decode().rstrip("=")
        return Page(items=[item(row) for row in shown], next_cursor=cursor)
