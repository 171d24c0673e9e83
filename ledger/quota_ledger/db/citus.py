"""Spreads the ledger over a Citus cluster. What goes where is read from the schema itself."""

import re
from typing import NamedTuple

from sqlalchemy import Connection, text

from quota_ledger.db.database import Database
from quota_ledger.errors import InvalidRequest

_DELEGATED_FUNCTIONS = ("call", "call_shard", "ask", "run", "read")  # each takes the account first

_TABLES = """
SELECT c.relname AS name, a.attname = 'account' AS is_per_account FROM pg_class c
  LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary
  LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
 WHERE c.relnamespace = 'quota'::regnamespace AND c.relkind = 'r'
 ORDER BY c.relname <> 'accounts', c.relname
"""
_SOURCES = """
SELECT proname, prosrc FROM pg_proc WHERE pronamespace = 'quota'::regnamespace
UNION ALL
SELECT viewname, definition FROM pg_views WHERE schemaname = 'quota'
"""
_ALREADY_DONE = """
SELECT relname FROM pg_dist_partition JOIN pg_class ON oid = logicalrelid
 WHERE relnamespace = 'quota'::regnamespace
"""
_WORKERS = "SELECT count(*) FROM pg_dist_node WHERE isactive AND shouldhaveshards AND noderole = 'primary'"
_SHARDS = "SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = 'quota.accounts'::regclass"
_FUNCTIONS = "SELECT oid::regprocedure::text, proname FROM pg_proc WHERE pronamespace = 'quota'::regnamespace"


class Layout(NamedTuple):
    """The tables in neither list stay on the coordinator."""

    sharded: list[str]
    """Those whose primary key starts with the account."""
    on_every_node: list[str]
    """The others that a call can reach, or that a policy is written to."""


def layout(connection: Connection) -> Layout:
    sources = connection.execute(text(_SOURCES)).all()
    reached = {*_DELEGATED_FUNCTIONS, "store_policy"}
    while (
        more := {
            named
            for name, source in sources
            if name in reached
            for named in re.findall(r"quota\.(\w+)", source)
        }
        - reached
    ):
        reached |= more
    tables = connection.execute(text(_TABLES)).all()
    return Layout(
        sharded=[table.name for table in tables if table.is_per_account],
        on_every_node=[table.name for table in tables if not table.is_per_account and table.name in reached],
    )


async def distribute_tables(database: Database, shards: int | None = None) -> list[str]:
    """Shards the per-account tables, and returns their names. It is one transaction, and blocks writes.

    By default there is one shard for each worker, because only the accounts of one shard share a batch.
    """
    async with database.transaction() as connection:
        if not await connection.scalar(text("SELECT true FROM pg_extension WHERE extname = 'citus'")):
            raise InvalidRequest(
                "This database does not have Citus. Add its workers, after `CREATE EXTENSION citus`."
            )
        await connection.run_sync(use_one_connection_per_node)
        return await connection.run_sync(distribute, shards)


def use_one_connection_per_node(connection: Connection) -> None:
    """Comes first in the transaction. Otherwise functions cannot be sent to the workers after a table has."""
    connection.execute(text("SELECT set_config('citus.multi_shard_modify_mode', 'sequential', true)"))


def distribute(connection: Connection, shards: int | None = None) -> list[str]:
    """Places whatever is not yet in its place."""

    def call(sql: str, **parameters: str) -> None:
        connection.execute(text(f"SELECT {sql}"), parameters)

    done = set(connection.scalars(text(_ALREADY_DONE)))
    if "accounts" not in done:
        count = shards or connection.scalar(text(_WORKERS)) or 1
        call("set_config('citus.shard_count', :count, true)", count=str(count))
    elif shards and shards != (present := connection.scalar(text(_SHARDS))):
        raise InvalidRequest(
            f"shards: the ledger already has {present}. Split them with Citus's own functions."
        )
    tables = layout(connection)
    for table in tables.on_every_node:
        if table not in done:
            call("create_reference_table(:table)", table=f"quota.{table}")
    for table in tables.sharded:
        if table not in done:
            call(
                "create_distributed_table(:table, 'account', colocate_with := :beside)",
                table=f"quota.{table}",
                beside="none" if table == "accounts" else "quota.accounts",
            )
    # A function may reach a worker before those that it calls.
    connection.execute(text("SET LOCAL citus.propagate_set_commands = 'local'"))
    connection.execute(text("SET LOCAL check_function_bodies = off"))
    for signature, name in connection.execute(text(_FUNCTIONS)).all():
        options = ""
        if name in _DELEGATED_FUNCTIONS:
            options = ", '$1', colocate_with := 'quota.accounts'"
            # Citus needs a statement's values to find its shard. Left to choose, Citus 13.2.2 also
            # keeps one more plan in a worker's memory at every call.
            connection.execute(text(f"ALTER FUNCTION {signature} SET plan_cache_mode = force_custom_plan"))
        call(f"create_distributed_function(:signature{options})", signature=signature)
    connection.execute(text("UPDATE quota.settings SET distributed = true"))
    return tables.sharded
