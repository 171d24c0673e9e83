"""The sdist, and the wheel built from it, with this environment's dependencies.

`python -m tests.release.install` does the same in clean environments, which takes minutes and the network.
"""

import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.release.host_application import HostApplication

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SHIPPED = {
    "ledger/quota_ledger": "quota_ledger",
    "api/quota_ledger_api": "quota_ledger_api",
    "alembic": "quota_ledger/migrations",
}
SERVICE_MODULES = (
    *("fastapi", "jinja2", "platformdirs", "prometheus_client", "psutil", "pydantic_settings"),
    *("rattler", "rich", "standardwebhooks", "stripe", "typer", "uvicorn"),
)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributions")
    subprocess.run([sys.executable, "-P", "-m", "build", "--no-isolation", "-o", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    with ZipFile(wheel) as archive:
        archive.extractall(folder / "unpacked")
    return folder / "unpacked"


def files_in(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"
    }


def test_the_wheel_holds_the_two_packages_and_the_revisions_and_nothing_else(unpacked):
    sources = {name / file for folder, name in SHIPPED.items() for file in files_in(ROOT / folder)}

    assert {file for file in files_in(unpacked) if ".dist-info" not in file.parts[0]} == sources


def test_it_works_beside_an_application_and_needs_the_extra_only_to_serve(unpacked, blank_url, tmp_path):
    command = (sys.executable, "-m", "quota_ledger_api")
    (hiding := tmp_path / "hiding").mkdir()
    (hiding / "sitecustomize.py").write_text(f"import sys; sys.modules |= dict.fromkeys({SERVICE_MODULES})")

    def application(path):
        return HostApplication(tmp_path, blank_url, sys.executable, unpacked, PYTHONPATH=path)

    application(f"{hiding}:{unpacked}").uses_the_library()
    application(f"{hiding}:{unpacked}").is_told_to_install_the_extra(*command)
    application(str(unpacked)).uses_the_service(*command)
