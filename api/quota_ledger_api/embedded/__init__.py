"""Private PostgreSQL and Redis servers under a data folder, for running with no configuration."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quota_ledger_api.embedded.errors import EmbeddedError
from quota_ledger_api.embedded.machine import default_data_dir
from quota_ledger_api.embedded.postgres import PostgresServer
from quota_ledger_api.embedded.redis import RedisServer
from quota_ledger_api.embedded.server import Server

__all__ = [
    "EmbeddedError",
    "default_data_dir",
    "postgres_bin_dir",
    "private_postgres",
    "private_redis",
    "running_postgres",
    "running_redis",
]


@contextmanager
def private_postgres(data_dir: Path) -> Iterator[str]:
    """Start or join the folder's PostgreSQL and yield its URL. The last process to leave stops it."""
    with PostgresServer(data_dir).shared() as url:
        yield url


@contextmanager
def private_redis(data_dir: Path) -> Iterator[str]:
    """Start or join the folder's Redis and yield its URL. The last process to leave stops it."""
    with RedisServer(data_dir).shared() as url:
        yield url


def running_postgres(data_dir: Path) -> str | None:
    return _url_if_running(PostgresServer(data_dir))


def running_redis(data_dir: Path) -> str | None:
    return _url_if_running(RedisServer(data_dir))


def _url_if_running(server: Server) -> str | None:
    """Starts nothing, and does not keep the server running."""
    with server.explaining_os_errors():
        return server.url if server.is_listening() else None


def postgres_bin_dir(data_dir: Path) -> Path:
    """Where `pg_dump`, `psql` and the rest are, in the major version that the folder keeps to."""
    server = PostgresServer(data_dir)
    with server.explaining_os_errors():
        return server.bin_dir
