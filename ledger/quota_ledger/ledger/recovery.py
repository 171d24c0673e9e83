"""Expires overdue holds and lapses plans on accounts that nobody is calling.

No answer depends on this, since every call catches its own account up first. It makes the events
and the console timely.
"""

from datetime import datetime

from quota_ledger.db import clock
from quota_ledger.db.calls import Call, accepted, attempt
from quota_ledger.db.database import Database
from quota_ledger.ledger.walk import Setbacks

_PAGE = 200
_DUE = """
SELECT account, least(plan_due_at, holds_due_at) AS due_at FROM quota.accounts
 WHERE least(plan_due_at, holds_due_at) <= :now
   AND (least(plan_due_at, holds_due_at), account)
       > (coalesce(CAST(:due_at AS timestamptz), '-infinity'), :account)
 ORDER BY 2, 1 LIMIT :page
"""


def catch_up(account: str) -> Call[datetime]:
    """Settles what is overdue, under the account's lock, and gives the time at which it did.

    The account's journal before that time is complete, and will not change.
    """
    return Call(account, {"op": "catch_up"}, lambda answer: datetime.fromisoformat(accepted(answer)))


async def sweep(database: Database) -> int:
    """One pass over the accounts that are due; returns how many it brought up to date.

    Any number of instances may sweep at once: an account that is locked is left to whoever holds it.
    """
    now = await database.run(clock.now())
    last = {"due_at": None, "account": ""}
    swept, setbacks = 0, Setbacks("the sweep")
    # An account with a long backlog moves later with each step, and so comes round again.
    while rows := await database.rows(_DUE, now=now, page=_PAGE, **last):
        for row in rows:
            with setbacks.of(row["account"]):
                swept += await database.run(attempt([catch_up(row["account"])], wait_ms=0)) is not None
        last = dict(rows[-1])
    return swept
