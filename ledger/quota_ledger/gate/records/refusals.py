"""Reads the refusal log. Every figure counts refusals, not rows."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple
from uuid import UUID

from pydantic import AfterValidator, Field, TypeAdapter
from sqlalchemy import ColumnElement, Select, select, tuple_

from quota_ledger.db.calls import Query
from quota_ledger.db.listing import quota_table
from quota_ledger.db.pages import Page, Paging
from quota_ledger.policy.addresses import address_key
from quota_ledger.values import Output, Time, UtcTime, check_text

_HOUR = timedelta(hours=1)
_KEY = TypeAdapter(tuple[Time, UUID])

Text = Annotated[str, Field(min_length=1, max_length=300), AfterValidator(check_text)]


class Refusal(Output):
    """Refusals that were alike within a minute. Under a flood, the details and then the caller are null."""

    at: UtcTime = Field(description="When the first of them came.")
    last_at: UtcTime = Field(description="When the last of them came.")
    count: int = Field(description="How many there were.", examples=[3])
    code: str = Field(description="The error's `code`.", examples=["rate_limited"])
    rule: str | None = Field(description="The refusal's `blocked_by`.", examples=["burst-free"])
    dry_run: bool = Field(description="The rule would have refused, but did not.")
    account: str | None = Field(description="Null for an anonymous caller.", examples=["acme"])
    member: str | None = Field(description="Who in the account called, if one was named.", examples=[None])
    plan: str | None = Field(description="The caller's plan at the time, or `anonymous`.", examples=["free"])
    operation: str | None = Field(
        description="The policy's name for the route, if it has one.", examples=["lookup"]
    )
    method: str | None = Field(description="The request's HTTP method.", examples=["GET"])
    path: str | None = Field(description="The request's path, without its query.", examples=["/api/search"])
    address: str | None = Field(description="The client's address, or its /64.", examples=["203.0.113.7"])
    metadata: dict[str, Any] = Field(description="Your own notes on the caller, or on a direct call.")
    command: str | None = Field(
        description="`reserve` or `charge` for a direct call. Null if the gate refused.", examples=[None]
    )
    resource: str | None = Field(description="What was asked for, or what did not fit.", examples=["tokens"])
    amount: int | None = Field(description="How much of it was asked for.", examples=[5000])
    limit: int | None = Field(
        description="The size then of the rule, the cap, or the payers together.", examples=[1000]
    )
    available: int | None = Field(description="What the rule or the budget had left.", examples=[400])
    terms: str | None = Field(description="The limit in words.", examples=["An allowance of 1,000 per day"])
    lifts_at: UtcTime | None = Field(
        description="When the last of them would pass. Null where no wait was sure to be enough."
    )


_GROUNDS_COLUMNS = ("command", "resource", "amount", "limit", "available", "terms", "lifts_at")
_GROUNDS = quota_table("refusal_grounds", "at", "id", *_GROUNDS_COLUMNS)
_LOG = quota_table("refusals", "id", *(name for name in Refusal.model_fields if name not in _GROUNDS_COLUMNS))


class RefusalFilter(Paging):
    account: Text | None = Field(None, description="Only this account's.")
    address: Annotated[Text, AfterValidator(lambda text: address_key(text) or text)] | None = Field(
        None, description="An IPv6 address stands for its /64."
    )
    operation: Text | None = Field(None, description="Only those of this operation.")
    path: Text | None = Field(None, description="Exact, or a prefix that ends in `*`.")
    plan: Text | None = Field(None, description="Only callers on this plan, or `anonymous`.")
    rule: Text | None = Field(None, description="Only those with this `blocked_by`.")
    code: Text | None = Field(None, description="Only those with this error code.")
    dry_run: bool | None = Field(None, description="Only those that were, or were not, dry runs.")
    from_: Time | None = Field(None, alias="from", description="Included.")
    to: Time | None = Field(None, description="Excluded.")

    def newest(self, limit: int, *columns: str) -> Select[Any]:
        """The newest rows that match, whole unless `columns` are named."""
        chosen = [_LOG.c[name] for name in columns] or list(_LOG.c)
        newest_first = (_LOG.c.at.desc(), _LOG.c.id.desc())
        return select(*chosen).where(*self._conditions()).order_by(*newest_first).limit(limit)

    def _conditions(self) -> Iterator[ColumnElement[Any]]:
        for name in ("account", "address", "operation", "plan", "rule", "code"):
            if (value := getattr(self, name)) is not None:
                yield _LOG.c[name] == value
        if self.path and self.path.endswith("*"):
            yield _LOG.c.path.bool_op("^@")(self.path[:-1])
        elif self.path:
            yield _LOG.c.path == self.path
        if self.dry_run is not None:
            yield _LOG.c.dry_run if self.dry_run else ~_LOG.c.dry_run
        if self.from_:
            yield _LOG.c.at >= self.from_
        if self.to:
            yield _LOG.c.at < self.to
        if after := self.after(_KEY):
            at, id = after
            yield _LOG.c.at <= at  # the filters' indexes end at this column
            yield tuple_(_LOG.c.at, _LOG.c.id) < (at, id)


class Total(NamedTuple):
    at: datetime
    code: str
    rule: str | None
    plan: str | None
    dry_run: bool
    refusals: int


def list_refusals(wanted: RefusalFilter) -> Query[Page[Refusal]]:
    def parse(row: Mapping[str, Any]) -> Refusal:
        return Refusal.model_validate({**row, "metadata": row["metadata"] or {}})

    newest = wanted.newest(wanted.limit + 1).subquery()
    statement = (
        select(newest, *(_GROUNDS.c[name] for name in _GROUNDS_COLUMNS))
        .outerjoin_from(newest, _GROUNDS, (_GROUNDS.c.at == newest.c.at) & (_GROUNDS.c.id == newest.c.id))
        .order_by(newest.c.at.desc(), newest.c.id.desc())
    )
    return Query(statement, {}, lambda rows: wanted.page(rows, ["at", "id"], parse))


def totals(start: datetime, end: datetime, step: timedelta) -> Query[list[Total]]:
    """Refusals by cause in each `step` from `start`. Exact where all three are whole five minutes."""
    start, end = start.astimezone(UTC), end.astimezone(UTC)
    on_the_hour = start.timestamp() % 3600 == 0 and not step % _HOUR
    hours_end = start + (end - start) // _HOUR * _HOUR if on_the_hour else start
    return Query(
        """
        SELECT date_bin(:step, at, :start) AS at, code, rule, plan, dry_run,
               CAST(sum(count) AS bigint) AS refusals
          FROM quota.refusal_totals
         WHERE minutes = 60 AND at >= :start AND at < :hours_end
            OR minutes = 5 AND at >= :hours_end AND at < :end
         GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5
        """,
        {"start": start, "hours_end": hours_end, "end": end, "step": step},
        lambda rows: [Total(**row) for row in rows],
    )
