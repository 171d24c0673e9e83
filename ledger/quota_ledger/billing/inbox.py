"""Stores each signed event, and applies it: before answering if it can be, else when it can be."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Literal

from pydantic import Field, ValidationError

from quota_ledger.billing.applying import apply, applying, starting_point
from quota_ledger.billing.facts import Provider
from quota_ledger.billing.lists import WebhookEvent, list_events
from quota_ledger.billing.transaction import NotInPolicy, NotLinked
from quota_ledger.client import AsyncLedger
from quota_ledger.db.calls import CallersConnection, Row
from quota_ledger.db.retries import GiveUp, Queue, State, drain, try_once
from quota_ledger.errors import InvalidRequest, Unavailable
from quota_ledger.values import Output, invalid_request

INBOX = Queue("webhook_events", ("provider", "id"), kind="provider", lane="id", max_attempts=720)  # a month

_STORE = """
INSERT INTO quota.webhook_events (provider, id, type, body, received_at)
VALUES (:provider, :id, :type, :body, quota.now()) ON CONFLICT DO NOTHING
"""
_AWAITED_CUSTOMERS = """
SELECT DISTINCT awaited_customer FROM quota.webhook_events
 WHERE state = 'waiting' AND awaited_customer IS NOT NULL
"""
_LINKED_CUSTOMERS = """
SELECT stripe_customer FROM quota.accounts WHERE stripe_customer = ANY(:customers)
 GROUP BY stripe_customer HAVING count(*) = 1
"""
_WAKE = """
UPDATE quota.webhook_events e
   SET due_at = now(), awaited_customer = NULL, awaited_checkout = NULL, awaited_policy = NULL
 WHERE state = 'waiting'
   AND (awaited_customer = ANY(:customers) OR awaited_policy <= :policy OR EXISTS (
        SELECT FROM quota.subscriptions s
         WHERE s.provider = e.provider AND s.id = e.awaited_checkout AND s.checkout_account IS NOT NULL))
RETURNING provider, id
"""


class Receipt(Output):
    """Any of these means that the event need not be sent again."""

    state: State | Literal["ignored"] = Field(
        description="`done`: applied. `waiting`: kept, and retried. `failed`: kept, but malformed. "
        "`ignored`: a type that the ledger has no use for."
    )
    reason: str | None = None


class Inbox:
    def __init__(self, ledger: AsyncLedger, providers: Iterable[Provider]) -> None:
        self.providers = {provider.name: provider for provider in providers}
        self._ledger = ledger
        self._database = ledger.database

    async def receive(self, provider: Provider, body: bytes, headers: Mapping[str, str]) -> Receipt:
        """Safe to repeat, also at the same time: each delivery answers once the event is applied.

        Raises:
            BadSignature: nothing was stored.
        """
        provider.verify(body, headers)
        try:
            identity = provider.identify(body, headers)
        except ValidationError:
            identity = f"unreadable-{sha256(body).hexdigest()[:24]}", "unreadable"
        if identity is None:
            return Receipt(state="ignored")
        id, type = identity
        await self._database.rows(_STORE, provider=provider.name, id=id, type=type, body=body)
        event = await self.replay(provider.name, id)
        return Receipt(state=event.state, reason=event.reason)

    async def replay(self, provider: str, id: str) -> WebhookEvent:
        """Tries a stored event now, unless it is done, and then those that were waiting for it."""
        await try_once(self._database, INBOX, {"provider": provider, "id": id}, self._handle, insist=True)
        with suppress(Unavailable):  # the background job will get to them
            await self._release_linked()
        (event,) = await self._ledger.run(list_events(only_open=False, provider=provider, id=id))
        return event

    async def retry_due(self) -> int:
        """Tries the events whose backoff is over, or whose account or policy has come."""
        await self._wake((await self._ledger.policy()).version)
        return await drain(self._database, INBOX, dict.fromkeys(self.providers, self._handle))

    async def _release_linked(self) -> None:
        # Both the event that waits and the one that links look here after their own write, so
        # whichever is second finds the other.
        for key in await self._wake(policy_version=None):
            if key["provider"] in self.providers:
                await try_once(self._database, INBOX, key, self._handle, insist=True)

    async def _wake(self, policy_version: int | None) -> Sequence[Row]:
        """Ends the backoff of the events that have what they were waiting for, and gives their keys."""
        awaited = [row["awaited_customer"] for row in await self._database.rows(_AWAITED_CUSTOMERS)]
        linked = await self._database.rows(_LINKED_CUSTOMERS, customers=awaited) if awaited else []
        customers = [row["stripe_customer"] for row in linked]
        return await self._database.rows(_WAKE, customers=customers, policy=policy_version)

    async def _handle(self, event: Row) -> None:
        provider = self.providers[event["provider"]]
        policy, started_at = await starting_point(self._ledger)
        cause = f"{provider.name}:{event['type']}:{event['id']}"
        try:
            facts = await provider.read(event["body"], policy, started_at)
            async with applying(self._ledger, policy, provider.name, cause) as transaction:
                # First, so that simultaneous deliveries queue on the row and only one goes on.
                if await self._ledger.run(INBOX.finish(event, transaction.now, transaction.connection)):
                    account = await apply(transaction, facts)
                    await self._note(event, transaction.connection, account=account)
        except ValidationError as error:
            raise GiveUp(f"Malformed: {invalid_request(error.errors())}") from None
        except InvalidRequest as error:
            raise GiveUp(f"Malformed: {error}") from None
        except NotLinked as error:
            await self._note(
                event, None, awaited_customer=error.customer, awaited_checkout=error.subscription
            )
            raise
        except NotInPolicy:
            await self._note(event, None, awaited_policy=policy.version + 1)
            raise

    async def _note(self, event: Row, connection: CallersConnection, **columns: object) -> None:
        await self._ledger.run(INBOX.update(event, connection=connection, **columns))
