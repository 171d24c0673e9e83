"""The programs that the tests run: the machine's, else conda-forge's, else Debian's.

`python -m tests.support.programs` gets what the slow tests need, as far as it is allowed to.
"""

import os
import shutil
import subprocess
import sys
from functools import cache

import pytest

from quota_ledger_api.embedded import EmbeddedError, machine, programs

ON_CONDA_FORGE = ("caddy", "docker-compose", "nginx", "redis-server", "traefik", "valkey-server")
FROM_DEBIAN = ("chromium", "curl", "git", "openssl", "pgbouncer", "systemd-analyze")
DEBIAN_PACKAGES = {"systemd-analyze": "systemd"}  # where the name differs


@cache
def program(name):
    """The path of a program, as text. Fails the test without one."""
    if found := programs.on_machine(name):
        return str(found[0])
    if name not in ON_CONDA_FORGE:
        pytest.fail(f"This test needs {name}. {remedy([name])}", pytrace=False)
    try:
        prefix = programs.from_conda_forge(name)
    except EmbeddedError as error:
        pytest.fail(f"This test needs {name}. {error}", pytrace=False)
    # sbin first: bin/nginx is a wrapper that breaks on a space in its path.
    return shutil.which(name, path=f"{prefix}/sbin{os.pathsep}{prefix}/bin")


def packages_of(names):
    return [DEBIAN_PACKAGES.get(name, name) for name in names]


def remedy(names):
    return f"On Debian, run: sudo apt-get install {' '.join(packages_of(names))}"


def missing(names):
    return [name for name in names if not programs.on_machine(name)]


def install_for_slow_tests():
    """Before the run, so that no download counts against a test's time."""
    for name in missing(ON_CONDA_FORGE):
        programs.from_conda_forge(name)
    if not (packages := packages_of(missing(FROM_DEBIAN))):
        return
    if not (machine.is_root() and shutil.which("apt-get")):
        print(f"Some slow tests will fail for want of a program. {remedy(packages)}", file=sys.stderr)
        return
    print(f"Installing {', '.join(packages)} ...", file=sys.stderr)
    for step in (["update"], ["install", "--no-install-recommends", *packages]):
        subprocess.run(
            ["apt-get", "-qq", *step], env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, check=True
        )


if __name__ == "__main__":
    try:
        install_for_slow_tests()
    except (EmbeddedError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
