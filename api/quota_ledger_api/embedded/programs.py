"""Finds a server's program on this machine, or installs conda-forge's build of it."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Container, Sequence
from pathlib import Path

from quota_ledger_api.embedded import machine
from quota_ledger_api.embedded.errors import EmbeddedError

log = logging.getLogger("quota_ledger.embedded")

# Where packages put servers that are not on an ordinary user's PATH, as patterns below the root.
OFF_PATH_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/libexec/postgresql*",
    "usr/local/pgsql/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
    "usr/sbin",
)


def on_machine(name: str) -> list[Path]:
    """Every copy of a program: those on the PATH in its order, then the others, newest first."""
    folders = [Path(folder).absolute() for folder in os.get_exec_path()]
    for pattern in OFF_PATH_FOLDERS:
        folders += sorted(Path("/").glob(pattern), reverse=True)
    return [folder / name for folder in folders if shutil.which(folder / name)]


def find_server(names: Sequence[str], majors: Container[int], conda_spec: str) -> Path:
    """The machine's first usable program of one of these names and versions, else conda-forge's."""
    for name in names:
        for program in on_machine(name):
            if major_version(program) in majors:
                return program
    program = from_conda_forge(conda_spec) / "bin" / names[0]
    log.info("This machine has no suitable %s, so conda-forge's is used: %s", names[0], program)
    return program


def major_version(program: Path) -> int | None:
    """None if the servers' user cannot run the program, as when it is in root's home."""
    try:
        output = machine.run_unprivileged([program, "--version"], cwd="/", capture_output=True).stdout
    except OSError:
        return None
    number = re.search(r"\d+", output)
    return int(number[0]) if number else None


def from_conda_forge(spec: str) -> Path:
    """The prefix of a package such as `postgresql=18`, installed once for all of a user's data folders."""
    programs = machine.default_data_dir() / "programs"
    programs.mkdir(parents=True, exist_ok=True)
    prefix = programs / spec.replace("=", "-")
    complete = prefix / ".complete"
    with machine.locked(programs):
        if not complete.exists():
            log.warning("Downloading %s from conda-forge into %s. This happens once.", spec, prefix)
            shutil.rmtree(prefix, ignore_errors=True)
            _install(spec, prefix)
            complete.touch()
    if machine.is_root():
        # Whatever root's umask, the servers' user must get through to the programs.
        for folder in (programs.parent, programs):
            folder.chmod(folder.stat().st_mode | 0o011)
    return prefix


def _install(spec: str, prefix: Path) -> None:
    # In a process of its own: the package index is large, and the caller may be inside an event loop.
    script = Path(__file__).with_name("conda_forge.py")
    result = subprocess.run(
        [sys.executable, "-P", script, spec, prefix], capture_output=True, text=True, umask=0o022
    )
    if result.returncode != 0:
        cause = result.stderr.strip() or f"the installer ended with status {result.returncode}"
        raise EmbeddedError(
            f"Could not install {spec} from conda-forge: {cause}\n"
            "Check the network and try again, or install it with this machine's package manager."
        )
