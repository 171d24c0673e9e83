"""The examples start with the commands that their READMEs give."""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.support.llm_upstream import running_upstream
from tests.support.servers import free_port, is_listening, wait_until
from tests.support.services import environment

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@contextmanager
def started(example, database_url, **settings):
    readme, port = (ROOT / "examples" / example / "README.md").read_text(), free_port()
    variables = environment() | {"DATABASE_URL": database_url, "UVICORN_PORT": str(port)} | settings
    with ExitStack() as stack:
        for program, arguments in re.findall(r"^\.venv/bin/(\S+) ([^#\n]+)", readme, re.MULTILINE):
            command = [Path(sys.executable).with_name(program), *shlex.split(arguments)]
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=ROOT, env=variables)).kill)
            wait_until(lambda: is_listening(port), seconds=60)
        yield stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30))


def test_the_llm_gateway_answers(blank_url):
    readme, names = (ROOT / "examples" / "llm_gateway" / "README.md").read_text(), {}
    example = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    with (
        running_upstream() as upstream,
        started("llm_gateway", blank_url, OPENAI_BASE_URL=upstream.url, OPENAI_API_KEY="test") as client,
    ):
        exec(example.replace(":8000", f":{client.base_url.port}"), names)

    assert names["answer"].choices[0].message.content == "".join(upstream.words)


def test_an_export_is_ordered_and_done(blank_url):
    with started("export_jobs", blank_url) as client:
        client.headers["X-API-Key"] = "demo-acme"
        id = client.post("/exports?rows=1000").json()["id"]

        with psycopg.connect(blank_url, autocommit=True) as connection:  # polling this fast would be limited
            wait_until(
                lambda: connection.execute("SELECT FROM export_jobs WHERE state = 'done'").rowcount,
                seconds=60,
            )

        assert client.get(f"/exports/{id}").json() == {"state": "done", "attempts": 1}
