"""What a database error means for the caller, told by its SQLSTATE."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from sqlalchemy import exc

from quota_ledger.db.revision import not_migrated
from quota_ledger.errors import AmountTooLarge, InvalidRequest, QuotaError, Unavailable

_RETRY = "The outcome is unknown: retry with the same key."
# Connection, rollback, resources, shutdown, system error; then a lock timeout.
_PASSING = ("08", "40", "53", "57", "58", "55P03")

# A failure to connect has no SQLSTATE, only words.
_CAUSE = re.compile(r"^(?!\s|- |Multiple )(?:.*failed: |connection is bad: )?(?:FATAL: +)?(.+)", re.MULTILINE)
_REMEDIES = {
    r"role .* (does not exist|is not permitted)|no such user": "Check the user name in the database URL.",
    r"database .* does not exist|no such database": "Check its name in the URL, or make it with `createdb`.",
    r"authentication failed|no password supplied": "Check the user name and password in the database URL.",
    r"not support SSL|certificate": "Give the server TLS, or change the URL's `sslmode` or `sslrootcert`.",
    r"pg_hba\.conf": "Allow this client in the server's pg_hba.conf, or check the URL's `sslmode`.",
    r"permission denied for database": "Grant the URL's user CONNECT on it.",
    r"invalid .* value|unsupported startup parameter": "Correct that option in the database URL.",
}


class ConnectionLost(Unavailable):
    """A connection that had worked is dead, perhaps since before this statement."""


class Misconfigured(Unavailable):
    """It will not pass by itself: the URL or the server must be changed."""


class Unconfirmed(psycopg.OperationalError):
    """The primary has committed, and was told not to wait for its synchronous standby."""


def read_only() -> ConnectionLost:
    return ConnectionLost(f"PostgreSQL is read-only, as a standby or a former primary is. {_RETRY}")


def disk_full() -> Unavailable:
    return Unavailable(f"PostgreSQL's disk is full. {_RETRY}")


def no_standby() -> Unavailable:
    return Unavailable(f"PostgreSQL's synchronous standby does not confirm what is written. {_RETRY}")


def no_answer() -> Unavailable:
    return Unavailable(
        f"PostgreSQL did not answer in time, or the account is locked by a slow transaction. {_RETRY}"
    )


@contextmanager
def explained() -> Iterator[None]:
    """Turns the errors that a caller can act on into `QuotaError`s. The rest are faults, and pass."""
    try:
        yield
    except exc.TimeoutError as error:
        raise no_answer() from error
    except (exc.DBAPIError, psycopg.Error) as error:
        if (meaning := _meaning(error)) is None:
            raise
        raise meaning from error


def _meaning(error: exc.DBAPIError | psycopg.Error) -> QuotaError | None:
    cause = getattr(error, "orig", error)
    state = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or ""
    message = str(cause).partition("\n")[0]
    if state == "25006":
        return read_only()
    if state == "53100":
        return disk_full()
    if isinstance(cause, Unconfirmed):
        return no_standby()
    if getattr(error, "connection_invalidated", False):
        return ConnectionLost(f"The connection to PostgreSQL was lost. {_RETRY}")
    if not state and isinstance(cause, psycopg.OperationalError):
        return _not_connected(str(cause))
    if state.startswith(_PASSING):
        return Unavailable(f"PostgreSQL is unavailable. {_RETRY}")
    match state:
        case "3F000" | "42P01":
            return not_migrated()
        case "42501":
            return Misconfigured(f"PostgreSQL says: {message}. Grant it to the database URL's user.")
        case "42P05" | "26000":
            return Misconfigured(
                "A pooler such as PgBouncer is mixing up prepared statements: set prepared_statements=False, "
                "or QUOTA_LEDGER_PREPARED_STATEMENTS=false. Your own engine needs prepare_threshold=None."
            )
        case "25000" | "22023":  # the wrong isolation level; a time zone that the server does not know
            return InvalidRequest(message)
        case "25P01":
            return InvalidRequest("connection: the ledger needs a READ COMMITTED transaction, not AUTOCOMMIT")
        case "22003":
            return AmountTooLarge("amount: an unlimited counter cannot count past 2^63 - 1 in one period")
    return None


def _not_connected(report: str) -> Unavailable:
    """The report has a line for each host. Their addresses stay out of the answer, which callers see."""
    causes = list(dict.fromkeys(_CAUSE.findall(report)))
    for cause in causes:
        for pattern, remedy in _REMEDIES.items():
            if re.search(pattern, cause):
                return Misconfigured(f"Cannot connect to PostgreSQL: {cause}. {remedy}")
    return Unavailable(f"PostgreSQL is unavailable: {'; '.join(causes)}. {_RETRY}")
