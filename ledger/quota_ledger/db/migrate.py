"""Brings a database to this release's schema, while the previous release serves calls on it."""

import threading
from pathlib import Path

from sqlalchemy import URL, Connection

from quota_ledger.db import citus, live_calls
from quota_ledger.db.engines import Pool
from quota_ledger.db.failures import explained
from quota_ledger.db.revision import REVISION, REVISION_QUERY, check_revision

TAKE_TURNS = "SELECT pg_advisory_xact_lock(hashtext('quota-ledger'), 0)"

_STATEMENT_SECONDS = 24 * 3600
# The server's own limits are meant for calls. The last frees the tables if this process is cut off.
_LIMITS = (
    "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; "
    "SET LOCAL idle_in_transaction_session_timeout = '60s'"
)
_PACKAGE = Path(__file__).parents[1]
_ALEMBIC = threading.Lock()  # it keeps the connection that it is migrating in a global


def revisions_folder() -> Path:
    """Inside the package once it is built; at the top of a source checkout."""
    packaged = _PACKAGE / "migrations"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / "alembic"


def migrate(url: URL) -> None:
    engine = Pool(url, size=1, timeout=_STATEMENT_SECONDS, prepared_statements=False).migration_engine()
    with _ALEMBIC, explained(), engine.connect() as connection:
        with connection.begin():
            if (found := _take_turn(connection)) is not None and found < REVISION:
                live_calls.open_waiting_rooms(connection)
        with connection.begin():
            if (found := _take_turn(connection)) is None or found < REVISION:
                _upgrade(connection, found)
            check_revision(*connection.exec_driver_sql(REVISION_QUERY).one())


def _take_turn(connection: Connection) -> str | None:
    """Waits for any other migration, and gives the revision that the schema then has."""
    connection.exec_driver_sql(_LIMITS)
    # Before reading anything, which would deadlock with a later release that is altering it.
    connection.exec_driver_sql(TAKE_TURNS)
    if connection.exec_driver_sql("SELECT to_regclass('quota.settings')").scalar() is None:
        return None
    return str(connection.exec_driver_sql("SELECT version_num FROM quota.alembic_version").scalar_one())


def _upgrade(connection: Connection, found: str | None) -> None:
    # Imported here: it is slow to load, and most processes never migrate.
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(revisions_folder()).replace("%", "%%"))
    if found is None:
        command.upgrade(settings, "head")
        return

    if is_sharded := connection.exec_driver_sql("SELECT distributed FROM quota.settings").scalar():
        citus.use_one_connection_per_node(connection)
    live_calls.lock_tables(connection)
    live_calls.close_waiting_rooms(connection)
    command.upgrade(settings, "head")
    if is_sharded:
        citus.distribute(connection)
