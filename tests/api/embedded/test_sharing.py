"""Several processes use one data folder, and any of them may die."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import psycopg
import pytest
import redis

from quota_ledger_api.embedded import private_postgres, private_redis, running_redis
from quota_ledger_api.embedded.postgres import PostgresServer
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow

# Uses both servers until its input ends or it is interrupted, and then once more, as a service's
# shutdown does.
USER = """
import sys, psycopg, redis
from pathlib import Path
from quota_ledger_api.embedded import private_postgres, private_redis

with private_postgres(Path(sys.argv[1])) as postgres_url, private_redis(Path(sys.argv[1])) as redis_url:
    try:
        print(postgres_url, redis_url, flush=True)
        sys.stdin.read()
    except KeyboardInterrupt:
        pass
    psycopg.connect(postgres_url).close()
    redis.from_url(redis_url).ping()
"""


@pytest.fixture
def start_user(data_dir):
    with ExitStack() as users:
        yield lambda: users.enter_context(
            subprocess.Popen(
                [sys.executable, "-c", USER, data_dir],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
                # A shell ignores SIGINT in its background jobs, and children inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )


def leave(*users):
    for user in users:
        user.stdin.close()
    assert [user.wait() for user in users] == [0] * len(users)


def query(url, sql):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


def assert_stopped_cleanly(data_dir):
    postgres = PostgresServer(data_dir)
    control_data = subprocess.check_output(
        [postgres.bin_dir / "pg_controldata", postgres.data], env={"LC_ALL": "C"}
    )
    assert b" shut down\n" in control_data
    assert not postgres.is_alive()
    assert running_redis(data_dir) is None


def test_users_that_start_together_share_the_servers_and_the_last_stops_them(data_dir, start_user):
    first, *others = users = [start_user() for _ in range(3)]
    (line,) = {user.stdout.readline() for user in users}
    postgres_url, redis_url = line.split()
    started_at = query(postgres_url, "SELECT pg_postmaster_start_time()")

    leave(first)

    assert query(postgres_url, "SELECT pg_postmaster_start_time()") == started_at
    with redis.from_url(redis_url) as client:
        assert client.ping()

    leave(*others)

    assert_stopped_cleanly(data_dir)


def test_ctrl_c_leaves_the_servers_up_until_their_user_has_finished(data_dir, start_user):
    user = start_user()
    user.stdout.readline()

    os.killpg(user.pid, signal.SIGINT)

    assert user.wait() == 0
    assert_stopped_cleanly(data_dir)


def test_the_servers_of_a_killed_user_are_taken_over_by_the_next(data_dir, start_user):
    killed = start_user()
    postgres_url, _ = killed.stdout.readline().split()
    query(postgres_url, "CREATE TABLE kept AS SELECT 7")
    killed.kill()
    killed.wait()

    successor = start_user()

    assert query(successor.stdout.readline().split()[0], "TABLE kept") == 7
    leave(successor)
    assert_stopped_cleanly(data_dir)


def test_a_stale_pid_that_now_names_another_process_is_neither_believed_nor_signalled(own_postgres):
    query(own_postgres.url, "CREATE TABLE kept AS SELECT 7")
    old_pid = str(own_postgres.main_process().pid)
    own_postgres.crash()
    data = own_postgres.data_dir / "postgres/data"
    # PostgreSQL itself sees through a pid of another user's, so this one is of the same user.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=data.stat().st_uid) as stranger:
        for name in ("postmaster.pid", ".s.PGSQL.5432.lock"):
            (data / name).write_text((data / name).read_text().replace(old_pid, str(stranger.pid), 1))

        with private_postgres(own_postgres.data_dir) as url:
            assert query(url, "TABLE kept") == 7

        assert stranger.poll() is None


def test_a_busy_backend_that_outlives_its_postmaster_does_not_block_the_next_start(own_postgres):
    query(own_postgres.url, "CREATE TABLE kept AS SELECT 7")
    with psycopg.connect(own_postgres.url) as busy:
        busy.pgconn.send_query(b"DO 'BEGIN LOOP END LOOP; END'")
        state = f"SELECT state FROM pg_stat_activity WHERE pid = {busy.info.backend_pid}"
        wait_until(lambda: query(own_postgres.url, state) == "active")
        own_postgres.main_process().kill()

        with private_postgres(own_postgres.data_dir) as url:
            assert query(url, "TABLE kept") == 7
        busy.close()


def test_a_server_whose_socket_was_deleted_is_replaced(own_redis):
    (own_redis.data_dir / "redis/data/redis.sock").unlink()

    with private_redis(own_redis.data_dir) as url, redis.from_url(url) as client:
        assert client.ping()


def test_a_copy_of_a_stopped_folder_runs_elsewhere(own_postgres, data_dir):
    query(own_postgres.url, "CREATE TABLE kept AS SELECT 7")
    own_postgres.stop()
    shutil.copytree(own_postgres.data_dir, data_dir, dirs_exist_ok=True)

    with private_postgres(data_dir) as url:
        assert query(url, "TABLE kept") == 7


def test_an_interrupted_first_start_is_done_again(data_dir):
    unfinished = data_dir / "postgres/unfinished-1"
    unfinished.mkdir(parents=True)
    (unfinished / "PG_VERSION").touch()

    with private_postgres(data_dir) as url:
        assert query(url, "SELECT 1") == 1
    assert not unfinished.exists()
