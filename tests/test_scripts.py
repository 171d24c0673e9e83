"""The launch scripts, with the real venv and pip, on a miniature project that needs no network."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).parent.parent / "scripts"

PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""

# Counts its builds. Its `quota-ledger` and its `pytest` both report how they were started.
BACKEND = '''
import zipfile
from pathlib import Path

REPORT = """
import json, os, sys
def main():
    with open(os.path.join(sys.prefix, "options"), "w") as options:
        options.write(os.environ.get("PYTEST_ADDOPTS", ""))
    print(json.dumps({"arguments": sys.argv[1:], "cwd": os.getcwd(), "pid": os.getpid()}))
    sys.exit(7)
if __name__ == "__main__":
    main()
"""
FILES = {
    "pytest.py": REPORT,
    "mini-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: mini\\nVersion: 1\\n"
    "Provides-Extra: service\\nProvides-Extra: dev\\n",
    "mini-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    "mini-1.dist-info/entry_points.txt": "[console_scripts]\\nquota-ledger = pytest:main\\n",
    "mini-1.dist-info/RECORD": "",
}

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    if Path("fail").exists():
        raise SystemExit("no route to the index")
    with open("builds", "a") as builds:
        builds.write("x")
    with zipfile.ZipFile(Path(wheel_directory, "mini-1-py3-none-any.whl"), "w") as wheel:
        for name, text in FILES.items():
            wheel.writestr(name, text)
    return "mini-1-py3-none-any.whl"
'''


def start(script, *arguments, cwd="/"):
    return subprocess.Popen(
        [script, *arguments],
        cwd=cwd,
        env=os.environ | {"PIP_NO_INDEX": "1", "PYTEST_ADDOPTS": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def report_of(process):
    """Parsing all of stdout also shows that the set-up wrote nothing to it."""
    stdout, stderr = process.communicate()
    assert process.returncode == 7, stderr
    return json.loads(stdout)


def builds(checkout):
    return len((checkout / "builds").read_text())


@pytest.fixture(scope="module")
def first_use(tmp_path_factory):
    """A checkout that two commands at once were the first to use, and how many installs they made."""
    checkout = tmp_path_factory.mktemp("scripts").resolve() / "my checkout"
    shutil.copytree(SCRIPTS, checkout / "scripts")
    (checkout / "pyproject.toml").write_text(PYPROJECT)
    (checkout / "backend.py").write_text(BACKEND)
    (checkout / "constraints.txt").touch()
    for process in [start(checkout / "scripts/test") for _ in range(2)]:
        report_of(process)
    return checkout, builds(checkout)


@pytest.fixture
def checkout(first_use):
    return first_use[0]


def test_two_first_uses_at_once_install_once(first_use):
    assert first_use[1] == 1


def test_quota_ledger_becomes_the_command_in_the_users_directory(checkout, tmp_path):
    (tmp_path / "link").symlink_to(checkout / "scripts/quota-ledger")
    before = builds(checkout)

    process = start("./link", "two words", "", "*", cwd=tmp_path)

    expected = {"arguments": ["two words", "", "*"], "cwd": str(tmp_path), "pid": process.pid}
    assert report_of(process) == expected
    assert builds(checkout) == before


def test_test_becomes_pytest_at_the_top_of_the_checkout(checkout):
    process = start("./test", "-k", "a or b", cwd=checkout / "scripts")

    assert report_of(process) == {"arguments": ["-k", "a or b"], "cwd": str(checkout), "pid": process.pid}


def test_only_all_gets_the_programs_and_runs_the_slow_tests(checkout):
    for installer in ("support/programs", "typescript/package"):
        (script := checkout / f"tests/{installer}.py").parent.mkdir(parents=True)
        script.write_text(f"open('{script.stem}.ran', 'w').close()")

    def run(*arguments):
        report = report_of(start(checkout / "scripts/test", *arguments))
        options = shlex.split((checkout / ".venv/options").read_text())
        return report["arguments"], "auto" in options, "not slow" in options, len([*checkout.glob("*.ran")])

    assert run("-x") == (["-x"], True, True, 0)
    assert run("--all", "-x") == (["-x"], True, False, 2)


@pytest.mark.parametrize("name", ["pyproject.toml", "constraints.txt"])
def test_changed_dependencies_are_installed_once_into_the_same_venv(checkout, name):
    before = builds(checkout)
    (checkout / ".venv/mine").touch()
    with (checkout / name).open("a") as file:
        file.write("# changed\n")

    report_of(start(checkout / "scripts/test"))
    report_of(start(checkout / "scripts/quota-ledger"))

    assert builds(checkout) == before + 1
    assert (checkout / ".venv/mine").exists()


def test_an_unfinished_install_shows_its_cause_and_is_done_afresh(checkout):
    (checkout / ".venv/.installed-service").unlink()
    (checkout / ".venv/half-installed").touch()
    (checkout / "fail").touch()
    failed = start(checkout / "scripts/quota-ledger")
    stdout, stderr = failed.communicate()
    (checkout / "fail").unlink()

    report_of(start(checkout / "scripts/test"))

    assert (failed.returncode, stdout) == (1, "")
    assert "no route to the index" in stderr
    assert not (checkout / ".venv/half-installed").exists()
