"""What a report cannot ask of pruned history, whose entries have been summed into checkpoints.

A checkpoint has one member and one rate, and spans no midnight in UTC, the policy's zone or the account's.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, func, or_, select, text

from quota_ledger.db.calls import Query, Row
from quota_ledger.db.listing import matching, quota_table
from quota_ledger.errors import InvalidRequest
from quota_ledger.ledger.ranges import Range, shown
from quota_ledger.ledger.walk import Runner

BUILT_IN_SPLITS = ("day", "member", "rate")

_BILL = ("from_allowance", "from_grants", "from_overage", "uncovered")
entry = quota_table(
    "entry", "account", "resource", "at", "last_at", "member", "rate", "tags", "usage", "net", *_BILL
)
_accounts = quota_table("accounts", "account", "pruned_before")
_ZONES = "UTC or in the policy's or the account's time zone"


def local_day(moment: ColumnElement[Any], zone: str) -> ColumnElement[Any]:
    # Without the colon, PostgreSQL reads a name such as CET as a fixed offset.
    return func.to_char(func.timezone(f":{zone}", moment), "YYYY-MM-DD")


async def refuse_to_split_a_checkpoint(
    runner: Runner, period: Range, account: str | None, by: Sequence[str] = (), zone: str = "UTC"
) -> None:
    async def find(since: datetime, *conditions: ColumnElement[bool]) -> Sequence[Row]:
        return await runner.run(_billed_checkpoint(account, since, *conditions))

    for name, bound in (("from", period.from_), ("to", period.to)):
        spans = (entry.c.at < bound, entry.c.at > bound - timedelta(hours=24), entry.c.last_at >= bound)
        for found in await find(bound, *spans):
            raise InvalidRequest(
                f"{name}: {_described(found)}, which cannot be split. Use midnight, in {_ZONES}."
            )

    inside = (entry.c.at >= period.from_, entry.c.at < period.to)
    if tag := next((name for name in by if name not in BUILT_IN_SPLITS), None):
        for found in await find(period.from_, *inside):
            raise InvalidRequest(
                f"by: {_described(found)}, which keeps the day, member and rate, but not {tag!r}. "
                f"Leave it out, or start at {shown(found['pruned_before'].astimezone(UTC))} or later."
            )
    if "day" in by:
        for found in await find(
            period.from_, *inside, local_day(entry.c.at, zone) != local_day(entry.c.last_at, zone)
        ):
            raise InvalidRequest(
                f"timezone: {_described(found)}, which spans midnight in {zone}. Ask for days in {_ZONES}."
            )


def _billed_checkpoint(
    account: str | None, since: datetime, *conditions: ColumnElement[bool]
) -> Query[Sequence[Row]]:
    statement = (
        select(*entry.c["account", "at", "last_at"], _accounts.c.pruned_before)
        .join_from(_accounts, entry, _accounts.c.account == entry.c.account)
        .where(
            *matching(_accounts, account=account),
            _accounts.c.pruned_before > since,
            entry.c.at < _accounts.c.pruned_before,
            text("kind = 'checkpoint'"),
            or_(*(entry.c[name] != 0 for name in _BILL), entry.c.usage.is_not(None)),
            *conditions,
        )
        .limit(1)
    )
    return Query(statement, {}, lambda rows: rows)


def _described(checkpoint: Row) -> str:
    first, last = (shown(checkpoint[name].astimezone(UTC)) for name in ("at", "last_at"))
    return f"the usage of {checkpoint['account']!r} from {first} to {last} has been pruned to one sum"
