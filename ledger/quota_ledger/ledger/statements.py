"""What accounts were charged in a range of time, summed from the journal."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Numeric,
    Select,
    Text,
    and_,
    any_,
    bindparam,
    cast,
    func,
    or_,
    select,
    text,
    true,
)
from sqlalchemy.dialects.postgresql import ARRAY

from quota_ledger.db.calls import Row
from quota_ledger.errors import InvalidRequest, Unavailable
from quota_ledger.ledger.checkpoints import BUILT_IN_SPLITS, entry, local_day, refuse_to_split_a_checkpoint
from quota_ledger.ledger.ranges import Range
from quota_ledger.ledger.recovery import catch_up
from quota_ledger.ledger.statement_models import FIGURES, AccountLine, Line, Statement, StatementQuery
from quota_ledger.ledger.walk import OUTAGE_AFTER, Progress, Runner, Setbacks, pages_of_accounts
from quota_ledger.values import checked_id, did_you_mean

_ACCOUNTS_PER_QUERY = 250
_LINES_PER_FETCH = 2000
_ACCOUNTS_NAMED = 10
# A tag or a rate that the policy has dropped is still in the journal.
_TERMS = """
SELECT timezone, EXISTS (SELECT FROM quota.rates) AS has_rates,
       ARRAY(SELECT DISTINCT unnest(tags) FROM quota.policies) AS tags
  FROM quota.settings
"""


async def statement(runner: Runner, wanted: StatementQuery, account: str) -> Statement:
    found: list[Line] = [line async for line in lines(runner, wanted, account=account)]
    return Statement(account=account, from_=wanted.from_, to=wanted.to, lines=found)


async def lines(
    runner: Runner, wanted: StatementQuery, *, account: str | None = None, on_progress: Progress | None = None
) -> AsyncGenerator[AccountLine, None]:
    """One account's lines or everyone's, in order, in constant memory. No usage makes no line.

    Raises:
        InvalidRequest: pruning has summed what the range or `by` would tell apart.
        Unavailable: after the others' lines, if some accounts could not be brought up to date.
    """
    setbacks = Setbacks("the statement")
    if account is None:
        pages = _all_accounts(runner, setbacks, on_progress)
    else:
        pages = _one_account(runner, checked_id("account", account))
    (terms,) = await runner.database.rows(_TERMS)
    by, zone = wanted.splits, wanted.timezone or terms["timezone"]
    _refuse_unknown_splits(by, [*BUILT_IN_SPLITS, *terms["tags"]])
    query = _lines(wanted, by, zone, with_usage=terms["has_rates"])

    await refuse_to_split_a_checkpoint(runner, wanted, account, by, zone)
    async for accounts in pages:
        async with runner.database.transaction() as connection:
            # The whole answer is wanted, so the plan should not favour its first rows.
            await connection.execute(text("SELECT set_config('cursor_tuple_fraction', '1', true)"))
            async with connection.stream(query, {"accounts": accounts}) as result:
                async for rows in result.mappings().partitions(_LINES_PER_FETCH):
                    for row in rows:
                        yield _line(dict(row), by)
    await refuse_to_split_a_checkpoint(runner, wanted, account, by, zone)  # it may have been pruned meanwhile
    if setbacks.skipped:
        names = ", ".join(repr(each.account) for each in setbacks.skipped[:_ACCOUNTS_NAMED])
        raise Unavailable(
            f"The statement lacks the accounts {names} ({len(setbacks.skipped):,} in all). "
            f"The first failed with: {setbacks.skipped[0].reason}"
        )


def _refuse_unknown_splits(by: Sequence[str], known: list[str]) -> None:
    for name in by:
        if name not in known:
            raise InvalidRequest(
                f"by: {name!r} is not day, member, rate or a tag of the policy{did_you_mean(name, known)}"
            )


def _lines(period: Range, by: Sequence[str], zone: str, *, with_usage: bool) -> Select[Any]:
    # Empty stands for none, since it sorts first and can be joined on.
    splits = [func.coalesce(_split(name, zone), "").label(_column_of(name, by)) for name in by]
    keys = ("account", "resource", *(each.name for each in splits))
    entries = select(entry, *splits).where(
        entry.c.account == any_(bindparam("accounts", type_=ARRAY(Text))),
        entry.c.at >= period.from_,
        entry.c.at < period.to,
    )

    e = entries.subquery()
    sums = {
        "charged": func.sum(func.greatest(e.c.net, 0)),
        "refunded": -func.sum(func.least(e.c.net, 0)),
    }
    figures = (
        select(
            *e.c[keys],
            *(
                sums[name].label(name) if name in sums else func.sum(e.c[name]).label(name)
                for name in FIGURES
            ),
        )
        .group_by(*e.c[keys])
        .subquery()
    )
    is_billed = or_(figures.c.charged != 0, figures.c.refunded != 0, figures.c.uncovered != 0)
    query = select(figures).order_by(*figures.c[keys])
    if not with_usage:
        return query.where(is_billed)

    e = entries.where(entry.c.usage.is_not(None)).subquery()
    units = func.jsonb_each_text(e.c.usage).table_valued("key", "value").lateral()
    total = func.sum(cast(units.c.value, Numeric))
    totals = (
        select(*e.c[keys], units.c.key.label("unit"), total.label("total"))
        .join_from(e, units, true())
        .group_by(*e.c[keys], units.c.key)
        .having(total != 0)
        .subquery()
    )
    usages = (
        select(*totals.c[keys], func.jsonb_object_agg(totals.c.unit, totals.c.total).label("usage"))
        .group_by(*totals.c[keys])
        .subquery()
    )
    return (
        query.add_columns(usages.c.usage)
        .outerjoin_from(figures, usages, and_(*(figures.c[key] == usages.c[key] for key in keys)))
        .where(or_(is_billed, usages.c.usage.is_not(None)))
    )


def _split(name: str, zone: str) -> ColumnElement[Any]:
    if name == "day":
        return local_day(entry.c.at, zone)
    return entry.c[name] if name in BUILT_IN_SPLITS else func.jsonb_extract_path_text(entry.c.tags, name)


def _column_of(name: str, by: Sequence[str]) -> str:
    """A tag's own name may be too long for a column, or be a figure's."""
    return f"split_{by.index(name)}"


def _line(row: Row, by: Sequence[str]) -> AccountLine:
    given = {name: value for name in by if (value := row[_column_of(name, by)])}
    built_in = {name: given.pop(name, None) for name in BUILT_IN_SPLITS}
    return AccountLine.model_validate({**row, **built_in, "tags": given, "usage": row.get("usage") or {}})


async def _one_account(runner: Runner, account: str) -> AsyncIterator[list[str]]:
    await runner.run(catch_up(account))
    yield [account]


async def _all_accounts(
    runner: Runner, setbacks: Setbacks, on_progress: Progress | None
) -> AsyncIterator[list[str]]:
    """Each is caught up first: its calls under way end and overdue holds expire, so its past is complete."""
    async for accounts in pages_of_accounts(runner.database, _ACCOUNTS_PER_QUERY, on_progress):
        outcomes = await asyncio.gather(
            *(runner.run(catch_up(each)) for each in accounts), return_exceptions=True
        )
        errors = {
            each: error
            for each, error in zip(accounts, outcomes, strict=True)
            if isinstance(error, BaseException)
        }
        if len(errors) == len(accounts) >= OUTAGE_AFTER:
            raise errors[accounts[0]]
        for account, error in errors.items():
            setbacks.note(account, error)
        yield [each for each in accounts if each not in errors]
