"""Installs the wheel, the sdist and the last commit, each in a clean environment, and uses them.

Run it before a release: `python -m tests.release.install`. It needs a package index.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from quota_ledger_api.embedded import private_postgres
from tests.release.host_application import HostApplication
from tests.support.ledgers import blank_database
from tests.support.servers import throw_away_data_dir

ROOT = Path(__file__).parents[2]


def check_install(source, folder, database_url):
    python, command = folder / "venv/bin/python", folder / "venv/bin/quota-ledger"
    application = HostApplication(folder, database_url, python, folder / "venv")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    install = [python, "-m", "pip", "install", "--quiet", "--no-compile"]

    subprocess.run([*install, f"quota-ledger @ {source}"], check=True, cwd=folder)
    assert "No module named 'fastapi'" in application.run(python, "-c", "import fastapi").stderr
    application.uses_the_library()
    application.is_told_to_install_the_extra(command)

    subprocess.run([*install, f"quota-ledger[service] @ {source}"], check=True, cwd=folder)
    application.uses_the_service(command)
    audit = application.run(command, "audit")
    assert audit.returncode == 0, audit.stdout + audit.stderr


def main():
    with (
        tempfile.TemporaryDirectory() as name,
        throw_away_data_dir() as data_dir,
        private_postgres(data_dir) as postgres_url,
    ):
        folder = Path(name)
        subprocess.run([sys.executable, "-P", "-m", "build", "--quiet", "-o", folder, ROOT], check=True)
        sources = {
            "wheel": next(folder.glob("*.whl")).as_uri(),
            "sdist": next(folder.glob("*.tar.gz")).as_uri(),
            # With a host, which older versions of pip insist on.
            "git": ROOT.as_uri().replace("file://", "git+file://localhost"),
        }
        for kind, source in sources.items():
            with blank_database(postgres_url) as database_url:
                check_install(source, folder / kind, database_url)
            print(f"From the {kind}: the library works alone, and the service with its extra.")


if __name__ == "__main__":
    main()
