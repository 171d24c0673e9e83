"""Stores each signed event, and applies it: before answering if it can be, else when it can be."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Literal
from weakref import WeakValueDictionary

from pydantic import Field, ValidationError

from quota_ledger.billing.applying import LOCKED_PAUSE_SECONDS, apply, applying, starting_point
from quota_ledger.billing.biller import Delivery, Incoming, Provider
from quota_ledger.billing.erased import ERASED, PAID_WHILE_ERASED, AboutErased
from quota_ledger.billing.facts import Fact, PackBought
from quota_ledger.billing.lists import WebhookEvent, list_events, named_in
from quota_ledger.billing.transaction import AccountLocked, NotInPolicy, NotLinked
from quota_ledger.billing.turns import NoTurn, Turn, Turns
from quota_ledger.client import AsyncLedger, internals
from quota_ledger.db.calls import Row
from quota_ledger.db.retries import GiveUp, Queue, State, drain, try_once
from quota_ledger.errors import InvalidRequest, Unavailable
from quota_ledger.policy import Policy
from quota_ledger.values import Output, invalid_request

INBOX = Queue("webhook_events", ("provider", "id"), kind="provider", lane="id", max_attempts=720)  # a month

_LONGEST_CHAIN = 2  # a checkout lets its subscription through, and that a dispute

_STORE = """
INSERT INTO quota.webhook_events (provider, id, type, body, received_at)
VALUES (:provider, :id, :type, :body, quota.now())
"""
# An erased account's payment is kept without its body, which a repeat brings back.
_STORE_ONCE = f"""
{_STORE} ON CONFLICT (provider, id) DO UPDATE SET body = excluded.body WHERE webhook_events.body = ''
"""
_STORE_AFRESH = f"""
{_STORE} ON CONFLICT (provider, id)
DO UPDATE SET body = excluded.body, state = 'waiting', due_at = now(), finished_at = NULL
"""
_DELETE = "DELETE FROM quota.webhook_events WHERE provider = :provider AND id = :id"
_AWAITED_CUSTOMERS = """
SELECT DISTINCT provider, awaited_customer FROM quota.webhook_events
 WHERE state = 'waiting' AND awaited_customer IS NOT NULL AND provider = ANY (:providers)
"""
_WAKE = """
UPDATE quota.webhook_events e
   SET due_at = now(), awaited_customer = NULL, awaited_checkout = NULL, awaited_policy = NULL
 WHERE state = 'waiting' AND provider = ANY (:providers)
   AND (provider || '/' || awaited_customer = ANY (:customers) OR awaited_policy <= :policy
        OR (SELECT checkout_account IS NOT NULL FROM quota.subscriptions s
             WHERE s.provider = e.provider AND s.id = e.awaited_checkout)
        OR (SELECT true FROM quota.payers p
             WHERE p.provider = e.provider AND p.payment = e.awaited_checkout LIMIT 1))
