"""An application with its own `api` package and Alembic history, which takes on an installed quota-ledger."""

import subprocess
from contextlib import closing

import psycopg

from tests.support.services import ADMIN_KEY, Server, environment

FILES = {
    "api/__init__.py": "OWNER = 'the application'",
    "alembic.ini": "[alembic]\nscript_location = alembic\npath_separator = os",
    "alembic/env.py": """
import os, alembic.context as context, sqlalchemy as sa
tables = sa.MetaData()
sa.Table("jobs", tables, sa.Column("id", sa.Text, primary_key=True))
url = sa.make_url(os.environ["QUOTA_LEDGER_DATABASE_URL"]).set(drivername="postgresql+psycopg")
with sa.create_engine(url).begin() as connection:
    context.configure(connection=connection, target_metadata=tables)
    context.run_migrations()
""",
    # The same id as the ledger's first revision, as it would be in many applications.
    "alembic/versions/0001_jobs.py": """
from alembic import op
revision, down_revision = "0001", None
def upgrade():
    op.execute("CREATE TABLE jobs (id text PRIMARY KEY)")
""",
    "quota.toml": """
default_plan = "free"
[resources.tokens]
[plans.free]
budgets.tokens = { allowance = 100, per = "lifetime" }
""",
    "main.py": """
import os, alembic.config, api, quota_ledger
alembic.config.main(["upgrade", "head"])
with quota_ledger.Ledger(os.environ["QUOTA_LEDGER_DATABASE_URL"], timeout=60) as ledger:
    ledger.migrate()
    ledger.apply_policy("quota.toml")
    ledger.reserve("by-library", "tokens", 40, key="job")
    ledger.commit("by-library", "job", 30)
    available = ledger.refund("by-library", "job", 10, key="refund").available
alembic.config.main(["--quiet", "check"])  # fails if it would generate a revision to drop the ledger's tables
print(api.OWNER, available, quota_ledger.__file__, sep="\\n")
""",
}


class HostApplication:
    """`installed_in` is where the package must be imported from. `variables` go to every process."""

    def __init__(self, folder, database_url, python, installed_in, **variables):
        for name, text in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        self._folder, self._url, self._python, self._installed_in = folder, database_url, python, installed_in
        settings = environment(database_url=database_url, admin_key=ADMIN_KEY)
        self._options = {"cwd": folder, "env": {**settings, "PYTHONPATH": "", **variables}}

    def run(self, *command):
        return subprocess.run(command, capture_output=True, text=True, **self._options)

    def uses_the_library(self):
        result = self.run(self._python, "main.py")
        assert result.returncode == 0, result.stderr
        *_, owner, available, imported = result.stdout.splitlines()
        assert (owner, available) == ("the application", "80")
        assert imported.startswith(str(self._installed_in)), imported
        with psycopg.connect(self._url) as connection:
            assert connection.execute("TABLE public.alembic_version").fetchall() == [("0001",)]

    def uses_the_service(self, *command):
        with (log := self._folder / "serve.log").open("w") as output:
            process = subprocess.Popen(
                [*command, "serve", "--port", "0"], stdout=output, stderr=output, **self._options
            )
        try:
            with closing(Server(process, log).client) as client:

                def post(path, **body):
                    url, headers = f"/v1/accounts/by-rest/reservations{path}", {"Idempotency-Key": "job"}
                    return client.post(url, json=body, headers=headers).raise_for_status().json()["available"]

                assert post("", resource="tokens", amount=40) == 60
                assert post("/job/commit", amount=30) == 70
                assert post("/job/refund", amount=10) == 80
        finally:
            process.terminate()
            process.wait()

    def is_told_to_install_the_extra(self, *command):
        result = self.run(*command, "serve")
        assert result.returncode == 2, result.stderr
        assert "quota-ledger[service]" in result.stderr
        assert "Traceback" not in result.stderr
