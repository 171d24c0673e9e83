"""The client's address: believed only as far as trusted proxies vouch for it."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

UNKNOWN = "unknown"
"""The one key that callers with no readable address share."""
MAX_HOPS = 32

_MAX_CHARACTERS = 80
_WITH_PORT = re.compile(r"\[(.+)\](?::[0-9]{1,5})?|([0-9.]+):[0-9]{1,5}")


def parse_address(text: str) -> IPv4Address | IPv6Address | None:
    """An address with or without a port; None if it is neither."""
    if len(text) > _MAX_CHARACTERS:
        return None
    text = text.strip()
    if match := _WITH_PORT.fullmatch(text):
        text = match[1] or match[2]
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def address_key(text: str) -> str | None:
    """What an address is counted under: itself, or for IPv6 its /64, which one subscriber controls."""
    address = parse_address(text.removesuffix("/64"))
    if isinstance(address, IPv6Address):
        return str(IPv6Network((int(address), 64), strict=False))
    return str(address) if address else None


class ClientAddresses:
    def __init__(self, trusted_proxies: Sequence[IPv4Network | IPv6Network]) -> None:
        self._trusted = trusted_proxies
        self._hop: Callable[[str], tuple[str | None, bool]] = lru_cache(maxsize=20_000)(self._read_hop)

    def trusts(self, peer: str | None) -> bool:
        # A Unix socket has no address, and is as near as the loopback interface.
        return self._hop(peer[: _MAX_CHARACTERS + 1] if peer else "127.0.0.1")[1]

    def key(self, peer: str | None, forwarded_for: str | None) -> str:
        """The nearest hop that is no trusted proxy. Junk counts as the proxy that passed it on."""
        key = (peer and self._hop(peer[: _MAX_CHARACTERS + 1])[0]) or UNKNOWN
        if forwarded_for and self.trusts(peer):
            for hop in reversed(forwarded_for.rsplit(",", MAX_HOPS)):
                forwarded, is_trusted = self._hop(hop[: _MAX_CHARACTERS + 1])
                key = forwarded or key
                if not is_trusted:
                    break
        return key

    def _read_hop(self, text: str) -> tuple[str | None, bool]:
        if (address := parse_address(text)) is None:
            return None, False
        return address_key(text), any(address in network for network in self._trusted)
