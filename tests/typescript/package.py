"""The TypeScript package's tools and build. `python -m tests.typescript.package` installs the tools."""

import fcntl
import shutil
import subprocess
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "clients" / "typescript"


def run(*command, cwd=PACKAGE, **options):
    assert shutil.which(command[0]), "This needs Node.js 20 and npm. On Debian: sudo apt-get install npm"
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def _make(stamp, sources, *command):
    """Runs the command if a source is newer than its last run. Test workers take turns."""
    with (PACKAGE / "tsconfig.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.stat().st_mtime < max(each.stat().st_mtime for each in sources):
            run(*command)
            stamp.touch()


def installed():
    _make(PACKAGE / "node_modules" / ".installed", [PACKAGE / "package.json"], "npm", "install")


@cache
def built():
    installed()
    _make(PACKAGE / "dist" / ".built", PACKAGE.glob("src/**/*.ts"), "npm", "run", "build")
    return PACKAGE


if __name__ == "__main__":
    installed()
