"""URLs and servers as users have them: each works, or the error names the cause."""

import socket
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import quote
from uuid import uuid4

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import make_url

from quota_ledger import AsyncLedger, InvalidRequest, Ledger, Unavailable
from quota_ledger.db import clock as ledger_clock
from quota_ledger.db.database import execute_pooled
from quota_ledger.db.engines import Pool
from quota_ledger.db.urls import sqlalchemy_url
from tests.support.ledgers import prepare
from tests.support.servers import free_port
from tests.support.services import in_process

POLICY = """
default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 100, per = "lifetime" }
"""


def changed(url, query=(), **parts):
    return make_url(url).set(**parts).update_query_dict(dict(query)).render_as_string(hide_password=False)


def after_a_host(url, port):
    """As psql takes it: postgresql://user@host:port,host:port/database."""
    parts = {"password": "", "port": 5432} | conninfo_to_dict(url)
    hosts = f"127.0.0.1:{port},{quote(parts['host'], safe='')}:{parts['port']}"
    return f"postgresql://{parts['user']}:{quote(parts['password'], safe='')}@{hosts}/{parts['dbname']}"


@contextmanager
def silent_listener():
    """The kernel accepts connections to this port, and nothing ever answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_a_url_may_list_hosts_with_their_ports(database_url):
    url = prepare(after_a_host(database_url, free_port()), POLICY)

    with Ledger(url) as ledger:
        assert ledger.charge("acme", "tokens", 1, key="job").available == 99


async def test_a_first_host_that_never_answers_does_not_use_up_a_call(database_url, use_policy):
    use_policy(POLICY)
    with silent_listener() as port:
        parts = conninfo_to_dict(database_url)
        hosts = {"host": f"127.0.0.1,{parts['host']}", "port": f"{port},{parts.get('port', 5432)}"}
        url = changed(database_url, hosts, host="", port=None)
        started = time.monotonic()
        with Ledger(url, timeout=10) as blocking:
            blocking.migrate()
            blocking.charge("acme", "tokens", 1, key="a")
        async with AsyncLedger(url, timeout=10) as awaited:
            assert (await awaited.charge("acme", "tokens", 1, key="b")).available == 98

        assert time.monotonic() - started < 10


@pytest.mark.parametrize("hosts", [1, 2])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        pytest.param({"username": "nobody_at_all"}, '"nobody_at_all".*user name', id="role"),
        pytest.param({"database": "nowhere"}, 'database "nowhere" does not exist.*createdb', id="database"),
    ],
)
async def test_a_server_that_turns_us_away_is_quoted_with_the_remedy(postgres_url, hosts, change, message):
    url = changed(postgres_url, **change)
    url = after_a_host(url, free_port()) if hosts == 2 else url

    with pytest.raises(Unavailable, match=message) as migrating:
        Ledger(url).migrate()
    async with AsyncLedger(url) as ledger:
        with pytest.raises(Unavailable, match=message):
            await ledger.balance("acme", "tokens")

    assert "retry" not in migrating.value.detail


def test_a_server_that_is_not_there_is_said_to_be_so():
    with pytest.raises(Unavailable, match=r"Connection refused.*retry") as refused:
        Ledger(f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db").migrate()

    assert "hunter2" not in refused.value.detail


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://u:hunter2@127.0.0.1/db?connection_limit=5", "connection_limit"),
        ("postgresql://u:hunter2@127.0.0.1/db?connect_timeout=soon", "connect_timeout"),
        ("postgresql://u:hunter2@127.0.0.1:1,127.0.0.1:port/db", "must look like"),
    ],
)
def test_what_postgresql_would_not_take_in_a_url_is_named(url, message):
    with pytest.raises(InvalidRequest, match=message) as refused:
        Ledger(url)

    assert "hunter2" not in refused.value.detail


def test_a_comma_in_the_password_is_no_list_of_hosts():
    url = sqlalchemy_url("postgresql://user:a,b/c%@db.example:6000/ledger")

    assert (url.password, url.host, url.port) == ("a,b/c%", "db.example", 6000)


def test_the_url_that_a_host_gives_for_its_pooler_works(database_url):
    with Ledger(prepare(changed(database_url, {"pgbouncer": "true"}), POLICY)) as ledger:
        assert ledger.charge("acme", "tokens", 1, key="job").available == 99


async def test_the_servers_way_of_writing_dates_and_text_does_not_matter(database_url, use_policy, clock):
    use_policy(POLICY)
    options = r"-c DateStyle=SQL,\ DMY -c TimeZone=Asia/Kolkata -c client_encoding=LATIN1"
    url = changed(database_url, {"options": options})
    body = {"resource": "tokens", "amount": 1}

    async with in_process(url) as api:
        await api.post("/v1/accounts/東京/charges", json=body, headers={"Idempotency-Key": "job"})
        (entry,) = (await api.get("/v1/accounts/東京/entries")).json()["items"]
    engine = Pool(sqlalchemy_url(url), size=1, timeout=20, prepared_statements=True).engine()
    now = execute_pooled(engine, ledger_clock.now())
    engine.dispose()

    assert entry["at"] == "2026-06-15T12:00:00Z"
    assert now == datetime(2026, 6, 15, 12, tzinfo=UTC)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_cannot_hold_every_id_is_refused_at_the_start(postgres_url, encoding):
    name = f"quota_test_{uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
        try:
            with Ledger(changed(postgres_url, database=name)) as ledger:
                for start in (ledger.migrate, lambda: ledger.balance("acme", "tokens")):
                    with pytest.raises(Unavailable, match=f"{encoding}.*UTF8"):
                        start()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


async def test_readyz_fails_where_nothing_can_be_written(database_url):
    async with in_process(changed(database_url, {"options": "-c default_transaction_read_only=on"})) as api:
        answer = await api.get("/readyz")

    assert answer.status_code == 503
    assert "read-only" in answer.json()["detail"]


async def test_readyz_fails_for_a_while_after_a_write_found_the_disk_full(blank_url, monkeypatch):
    with psycopg.connect(prepare(blank_url, POLICY)) as connection:
        connection.execute(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
            "CREATE TRIGGER no_room BEFORE INSERT ON quota.entries EXECUTE FUNCTION no_room()"
        )
    async with in_process(blank_url) as api:
        with pytest.raises(Unavailable, match="disk is full"):
            await api.service.ledger.charge("acme", "tokens", 1, key="job")
        assert "disk is full" in (await api.get("/readyz")).json()["detail"]

        monkeypatch.setattr("quota_ledger.db.database.FULL_DISK_SECONDS", 0)
        assert (await api.get("/readyz")).status_code == 200
