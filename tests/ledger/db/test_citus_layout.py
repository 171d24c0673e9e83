"""Where each table would go on Citus. The whole suite runs there if the tests' database has the extension."""

import re

from sqlalchemy import NullPool, create_engine

from quota_ledger.db.citus import layout
from quota_ledger.db.urls import sqlalchemy_url

LATER = """
CREATE TABLE quota.notes (account text, id text, PRIMARY KEY (account, id));
CREATE TABLE quota.discounts (name text PRIMARY KEY);
CREATE TABLE quota.visits (id text PRIMARY KEY);
CREATE VIEW quota.live_discounts AS SELECT * FROM quota.discounts;
CREATE FUNCTION quota.discount() RETURNS text LANGUAGE sql AS 'SELECT min(name) FROM quota.live_discounts';
CREATE FUNCTION quota.ask() RETURNS text LANGUAGE sql AS 'SELECT quota.discount()';
"""


def test_tables_are_placed_by_their_key_and_by_what_reads_them(database_url):
    with create_engine(sqlalchemy_url(database_url), poolclass=NullPool).connect() as connection:
        today = layout(connection)
        connection.exec_driver_sql(LATER)  # and rolled back
        later = layout(connection)

    assert today.sharded[0] == "accounts"  # the others are placed beside it
    assert {"counters", "entries", "outbox"} <= set(today.sharded)
    assert {"settings", "policies", "resources", "plans", "terms", "rates", "addons"} <= set(
        today.on_every_node
    )
    assert not {"api_keys", "webhook_events", "alembic_version"} & {*today.sharded, *today.on_every_node}
    assert set(later.sharded) - set(today.sharded) == {"notes"}
    assert set(later.on_every_node) - set(today.on_every_node) == {"discounts"}


def test_no_function_assigns_a_query_of_a_sharded_table_to_a_row(database_url):
    """Citus cannot run that inside a caller's transaction. `SELECT … INTO` does the same, and works."""
    with create_engine(sqlalchemy_url(database_url), poolclass=NullPool).connect() as connection:
        tables = "|".join([*layout(connection).sharded, "account", "entry"])
        functions = connection.exec_driver_sql(
            "SELECT proname, prosrc FROM pg_proc WHERE pronamespace = 'quota'::regnamespace"
        ).all()

    assigned = [
        (name, row)
        for name, source in functions
        for row in re.findall(r"^ +(\w+) quota\.", source, re.MULTILINE)
        if re.search(rf"\b{row} := [^;]*\b(FROM|JOIN) quota\.({tables})\b", source)
    ]
    assert assigned == []
