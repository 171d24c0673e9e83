"""Follows docs/tutorial.md in an empty folder, on a free port and with the package already installed."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from tests.support.services import Server, environment
from tests.test_docs import ADDRESS, ROOT, examples, run_console

pytestmark = pytest.mark.slow


@contextmanager
def first_terminal(commands, shell_environment):
    script = commands.strip().replace("quota-ledger serve", "exec quota-ledger serve --port 0")
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(script, shell=True, env=shell_environment, stdout=log, stderr=log)
        try:
            server = Server(process, Path(log.name))
            with closing(server.client):
                yield server
        finally:
            process.terminate()
            process.wait()


def test_the_tutorial_works_as_written(monkeypatch):
    install, policy, serve, second_terminal, *steps = examples(ROOT / "docs/tutorial.md")
    assert '"[service]"' in install["text"]
    assert "export KEY=" in second_terminal["text"]
    shell = environment() | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)  # as mkdir would leave it
        monkeypatch.chdir(folder)
        Path(policy["title"]).write_text(policy["text"])
        server = stack.enter_context(first_terminal(serve["text"], shell))
        key = re.search(r"ql_\S+", server.output)[0]

        for step in steps:
            if step["title"]:
                Path(step["title"]).write_text(step["text"].replace(ADDRESS, server.url))
            else:
                time.sleep(1)  # as a reader would: Stripe's times are whole seconds
                run_console(step["text"], server.url, shell | {"KEY": key})
