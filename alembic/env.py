"""Runs the revisions, on the connection that `migrate` hands over or on QUOTA_LEDGER_DATABASE_URL."""

import os

from alembic import context
from sqlalchemy import Connection, create_engine

from quota_ledger.db.migrate import TAKE_TURNS
from quota_ledger.db.urls import sqlalchemy_url


def upgrade(connection: Connection) -> None:
    # Instances that start together take turns; the later ones find nothing left to do.
    connection.exec_driver_sql(TAKE_TURNS)
    if connection.exec_driver_sql("SELECT to_regnamespace('quota')").scalar() is None:
        connection.exec_driver_sql("CREATE SCHEMA quota")
    # A version table of our own leaves the application's Alembic history alone.
    context.configure(connection=connection, version_table_schema="quota")
    context.run_migrations()


if handed_over := context.config.attributes.get("connection"):
    upgrade(handed_over)
else:
    with create_engine(sqlalchemy_url(os.environ["QUOTA_LEDGER_DATABASE_URL"])).begin() as own:
        upgrade(own)
