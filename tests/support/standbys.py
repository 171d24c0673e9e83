"""A real primary with a synchronous standby."""

import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from quota_ledger_api.embedded.postgres import PostgresServer
from tests.support.servers import OwnServer, throw_away_data_dir, wait_until


def ask(server, query):
    with psycopg.connect(server.url, autocommit=True) as connection:
        return connection.execute(query).fetchone()[0]


def configure(server, **settings):
    """Returns once the server's sessions have been told."""
    with psycopg.connect(server.url, autocommit=True) as connection:
        for name, value in settings.items():
            connection.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        loaded_at = ask(server, "SELECT pg_conf_load_time()")
        connection.execute("SELECT pg_reload_conf()")
    wait_until(lambda: ask(server, "SELECT pg_conf_load_time()") > loaded_at)


def socket_folder(server):
    return conninfo_to_dict(server.url)["host"]


def _is_primary(server):
    with psycopg.connect(server.url) as connection:
        return connection.info.parameter_status("in_hot_standby") == "off"


class Pair:
    def __init__(self, primary, standby):
        self.primary, self.standby = primary, standby
        hosts = ",".join(quote(socket_folder(server)) for server in (primary, standby))
        self.url = f"postgresql://postgres@/postgres?host={hosts}&port=5432,5432"

    def rebuild_standby(self):
        """Makes it a copy of the primary, whose commits from then on wait for it."""
        self.standby.stop()
        source, copy = (PostgresServer(server.data_dir) for server in (self.primary, self.standby))
        shutil.rmtree(copy.data, ignore_errors=True)
        backup = [source.bin_dir / "pg_basebackup", "--checkpoint=fast", "--no-sync", "--write-recovery-conf"]
        subprocess.run(
            [*backup, "--dbname", self.primary.url, "--pgdata", copy.data], check=True, capture_output=True
        )
        for folder in (self.primary.data_dir, source.home):
            folder.chmod(0o711)  # as root, the servers run as another user
        configure(self.primary, synchronous_standby_names="*")
        self.standby.start()
        synchronous = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'"
        wait_until(lambda: ask(self.primary, synchronous))

    def promote(self):
        """The two change roles. The new primary is alone until `rebuild_standby`."""
        configure(self.standby, synchronous_standby_names="")
        # A query that waited for the promotion could be cancelled by the last of the replay.
        ask(self.standby, "SELECT pg_promote(wait => false)")
        wait_until(lambda: _is_primary(self.standby))
        self.primary, self.standby = self.standby, self.primary


@contextmanager
def with_standby(primary):
    with throw_away_data_dir() as folder:
        (server := PostgresServer(folder)).make_home()
        pair = Pair(primary, standby := OwnServer(server))
        try:
            pair.rebuild_standby()
            yield pair
        finally:
            standby.resume()
