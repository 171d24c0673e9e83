"""What compare.py calls in each release's interpreter."""

from contextlib import ExitStack
from uuid import uuid4

import psycopg
import strains
import workloads
from rig import fresh_ledger
from sqlalchemy import make_url

_running = ExitStack()
_rows = {}


def start(workload, **options):
    """Returns the titles of its rows."""
    _rows.update(_running.enter_context(getattr(workloads, workload)(**options)).rows)
    return list(_rows)


def measure(title, seconds):
    return _rows[title](seconds=seconds)


def start_template():
    """A migrated ledger for `strain` to copy."""
    url, _ = _running.enter_context(fresh_ledger(strains.POLICY))
    return url


def strain(template_url, name, size):
    template, copy = make_url(template_url), f"strain_{uuid4().hex}"
    with psycopg.connect(template_url, dbname="template1", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {copy} TEMPLATE {template.database}")
        try:
            return getattr(strains, name)(template.set(database=copy).render_as_string(), size)
        finally:
            connection.execute(f"DROP DATABASE {copy} WITH (FORCE)")


def stop():
    _rows.clear()
    _running.close()
