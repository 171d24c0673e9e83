"""Spreads the ledger over a Citus cluster."""

from sqlalchemy import text

from quota_ledger.db.database import Database
from quota_ledger.errors import InvalidRequest

_REFERENCE_TABLES = ("settings", "policies", "resources", "plans", "budgets")
_DELEGATED_FUNCTIONS = ("run", "read")

# A table is per-account if its primary key starts with the account. The others stay on the coordinator.
_PER_ACCOUNT_TABLES = """
SELECT c.relname FROM pg_class c
  JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary
  JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
 WHERE c.relnamespace = 'quota'::regnamespace AND a.attname = 'account'
 ORDER BY c.relname <> 'accounts', c.relname
"""
_ALREADY_DONE = """
SELECT relname FROM pg_dist_partition JOIN pg_class ON oid = logicalrelid
 WHERE relnamespace = 'quota'::regnamespace
"""
_FUNCTIONS = "SELECT oid::regprocedure::text, proname FROM pg_proc WHERE pronamespace = 'quota'::regnamespace"


async def distribute_tables(database: Database) -> list[str]:
    """Shards the per-account tables, and returns their names. It is one transaction, and blocks writes."""
    async with database.transaction() as connection:

        async def call(sql: str, **parameters: str) -> None:
            await connection.execute(text(f"SELECT {sql}"), parameters)

        if not await connection.scalar(text("SELECT true FROM pg_extension WHERE extname = 'citus'")):
            raise InvalidRequest(
                "This database does not have Citus. Add its workers, after `CREATE EXTENSION citus`."
            )
        # Otherwise functions cannot be sent to the workers after a table has been.
        await call("set_config('citus.multi_shard_modify_mode', 'sequential', true)")
        done = set(await connection.scalars(text(_ALREADY_DONE)))
        tables = list(await connection.scalars(text(_PER_ACCOUNT_TABLES)))

        for table in _REFERENCE_TABLES:
            if table not in done:
                await call("create_reference_table(:table)", table=f"quota.{table}")
        for table in tables:
            if table not in done:
                beside = "none" if table == "accounts" else "quota.accounts"
                await call(
                    "create_distributed_table(:table, 'account', colocate_with := :beside)",
                    table=f"quota.{table}",
                    beside=beside,
                )
        for signature, name in (await connection.execute(text(_FUNCTIONS))).all():
            options = ", '$1', colocate_with := 'quota.accounts'" if name in _DELEGATED_FUNCTIONS else ""
            await call(f"create_distributed_function(:signature{options})", signature=signature)
        await connection.execute(text("UPDATE quota.settings SET distributed = true"))
    return tables
