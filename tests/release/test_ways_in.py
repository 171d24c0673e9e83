"""The README's ways in, each from a clean install. LiteLLM's is in tests/ledger/test_litellm.py."""

import subprocess
from contextlib import closing

import pytest

from tests.support.installs import ROOT, install_the_npm_package, install_the_wheel
from tests.support.ledgers import empty
from tests.support.services import ADMIN_KEY, Server, environment
from tests.test_docs import ADDRESS, examples, run_console

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

BLOCKS = examples(ROOT / "README.md")
FILES = {block["title"]: block["text"] for block in BLOCKS if block["title"]}
FILES["quota.toml"] = FILES["examples/quota.toml"] + FILES["quota.toml"]
PINNED = ("--constraint", ROOT / "constraints.txt")

# What an application has before the README's lines, and how to get a client of it after them.
APPLICATIONS = {
    "fastapi_app.py": (
        "import fastapi; app = fastapi.FastAPI(); app.get('/answer')(lambda: {})",
        "from fastapi.testclient import TestClient; client = TestClient(app)",
    ),
    "flask_app.py": (
        "import flask; app = flask.Flask(__name__); app.get('/answer')(lambda: {})",
        "client = app.test_client()",
    ),
    "django_quota.py": (
        "from django import conf, http, setup, test, urls\n"
        "conf.settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=['*'])\n"
        "conf.settings.MIDDLEWARE = ['__main__.middleware']\n"
        "setup(); urlpatterns = [urls.path('answer', lambda request: http.JsonResponse({}))]",
        "client = test.Client()",
    ),
}
TWO_REQUESTS = (
    "print(*[client.get('/answer', headers={'X-API-Key': 'secret'}).status_code for _ in range(2)])"
)


def untitled(language):
    return next(block["text"] for block in BLOCKS if block["language"] == language and not block["title"])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """With no extra and no framework."""
    return install_the_wheel(tmp_path_factory.mktemp("library"), "", *PINNED)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return install_the_wheel(
        tmp_path_factory.mktemp("everything"), "service", "flask", "django", "pytest", *PINNED
    )


@pytest.fixture(scope="module")
def url(everything, postgres_url, admin, tmp_path_factory):
    empty(admin)
    folder, settings = tmp_path_factory.mktemp("serve"), {"admin_key": ADMIN_KEY, "timeout_seconds": 30}
    command = [everything / "quota-ledger", "serve", "--port", "0"]
    variables = environment(database_url=postgres_url, **settings) | {"PYTHONPATH": ""}
    with (
        (log := folder / "serve.log").open("w") as output,
        subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output) as process,
    ):
        try:
            with closing((server := Server(process, log)).client):
                yield server.url
        finally:
            process.terminate()


@pytest.fixture
def run(ledger, database_url, tmp_path):
    """Runs a command in a folder that has the README's files, on a ledger that has its policy."""
    (tmp_path / "examples").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    ledger.apply_policy(tmp_path / "quota.toml")
    variables = environment() | {"DATABASE_URL": database_url, "KEY": ADMIN_KEY, "PYTHONPATH": ""}
    return lambda *command: subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)


def test_rest(url, run, ledger):
    run_console(untitled("console"), url, environment() | {"KEY": ADMIN_KEY})

    assert ledger.balance("acme", "credits").available == 55


def test_the_library(library, run, ledger):
    run(library / "python", "-c", untitled("python"))

    assert ledger.balance("initech", "credits").available == 85


def test_remote_python(library, url, run, ledger):
    run(library / "python", "-c", FILES["job.py"].replace(ADDRESS, url))

    assert ledger.balance("globex", "credits").available == 55


def test_typescript(url, run, ledger, tmp_path):
    (script := install_the_npm_package(tmp_path) / "job.mjs").write_text(
        FILES["job.mjs"].replace(ADDRESS, url)
    )

    run("node", script)

    assert ledger.balance("hooli", "credits").available == 55


@pytest.mark.parametrize("name", APPLICATIONS)
def test_a_framework(everything, run, ledger, name):
    before, after = APPLICATIONS[name]

    output = run(
        everything / "python",
        "-c",
        "\n".join([before, FILES["callers.py"], FILES[name], after, TWO_REQUESTS]),
    )

    assert (output.split(), ledger.balance("umbrella", "credits").available) == (["200", "429"], 40)


def test_pytest(everything, run):
    assert "1 passed" in run(everything / "pytest", "-q", "test_credits.py")


def test_no_framework_comes_with_the_library(library, run):
    frameworks = ["django", "fastapi", "flask", "litellm", "pytest"]
    found = f"from importlib.util import find_spec; print(*filter(find_spec, {frameworks}))"

    assert run(library / "python", "-c", found).strip() == ""
