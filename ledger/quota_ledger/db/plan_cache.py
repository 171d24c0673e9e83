"""Each account's plan, kept in Redis to pick its rate limits. Budgets never read it.

A reader that misses takes a lease, reads PostgreSQL, and stores the plan only if its lease is still
there. `forget` removes the lease with the plan, so a slow reader cannot put an old plan back.
"""

from typing import Any

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry

from quota_ledger.errors import InvalidRequest

MAX_SECONDS = 300
TIMEOUT_SECONDS = 0.2

FAILURES = (redis.RedisError, redis.exceptions.RedisClusterException, OSError)
"""What `connect`, `forget` or any other use of a client may raise when Redis is in trouble."""

_SCHEMES = ("redis://", "rediss://", "unix://", "redis+cluster://", "rediss+cluster://")


def key(account: str) -> str:
    """In the same Cluster slot as the account's rate limits, so that one script can read both."""
    return f"ql:{{account:{account}}}:plan"


def forget(client: Any, account: str) -> Any:
    """Drop the account's cached plan with one command. Await the result if the client is asynchronous."""
    return client.delete(key(account))


def is_cluster(url: str) -> bool:
    """Whether the URL names a Redis Cluster. Raises `InvalidRequest` if it names no Redis at all."""
    if not url.startswith(_SCHEMES):
        raise InvalidRequest(f"redis_url: must start with one of {', '.join(_SCHEMES)}")
    return url.partition("://")[0].endswith("+cluster")


def connect(url: str, *, asynchronous: bool, timeout_seconds: float | None = TIMEOUT_SECONDS) -> Any:
    """A client that gives up quickly and never sends a command twice.

    Only the synchronous Cluster client talks to Redis as it is made; the others wait for a command.
    """
    library: Any = redis.asyncio if asynchronous else redis
    kind = library.RedisCluster if is_cluster(url) else library.Redis
    options: dict[str, Any] = {"require_full_coverage": False} if is_cluster(url) else {}
    return kind.from_url(
        url.replace("+cluster://", "://", 1),
        socket_timeout=timeout_seconds,
        socket_connect_timeout=timeout_seconds,
        retry=(redis.asyncio.retry.Retry if asynchronous else Retry)(NoBackoff(), 0),
        max_connections=10_000,  # a full pool would look like an outage
        protocol=2,  # with no driver_info, connecting needs no handshake
        driver_info=None,
        **options,
    )
