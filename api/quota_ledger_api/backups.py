"""The ledger's schema to a file and back, with PostgreSQL's own programs."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psycopg
from psycopg.conninfo import make_conninfo

from quota_ledger.errors import InvalidRequest, QuotaError, Unavailable
from quota_ledger_api.database import REVISION, Hosts, explained, libpq_options, sqlalchemy_url
from quota_ledger_api.embedded import machine, programs

_SIGNATURE = b"PGDMP"  # how pg_dump's custom format starts
_ANYWHERE = ("--no-owner", "--no-privileges", "--no-tablespaces")  # the new server may have other ones
_SECRETS_WITHOUT_A_VARIABLE = ("sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")

_HAS_LEDGER = "SELECT to_regclass('quota.settings') IS NOT NULL"
_INSTANCES = """
SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'quota-ledger'
"""
_OUTSIDE_DEPENDENTS = """
SELECT DISTINCT pg_describe_object(classid, objid, objsubid) FROM pg_depend
 WHERE deptype = 'n' AND (pg_identify_object(refclassid, refobjid, 0)).schema = 'quota'
   AND split_part((pg_identify_object_as_address(classid, objid, objsubid)).object_names[1], '.', 1)
       <> 'quota'
 ORDER BY 1
"""

# The schema itself is kept, with its owner and grants: the ledger's role may have no right to make one.
_BEGIN = """
BEGIN;
SET client_min_messages = error;
SET synchronous_commit = on;
SET statement_timeout = 0;
SET lock_timeout = '10s';
DO $$ BEGIN
    IF to_regnamespace('quota') IS NULL THEN CREATE SCHEMA quota; END IF;
END $$;
"""
_EMPTY_THE_SCHEMA = """
DO $$ DECLARE v_drop text; BEGIN
    FOREACH v_drop IN ARRAY ARRAY(
        SELECT format('DROP %s IF EXISTS %s CASCADE', replace(o.type, 'composite type', 'type'), o.identity)
          FROM pg_depend, pg_identify_object(classid, objid, 0) o
         WHERE refclassid = 'pg_namespace'::regclass AND refobjid = 'quota'::regnamespace AND deptype = 'n'
    ) LOOP EXECUTE v_drop; END LOOP;
END $$;
"""
_COMMIT = f"""
DO $$ DECLARE v_table regclass; BEGIN
    IF (SELECT oldest_served_revision > '{REVISION}' FROM quota.settings) THEN
        RAISE 'the backup is too new for this release: upgrade quota-ledger';
    END IF;
    FOR v_table IN SELECT oid FROM pg_class WHERE relnamespace = 'quota'::regnamespace AND relkind = 'r' LOOP
        EXECUTE format('ANALYZE %s', v_table);
    END LOOP;
