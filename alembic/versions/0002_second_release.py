"""The schema of the second release, from the frozen files in 0002/."""

import re
from pathlib import Path

from alembic import op

revision = "0002"
down_revision = "0001"

_STATEMENT = re.compile(r"(?:--[^\n]*+|'[^']*+'|\$\$.*?\$\$|[^;])*+;", re.DOTALL)


def upgrade() -> None:
    connection = op.get_bind().execution_options(no_parameters=True)
    # A function's body may name one that is not there yet.
    connection.exec_driver_sql("SET LOCAL check_function_bodies = off")
    for script in sorted((Path(__file__).parent / revision).glob("*.sql")):
        # One at a time, because Citus passes a statement to its workers with all the text that came with it.
        for statement in _STATEMENT.findall(script.read_text(encoding="utf-8")):
            connection.exec_driver_sql(statement)
