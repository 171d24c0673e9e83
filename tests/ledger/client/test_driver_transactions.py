"""`connection=` with psycopg's own connections, and with Django's."""

import asyncio
import subprocess
import sys

import psycopg
import pytest
from psycopg.rows import namedtuple_row

from quota_ledger import BudgetExhausted, InvalidRequest, Ledger, Unavailable, parse_policy
from tests.ledger.client.conftest import POLICY

ENDINGS = pytest.mark.parametrize(("ending", "left"), [("commit", 60), ("rollback", 100)])
LOCKS = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"


@pytest.fixture
def connection(database_url):
    with psycopg.connect(database_url, row_factory=namedtuple_row, cursor_factory=psycopg.RawCursor) as own:
        yield own


@pytest.fixture
async def async_connection(database_url):
    async with await psycopg.AsyncConnection.connect(database_url) as own:
        yield own


@ENDINGS
def test_a_call_that_begins_the_transaction_does_not_end_it(ledger, connection, ending, left):
    with ledger.hold("acme", "tokens", 90, key="100% :job", connection=connection) as hold:
        hold.used = 40

    assert ledger.balance("acme", "tokens", connection=connection).available == 60
    assert ledger.balance("acme", "tokens").available == 100
    getattr(connection, ending)()
    assert ledger.balance("acme", "tokens").available == left


@ENDINGS
async def test_the_same_when_awaited(async_ledger, ledger, async_connection, ending, left):
    await async_ledger.charge("acme", "tokens", 40, key="job", connection=async_connection)
    with pytest.raises(BudgetExhausted):
        await async_ledger.charge("acme", "tokens", 61, key="large", connection=async_connection)

    await getattr(async_connection, ending)()
    assert ledger.balance("acme", "tokens").available == left


def test_a_policy_is_applied_with_the_transaction(ledger, connection):
    ledger.apply_policy(parse_policy(POLICY.replace("100", "7")), connection=connection)
    assert ledger.balance("acme", "tokens", connection=connection).available == 7

    connection.rollback()
    assert ledger.balance("acme", "tokens").available == 100


def test_a_refusal_frees_the_account_and_keeps_the_callers_writes(ledger, connection):
    connection.execute("CREATE TEMPORARY TABLE jobs AS SELECT 1")
    with pytest.raises(BudgetExhausted):
        ledger.charge("acme", "tokens", 101, key="large", connection=connection)

    assert connection.execute(LOCKS).rowcount == 0
    assert connection.execute("SELECT FROM jobs").rowcount == 1
    ledger.charge("acme", "tokens", 1, key="small", connection=connection)
    assert connection.execute(LOCKS).rowcount > 0


def test_a_locked_account_is_unavailable_and_the_transaction_goes_on(ledger, connection, database_url):
    ledger.charge("acme", "tokens", 1, key="first", connection=connection)

    with psycopg.connect(database_url) as waiting, Ledger(database_url, timeout=0.3) as impatient:
        with pytest.raises(Unavailable):
            impatient.charge("acme", "tokens", 1, key="second", connection=waiting)
        assert impatient.charge("zenith", "tokens", 1, key="second", connection=waiting).available == 99


def test_autocommit_is_refused_outside_a_transaction_block(ledger, connection):
    connection.autocommit = True
    with pytest.raises(InvalidRequest, match="not AUTOCOMMIT"):
        ledger.charge("acme", "tokens", 1, key="outside", connection=connection)
    with connection.transaction():
        ledger.charge("acme", "tokens", 40, key="inside", connection=connection)

    assert ledger.balance("acme", "tokens").available == 60


def test_another_isolation_level_is_named(ledger, connection):
    connection.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
    with pytest.raises(InvalidRequest, match="not SERIALIZABLE"):
        ledger.charge("acme", "tokens", 1, key="job", connection=connection)


async def test_each_ledger_refuses_the_others_kind(ledger, async_ledger, connection, async_connection):
    with pytest.raises(InvalidRequest, match="got AsyncConnection"):
        ledger.charge("acme", "tokens", 1, key="job", connection=async_connection)
    with pytest.raises(InvalidRequest, match="got Connection"):
        await async_ledger.charge("acme", "tokens", 1, key="job", connection=connection)


async def test_a_refusal_cannot_undo_a_call_made_at_the_same_time(async_ledger, ledger, async_connection):
    calls = [
        async_ledger.charge("acme", "tokens", amount, key=str(amount), connection=async_connection)
        for amount in (40, 101)
    ]
    accepted, second = await asyncio.gather(*calls, return_exceptions=True)
    await async_connection.commit()

    assert accepted.available == ledger.balance("acme", "tokens").available == 60
    assert "one by one" in second.detail


DJANGO = """
import sys

import pytest
from django.conf import settings
from django.db import connection, connections, transaction
from psycopg.conninfo import conninfo_to_dict

from quota_ledger import BudgetExhausted, InvalidRequest, Ledger

server = {name.upper(): value for name, value in conninfo_to_dict(sys.argv[1]).items()}
postgres = {"ENGINE": "django.db.backends.postgresql", "NAME": server.pop("DBNAME"), **server}
sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
settings.configure(DATABASES={"default": postgres, "sqlite": sqlite})
ledger = Ledger(sys.argv[1])

with pytest.raises(InvalidRequest, match="transaction.atomic"):
    ledger.charge("acme", "tokens", 1, key="outside", connection=connection)
with transaction.atomic("sqlite"), pytest.raises(InvalidRequest, match="not sqlite3"):
    ledger.charge("acme", "tokens", 1, key="elsewhere", connection=connections["sqlite"])

with pytest.raises(ZeroDivisionError), transaction.atomic():
    ledger.charge("acme", "tokens", 2, key="undone", connection=connection)
    1 / 0

with transaction.atomic():
    assert ledger.charge("acme", "tokens", 40, key="kept", connection=connection).available == 60
    with pytest.raises(BudgetExhausted):
        ledger.charge("acme", "tokens", 61, key="large", connection=connection)
    with transaction.atomic():
        ledger.charge("acme", "tokens", 4, key="undone-inside", connection=connection)
        transaction.set_rollback(True)
    assert ledger.balance("acme", "tokens", connection=connection).available == 60
    assert ledger.balance("acme", "tokens").available == 100
"""


@pytest.mark.slow
def test_django_keeps_a_call_only_if_its_atomic_block_commits(ledger, database_url):
    subprocess.run([sys.executable, "-c", DJANGO, database_url], check=True)

    assert [each.id for each in ledger.list_reservations("acme").items] == ["kept"]
