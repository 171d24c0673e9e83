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

from quota_ledger_api.embedded import private_postgres, private_redis
from quota_ledger_api.embedded.postgres import PostgresServer
from quota_ledger_api.embedded.redis import RedisServer
from tests.support.programs import program as program

DATABASE_VARIABLE, REDIS_VARIABLE = "QUOTA_LEDGER_TEST_DATABASE_URL", "QUOTA_LEDGER_TEST_REDIS_URL"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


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

    return f"PostgreSQL: {source(DATABASE_VARIABLE)}; Redis: {source(REDIS_VARIABLE)}"


def servers_are_given():
    return any(os.environ.get(variable) for variable in (DATABASE_VARIABLE, REDIS_VARIABLE))


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers():
    """Each worker starts servers of its own. Given ones would be emptied under another's test."""
    return 0 if servers_are_given() else None


def pytest_configure(config):
    if servers_are_given() and (config.option.numprocesses or 0) > 1:
        raise pytest.UsageError(f"Workers cannot share {DATABASE_VARIABLE} or {REDIS_VARIABLE}. Pass -n 0.")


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
    """A superuser's URL on this worker's PostgreSQL."""
    if url := os.environ.get(DATABASE_VARIABLE):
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
    if url := os.environ.get(REDIS_VARIABLE):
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
def own_server(kind, *, copy_of=None):
    """An `OwnServer` of `PostgresServer` or `RedisServer`. `copy_of` is a stopped one's data folder."""
    with throw_away_data_dir() as folder:
        if copy_of:
            shutil.copytree(copy_of, folder, dirs_exist_ok=True)
        server = kind(folder)
        with server.shared():
            own = OwnServer(server)
            try:
                yield own
            finally:
                own.resume()


@pytest.fixture(scope="session")
def new_cluster():
    """The data folder of a PostgreSQL that has only been started once. Copying it is quicker than initdb."""
    with throw_away_data_dir() as folder:
        with private_postgres(folder):
            pass
        yield folder


@pytest.fixture
def own_postgres(new_cluster):
    with own_server(PostgresServer, copy_of=new_cluster) as server:
        yield server


@pytest.fixture
def own_redis():
    with own_server(RedisServer) as server:
        yield server
