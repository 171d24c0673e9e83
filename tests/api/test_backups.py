"""`url`, `backup` and `restore`."""

import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import psutil
import psycopg
import pytest
import redis
from sqlalchemy import make_url

from quota_ledger import Ledger
from quota_ledger_api import backups
from quota_ledger_api.embedded import postgres_bin_dir
from tests.support.ledgers import blank_database, differences, prepare
from tests.support.servers import wait_until
from tests.support.services import COMMAND, environment, run_command, serving

pytestmark = pytest.mark.slow

POLICY = """
default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 1_000_000, per = "lifetime" }
"""
PASSWORD = "s3cret with 'quotes' @/"


def spent(url, account="acme"):
    with Ledger(url, timeout=30) as ledger:
        return ledger.balance(account, "tokens").allowance.used


def ledger_that_spent(url, amount):
    with Ledger(prepare(url, POLICY), timeout=30) as ledger:
        ledger.charge("acme", "tokens", amount, key="first")
    return url


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def refusal(result):
    assert (result.returncode, result.stdout, "Traceback" in result.stderr) == (2, "", False), result.stderr
    return result.stderr


@pytest.fixture(scope="module")
def backup_of_7(postgres_url, tmp_path_factory):
    file = tmp_path_factory.mktemp("backups") / "seven.dump"
    with blank_database(postgres_url) as url:
        backups.back_up(ledger_that_spent(url, 7), file)
    return file


@contextmanager
def load(url, accounts):
    """Reserves and commits without a pause. Yields the calls that are done, which grow."""
    done, stop = [], threading.Event()

    def work(ledger, account):
        for number in count():
            if stop.is_set():
                return
            ledger.reserve(account, "tokens", 5, key=f"job-{number}")
            ledger.commit(account, f"job-{number}", 3)
            done.append((account, f"job-{number}"))

    with Ledger(url, timeout=60) as ledger, ThreadPoolExecutor() as threads:
        workers = [threads.submit(work, ledger, account) for account in accounts]
        try:
            yield done
        finally:
            stop.set()
    for worker in workers:
        worker.result()


def test_a_backup_under_load_restores_audits_clean_and_knows_its_keys(data_dir, blank_url, tmp_path):
    """From a private server to one's own, as a team that outgrows the first would."""
    file, policy = tmp_path / "my ledger.dump", tmp_path / "quota.toml"
    policy.write_text(POLICY)
    with serving("--data-dir", data_dir, "--policy", policy, admin_key="") as server:
        api_key = server.output.partition("only this once: ")[2].split()[0]
        url = run_command("url", "--data-dir", data_dir).stdout.removesuffix("\n")
        with redis.from_url(run_command("url", "--redis", "--data-dir", data_dir).stdout.strip()) as client:
            assert client.ping()
        with load(url, ["acme", "globex", "hooli"]) as done:
            wait_until(lambda: len(done) >= 30, seconds=90)
            before = list(done)
            assert run_command("backup", file, "--data-dir", data_dir).returncode == 0
            assert len(done) > len(before)
    assert "No private PostgreSQL is running" in refusal(run_command("url", "--data-dir", data_dir))
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    assert run_command("restore", file, database_url=blank_url).returncode == 0

    assert differences(blank_url) == []
    with serving(database_url=blank_url, admin_key="", timeout_seconds=30) as server:

        def reserve(account, key, amount):
            headers = {"Authorization": f"Bearer {api_key}", "Idempotency-Key": key}
            body = {"resource": "tokens", "amount": amount}
            return server.client.post(f"/v1/accounts/{account}/reservations", headers=headers, json=body)

        repeats = [reserve(account, key, 5) for account, key in before]
        assert {(each.headers["Idempotent-Replayed"], each.json()["committed"]) for each in repeats} == {
            ("true", 3)
        }
        assert reserve(*before[0], 6).json()["code"] == "idempotency_conflict"
        assert reserve("acme", "after the restore", 1).json()["state"] == "held"
    assert differences(blank_url) == []


def test_a_new_private_folder_is_restored_and_backed_up_with_no_service(backup_of_7, data_dir, tmp_path):
    assert "There is no ledger" in refusal(run_command("backup", tmp_path / "b", "--data-dir", data_dir))

    assert run_command("restore", backup_of_7, "--data-dir", data_dir).returncode == 0

    assert "999,993" in run_command("balances", "acme", "--data-dir", data_dir).stdout
    assert run_command("backup", tmp_path / "b", "--data-dir", data_dir).returncode == 0


