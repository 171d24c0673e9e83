"""The launch scripts, with the real venv, pip and uv, on a miniature project that needs no network."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.servers import wait_until

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).parent.parent / "scripts"

PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""

# Its `quota-ledger` and its `pytest` both report how they were started.
BACKEND = '''
import time
import zipfile
from pathlib import Path

REPORT = """
import json, os, sys
def main():
    with open(os.path.join(sys.prefix, "options"), "w") as options:
        options.write(os.environ.get("PYTEST_ADDOPTS", ""))
    assert not sys.dont_write_bytecode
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
    while Path("stall").exists():
        Path("stalled").touch()
        time.sleep(0.05)
    with zipfile.ZipFile(Path(wheel_directory, "mini-1-py3-none-any.whl"), "w") as wheel:
        for name, text in FILES.items():
            wheel.writestr(name, text)
    return "mini-1-py3-none-any.whl"
'''


def write_uv_wheel(folder):
    """Its `uv` notes the index of each install, and becomes the real one."""
    program = zipfile.ZipInfo("uv-1.data/scripts/uv")
    program.external_attr = 0o100755 << 16
    with zipfile.ZipFile(folder / "uv-1-py3-none-any.whl", "w") as wheel:
        note = 'echo "${UV_DEFAULT_INDEX-}" >> installs'
        wheel.writestr(program, f'#!/bin/sh\n{note}\nexec {shlex.quote(find_uv_bin())} "$@"\n')
        wheel.writestr("uv-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: uv\nVersion: 1\n")
        wheel.writestr("uv-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("uv-1.dist-info/RECORD", "")


def start(script, *arguments, cwd="/", **variables):
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ".", "UV_OFFLINE": "1"}
    return subprocess.Popen(
        [script, *arguments],
        cwd=cwd,
        env=os.environ | offline | {"PYTEST_ADDOPTS": "", "PYTHONDONTWRITEBYTECODE": "1"} | variables,
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def report_of(process):
    """Parsing all of stdout also shows that the set-up wrote nothing to it."""
    stdout, stderr = process.communicate()
    assert process.returncode == 7, stderr
    return json.loads(stdout)


def installs(checkout):
    return len((checkout / "installs").read_text().splitlines())


@pytest.fixture(scope="module")
def first_use(tmp_path_factory):
    """A checkout that two commands at once were the first to use, and how many installs they made."""
    checkout = tmp_path_factory.mktemp("scripts").resolve() / "my checkout"
    shutil.copytree(SCRIPTS, checkout / "scripts")
    (checkout / "pyproject.toml").write_text(PYPROJECT)
    (checkout / "backend.py").write_text(BACKEND)
    (checkout / "constraints.txt").touch()
    write_uv_wheel(checkout)
    for process in [start(checkout / "scripts/test") for _ in range(2)]:
        report_of(process)
    return checkout, installs(checkout)


@pytest.fixture
def checkout(first_use):
    return first_use[0]


def test_two_first_uses_at_once_install_once(first_use):
    assert first_use[1] == 1


def test_quota_ledger_becomes_the_command_in_the_users_directory(checkout, tmp_path):
    (tmp_path / "link").symlink_to(checkout / "scripts/quota-ledger")
    before = installs(checkout)

    process = start("./link", "two words", "", "*", cwd=tmp_path)

    expected = {"arguments": ["two words", "", "*"], "cwd": str(tmp_path), "pid": process.pid}
    assert report_of(process) == expected
    assert installs(checkout) == before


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
    before = installs(checkout)
    (checkout / ".venv/mine").touch()
    with (checkout / name).open("a") as file:
        file.write("# changed\n")

    report_of(start(checkout / "scripts/test"))
    report_of(start(checkout / "scripts/quota-ledger"))

    assert installs(checkout) == before + 1
    assert (checkout / ".venv/mine").exists()


def test_the_mirror_that_pip_is_set_to_is_used(checkout, tmp_path):
    (checkout / ".venv/.installed-service").unlink()

    report_of(start(checkout / "scripts/quota-ledger", PIP_INDEX_URL=tmp_path.as_uri()))

    assert (checkout / "installs").read_text().splitlines()[-1] == tmp_path.as_uri()


def test_a_failed_or_killed_install_is_done_afresh(checkout):
    (checkout / ".venv/.installed-service").unlink()
    (checkout / "pyproject.toml").touch()  # so that the project is built again
    (checkout / "fail").touch()
    failed = start(checkout / "scripts/quota-ledger")
    stdout, stderr = failed.communicate()
    assert (failed.returncode, stdout, "no route to the index" in stderr) == (1, "", True)

    half_installed = checkout / ".venv/half-installed"
    half_installed.touch()
    (checkout / "fail").rename(checkout / "stall")
    killed = start(checkout / "scripts/quota-ledger")
    wait_until((checkout / "stalled").exists, seconds=120)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.communicate()
    assert not half_installed.exists()

    half_installed.touch()
    (checkout / "stall").unlink()
    report_of(start(checkout / "scripts/test"))
    assert not half_installed.exists()
