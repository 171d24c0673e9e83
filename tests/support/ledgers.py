"""A migrated database for the run, emptied before each test, and clients on it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from uuid import uuid4

import psycopg
import pytest
from psycopg.rows import dict_row
from sqlalchemy import make_url

from quota_ledger import AsyncLedger, Ledger, parse_policy
from quota_ledger.client import internals
from quota_ledger.db.citus import distribute_tables
from quota_ledger_api.testing import empty


def run_async(url, work):
    """Runs `work(async_ledger)` to its end, from a sync or an async test."""

    async def run():
        async with AsyncLedger(url, timeout=120) as ledger:
            return await work(ledger)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, run()).result()


def differences(url):
    return run_async(url, AsyncLedger.audit).differences


def prepare(url, policy):
    """Migrates a database of the test's own, and applies the policy's text."""
    with Ledger(url) as ledger:
        ledger.migrate()
        ledger.apply_policy(parse_policy(policy))
    return url


def has_citus(connection):
    return connection.execute("SELECT FROM pg_extension WHERE extname = 'citus'").rowcount == 1


@contextmanager
def blank_database(postgres_url):
    """A new database with nothing in it, and no Citus."""
    name = f"quota_test_{uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(postgres_url).set(database=name).render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def blank_url(postgres_url):
    with blank_database(postgres_url) as url:
        yield url


@pytest.fixture(scope="session")
def admin(postgres_url):
    """A connection to the run's database, whose `quota` schema is made afresh, and sharded if it can be."""
    with psycopg.connect(postgres_url, autocommit=True, prepare_threshold=None) as connection:
        connection.execute("DROP SCHEMA IF EXISTS quota CASCADE")
        Ledger(postgres_url).migrate()
        if has_citus(connection):
            run_async(postgres_url, lambda ledger: distribute_tables(internals(ledger).database))
        yield connection


@pytest.fixture
def database_url(postgres_url, admin):
    """The run's database: migrated, empty, with no policy and a running clock."""
    empty(admin)
    return postgres_url


@pytest.fixture
def one_server(admin):
    """For a test of something that Citus does differently."""
    if has_citus(admin):
        pytest.skip("it assumes that one server has every account")


@pytest.fixture
def sql(admin, database_url):
    """Runs a statement behind the ledger's back, and returns its rows as dicts."""

    def run(statement, *parameters):
        cursor = admin.cursor(row_factory=dict_row).execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description is not None else None

    return run


@pytest.fixture
def ledger(database_url):
    with Ledger(database_url, timeout=20) as ledger:
        yield ledger


@pytest.fixture
async def async_ledger(database_url):
    async with AsyncLedger(database_url, timeout=20) as ledger:
        yield ledger


@pytest.fixture
def use_policy(ledger):
    return lambda text: ledger.apply_policy(parse_policy(text))


class Clock:
    def __init__(self, connection):
        self._connection = connection

    def set(self, moment):
        self.now = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
        self._connection.execute("UPDATE quota.settings SET frozen_at = %s", [self.now])

    def advance(self, **by):
        self.set(self.now + timedelta(**by))


@pytest.fixture
def clock(admin, database_url):
    """The ledger's clock, held at noon on Monday 15 June 2026 until the test moves it."""
    clock = Clock(admin)
    clock.set("2026-06-15T12:00:00Z")
    return clock
