"""What accounts were charged in a range of time, summed from the journal."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import UTC, datetime

from sqlalchemy import text

from quota_ledger.errors import InvalidRequest
from quota_ledger.ledger.ranges import Range, shown
from quota_ledger.ledger.recovery import catch_up
from quota_ledger.ledger.statement_models import AccountLine, Line, Statement
from quota_ledger.ledger.walk import Progress, Runner, pages_of_accounts
from quota_ledger.values import checked_id

_ACCOUNTS_PER_QUERY = 250
_LINES_PER_FETCH = 2000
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
    """
    if account is None:
        pages = pages_of_accounts(runner.database, _ACCOUNTS_PER_QUERY, on_progress)
    else:
        pages = _one_page(checked_id("account", account))
    await refuse_to_split_a_checkpoint(runner, period, account)
    async for accounts in pages:
        # Calls under way end and overdue holds expire, so that the past is complete.
        await asyncio.gather(*(runner.run(catch_up(each)) for each in accounts))
        parameters = {"accounts": accounts, "by_member": by_member, **period.parameters()}
        async with runner.database.transaction() as connection:
            # The whole answer is wanted, so the plan should not favour its first rows.
            await connection.execute(text("SELECT set_config('cursor_tuple_fraction', '1', true)"))
            async with connection.stream(text(_LINES), parameters) as result:
                async for rows in result.mappings().partitions(_LINES_PER_FETCH):
                    for row in rows:
                        yield AccountLine.model_validate(dict(row))
    await refuse_to_split_a_checkpoint(runner, period, account)  # it may have been pruned meanwhile


async def _one_page(account: str) -> AsyncIterator[list[str]]:
    yield [account]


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
