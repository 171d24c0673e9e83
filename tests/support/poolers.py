"""A real PgBouncer in transaction mode."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import free_port, is_listening, program, wait_until

CONFIGURATION = """
[databases]
ledger = host={host} port={port} user=postgres dbname=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen_port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {pool_size}
server_round_robin = 1
server_login_retry = 0.2
"""


class PgBouncer:
    def __init__(self, folder, user, **settings):
        self._port, self._user, self._folder = free_port(), user, folder
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/ledger"
        (folder / "pgbouncer.ini").write_text(CONFIGURATION.format(listen_port=self._port, **settings))

    def start(self):
        with (self._folder / "log").open("a") as log:
            command = [program("pgbouncer"), self._folder / "pgbouncer.ini"]
            self._process = subprocess.Popen(command, user=self._user, stderr=log)
        wait_until(lambda: is_listening(self._port), seconds=120)
        self._is_meant_to_run = True

    @property
    def has_failed(self):
        """By itself, and not by `crash`."""
        return self._is_meant_to_run and self._process.poll() is not None

    def crash(self):
        self._process.kill()
        self._process.wait()
        self._is_meant_to_run = False


@contextmanager
def pgbouncer(postgres, *, host, port, pool_size):
    """In front of an `OwnServer`, which it reaches at that host and port."""
    # It refuses to run as root, and only the server's own user can reach the socket.
    user = postgres.main_process().username() if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="quota-ledger-test-") as folder:
        Path(folder).chmod(0o711)
        bouncer = PgBouncer(Path(folder), user, host=host, port=port, pool_size=pool_size)
        bouncer.start()
        try:
            yield bouncer
        finally:
            bouncer.crash()
