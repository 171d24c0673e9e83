"""Migrating: to what, by several at once, and which schemas a release will serve."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, Popen
from sys import executable

import psycopg
import pytest
from alembic.script import ScriptDirectory

from quota_ledger import AsyncLedger, Ledger, Unavailable
from quota_ledger.db.migrate import revisions_folder
from quota_ledger.db.revision import REVISION
from scripts.freeze_revision import ROOT, frozen_files
from tests.release.schemas import differing, schema_of
from tests.support.ledgers import blank_database, prepare
from tests.support.servers import wait_until
from tests.support.services import in_process

POLICY = """
default_plan = "free"
[resources.tokens]
[plans.free]
budgets.tokens = { allowance = 100, per = "lifetime" }
"""
OTHERS_BUILD_ON = ["db", "ledger"]
LATER = f"{int(REVISION) + 1:04}"
TAKE_THE_TURN = "SELECT pg_advisory_xact_lock(hashtext('quota-ledger'), 0)"  # every release must use this one
WAITING = """
SELECT count(*) FROM pg_locks
 WHERE NOT granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def mark(connection, revision, oldest_served):
    connection.execute("UPDATE quota.alembic_version SET version_num = %s", [revision])
    connection.execute("UPDATE quota.settings SET oldest_served_revision = %s", [oldest_served])


def charge_one(url):
    with Ledger(url, timeout=60) as ledger:
        return ledger.charge("acme", "tokens", 1, key="job").available


def test_there_is_one_head_and_the_code_names_it():
    assert ScriptDirectory(revisions_folder()).get_heads() == [REVISION]


def test_the_revisions_build_what_the_current_sql_files_say(postgres_url, blank_url):
    def order(file):
        package = file.parents[1].name
        return not file.name.endswith("1_schema.sql"), [*OTHERS_BUILD_ON, package].index(package), file

    with psycopg.connect(blank_url) as connection:
        connection.execute("CREATE SCHEMA quota; SET check_function_bodies = off")
        for file in sorted([*ROOT.glob("ledger/*/*/sql/*.sql"), *ROOT.glob("api/*/sql/*.sql")], key=order):
            connection.execute(file.read_text())
    with blank_database(postgres_url) as migrated_url:
        migrated = schema_of(prepare(migrated_url, POLICY))

    assert "columns of counters" in migrated
    assert differing(migrated, schema_of(blank_url)) == []


def test_the_newest_revision_has_the_functions_that_the_script_would_write():
    folder, files = frozen_files()

    assert {file.name: file.read_text() for file in folder.glob("*_functions.sql")} == files


def test_the_script_replaces_a_changed_body_and_drops_a_changed_signature(tmp_path):
    def write(path, **functions):
        (tmp_path / path).parent.mkdir(parents=True)
        statements = (f"CREATE FUNCTION quota.{name}{rest}\n" for name, rest in functions.items())
        (tmp_path / path).write_text("".join(statements))

    one, two = (f"() RETURNS int LANGUAGE sql AS $$ SELECT {number} $$;" for number in (1, 2))
    wider = one.replace("int", "bigint")
    write("alembic/versions/0001/1.sql", same=one, body=one, result=one, gone=one)
    write("alembic/versions/0002/1.sql")
    write("ledger/quota_ledger/db/sql/1.sql", same=one, body=two, result=wider, added=one)

    _, files = frozen_files(tmp_path)

    assert re.findall(r"quota\.(\w+)", files["0_dropped_functions.sql"]) == ["gone", "result"]
    assert re.findall(r"quota\.(\w+)", files["9_db_functions.sql"]) == ["body", "result", "added"]


def test_two_instances_that_migrate_at_once_do_no_harm(blank_url):
    command = [executable, "-c", "import sys, quota_ledger; quota_ledger.Ledger(sys.argv[1]).migrate()"]
    with psycopg.connect(blank_url) as gate:
        gate.execute(TAKE_THE_TURN)  # so that both are under way before either has done anything
        instances = [Popen([*command, blank_url], stderr=PIPE, text=True) for _ in range(2)]
        wait_until(lambda: gate.execute(WAITING).fetchone() == (2,), seconds=120)

    assert [(instance.communicate()[1], instance.returncode) for instance in instances] == [("", 0)] * 2
    assert charge_one(prepare(blank_url, POLICY)) == 99


async def test_one_process_may_migrate_two_databases_at_once(postgres_url, blank_url):
    with blank_database(postgres_url) as other_url:
        await asyncio.gather(AsyncLedger(blank_url).migrate(), AsyncLedger(other_url).migrate())

        assert "columns of counters" in schema_of(blank_url)
        assert differing(schema_of(blank_url), schema_of(other_url)) == []


def test_an_instance_may_start_while_a_later_release_migrates(blank_url):
    prepare(blank_url, POLICY)
    with ThreadPoolExecutor() as thread, psycopg.connect(blank_url) as later_release:
        later_release.execute(TAKE_THE_TURN)
        starting = thread.submit(Ledger(blank_url).migrate)
        wait_until(lambda: later_release.execute(WAITING).fetchone() == (1,))
        later_release.execute("ALTER TABLE quota.settings ADD COLUMN added_later integer")
        mark(later_release, LATER, oldest_served=REVISION)
    starting.result()

    assert charge_one(blank_url) == 99


async def test_a_newer_schema_that_says_it_is_compatible_is_served(blank_url):
    with psycopg.connect(prepare(blank_url, POLICY)) as connection:
        mark(connection, LATER, oldest_served=REVISION)

    Ledger(blank_url).migrate()

    assert charge_one(blank_url) == 99
    async with in_process(blank_url) as api:
        assert (await api.get("/readyz")).status_code == 200


@pytest.mark.parametrize(
    ("revision", "message"),
    [
        pytest.param(None, "no quota-ledger schema.*run `quota-ledger migrate`", id="none"),
        pytest.param("0000", "schema revision 0000.*run `quota-ledger migrate`", id="too old"),
        pytest.param(LATER, f"schema revision {LATER}.*too new.*upgrade quota-ledger", id="too new"),
    ],
)
async def test_a_schema_that_cannot_be_served_is_refused_with_the_remedy(blank_url, revision, message):
    if revision:
        with psycopg.connect(prepare(blank_url, POLICY)) as connection:
            mark(connection, revision, oldest_served=revision)

    with pytest.raises(Unavailable, match=message) as refusal:
        charge_one(blank_url)
    async with in_process(blank_url) as api:
        answers = [await api.get(path) for path in ("/readyz", "/v1/accounts/acme/balances")]

    assert [(each.status_code, each.json()["detail"]) for each in answers] == [
        (503, refusal.value.detail)
    ] * 2


def test_a_schema_that_is_too_new_is_not_migrated(blank_url):
    with psycopg.connect(prepare(blank_url, POLICY)) as connection:
        mark(connection, LATER, oldest_served=LATER)

    with pytest.raises(Unavailable, match="too new"):
        Ledger(blank_url).migrate()
