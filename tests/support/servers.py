"""Real servers and programs for the tests. Nothing here has a fixed port or folder."""

import os
import shutil
import signal
import socket
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import pytest

from quota_ledger_api.embedded import EmbeddedError, private_postgres, private_redis, programs
from quota_ledger_api.embedded.postgres import PostgresServer
from quota_ledger_api.embedded.redis import RedisServer

ON_CONDA_FORGE = {"caddy", "nginx", "redis-server", "traefik", "valkey-server"}
NOT_ON_CONDA_FORGE = ("chromium", "pgbouncer")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@cache
def program(name):
    """The path of a program, as text: the machine's, else conda-forge's. Fails the test without one."""
    if found := programs.on_machine(name):
        return str(found[0])
    remedy = f"Install it (on Debian: apt-get install {name}) and put it on the PATH."
    if name not in ON_CONDA_FORGE:
        pytest.fail(f"This test needs {name}. {remedy}", pytrace=False)
    try:
        prefix = programs.from_conda_forge(name)
    except EmbeddedError as error:
        pytest.fail(f"This test needs {name}. {error}", pytrace=False)
    # sbin first: bin/nginx is a wrapper that breaks on a space in its path.
    return shutil.which(name, path=f"{prefix}/sbin{os.pathsep}{prefix}/bin")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.02)


@cache
def docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=3)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


def pytest_report_header():
    def source(variable):
        if os.environ.get(variable):
            return variable
        return "testcontainers" if docker_answers() else "embedded (Docker does not answer)"

    postgres, redis = source("QUOTA_LEDGER_TEST_DATABASE_URL"), source("QUOTA_LEDGER_TEST_REDIS_URL")
    lines = [f"PostgreSQL: {postgres}; Redis: {redis}"]
    if missing := " ".join(name for name in NOT_ON_CONDA_FORGE if not programs.on_machine(name)):
        lines.append(f"Some tests will fail for want of a program. On Debian: apt-get install {missing}")
    return lines


@contextmanager
def throw_away_data_dir():
    """A data folder that takes with it any server that a killed process left running there."""
    folder = Path(tempfile.mkdtemp(prefix="quota-ledger-test-"))
    try:
        yield folder
    finally:
        PostgresServer(folder).stop()
        RedisServer(folder).stop()
        shutil.rmtree(folder)


@pytest.fixture
def data_dir():
    with throw_away_data_dir() as folder:
        yield folder


@pytest.fixture(scope="session")
def postgres_url():
    """A superuser's URL on the run's PostgreSQL."""
    if url := os.environ.get("QUOTA_LEDGER_TEST_DATABASE_URL"):
        yield url
    elif docker_answers():
        from testcontainers.postgres import PostgresContainer

        container = PostgresContainer("postgres:18", driver=None).with_command("-c max_connections=300")
        with container:
            yield container.get_connection_url()
    else:
        with throw_away_data_dir() as folder, private_postgres(folder) as url:
            yield url


@pytest.fixture(scope="session")
def redis_url():
    if url := os.environ.get("QUOTA_LEDGER_TEST_REDIS_URL"):
        yield url
    elif docker_answers():
        from testcontainers.redis import RedisContainer

        with RedisContainer("redis:8") as container:
            yield f"redis://{container.get_container_host_ip()}:{container.get_exposed_port(6379)}"
    else:
        with throw_away_data_dir() as folder, private_redis(folder) as url:
            yield url


class OwnServer:
    """A server that one test may break. Its URL stays the same throughout."""

    def __init__(self, server):
        self._server = server
        self._paused = []
        self.url = server.url
        self.data_dir = server.home.parent

    def start(self):
        self._server.start()

    def stop(self):
        self.resume()
        self._server.stop()

    def crash(self):
        """SIGKILL all of its processes."""
        self.pause()
        self._signal_paused(signal.SIGKILL)
        wait_until(lambda: not self._server.is_alive())

    def pause(self):
        """SIGSTOP all of its processes: connections are accepted and never answered."""
        main = self.main_process()
        main.suspend()  # First, so that it makes no more children.
        wait_until(lambda: main.status() == psutil.STATUS_STOPPED)
        self._paused = [main, *main.children()]
        for child in self._paused[1:]:
            with suppress(psutil.NoSuchProcess):
                child.suspend()

    def resume(self):
        self._signal_paused(signal.SIGCONT)

    def main_process(self):
        pid_file = self._server.data / self._server.pid_file_name
        return psutil.Process(int(pid_file.read_text().split()[0]))

    def _signal_paused(self, number):
        for process in self._paused:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        self._paused = []


@contextmanager
def own_server(kind):
    """An `OwnServer` of `PostgresServer` or `RedisServer`, for fixtures with a wider scope."""
    with throw_away_data_dir() as folder, (server := kind(folder)).shared():
        own = OwnServer(server)
        try:
            yield own
        finally:
            own.resume()


@pytest.fixture
def own_postgres():
    with own_server(PostgresServer) as server:
        yield server


@pytest.fixture
def own_redis():
    with own_server(RedisServer) as server:
        yield server
