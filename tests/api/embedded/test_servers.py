"""What the private servers are, and where they can live."""

import os
import stat
import subprocess
from pathlib import Path

import psycopg
import pytest
import redis

from quota_ledger_api.embedded import (
    EmbeddedError,
    default_data_dir,
    machine,
    postgres_bin_dir,
    private_postgres,
    private_redis,
    running_redis,
)
from quota_ledger_api.embedded.postgres import PostgresServer
from quota_ledger_api.embedded.redis import RedisServer
from tests.support.servers import own_server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def postgres():
    with own_server(PostgresServer) as server:
        yield server


def test_postgres_is_durable_and_sorts_the_same_everywhere(postgres):
    expected = {"fsync": "on", "synchronous_commit": "on", "jit": "off", "server_encoding": "UTF8"}
    with psycopg.connect(postgres.url) as connection:
        settings = dict(connection.execute("SELECT name, setting FROM pg_settings").fetchall())
        collations = connection.execute("SELECT DISTINCT datcollate FROM pg_database").fetchall()

    assert {name: settings[name] for name in expected} == expected
    assert collations == [("C",)]


def test_redis_bounds_its_memory_and_keeps_nothing(data_dir):
    with private_redis(data_dir) as url, redis.from_url(url) as client:
        client.set("key", 1)
        assert client.info()["maxmemory"] > 0

    with private_redis(data_dir) as url, redis.from_url(url) as client:
        assert client.dbsize() == 0
    assert list((data_dir / "redis/data").iterdir()) == []


def test_the_servers_are_unprivileged_and_closed_to_other_users(postgres, own_redis):
    with psycopg.connect(postgres.url) as connection, redis.from_url(own_redis.url) as client:
        assert connection.execute("SHOW listen_addresses").fetchone() == ("",)
        assert client.config_get("port") == {"port": "0"}

    for server, home in [(postgres, "postgres"), (own_redis, "redis")]:
        status = (server.data_dir / home).stat()
        assert (stat.S_IMODE(status.st_mode), status.st_uid) == (0o700, os.geteuid())
        assert 0 not in server.main_process().uids()


def test_the_servers_do_not_inherit_the_services_secrets(monkeypatch):
    monkeypatch.setenv("QUOTA_LEDGER_ADMIN_KEY", "secret")

    assert "secret" not in machine.run_unprivileged(["env"], capture_output=True).stdout


@pytest.mark.parametrize(
    "path",
    [
        pytest.param("deep/" * 30, id="longer than a socket's path"),
        pytest.param("""it's "my", $HOME `id` 100%25 #1 é""", id="spaces, quotes and punctuation"),
    ],
)
def test_any_relative_path_in_a_closed_folder_works(data_dir, monkeypatch, path):
    monkeypatch.chdir(data_dir)

    with private_postgres(Path(path)) as postgres_url, private_redis(Path(path)) as redis_url:
        monkeypatch.chdir("/")
        psql = postgres_bin_dir(data_dir / path) / "psql"
        assert subprocess.check_output([psql, "-XAtc", "SELECT 42", postgres_url]) == b"42\n"
        with redis.from_url(redis_url) as client:
            assert client.ping()

    assert (data_dir / path / "postgres/data/PG_VERSION").exists()
    assert stat.S_IMODE(data_dir.stat().st_mode) == 0o700


def test_socket_links_are_not_put_where_others_could_swap_them(data_dir, monkeypatch):
    monkeypatch.setattr(machine, "SOCKET_LINKS_PARENT", data_dir)
    links = data_dir / f"quota-ledger-{os.geteuid()}"
    links.mkdir()
    links.chmod(0o777)

    with pytest.raises(EmbeddedError, match="open to other users"):
        machine.connectable(data_dir / "a b" / "socket")


def test_running_redis_reports_a_server_and_never_starts_one(data_dir):
    assert running_redis(data_dir / "new") is None
    assert not (data_dir / "new").exists()

    with private_redis(data_dir) as url:
        assert running_redis(data_dir) == url
    assert running_redis(data_dir) is None


def test_running_redis_is_not_fooled_by_a_dead_servers_socket(own_redis):
    own_redis.crash()

    assert running_redis(own_redis.data_dir) is None


@pytest.mark.parametrize("server", [private_postgres, private_redis])
def test_a_file_as_data_folder_is_refused_with_the_cause(tmp_path, server):
    (tmp_path / "file").touch()

    with pytest.raises(EmbeddedError, match=r"Not a directory.*--data-dir"), server(tmp_path / "file"):
        pass


def test_a_server_that_cannot_start_shows_its_own_reason(own_postgres):
    own_postgres.stop()
    with (own_postgres.data_dir / "postgres/data/postgresql.conf").open("a") as configuration:
        configuration.write("shared_bufers = 1GB\n")

    with pytest.raises(EmbeddedError, match='unrecognized configuration parameter "shared_bufers"'):
        own_postgres.start()


def test_the_callers_own_errors_pass_through_and_stop_the_server(data_dir):
    with pytest.raises(FileNotFoundError), private_redis(data_dir):
        raise FileNotFoundError

    assert not RedisServer(data_dir).is_alive()


def test_the_default_folder_is_the_users_or_one_outside_roots_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)

    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert default_data_dir() == Path("/var/lib/quota-ledger")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert default_data_dir().is_relative_to(tmp_path)
