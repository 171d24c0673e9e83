"""The service, in this process or as real ones, and the command line."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

import httpx
import pytest

from quota_ledger_api.app import create_app
from quota_ledger_api.settings import Settings
from tests.support.commands import run_forked
from tests.support.servers import wait_until

ADMIN_KEY = "an-admin-key-for-the-tests-0123456789"
AS_ADMIN = {"Authorization": f"Bearer {ADMIN_KEY}"}
COMMAND = [sys.executable, "-m", "quota_ledger_api"]


def environment(**settings):
    """This process's, with only the given QUOTA_LEDGER_ settings, and none of this test run's options."""
    ours = ("QUOTA_LEDGER_", "PYTEST_ADDOPTS")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return inherited | {f"QUOTA_LEDGER_{name.upper()}": str(value) for name, value in settings.items()}


def run_command(*arguments, cwd=None, new_interpreter=False, **settings):
    """`new_interpreter` costs seconds. It is for what Python decides as it starts, such as the encoding."""
    words, env = list(map(str, arguments)), environment(**settings)
    if new_interpreter:
        return subprocess.run([*COMMAND, *words], env=env, cwd=cwd, capture_output=True, text=True)
    return run_forked(words, env=env, cwd=cwd)


@pytest.fixture
def cli(database_url):
    """Runs `quota-ledger ARGUMENTS` on the test's database. Keywords are settings."""
    return lambda *arguments, **settings: run_command(
        *arguments, **{"database_url": database_url, **settings}
    )


@asynccontextmanager
async def in_process(database_url, **settings):
    """An admin's client on the app, with the test clock and no background jobs. `.service` is the app's."""
    defaults = {"admin_key": ADMIN_KEY, "test_clock": True, "timeout_seconds": 20}
    app = create_app(Settings(database_url=database_url, **defaults | settings), jobs=False)
    transport = httpx.ASGITransport(app)
    async with (
        app.router.lifespan_context(app),
        httpx.AsyncClient(transport=transport, base_url="http://ledger.test", headers=AS_ADMIN) as client,
    ):
        client.app, client.service = app, app.state.service
        yield client


@pytest.fixture
async def api(database_url):
    async with in_process(database_url) as client:
        yield client


class Server:
    """A running `quota-ledger serve`."""

    def __init__(self, process, log):
        self.process, self._log = process, log
        wait_until(lambda: process.poll() is not None or "  curl " in self.output, seconds=90)
        assert process.poll() is None, self.output
        self.url = re.search(r"serving on (\S+)", self.output)[1]
        self.client = httpx.Client(base_url=self.url, headers=AS_ADMIN, timeout=60)
        self.client.get("/healthz").raise_for_status()

    @property
    def output(self):
        return self._log.read_text()


@contextmanager
def serving(*arguments, **settings):
    """Starts `serve` on a free port. Keywords are settings; `admin_key=""` leaves that one unset."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*COMMAND, "serve", "--port", "0", *map(str, arguments)],
            env=environment(**{"admin_key": ADMIN_KEY, **settings}),
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        try:
            server = Server(process, Path(log.name))
            with closing(server.client):
                yield server
        finally:
            process.terminate()
            process.wait()