END $$;
COMMIT;
"""


def back_up(database_url: str, file: Path) -> None:
    """Writes the ledger as it was at one moment. `file` changes only once the whole backup is on disk."""
    with _explaining_os_errors(file):
        if file.exists() and not (file.is_file() and (_is_dump(file) or file.stat().st_size == 0)):
            raise InvalidRequest(
                f"{file} exists and is not a backup, so it was left alone. Name another file."
            )
    with _connected(database_url) as server:
        if not server.value(_HAS_LEDGER):
            raise InvalidRequest("This database has no ledger to back up.")
        if server.value("SELECT distributed FROM quota.settings"):
            raise InvalidRequest(
                "This ledger is sharded, and a dump would read each node at a different moment. "
                "Back up the cluster itself, with `citus_create_restore_point`."
            )
    with _explaining_os_errors(file), _replacing(file.resolve()) as unfinished:
        # Not through stdout, to which pg_dump 17 appends its table of contents a second time.
        dump = server.command("pg_dump", "--format=custom", "--schema=quota", f"--file={unfinished}")
        _run(dump, env=server.variables)


def check_backup(file: Path) -> None:
    with _explaining_os_errors(file):
        if not _is_dump(file):
            raise InvalidRequest(f"{file} is not a backup: `quota-ledger backup` did not write it.")


def restore(database_url: str, file: Path, *, replace: bool) -> None:
    """In one transaction, which a damaged file or an interruption rolls back."""
    with _connected(database_url) as server:
        _check_room(server, replace=replace)
    pg_restore: list[str | Path] = [server.program("pg_restore"), "--schema=quota"]
    if " TABLE DATA quota settings " not in _run([*pg_restore, "--list", "--", file], stdout=subprocess.PIPE):
        raise InvalidRequest(f"{file} is a dump, but has no ledger in it.")

    # pg_restore's own transaction cannot drop what the file does not have, so psql runs its script in ours.
    with server.psql() as script:
        script.write(_BEGIN + (_EMPTY_THE_SCHEMA if replace else ""))
        script.flush()
        _run([*pg_restore, *_ANYWHERE, "--file=-", "--", file], stdout=script)
        script.write(_COMMIT)


def _check_room(server: "_Server", *, replace: bool) -> None:
    if (encoding := server.value("SHOW server_encoding")) != "UTF8":
        raise InvalidRequest(f"The database's encoding is {encoding}, and the ledger needs UTF8.")
    if not replace:
        if server.value(_HAS_LEDGER):
            raise InvalidRequest(
                "This database has a ledger already. To lose it, and have the backup instead, add --replace."
            )
        return
    if server.value(_INSTANCES):
        raise InvalidRequest(
            "The ledger is in use. Stop `serve`, and every program that uses the library, and try again."
        )
    if dependents := [name for (name,) in server.connection.execute(_OUTSIDE_DEPENDENTS)]:
        raise InvalidRequest(
            f"Replacing the ledger would drop what depends on it: {'; '.join(dependents)}. "
            "Drop those first, or restore into another database."
        )


@dataclass(frozen=True)
class _Server:
    connection: psycopg.Connection[Any]
    major_version: int
    address: str
    """Has no secret, since anyone on the machine can read a command line."""
    variables: dict[str, str]

    def value(self, query: str) -> Any:
        ((value,),) = self.connection.execute(query).fetchall()
        return value

    def program(self, name: str) -> Path:
        """Of the server's version: an older pg_dump refuses it, and a newer one writes what it refuses."""
        return programs.find_server([name], [self.major_version], f"postgresql={self.major_version}")

    def command(self, name: str, *arguments: str) -> list[str | Path]:
        return [self.program(name), "--no-password", f"--dbname={self.address}", *arguments]

    @contextmanager
    def psql(self) -> Iterator[IO[str]]:
        """Runs what is written, up to its first error."""
        command = self.command("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1")
        with tempfile.TemporaryFile("w+", errors="replace") as complaints:
            psql = subprocess.Popen(
                command,
                env=self.variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=complaints,
                text=True,
            )
            assert psql.stdin
            writers_failure = None
            try:
                yield psql.stdin
            except (QuotaError, BrokenPipeError) as error:
                writers_failure = error
            finally:
                with suppress(BrokenPipeError):
                    psql.stdin.close()
                psql.wait()
            complaints.seek(0)
            # Either one's failure makes the other fail, so both are heard.
            causes = [str(writers_failure or ""), complaints.read().strip()]
        if writers_failure or psql.returncode != 0:
            raise Unavailable("\n".join(["The restore failed.", *filter(None, causes)]))


@contextmanager
def _connected(database_url: str) -> Iterator[_Server]:
    options = {"connect_timeout": 10, **libpq_options(sqlalchemy_url(database_url))}
    options["application_name"] = "quota-ledger backups"
    for name in options.keys() & _SECRETS_WITHOUT_A_VARIABLE:
        raise InvalidRequest(
            f"The URL's `{name}` would show on a command line. Put it in a connection service file, "
            "and name that in the URL with `?service=`."
        )
    with explained():
        if Hosts.are_listed_in(options):
            options = dict(Hosts(options).find_primary())
        with psycopg.connect(**options, autocommit=True, prepare_threshold=None) as connection:
            password = {"PGPASSWORD": options.pop("password")} if "password" in options else {}
            version = connection.info.server_version // 10_000
            server = _Server(connection, version, make_conninfo(**options), os.environ | password)
            if server.value("SELECT pg_backend_pid()") != connection.info.backend_pid:
                raise InvalidRequest(
                    "The URL leads to a pooler such as PgBouncer, whose other clients would get the settings "
                    "that a dump makes. Give this command the URL of PostgreSQL itself."
                )
            yield server


def _run(command: list[str | Path], **options: Any) -> str:
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace", **options
    )
    if result.returncode != 0:
        name = Path(command[0]).name
        raise Unavailable(result.stderr.strip() or f"{name} ended with status {result.returncode}.")
    return str(result.stdout)


def _is_dump(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(len(_SIGNATURE)) == _SIGNATURE


@contextmanager
def _replacing(file: Path) -> Iterator[Path]:
    """A file that only its owner can read, which takes the name if the block succeeds."""
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=".quota-ledger-", suffix=".unfinished")
    try:
        yield Path(name)
        os.fsync(descriptor)
        Path(name).replace(file)
    finally:
        os.close(descriptor)
        Path(name).unlink(missing_ok=True)
    with machine.opened(file.parent) as folder:
        os.fsync(folder)


@contextmanager
def _explaining_os_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidRequest(f"{file}: {error.strerror}.") from None