def test_a_ledger_is_replaced_only_when_asked_and_at_rest_and_nothing_else_is(backup_of_7, blank_url):
    def restore(*flags):
        return run_command("restore", backup_of_7, *flags, database_url=blank_url)

    ledger_that_spent(blank_url, 100)
    execute(blank_url, "CREATE TABLE quota.of_a_later_release (); CREATE TABLE mine AS SELECT 1 AS one")
    execute(blank_url, "CREATE VIEW my_report AS SELECT account FROM quota.accounts")

    assert "add --replace" in refusal(restore())
    with Ledger(blank_url, timeout=30) as running:
        running.balance("acme", "tokens")
        assert "in use" in refusal(restore("--replace"))
    assert "my_report" in refusal(restore("--replace"))
    assert spent(blank_url) == 100

    execute(blank_url, "DROP VIEW my_report")
    assert restore("--replace").returncode == 0
    assert (spent(blank_url), differences(blank_url)) == (7, [])
    assert execute(blank_url, "SELECT one, to_regclass('quota.of_a_later_release') FROM mine") == [(1, None)]


def test_a_file_that_cannot_be_restored_changes_nothing(backup_of_7, postgres_url, blank_url, tmp_path):
    whole = backup_of_7.read_bytes()
    (tmp_path / "cut").write_bytes(whole[:-200])
    (tmp_path / "text").write_text("SELECT 1;")
    with blank_database(postgres_url) as url:
        subprocess.run(
            [postgres_bin_dir(tmp_path) / "pg_dump", "-Fc", "-f", tmp_path / "other", url], check=True
        )
        execute(prepare(url, POLICY), "UPDATE quota.settings SET oldest_served_revision = '9999'")
        backups.back_up(url, tmp_path / "newer")
    ledger_that_spent(blank_url, 100)
    causes = {
        "cut": "end of file",
        "text": "is not a backup",
        "other": "has no ledger in it",
        "newer": "too new for this release",
        "missing": "No such file",
    }

    for name, cause in causes.items():
        assert cause in refusal(run_command("restore", tmp_path / name, "--replace", database_url=blank_url))
        assert spent(blank_url) == 100


def test_backup_writes_over_no_other_kind_of_file(blank_url, tmp_path):
    def back_up(file):
        return refusal(run_command("backup", file, database_url=blank_url))

    (tmp_path / "quota.toml").write_text(POLICY)
    assert "no ledger to back up" in back_up(tmp_path / "new")
    prepare(blank_url, POLICY)

    assert "is not a backup" in back_up(tmp_path / "quota.toml")
    assert "is not a backup" in back_up(tmp_path)
    assert "No such file or directory" in back_up(tmp_path / "no" / "folder")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"quota.toml": POLICY}


@pytest.fixture
def role_with_password(own_postgres):
    """A role that owns an empty schema `quota` and nothing else, on a server that asks for its password."""
    with psycopg.connect(own_postgres.url, autocommit=True) as connection:
        quoted = PASSWORD.replace("'", "''")
        connection.execute(f"CREATE ROLE ledger LOGIN PASSWORD '{quoted}'")
        connection.execute("CREATE SCHEMA quota AUTHORIZATION ledger")
    own_postgres.stop()
    rules = own_postgres.data_dir / "postgres/data/pg_hba.conf"
    rules.write_text("local all ledger scram-sha-256\nlocal all postgres trust\n")
    own_postgres.start()
    url = make_url(own_postgres.url).set(username="ledger")
    return lambda password=PASSWORD: url.set(password=password).render_as_string(hide_password=False)


@pytest.mark.parametrize("mishap", ["its connection is cut", "it is told to stop"])
def test_a_failed_backup_spoils_no_earlier_one_and_no_password_shows(
    role_with_password, own_postgres, backup_of_7, tmp_path, mishap
):
    url, file = role_with_password(), tmp_path / "nightly.dump"
    assert run_command("restore", backup_of_7, database_url=url).returncode == 0
    assert run_command("backup", file, database_url=url).returncode == 0
    earlier = file.read_bytes()
    waiting = "FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND backend_type = 'client backend'"

    with psycopg.connect(own_postgres.url) as blocker:
        blocker.execute("LOCK quota.entries")
        command = [*COMMAND, "backup", file]
        process = subprocess.Popen(
            command, env=environment(database_url=url), stderr=subprocess.PIPE, text=True
        )
        wait_until(lambda: execute(own_postgres.url, f"SELECT pid {waiting}"), seconds=120)
        (pg_dump,) = psutil.Process(process.pid).children()
        shown = " ".join(pg_dump.cmdline())
        if mishap == "it is told to stop":
            process.terminate()
        else:
            execute(own_postgres.url, f"SELECT pg_terminate_backend(pid) {waiting}")
        shown += process.communicate()[1]

    assert process.returncode != 0
    assert ("pg_dump" in shown, "s3cret" in shown, pg_dump.is_running()) == (True, False, False)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {file.name: earlier}


def test_a_secret_is_not_repeated_in_a_refusal(role_with_password, tmp_path):
    wrong = refusal(run_command("backup", tmp_path / "b", database_url=role_with_password("s3cret?")))
    with_key = refusal(
        run_command("backup", tmp_path / "b", database_url=f"{role_with_password()}&sslpassword=s3cret")
    )

    assert ("Check the user name and password" in wrong, "service file" in with_key) == (True, True)
    assert "s3cret" not in wrong + with_key
