"""This checkout and the previous release, side by side on one environment's dependencies.

Used by the benchmarks and by the upgrade tests. It imports neither release itself.
"""

import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PREVIOUS_COMMIT = "9cb0251"


class Release(NamedTuple):
    name: str
    root: Path

    @property
    def variables(self):
        """Make a Python process, and those that it starts, import this release."""
        return {"PYTHONPATH": os.pathsep.join(str(self.root / folder) for folder in ("ledger", "api"))}

    @contextmanager
    def interpreter(self):
        """Yields `call("module:function", …)`, which runs in a process that has this release.

        The module is one of this checkout's benchmarks or tests. Only plain values can go and come.
        """
        with subprocess.Popen(
            [sys.executable, __file__],
            env=os.environ | self.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process:

            def call(function, /, *arguments, **options):
                pickle.dump((function, arguments, options), process.stdin)
                process.stdin.flush()
                result, failure = pickle.load(process.stdout)
                if failure:
                    raise RuntimeError(f"{function} failed on {self.name}:\n{failure}")
                return result

            imported = Path(call("releases:_library_file"))
            if not imported.is_relative_to(self.root):
                raise RuntimeError(f"{self.name} was wanted, but Python imported {imported}.")
            yield call


CURRENT = Release("this checkout", ROOT)


@contextmanager
def previous_release(commit=PREVIOUS_COMMIT):
    archive = subprocess.run(
        ["git", "archive", commit, "ledger", "api", "alembic"], cwd=ROOT, capture_output=True
    )
    if archive.returncode != 0:
        raise LookupError(
            f"This needs commit {commit} from the project's history. In a shallow clone, run "
            f"`git fetch --unshallow`. Git said: {archive.stderr.decode().strip()}"
        )
    with tempfile.TemporaryDirectory(prefix="quota-ledger-release-") as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Release(commit, Path(folder))


def _library_file():
    return pkgutil.resolve_name("quota_ledger").__file__


def _answer_calls():
    sys.path.append(str(ROOT))
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that nothing that is printed gets among them
    while sys.stdin.buffer.peek():
        function, arguments, options = pickle.load(sys.stdin.buffer)
        try:
            answer = pkgutil.resolve_name(function)(*arguments, **options), None
        except (Exception, SystemExit):
            answer = None, traceback.format_exc()
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _answer_calls()
