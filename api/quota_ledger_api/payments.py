"""The billers and the receiver of events that the settings switch on.

Their libraries are imported only when they are, because Stripe's alone takes a second to load.
"""

from contextlib import AsyncExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Self

from quota_ledger import AsyncLedger
from quota_ledger.billing.biller import trimmed
from quota_ledger.billing.billers import BILLERS
from quota_ledger.billing.inbox import Inbox
from quota_ledger.billing.stripe import api_client
from quota_ledger_api.database import database_of
from quota_ledger_api.settings import Settings

if TYPE_CHECKING:
    from stripe import StripeClient

    from quota_ledger.ledger.events import EventSender

BILLER_NAMES = list(BILLERS)


class Payments:
    """Raises `InvalidRequest` for a setting that could never work."""

    def __init__(self, settings: Settings, ledger: AsyncLedger) -> None:
        self._settings = settings
        self._clients = AsyncExitStack()
        self.events = self._event_sender(ledger)
        providers = {
            name: biller.connect(secret, settings, self._clients)
            for name, biller in BILLERS.items()
            if (secret := trimmed(getattr(settings, biller.secret_setting)))
        }
        self.inbox = Inbox(ledger, providers)

    @cached_property
    def stripe(self) -> "StripeClient | None":
        """For its meters and `reconcile stripe`. None without an API key."""
        return api_client(self._settings, self._clients)

    async def close(self) -> None:
        await self._clients.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _event_sender(self, ledger: AsyncLedger) -> "EventSender | None":
        if not (url := trimmed(self._settings.events_url)):
            return None
        from quota_ledger.ledger.events import EventSender
        from quota_ledger.ledger.receivers import receiver_url, signer

        sender = EventSender(
            database_of(ledger),
            receiver_url("QUOTA_LEDGER_EVENTS_URL", url),
            signer("QUOTA_LEDGER_EVENTS_SECRET", trimmed(self._settings.events_secret)),
        )
        self._clients.push_async_callback(sender.close)
        return sender
