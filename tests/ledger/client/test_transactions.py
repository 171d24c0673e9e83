"""`connection=`: a ledger call inside the application's own transaction."""

import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from quota_ledger import BudgetExhausted, InvalidRequest, Ledger, Unavailable
from quota_ledger.db.urls import sqlalchemy_url
from tests.ledger.client.conftest import POLICY
from tests.support.ledgers import prepare

ENQUEUE = text("INSERT INTO jobs VALUES ('job')")
ENDINGS = pytest.mark.parametrize(("ending", "left", "jobs"), [("commit", 60, 1), ("rollback", 100, 0)])


@pytest.fixture(autouse=True)
def _jobs(sql):
    sql("CREATE TABLE jobs (id text)")
    yield
    sql("DROP TABLE jobs")


@ENDINGS
@pytest.mark.parametrize("begin", [Session, lambda engine: engine.connect()], ids=["session", "connection"])
def test_the_reservation_and_its_job_are_stored_together_or_not_at_all(
    ledger, engine, sql, begin, ending, left, jobs
):
    with begin(engine) as transaction:
        ledger.reserve("acme", "tokens", 40, key="job", connection=transaction)
        transaction.execute(ENQUEUE)
        assert ledger.balance("acme", "tokens", connection=transaction).available == 60
        assert ledger.balance("acme", "tokens").available == 100
        getattr(transaction, ending)()

    assert (ledger.balance("acme", "tokens").available, len(sql("SELECT FROM jobs"))) == (left, jobs)


@ENDINGS
async def test_the_same_with_an_async_session(async_ledger, ledger, database_url, sql, ending, left, jobs):
    engine = create_async_engine(sqlalchemy_url(database_url))
    async with AsyncSession(engine) as session:
        await async_ledger.charge("acme", "tokens", 40, key="job", connection=session)
        await session.execute(ENQUEUE)
        await getattr(session, ending)()
    await engine.dispose()

    assert (ledger.balance("acme", "tokens").available, len(sql("SELECT FROM jobs"))) == (left, jobs)


def test_a_refusal_leaves_the_transaction_usable_and_the_account_free(ledger, engine, sql):
    with Session(engine) as session, session.begin():
        with pytest.raises(BudgetExhausted):
            ledger.reserve("acme", "tokens", 101, key="job", connection=session)
        assert ledger.charge("acme", "tokens", 1, key="elsewhere").available == 99
        session.execute(ENQUEUE)

    assert len(sql("SELECT FROM jobs")) == 1


def test_waiting_for_a_locked_account_ends_and_leaves_the_transaction_as_it_was(ledger, engine, database_url):
    settings = text(
        "SELECT current_setting('lock_timeout'), current_setting('timezone'), current_setting('jit')"
    )
    with engine.begin() as slow, engine.begin() as waiting, Ledger(database_url, timeout=0.3) as impatient:
        waiting.execute(text("SET LOCAL timezone = 'Asia/Tokyo'; SET LOCAL jit = on"))
        ledger.charge("acme", "tokens", 1, key="slow", connection=slow)

        with pytest.raises(Unavailable):
            impatient.charge("acme", "tokens", 1, key="waiting", connection=waiting)

        assert impatient.charge("zenith", "tokens", 1, key="waiting", connection=waiting).available == 99
        assert waiting.execute(settings).one() == ("0", "Asia/Tokyo", "on")


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE", "AUTOCOMMIT"])
def test_another_isolation_level_is_named(ledger, engine, level):
    with (
        engine.connect().execution_options(isolation_level=level) as connection,
        pytest.raises(InvalidRequest, match=f"READ COMMITTED transaction, not {level}"),
    ):
        ledger.charge("acme", "tokens", 1, key="job", connection=connection)


async def test_a_connection_of_the_wrong_kind_is_named(ledger, async_ledger, engine):
    with pytest.raises(InvalidRequest, match="got Engine"):
        ledger.charge("acme", "tokens", 1, key="job", connection=engine)
    with Session(engine) as session, pytest.raises(InvalidRequest, match="AsyncSession"):
        await async_ledger.charge("acme", "tokens", 1, key="job", connection=session)


def test_a_ledger_call_makes_its_transaction_durable_whatever_the_default(ledger, engine):
    with engine.begin() as connection:
        connection.execute(text("SET LOCAL synchronous_commit = off"))

        ledger.charge("acme", "tokens", 1, key="job", connection=connection)

        assert connection.scalar(text("SHOW synchronous_commit")) == "on"


def test_the_ledgers_own_connections_work_where_the_default_is_serializable(blank_url, admin):
    name = sqlalchemy_url(blank_url).database
    admin.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")

    with Ledger(prepare(blank_url, POLICY)) as ledger:
        assert ledger.charge("acme", "tokens", 1, key="job").available == 99
