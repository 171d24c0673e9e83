"""What accounts were charged in a range of time, summed from the journal."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import UTC, datetime

from sqlalchemy import text

from quota_ledger.errors import InvalidRequest, Unavailable
from quota_ledger.ledger.ranges import Range, shown
from quota_ledger.ledger.recovery import catch_up
from quota_ledger.ledger.statement_models import AccountLine, Line, Statement
from quota_ledger.ledger.walk import OUTAGE_AFTER, Progress, Runner, Setbacks, pages_of_accounts
from quota_ledger.values import checked_id

_ACCOUNTS_PER_QUERY = 250
_LINES_PER_FETCH = 2000
_ACCOUNTS_NAMED = 10
_LINES = """
SELECT account, resource, CASE WHEN :by_member THEN member END AS member,
       sum(greatest(net, 0)) AS charged, -sum(least(net, 0)) AS refunded, sum(net) AS net,
       sum(from_allowance) AS from_allowance, sum(from_grants) AS from_grants,
       sum(from_overage) AS from_overage, sum(uncovered) AS uncovered
  FROM quota.journal
 WHERE account = ANY (:accounts) AND at >= :from_ AND at < :to
 GROUP BY 1, 2, 3
HAVING sum(abs(net)) <> 0 OR sum(uncovered) <> 0
 ORDER BY 1, 2, 3 NULLS FIRST
"""
_CHECKPOINT_ACROSS = """
SELECT account, at, key FROM quota.accounts JOIN quota.entries USING (account)
 WHERE {accounts} AND pruned_before > :bound AND at < :bound AND at > :bound - interval '24 hours'
   AND CASE kind WHEN 'checkpoint' THEN key >= :bound_as_key COLLATE "C" END
   AND num_nonnulls(from_allowance, from_grants, from_overage, uncovered) > 0
 LIMIT 1
"""


async def statement(runner: Runner, account: str, period: Range, *, by_member: bool = False) -> Statement:
    found: list[Line] = [line async for line in lines(runner, period, account=account, by_member=by_member)]
    return Statement(account=account, from_=period.from_, to=period.to, lines=found)


async def lines(
    runner: Runner,
    period: Range,
    *,
    account: str | None = None,
    by_member: bool = False,
    on_progress: Progress | None = None,
) -> AsyncGenerator[AccountLine, None]:
    """One account's lines or everyone's, in order, in constant memory. No usage makes no line.

    Raises:
        InvalidRequest: the range starts or ends inside a day that has been pruned.
        Unavailable: after the others' lines, if some accounts could not be brought up to date.
    """
    setbacks = Setbacks("the statement")
    if account is None:
        pages = _all_accounts(runner, setbacks, on_progress)
    else:
        pages = _one_account(runner, checked_id("account", account))
    await refuse_to_split_a_checkpoint(runner, period, account)
    async for accounts in pages:
        parameters = {"accounts": accounts, "by_member": by_member, **period.parameters()}
        async with runner.database.transaction() as connection:
            # The whole answer is wanted, so the plan should not favour its first rows.
            await connection.execute(text("SELECT set_config('cursor_tuple_fraction', '1', true)"))
            async with connection.stream(text(_LINES), parameters) as result:
                async for rows in result.mappings().partitions(_LINES_PER_FETCH):
                    for row in rows:
                        yield AccountLine.model_validate(dict(row))
    await refuse_to_split_a_checkpoint(runner, period, account)  # it may have been pruned meanwhile
    if setbacks.skipped:
        names = ", ".join(repr(each.account) for each in setbacks.skipped[:_ACCOUNTS_NAMED])
        raise Unavailable(
            f"The statement lacks the accounts {names} ({len(setbacks.skipped):,} in all). "
            f"The first failed with: {setbacks.skipped[0].reason}"
        )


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


async def refuse_to_split_a_checkpoint(runner: Runner, period: Range, account: str | None) -> None:
    sql = _CHECKPOINT_ACROSS.format(accounts="true" if account is None else "account = :account")
    for name, bound in (("from", period.from_), ("to", period.to)):
        key = f"{bound:%Y-%m-%dT%H:%M:%S.%f}Z"
        for row in await runner.database.rows(sql, account=account, bound=bound, bound_as_key=key):
            raise InvalidRequest(
                f"{name}: the usage of {row['account']!r} from {shown(row['at'].astimezone(UTC))} to "
                f"{shown(datetime.fromisoformat(row['key']))} has been pruned to one sum, which cannot be "
                "split. Use midnight, in UTC or in the policy's or the account's time zone."
            )
