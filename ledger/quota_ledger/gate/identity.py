"""Who is calling."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from quota_ledger.errors import InvalidRequest
from quota_ledger.policy import Tags
from quota_ledger.policy.addresses import UNKNOWN, address_key
from quota_ledger.values import MAX_ID_BYTES, Input, Metadata, checked_id, validated

Skip = bool | Collection[str]


class _Checked(Input):
    metadata: Metadata
    tags: Tags


@dataclass(frozen=True, slots=True)
class Identity:
    """With no `account`, the caller is anonymous: it meets rate limits, and never the ledger.

    Raises:
        InvalidRequest: an id, a tag or the metadata is malformed.
    """

    account: str | None = None
    member: str | None = None
    subject: str | None = None
    """Any text that `by = "subject"` rules count, such as a login name or an API key's id."""
    skip_rate_limits: Skip = False
    """True for all rules, or the names of some. The budget still counts."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Stored with the caller's reservations and refusals."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """Such as `{"team": "search"}`, for caps and statements. The policy declares their names."""

    def __post_init__(self) -> None:
        if self.account is not None:
            checked_id("account", self.account)
        if self.member is not None:
            checked_id("member", self.member)
        if not isinstance(self.subject, str | None):
            raise InvalidRequest(f"subject: must be a string, not {type(self.subject).__name__}")
        if self.skip_rate_limits:
            either_skip(self.skip_rate_limits, False)
        if self.metadata or self.tags:
            validated(_Checked, metadata=dict(self.metadata), tags=self.tags)


NOBODY = Identity()


def subject_key(subject: str) -> str:
    """A subject is whatever a stranger typed, so a long or unprintable one is counted by its hash."""
    if len(subject) <= MAX_ID_BYTES and subject.isprintable():
        return subject
    return "sha256:" + hashlib.sha256(subject.encode(errors="surrogatepass")).hexdigest()


def counted_as(by: str, value: str) -> str:
    """The key under which a rule counts what someone typed, or `InvalidRequest`."""
    if by == "ip":
        if key := (value if value == UNKNOWN else address_key(value)):
            return key
        raise InvalidRequest("value: the rule counts by ip, so this must be an IP address")
    if by == "account":
        return checked_id("value", value)
    if by == "member":
        account, slash, member = value.partition("/")
        if not slash:
            raise InvalidRequest("value: the rule counts by member, so this must be account/member")
        return f"{checked_id('value', account)}/{member and checked_id('value', member)}"
    return subject_key(value) if by == "subject" else ""


def either_skip(first: Skip, second: Skip) -> bool | frozenset[str]:
    """Both together, in a form that can key a cache."""
    if not (first or second):
        return False
    if isinstance(first, str) or isinstance(second, str):
        raise InvalidRequest("skip_rate_limits: must be true, or a list of rule names")
    return True if first is True or second is True else frozenset((*(first or ()), *(second or ())))
