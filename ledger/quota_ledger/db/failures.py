"""What a database error means for the caller, told by its SQLSTATE."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from sqlalchemy import exc

from quota_ledger.db.revision import not_migrated
from quota_ledger.errors import AmountTooLarge, InvalidRequest, QuotaError, Unavailable

_RETRY = "The outcome is unknown: retry with the same key."
# Connection, rollback, resources, shutdown, system error; then a read-only standby, and a lock timeout.
_PASSING = ("08", "40", "53", "57", "58", "25006", "55P03")


class ConnectionLost(Unavailable):
    """A connection that had worked is dead, perhaps since before this statement."""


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
    if getattr(error, "connection_invalidated", False):
        return ConnectionLost(f"The connection to PostgreSQL was lost. {_RETRY}")
    if state.startswith(_PASSING) or (not state and isinstance(cause, psycopg.OperationalError)):
        return Unavailable(f"PostgreSQL is unavailable. {_RETRY}")
    match state:
        case "3F000" | "42P01":
            return not_migrated()
        case "25000" | "22023":  # the wrong isolation level; a time zone that the server does not know
            return InvalidRequest(message)
        case "25P01":
            return InvalidRequest("connection: the ledger needs a READ COMMITTED transaction, not AUTOCOMMIT")
        case "22003":
            return AmountTooLarge("amount: an unlimited counter cannot count past 2^63 - 1 in one period")
    return None
