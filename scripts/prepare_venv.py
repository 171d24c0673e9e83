"""Brings .venv up to date with the extras named as arguments. Writes only to stderr.

Any `python3` must be able to run this far enough to find a newer one.

pip installs uv, and uv the rest, in a fraction of pip's time. Nothing is compiled here: a first run
imports few of the modules, and Python compiles those as it meets them.
"""

import ast
import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
VENV_PYTHON = VENV / "bin" / "python"
UNFINISHED = VENV / ".installing"
PYTHONS = (sys.executable, "python3.14", "python3.13", "python3.12", "python3.11")
IS_NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 11))"
UV = VENV / "bin" / "uv"
INSTALL = ("install", "--quiet", "--constraint", "constraints.txt")
# Distributions keep it in a folder of their own.
FIND_PIP_WHEEL = """
import ensurepip, glob, sysconfig
folders = filter(None, [sysconfig.get_config_var("WHEEL_PKG_DIR"), ensurepip.__path__[0] + "/_bundled"])
print([wheel for folder in folders for wheel in glob.glob(glob.escape(folder) + "/pip-*.whl")][0], end="")
"""
UV_VARIABLES = {"index-url": "UV_DEFAULT_INDEX", "cert": "SSL_CERT_FILE"}


def fingerprint():
    """Changes when the dependencies do, or when the checkout moves and its editable install breaks."""
    files = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    return hashlib.sha256(b"\0".join([bytes(ROOT), *files])).hexdigest()


def can_run(python, code):
    try:
        return subprocess.run([python, "-c", code], stderr=subprocess.DEVNULL).returncode == 0
    except OSError:
        return False


def run(command, lock, env=None):
    # The child shares the lock, so that a retry waits for an installer that has outlived us.
    result = subprocess.run(
        command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr, pass_fds=[lock]
    )
    if result.returncode != 0:
        sys.exit(f"Could not set up {VENV}; the cause is above. Put it right and run this again.")


def create(lock):
    python = next((python for python in PYTHONS if can_run(python, IS_NEW_ENOUGH)), None)
    if python is None:
        sys.exit("quota-ledger needs Python 3.11 or newer on the PATH.")
    if VENV_PYTHON.exists():
        VENV_PYTHON.unlink()  # First, so that a half-removed environment cannot pass for a whole one.
    run([python, "-m", "venv", "--clear", "--without-pip", VENV], lock)
    UNFINISHED.touch()
    # What ensurepip does, less the compiling, which would be a quarter of a first run.
    wheel = subprocess.run([VENV_PYTHON, "-c", FIND_PIP_WHEEL], capture_output=True, text=True).stdout
    if not wheel:
        sys.exit(f"{python} came without ensurepip. On Debian, run: sudo apt-get install python3-venv")
    pip = [VENV_PYTHON, f"{wheel}/pip", "--disable-pip-version-check"]
    run([*pip, *INSTALL, "--no-compile", wheel, "uv"], lock)


def mirror_of_pip():
    """The index and certificate that pip is set to use, as variables for uv, which does not read them."""
    listed = subprocess.run(
        [VENV_PYTHON, "-m", "pip", "config", "list"], capture_output=True, text=True
    ).stdout
    settings = dict(line.split("=", 1) for line in listed.splitlines())
    return {
        variable: ast.literal_eval(settings[f"{section}.{name}"])
        for section in ("global", "install", ":env:")  # the last wins
        for name, variable in UV_VARIABLES.items()
        if f"{section}.{name}" in settings
    }


def install(extras, lock):
    project = ["--editable", f".[{','.join(extras)}]"]
    variables = {**mirror_of_pip(), **os.environ}
    run([UV, "pip", *INSTALL, "--python", VENV_PYTHON, "--no-cache", *project], lock, variables)


def prepare(extras):
    lock = os.open(__file__, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)

    wanted = fingerprint()
    stamps = [VENV / f".installed-{extra}" for extra in extras]
    # An interrupted install can leave a package that looks installed and is not, so then we start afresh.
    intact = VENV_PYTHON.exists() and not UNFINISHED.exists()
    if intact and all(stamp.exists() and stamp.read_text() == wanted for stamp in stamps):
        return

    print(f"Installing the dependencies into {VENV} ...", file=sys.stderr)
    if not (intact and UV.exists() and can_run(VENV_PYTHON, f"import pip.__main__; {IS_NEW_ENOUGH}")):
        create(lock)
    UNFINISHED.touch()
    install(extras, lock)
    for stamp in stamps:
        stamp.write_text(wanted)
    UNFINISHED.unlink()


if __name__ == "__main__":
    try:
        prepare(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
