"""What a Redis URL says, and the one place where clients are made from it."""

from math import inf
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry

from quota_ledger.errors import InvalidRequest

REPLY_SECONDS = 0.12
ROUND_TRIPS_TO_CONNECT = 10  # DNS, TCP, TLS, the password and the database, or a Cluster's map

FAILURES = (redis.RedisError, redis.exceptions.RedisClusterException, OSError)
"""What making or using a client may raise when Redis is in trouble."""

_SCHEMES = ("redis://", "rediss://", "unix://", "redis+cluster://", "rediss+cluster://")


class RedisUrl(NamedTuple):
    text: str
    """For redis-py, and without the deadlines."""
    is_cluster: bool
    reply_seconds: float
    connect_seconds: float

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises `InvalidRequest`, which never quotes the URL, since it may hold a password."""
        if not url.startswith(_SCHEMES):
            raise InvalidRequest(f"redis_url: must start with one of {', '.join(_SCHEMES)}")
        try:
            _ = urlsplit(url).port
        except ValueError:
            raise InvalidRequest(
                "redis_url: its host and port cannot be read; percent-encode any / ? # [ or ] in the password"
            ) from None
        scheme, _, rest = url.partition("://")
        place, _, query = rest.partition("?")
        options = dict(parse_qsl(query))
        reply = _take_seconds(options, "socket_timeout", REPLY_SECONDS)
        connect = _take_seconds(options, "socket_connect_timeout", reply * ROUND_TRIPS_TO_CONNECT)
        text = f"{scheme.removesuffix('+cluster')}://{place}?{urlencode(options)}"
        return cls(text, scheme.endswith("+cluster"), reply, connect)

    def __repr__(self) -> str:
        return "RedisUrl(...)"

    def client(self, *, asynchronous: bool, timed: bool = True) -> Any:
        """A client that never sends a command twice. Unless it is `timed`, its user keeps the deadlines.

        Only the synchronous Cluster client talks to Redis as it is made; the others wait for a command.
        """
        library: Any = redis.asyncio if asynchronous else redis
        options: dict[str, Any] = {"require_full_coverage": False} if self.is_cluster else {}
        return (library.RedisCluster if self.is_cluster else library.Redis).from_url(
            self.text,
            # Doubled, since a socket's timer also counts the time in which this process was busy.
            socket_timeout=2 * self.reply_seconds if timed else None,
            socket_connect_timeout=self.connect_seconds if timed else None,
            retry=(redis.asyncio.retry.Retry if asynchronous else Retry)(NoBackoff(), 0),
            max_connections=10_000,  # a full pool would look like an outage
            protocol=2,  # with no driver_info, connecting needs no handshake
            driver_info=None,
            **options,
        )


def _take_seconds(options: dict[str, str], name: str, default: float) -> float:
    try:
        if 0 < (seconds := float(options.pop(name, default))) < inf:
            return seconds
    except ValueError:
        pass
    raise InvalidRequest(f"redis_url: {name} must be a number of seconds above zero, such as 0.5")
