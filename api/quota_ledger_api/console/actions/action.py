"""What an action is: a form, and what the filled form proposes."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from quota_ledger import Policy
from quota_ledger.commands import BoundCommand
from quota_ledger_api.api_keys import Scope
from quota_ledger_api.service import Service


class Field(NamedTuple):
    name: str
    label: str
    hint: str = ""
    required: bool = True
    kind: Literal["text", "number", "date"] = "text"
    choices: Callable[[Policy], Iterable[str]] | None = None


@dataclass(frozen=True)
class Form:
    """As it was sent, without the fields that were left empty."""

    service: Service
    policy: Policy
    values: Mapping[str, str]
    id: str
    """Of this one doing of the action. It is the idempotency key, where a command takes one."""


class Outcome(NamedTuple):
    words: str
    account: str | None


class Proposal(NamedTuple):
    summary: str
    """In words that are shown before it is done, and kept afterwards."""
    note: str
    """What follows from it."""
    account: str | None
    work: BoundCommand[Any] | Callable[[], Awaitable[Outcome | None]]
    """A ledger's command, or else something that is safe to repeat."""


class Action(NamedTuple):
    name: str
    title: str
    scope: Scope
    about: tuple[str, ...]
    """The ids that say what it is done to. Its button carries them."""
    fields: tuple[Field, ...]
    page: Callable[[Mapping[str, str]], str]
    """From those ids, the address that it starts from and goes back to."""
    propose: Callable[[Form], Awaitable[Proposal]]
