"""How a migration gets the schema to itself, without failing the calls that arrive meanwhile."""

import logging
import time

from psycopg.errors import QueryCanceled
from sqlalchemy import Connection, text
from sqlalchemy.exc import OperationalError

from quota_ledger.errors import Unavailable

log = logging.getLogger("quota_ledger.migrate")

PATIENCE_SECONDS = 60
PAUSE_SECONDS = 2

_ENTRY_POINTS = [
    *("run", "run_batch", "read", "apply_policy"),  # of release 0.1
    *("call", "call_batch", "call_shard", "ask", "store_policy"),
]
_MOVED = "_before_migration"
_FUNCTIONS = text("""
SELECT proname AS name, pronargs AS argument_count, pg_get_functiondef(oid) AS definition,
       pg_get_function_arguments(oid) AS arguments, pg_get_function_result(oid) AS result
  FROM pg_proc WHERE pronamespace = 'quota'::regnamespace AND proname = ANY(:names)
""")
_WAITING_ROOM = """
CREATE OR REPLACE FUNCTION quota.{name}({arguments}) RETURNS {result} LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM quota.settings;
    IF to_regproc('quota.{moved}') IS NULL THEN
        RETURN quota.{name}({values});
    END IF;
    RETURN quota.{moved}({values});
END $$
"""

# Every call reads the settings first, so once they are locked no new call holds anything else.
_RELATIONS = """
SELECT 'quota.' || quote_ident(relname) FROM pg_class
 WHERE relnamespace = 'quota'::regnamespace AND relkind IN ('r', 'v') AND relname <> 'alembic_version'
 ORDER BY relname <> 'settings', relkind <> 'v', relname
"""
# Whoever we block looks for a deadlock only after deadlock_timeout, and by then we have let go.
_ATTEMPT_MS = "SELECT least(setting::integer / 2, 500) FROM pg_settings WHERE name = 'deadlock_timeout'"
_OLDEST_USER = """
SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid) JOIN pg_class ON pg_class.oid = relation
 WHERE datname = current_database() AND relnamespace = 'quota'::regnamespace AND pid <> pg_backend_pid()
 ORDER BY xact_start LIMIT 1
"""


def open_waiting_rooms(connection: Connection) -> None:
    """Has calls wait for the migration's lock before they enter a function. Commit it before locking.

    A call that waited inside one would go on with its old body, among functions that are gone. Should the
    migration fail, the rooms stay, and only pass calls on.
    """
    if connection.execute(_FUNCTIONS, {"names": [name + _MOVED for name in _ENTRY_POINTS]}).first():
        return
    for function in connection.execute(_FUNCTIONS, {"names": _ENTRY_POINTS}).mappings().all():
        moved = function["name"] + _MOVED
        values = ", ".join(f"${number + 1}" for number in range(function["argument_count"]))
        _run(connection, function["definition"].replace(f"{function['name']}(", f"{moved}(", 1))
        _run(connection, _WAITING_ROOM.format(**function, moved=moved, values=values))


def close_waiting_rooms(connection: Connection) -> None:
    """Puts the functions back as the revisions expect them. Calls that are waiting then start again."""
    for function in connection.execute(
        _FUNCTIONS, {"names": [name + _MOVED for name in _ENTRY_POINTS]}
    ).all():
        _run(connection, function.definition.replace(f"{_MOVED}(", "(", 1))
        _run(connection, f"DROP FUNCTION quota.{function.name}")


def lock_tables(connection: Connection) -> None:
    """Locks them all until the transaction ends, in short attempts with pauses in which calls get through."""
    relations = ", ".join(connection.exec_driver_sql(_RELATIONS).scalars())
    attempt_ms = max(connection.exec_driver_sql(_ATTEMPT_MS).scalar_one(), 1)
    deadline = time.monotonic() + PATIENCE_SECONDS
    # This mode blocks no call, so it can wait for as long as autovacuum takes to give way.
    if _try_to_lock(connection, relations, "SHARE UPDATE EXCLUSIVE", int(PATIENCE_SECONDS * 1000)):
        while time.monotonic() < deadline:
            if _try_to_lock(connection, relations, "ACCESS EXCLUSIVE", attempt_ms):
                return
            log.warning("the migration is waiting for %s", _oldest_user(connection))
            time.sleep(PAUSE_SECONDS)
    raise Unavailable(
        f"The migration waited {PATIENCE_SECONDS} s for {_oldest_user(connection)}, and gave up. "
        "Let it finish, or end it, and migrate again."
    )


def _try_to_lock(connection: Connection, relations: str, mode: str, milliseconds: int) -> bool:
    try:
        with connection.begin_nested():
            _run(connection, f"SET LOCAL statement_timeout = {milliseconds}")
            _run(connection, f"LOCK {relations} IN {mode} MODE")
            _run(connection, "SET LOCAL statement_timeout = 0")
    except OperationalError as error:
        if isinstance(error.orig, QueryCanceled):
            return False
        raise
    return True


def _oldest_user(connection: Connection) -> str:
    _run(connection, "SELECT pg_stat_clear_snapshot()")
    pid = connection.exec_driver_sql(_OLDEST_USER).scalar()
    return "a transaction that uses the ledger's tables" + (f" (PostgreSQL process {pid})" if pid else "")


def _run(connection: Connection, sql: str) -> None:
    connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
