"""Signature headers made of `name=value` parts, with a hexadecimal HMAC-SHA256."""

import hmac
from collections import defaultdict
from collections.abc import Iterable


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
