"""Signature headers made of `name=value` parts, with a hexadecimal HMAC-SHA256."""

import hmac
from collections import defaultdict
from collections.abc import Iterable

from quota_ledger.errors import BadSignature

TOLERANCE_SECONDS = 300


def mismatch(header: str, given: str | None, signed: str = "body") -> BadSignature:
    cause = f"does not match this {signed} and secret" if given else "is missing"
    return BadSignature(f"{header}: {cause}.")


def out_of_date(header: str) -> BadSignature:
    return BadSignature(f"{header}: matches, but its time is more than 5 minutes from the real time here.")


def parts_of(header: str, separator: str) -> defaultdict[str, list[str]]:
    """A name repeats while a secret is being replaced."""
    parts = defaultdict(list)
    for part in header.split(separator):
        name, _, value = part.partition("=")
        parts[name.strip()].append(value.strip())
    return parts


def is_signed(message: bytes, secret: str, signatures: Iterable[str]) -> bool:
    expected = hmac.new(secret.encode(), message, "sha256").hexdigest().encode()
    return any(hmac.compare_digest(expected, each.encode()) for each in signatures)
