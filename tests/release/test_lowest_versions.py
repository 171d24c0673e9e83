"""The service on the lowest version of each dependency that pyproject.toml allows. Needs a package index."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from tests.release.upgrade import rest
from tests.release.upgrade.story import POLICY
from tests.support import services, webhooks
from tests.support.gates import emptied
from tests.support.ledgers import differences
from tests.support.services import run_command, serving

ROOT = Path(__file__).parents[2]
EXTRAS = ["service", "prices"]
IMPORT_EVERYTHING = """
import importlib, pkgutil, quota_ledger, quota_ledger_api
need_their_hosts = ("quota_ledger.django", "quota_ledger.litellm", "quota_ledger_api.pytest_plugin")
for package in (quota_ledger, quota_ledger_api):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if module.name not in need_their_hosts:
            importlib.import_module(module.name)
"""


def lower_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [
        *project["dependencies"],
        *(each for x in EXTRAS for each in project["optional-dependencies"][x]),
    ]
    return {
        requirement.name: [bound.version for bound in requirement.specifier if bound.operator in (">=", "==")]
        for requirement in map(Requirement, wanted)
    }


@pytest.fixture(scope="module")
def lowest_python(tmp_path_factory):
    venv = tmp_path_factory.mktemp("lowest")
    python, uv = venv / "bin" / "python", [find_uv_bin(), "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    install = [
        "pip",
        "install",
        "--python",
        python,
        "--resolution",
        "lowest-direct",
        "--only-binary",
        ":all:",
    ]
    subprocess.run([*uv, *install, "--editable", f"{ROOT}[{','.join(EXTRAS)}]"], check=True)
    return python


@pytest.fixture
def use_the_lowest(lowest_python, monkeypatch):
    """From the call on, `serving` and commands in a new interpreter run on those versions."""
    return lambda: monkeypatch.setattr(services, "COMMAND", [lowest_python.with_name("quota-ledger")])


def test_every_dependency_has_a_lower_bound():
    assert [name for name, bounds in lower_bounds().items() if not bounds] == []


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_module_imports_and_the_commands_explain_themselves(lowest_python, use_the_lowest):
    subprocess.run([lowest_python, "-c", IMPORT_EVERYTHING], check=True)
    use_the_lowest()

    for words, expected in [([], "audit"), (["serve"], "--workers"), (["policy", "apply"], "--dry-run")]:
        result = run_command(*words, "--help", new_interpreter=True)
        assert (result.returncode, expected in result.stdout) == (0, True), result.stderr


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_two_workers_answer_as_on_the_tested_versions(use_the_lowest, blank_url, redis_url, tmp_path):
    (policy := tmp_path / "quota.toml").write_text(POLICY)
    settings = {"database_url": blank_url, "redis_url": emptied(redis_url), "timeout_seconds": 60}

    def answers(label, *flags):
        with serving("--policy", policy, *flags, **settings, **webhooks.SECRETS) as server:
            given = {name: work(f"{name}-{label}") for name, work in rest.activities(server.client).items()}
            assert rest.complaints(server) == []
        assert server.process.returncode == 0
        return given

    tested = answers("first")
    use_the_lowest()
    lowest = answers("second", "--workers", 2)
    audit = run_command("audit", database_url=blank_url, new_interpreter=True)

    assert lowest == tested
    assert audit.returncode == 0, audit.stdout + audit.stderr
    assert differences(blank_url) == []
