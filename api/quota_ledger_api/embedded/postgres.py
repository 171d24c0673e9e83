import shutil
import tempfile
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from psycopg import pq

from quota_ledger_api.embedded import machine, programs
from quota_ledger_api.embedded.errors import EmbeddedError
from quota_ledger_api.embedded.server import PATIENCE_SECONDS, Server

MAJOR_VERSIONS = range(15, 19)
PORT = 5432  # Only names the socket: nothing listens on TCP.

SETTINGS = f"""
# Set by quota-ledger when it made this folder.
listen_addresses = ''
port = {PORT}
unix_socket_directories = '.'
fsync = on
synchronous_commit = on
max_connections = 300
shared_buffers = 256MB
max_wal_size = 2GB
jit = off
timezone = UTC
log_checkpoints = off
"""


class PostgresServer(Server):
    title = "PostgreSQL"
    folder_name = "postgres"
    socket_name = f".s.PGSQL.{PORT}"
    pid_file_name = "postmaster.pid"
    process_names = ("postgres",)

    @property
    def url(self) -> str:
        return f"postgresql://postgres@/postgres?host={quote(str(self.socket_path.parent))}&port={PORT}"

    @cached_property
    def bin_dir(self) -> Path:
        majors = MAJOR_VERSIONS
        if self.data.exists():
            made_by = (self.data / "PG_VERSION").read_text().strip()
            if made_by not in map(str, MAJOR_VERSIONS):
                raise EmbeddedError(
                    f"{self.data} was made by PostgreSQL {made_by}, and this release runs "
                    f"{majors[0]} to {majors[-1]}. Run it yourself and set QUOTA_LEDGER_DATABASE_URL."
                )
            majors = range(int(made_by), int(made_by) + 1)
        return programs.find_server(["postgres"], majors, f"postgresql={majors[-1]}").resolve().parent

    def is_ready(self) -> bool:
        return pq.PGconn.ping(f"{self.url}&connect_timeout=2".encode()) == pq.Ping.OK

    def launch(self) -> None:
        if not self.data.exists():
            self._create()
        machine.hand_over(self.data)
        # PostgreSQL would believe these if another process has since been given the pid in them.
        for stale in (self.pid_file_name, f"{self.socket_name}.lock"):
            (self.data / stale).unlink(missing_ok=True)
        start = ["start", "--silent", "--no-wait", f"--options=--cluster_name={self.tag}"]
        self.run([self.bin_dir / "pg_ctl", *start], self.data, lock=True)

    def shut_down(self) -> None:
        stop = ["stop", "--silent", "--mode=fast", f"--timeout={PATIENCE_SECONDS}"]
        self.run([self.bin_dir / "pg_ctl", *stop], self.data)

    def _create(self) -> None:
        """Make the cluster aside and move it into place, so that `data` is never half made."""
        for abandoned in self.home.glob("unfinished-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        initdb = self.bin_dir / "initdb"
        unfinished = Path(tempfile.mkdtemp(prefix="unfinished-", dir=self.home))
        machine.hand_over(unfinished)
        # Trust is safe because only this user can reach the socket.
        self.run([initdb, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"], unfinished)
        with (unfinished / "postgresql.conf").open("a") as configuration:
            configuration.write(SETTINGS)
        unfinished.rename(self.data)