RETURNING provider, id
"""


class Receipt(Output):
    """Any of these means that the event need not be sent again."""

    state: State | Literal["ignored"] = Field(
        description="`done`: applied. `waiting`: kept, and retried. `failed`: kept, but it cannot be "
        "applied. `ignored`: a type that the ledger has no use for."
    )
    reason: str | None = Field(default=None, description="Why it is waiting, or has failed.")


class Inbox:
    def __init__(self, ledger: AsyncLedger, providers: Mapping[str, Provider]) -> None:
        self.providers = providers
        self._ledger = ledger
        self._database = internals(ledger).database
        pool = self._database.pool
        # Storing has turns of its own, so that a burst is safely kept even if it cannot be applied in time.
        self._storing = Turns(max(pool.size // 5, 1), pool.timeout)
        self._applying = Turns(max(pool.size // 5, 1), pool.timeout)
        self._queues_by_account: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def receive(self, name: str, delivery: Delivery) -> Receipt:
        """Safe to repeat, also at the same time: each delivery answers once the event is applied.

        Raises:
            BadSignature: nothing was stored.
        """
        provider = self.providers[name]
        provider.verify(delivery)
        try:
            incoming = provider.identify(delivery)
        except ValidationError:
            digest = sha256(delivery.body).hexdigest()[:24]
            incoming = Incoming(f"unreadable-{digest}", "unreadable", delivery.body)
        if incoming is None:
            return Receipt(state="ignored")
        named = named_in(name, incoming.body)
        payer = named.customer or named.account
        async with self._storing.one(payer):
            store = _STORE_AFRESH if incoming.only_points else _STORE_ONCE
            await self._database.rows(store, provider=name, **incoming._asdict())
        try:
            event = await self.replay(name, incoming.id, payer)
        except NoTurn:
            async with self._storing.one(payer):
                await self._database.make_durable()
            return Receipt(state="waiting", reason="Many events came at once. It is applied in its turn.")
        return Receipt(state=event.state, reason=event.reason)

    async def replay(self, provider: str, id: str, payer: str | None = None) -> WebhookEvent:
        """Tries a stored event now, unless it is done, and then those that were waiting for it."""
        async with self._applying.one(payer) as turn:
            handle = partial(self._handle, turn, time.monotonic() + self._database.pool.timeout)
            await try_once(self._database, INBOX, {"provider": provider, "id": id}, handle, insist=True)
            # Both the event that waits and the one that links look here after their own write, so
            # whichever is second finds the other.
            with suppress(Unavailable):  # the background job will get to them
                for _ in range(_LONGEST_CHAIN):
                    if not (keys := await self._wake(policy_version=None)):
                        break
                    for key in keys:
                        await try_once(self._database, INBOX, key, handle, insist=True)
            stored = await self._database.run(list_events(only_open=False, provider=provider, id=id))
            await self._database.make_durable()  # another instance may have set that state a moment ago
        return stored[0] if stored else _erased(provider, id)

    async def retry_due(self) -> int:
        """Tries the events whose backoff is over, or whose account or policy has come."""

        async def handle(event: Row) -> None:
            # Not in its payer's line, where a retry would hold one of the drain's few lanes through a burst.
            async with self._applying.one() as turn:
                await self._handle(turn, time.monotonic(), event)

        await self._wake((await internals(self._ledger).policy()).version)
        return await drain(self._database, INBOX, dict.fromkeys(self.providers, handle))

    async def _wake(self, policy_version: int | None) -> Sequence[Row]:
        """Ends the backoff of the events that have what they were waiting for, and gives their keys."""
        providers = list(self.providers)
        awaited = defaultdict(list)
        for row in await self._database.rows(_AWAITED_CUSTOMERS, providers=providers):
            awaited[row["provider"]].append(row["awaited_customer"])
        linked = []
        for name, customers in awaited.items():
            found = await self._database.run(self.providers[name].customers.accounts_of(customers))
            linked += [f"{name}/{customer}" for customer, accounts in found.items() if len(accounts) == 1]
        return await self._database.rows(_WAKE, providers=providers, customers=linked, policy=policy_version)

    async def _handle(self, turn: Turn, deadline: float, event: Row) -> None:
        if not event["body"] and event["reason"] == PAID_WHILE_ERASED:
            raise GiveUp(PAID_WHILE_ERASED)
        policy, started_at = await starting_point(self._ledger)
        facts: Sequence[Fact] = ()
        try:
            async with turn.aside():
                facts = await self.providers[event["provider"]].read(event["body"], policy, started_at)
            try:
                await self._apply(event, policy, facts)
            except AccountLocked as locked:
                await self._apply_once_free(event, policy, facts, locked, turn, deadline)
        except AboutErased as error:
            if error.is_new_payment:
                await self._database.run(INBOX.update(event, body=b"", account=None, reason=str(error)))
                raise
            await self._database.rows(_DELETE, provider=event["provider"], id=event["id"])
        except ValidationError as error:
            raise GiveUp(f"Malformed: {invalid_request(error.errors())}") from None
        except InvalidRequest as error:
            raise GiveUp(f"Malformed: {error}") from None
        except NotLinked as error:
            await self._database.run(
                INBOX.update(event, awaited_customer=error.customer, awaited_checkout=error.awaited)
            )
            raise
        except NotInPolicy:
            await self._database.run(INBOX.update(event, awaited_policy=policy.version + 1))
            # A payment that had to be fetched has no buyer in its stored body.
            for fact in facts:
                if isinstance(fact, PackBought) and fact.payer.account:
                    await self._database.run(INBOX.update(event, account=fact.payer.account))
            raise

    async def _apply_once_free(
        self,
        event: Row,
        policy: Policy,
        facts: Sequence[Fact],
        locked: AccountLocked,
        turn: Turn,
        deadline: float,
    ) -> None:
        """A locked account's events wait in line, holding nothing, and only the first keeps trying."""
        queue = self._queues_by_account.setdefault(locked.account, asyncio.Lock())
        async with AsyncExitStack() as first_in_line:
            async with turn.aside():
                await first_in_line.enter_async_context(queue)
            while time.monotonic() < deadline:
                with suppress(AccountLocked):
                    return await self._apply(event, policy, facts)
                async with turn.aside():
                    await asyncio.sleep(LOCKED_PAUSE_SECONDS)
        raise locked

    async def _apply(self, event: Row, policy: Policy, facts: Sequence[Fact]) -> None:
        customers = self.providers[event["provider"]].customers
        cause = f"{event['provider']}:{event['type']}:{event['id']}"
        async with applying(self._ledger, policy, customers, cause) as transaction:
            # First, so that simultaneous deliveries queue on the row and only one goes on.
            if await transaction.run(INBOX.finish(event, transaction.now)):
                await transaction.run(INBOX.update(event, account=await apply(transaction, facts)))
                if transaction.left_over:
                    await transaction.run(INBOX.update(event, state="waiting", finished_at=None))


def _erased(provider: str, id: str) -> WebhookEvent:
    """Stands for an event that was not kept."""
    now = datetime.now(UTC)
    return WebhookEvent(
        provider=provider,
        id=id,
        type="",
        received_at=now,
        state="done",
        attempts=1,
        account=None,
        reason=ERASED,
    )
