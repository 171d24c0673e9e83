"""The project as its users get it: the wheel in a new environment, and the npm package in a new folder."""

import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from tests.typescript.package import PACKAGE, installed, run

ROOT = Path(__file__).parents[2]


def install_the_wheel(folder, extra="", *others):
    """Gives the folder of the environment's programs. It needs a package index."""
    build = [sys.executable, "-P", "-m", "build", "--quiet", "--wheel", "--no-isolation"]
    subprocess.run([*build, "--outdir", folder, ROOT], check=True)
    (wheel,), programs, uv = folder.glob("*.whl"), folder / "venv/bin", [find_uv_bin(), "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, programs.parent], check=True)
    wanted = f"{wheel}[{extra}]" if extra else wheel
    subprocess.run([*uv, "pip", "install", "--python", programs / "python", wanted, *others], check=True)
    return programs


def install_the_npm_package(folder):
    """Gives the folder of an application that has it, and nothing else."""
    installed()
    source, app = folder / "source", folder / "app"
    shutil.copytree(PACKAGE, source, ignore=shutil.ignore_patterns("node_modules", "dist"))
    (source / "node_modules").symlink_to(PACKAGE / "node_modules")
    app.mkdir()
    (app / "package.json").write_text('{"type": "module"}')
    run("npm", "pack", "--pack-destination", app, cwd=source)
    run("npm", "install", "--offline", "--no-audit", *app.glob("*.tgz"), cwd=app)
    assert [each.name for each in app.glob("node_modules/[!.]*")] == ["quota-ledger"]
    return app
