"""The schema of the first release, from the frozen copies in 0001/."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    connection = op.get_bind().execution_options(no_parameters=True)
    # Functions come in alphabetical order, so a body may name one that is not there yet.
    connection.exec_driver_sql("SET LOCAL check_function_bodies = off")
    for script in sorted((Path(__file__).parent / revision).glob("*.sql")):
        connection.exec_driver_sql(script.read_text(encoding="utf-8"))
