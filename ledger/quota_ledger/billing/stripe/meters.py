"""Reports usage to Stripe's meters, exactly once.

`collect` turns each new stretch of an account's journal into outbox messages, in one transaction.
`send_due` delivers each under its own id, which lets Stripe drop a repeat.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Literal

import stripe
from pydantic_core import to_json

from quota_ledger.billing.stripe.api import failure, pause_asked_for
from quota_ledger.client import AsyncLedger, internals
from quota_ledger.db.calls import Row
from quota_ledger.db.database import Database
from quota_ledger.db.retries import OUTBOX, GiveUp, RetryLater, drain
from quota_ledger.errors import AccountErased, Unavailable
from quota_ledger.ledger.outbox import METER_EVENT
from quota_ledger.ledger.recovery import catch_up
from quota_ledger.policy import Policy, parse_policy
from quota_ledger.policy.versions import policy_in_force
from quota_ledger.values import Output

log = logging.getLogger("quota_ledger.meters")

RESEND_WITHIN = timedelta(hours=23)  # Stripe remembers an identifier for 24
BILLABLE_AFTER_A_PERIOD = timedelta(minutes=45)  # Stripe finalises an invoice after 60

_ACCOUNTS_PER_QUERY = 200
# An account waits for its last events to go, so an outage leaves usage in the journal, not in a queue.
_WITH_NEW_USAGE = f"""
SELECT account FROM quota.accounts a LEFT JOIN quota.metered m USING (account)
 WHERE stripe_customer IS NOT NULL AND account > :after
   AND (SELECT true FROM quota.entries e
         WHERE e.account = a.account AND at >= coalesce(m.ends_at, '-infinity') LIMIT 1)
   AND NOT EXISTS (
       SELECT FROM quota.outbox o
        WHERE o.account = a.account AND state = 'waiting' AND type = '{METER_EVENT}')
 ORDER BY account LIMIT {_ACCOUNTS_PER_QUERY}
"""
# A closed account's journal is final, and its erasure waits for this.
_CLOSED_WITH_NEW_USAGE = """
SELECT account, closed_at + interval '1 microsecond' AS until
  FROM quota.erasures LEFT JOIN quota.metered m USING (account)
 WHERE stripe_customer IS NOT NULL AND coalesce(m.ends_at <= closed_at, true)
   AND (SELECT true FROM quota.entries e
         WHERE e.account = erasures.account AND at >= coalesce(m.ends_at, '-infinity') LIMIT 1)
"""
_COLLECT = "SELECT quota.collect_usage(:account, :until, CAST(:meters AS jsonb))"
_ANCHOR = """
SELECT billing_anchor FROM quota.accounts WHERE account = :account
UNION ALL SELECT billing_anchor FROM quota.erasures WHERE account = :account
"""
_INVOICED = """
SELECT now, starts_at AS invoiced_before
  FROM quota.now() now, quota.period('billing_month', 'UTC', :anchor, now - :grace)
"""


class Meter(Output):
    resource: str
    event_name: str
    report: Literal["overage", "usage"]
    since: datetime | None
    """When the resource got a meter; None if it always had one. Earlier usage may be billed already."""


async def meters_of(database: Database, policy: Policy) -> list[Meter]:
    current = {name: each.stripe_meter for name, each in policy.resources.items() if each.stripe_meter}
    since: dict[str, datetime] = {}
    later: Row | None = None
    history = "SELECT source, applied_at FROM quota.policies WHERE version <= :version ORDER BY version DESC"
    for version in await database.rows(history, version=policy.version) if current else ():
        if later is not None:
            resources = parse_policy(version["source"]).resources
            for name in current:
                if name not in resources or not resources[name].stripe_meter:
                    since.setdefault(name, later["applied_at"].astimezone(UTC))
        later = version
    return [Meter(resource=name, since=since.get(name), **dict(meter)) for name, meter in current.items()]


class MeterSender:
    """Any number may run at once, and any may be killed at any moment."""

    def __init__(self, ledger: AsyncLedger, api: stripe.StripeClient) -> None:
        self._postgres = internals(ledger)
        self._database = self._postgres.database
        self._api = api
        self._policy: Policy | None = None
        self._meters: list[Meter] = []

    async def collect(self) -> None:
        policy = await self._database.run(policy_in_force(self._policy))
        if policy is not self._policy:
            self._meters, self._policy = await meters_of(self._database, policy), policy
        meters, after = to_json(self._meters).decode(), ""
        for closed in await self._database.rows(_CLOSED_WITH_NEW_USAGE) if self._meters else ():
            with _holding_up_no_other(closed["account"]):
                await self._database.rows(_COLLECT, **closed, meters=meters)
        while self._meters and (rows := await self._database.rows(_WITH_NEW_USAGE, after=after)):
            accounts = [row["account"] for row in rows]
            for account, until in zip(
                accounts, await asyncio.gather(*map(self._final_until, accounts)), strict=True
            ):
                if until is not None:
                    with _holding_up_no_other(account):
                        await self._database.rows(_COLLECT, account=account, until=until, meters=meters)
            after = accounts[-1]

    async def send_due(self) -> int:
        return await drain(self._database, OUTBOX, {METER_EVENT: self._send})

    async def _final_until(self, account: str) -> datetime | None:
        with _holding_up_no_other(account):
            return await self._postgres.run(catch_up(account))
        return None

    async def _send(self, message: Row) -> None:
        await self._check_still_safe(message)
        data = message["data"]
        try:
            await self._api.v1.billing.meter_events.create_async(
                {
                    "event_name": data["event_name"],
                    "payload": {"stripe_customer_id": data["customer"], "value": str(data["value"])},
                    "identifier": str(message["id"]),
                    "timestamp": int(message["occurred_at"].timestamp()),
                }
            )
        except stripe.StripeError as error:
            if error.http_status == 400 and "already exists with identifier" in str(error):
                return
            raise RetryLater(failure(error), after_seconds=pause_asked_for(error)) from None

    async def _check_still_safe(self, message: Row) -> None:
        (account,) = await self._database.rows(_ANCHOR, account=message["account"])
        (time,) = await self._database.rows(
            _INVOICED, anchor=account["billing_anchor"], grace=BILLABLE_AFTER_A_PERIOD
        )
        if message["occurred_at"] < time["invoiced_before"]:
            raise GiveUp("Its period has been invoiced.")
        if time["now"] - message["first_tried_at"] > RESEND_WITHIN:
            raise GiveUp("Stripe never confirmed it, and would no longer know it for a repeat.")


@contextmanager
def _holding_up_no_other(account: str) -> Iterator[None]:
    """Its usage stays in the journal for the next round."""
    try:
        yield
    except (Unavailable, AccountErased):  # an outage is seen by the query for the next accounts
        pass
    except Exception:
        log.exception("could not collect the usage of %r", account)
