"""What a biller's folder offers. This loads no driver or client, since every command reads the settings."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from pydantic import BaseModel, SecretStr

if TYPE_CHECKING:
    from quota_ledger.billing.customers import Customers
    from quota_ledger.billing.facts import Fact
    from quota_ledger.policy import Policy


class Delivery(NamedTuple):
    """A request to a biller's route, as it was sent."""

    body: bytes
    headers: Mapping[str, str]
    query: Mapping[str, str]


class Incoming(NamedTuple):
    """An event as the inbox stores it."""

    id: str
    type: str
    body: bytes
    only_points: bool = False
    """It names something to fetch, and says nothing itself, so a repeat is worth reading again."""


class Provider(Protocol):
    """A biller that is switched on."""

    @property
    def customers(self) -> "Customers": ...

    def verify(self, delivery: Delivery) -> None:
        """Raises `BadSignature` unless the biller signed it."""

    def identify(self, delivery: Delivery) -> Incoming | None:
        """None if we have no use for it. May raise `ValidationError`."""

    async def read(self, body: bytes, policy: "Policy", started_at: datetime) -> "Sequence[Fact]":
        """What a stored event means. `started_at` is the `as_of` for anything that this fetches.

        Raises:
            ValidationError, GiveUp: the event is malformed, or must not be applied.
            RetryLater: it cannot be read yet.
        """


@dataclass(frozen=True)
class Biller:
    name: str
    """In its stored rows, its route and its settings."""
    summary: str
    signed_with: tuple[str, ...]
    """The request's headers."""
    settings: type[BaseModel]
    """Its fields become the service's. One of them is `NAME_webhook_secret`, which switches it on."""
    connect: Callable[[str, Any, AsyncExitStack], Provider]
    """Takes that secret, the settings, and a stack that will close its clients."""

    @property
    def secret_setting(self) -> str:
        return f"{self.name}_webhook_secret"


def trimmed(secret: SecretStr | None) -> str:
    """A secret that was read from a file often ends in a line break."""
    return secret.get_secret_value().strip() if secret else ""
