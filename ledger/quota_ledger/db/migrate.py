"""Brings a database to this release's schema."""

import threading
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine

from quota_ledger.db.failures import explained
from quota_ledger.db.revision import REVISION, REVISION_QUERY, check_revision

TAKE_TURNS = "SELECT pg_advisory_xact_lock(hashtext('quota-ledger'), 0)"

_PACKAGE = Path(__file__).parents[1]
_ALEMBIC = threading.Lock()  # it keeps the connection that it is migrating in a global


def revisions_folder() -> Path:
    """Inside the package once it is built; at the top of a source checkout."""
    packaged = _PACKAGE / "migrations"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / "alembic"


def migrate(url: URL) -> None:
    engine = create_engine(
        url, poolclass=NullPool, isolation_level="READ COMMITTED", connect_args={"connect_timeout": 4}
    )
    with _ALEMBIC, explained(), engine.begin() as connection:
        # Before reading anything, which would deadlock with a later release that is altering it.
        connection.exec_driver_sql(TAKE_TURNS)
        if not _is_ahead(connection):
            _upgrade(connection)
        check_revision(*connection.exec_driver_sql(REVISION_QUERY).one())


def _is_ahead(connection: Connection) -> bool:
    """Whether a later release has migrated: Alembic would not know its revision."""
    if connection.exec_driver_sql("SELECT to_regclass('quota.settings')").scalar() is None:
        return False
    return bool(connection.exec_driver_sql(REVISION_QUERY).one()[0] > REVISION)


def _upgrade(connection: Connection) -> None:
    # Imported here: it is slow to load, and most processes never migrate.
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(revisions_folder()).replace("%", "%%"))
    command.upgrade(settings, "head")
