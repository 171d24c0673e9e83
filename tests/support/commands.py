"""Runs the command line as a process of its own, forked from one that has already imported it.

Importing is nearly all of what a command costs. A fork keeps its exit code, signals and streams real.
"""

import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

from quota_ledger_api import cli

_MODULES = [module.name for module in pkgutil.iter_modules(cli.__path__, f"{cli.__name__}.")]
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([*_MODULES, "alembic.command", "pytest", "stripe"])


def run_forked(arguments, *, env, cwd=None):
    """Returns what `subprocess.run` would, with the output as text."""
    with tempfile.TemporaryDirectory() as folder:
        stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
        process = _PROCESSES.Process(target=_run, args=(arguments, env, cwd or Path.cwd(), stdout, stderr))
        process.start()
        try:
            process.join()
        finally:
            process.terminate()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, stdout.read_text("utf-8"), stderr.read_text("utf-8")
        )


def _run(arguments, env, cwd, stdout, stderr):
    from quota_ledger_api.__main__ import main

    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        with path.open("w") as file:
            os.dup2(file.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = ["quota-ledger", *arguments]
    main()
