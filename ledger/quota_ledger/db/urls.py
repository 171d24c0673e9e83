"""Reads a database URL, as psql or SQLAlchemy would."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo, timeout_from_conninfo
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from quota_ledger.errors import InvalidRequest

_DRIVER = "postgresql+psycopg"
_LISTS_HOSTS = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(?P<rest>(?:.*@)?[^/?@]*,[^@]*)")
_MALFORMED = "the database URL must look like postgresql://user:password@host/database"


def sqlalchemy_url(url: str | URL) -> URL:
    try:
        parsed = _parse(url)
        options = libpq_options(parsed)
    except (ArgumentError, ValueError, psycopg.ProgrammingError):
        raise InvalidRequest(_MALFORMED) from None  # the parser's message could quote the password
    try:
        timeout_from_conninfo(conninfo_to_dict(make_conninfo(**options)))
    except psycopg.ProgrammingError as error:
        raise InvalidRequest(f"the database URL: {str(error).strip()}. Correct it, or take it out.") from None
    return parsed


def libpq_options(url: URL) -> dict[str, Any]:
    _, options = url.get_dialect()().create_connect_args(url)
    return dict(options)


def _parse(url: str | URL) -> URL:
    # Hosts add `pgbouncer=true` to their poolers' URLs. A connection finds that out for itself.
    if isinstance(url, str) and (listed := _LISTS_HOSTS.fullmatch(url)):
        rest = re.sub(r"(?<=[?&])pgbouncer=\w*&?", "", listed["rest"])
        options = {name: str(value) for name, value in conninfo_to_dict(f"postgresql://{rest}").items()}
        return URL.create(_DRIVER, password=options.pop("password", None), query=options)
    parsed = make_url(url)
    if parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise ValueError
    return parsed.set(drivername=_DRIVER).difference_update_query(["pgbouncer"])
