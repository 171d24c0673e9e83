"""The life of a private server, shared by every process that names the same data folder.

    DATA_DIR/postgres/    closed to other users; likewise DATA_DIR/redis/
        control.lock      held by whoever is starting or stopping the server
        users.lock        held, shared, by every process that uses it
        server.log
        data/             its files and its socket; locked by the server's own processes

The kernel releases these locks however their holders die. So unlike a pid file, they stay
true after `kill -9` or a reboot.
"""

import fcntl
import logging
import os
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import ClassVar

import psutil

from quota_ledger_api.embedded import machine
from quota_ledger_api.embedded.errors import EmbeddedError

log = logging.getLogger("quota_ledger.embedded")

PATIENCE_SECONDS = 300  # Recovery after a crash may replay gigabytes.
POLL_SECONDS = 0.02


class Server(ABC):
    title: ClassVar[str]
    folder_name: ClassVar[str]
    socket_name: ClassVar[str]
    pid_file_name: ClassVar[str]
    process_names: ClassVar[tuple[str, ...]]

    def __init__(self, data_dir: Path) -> None:
        self.home = data_dir.expanduser().resolve() / self.folder_name
        self.data = self.home / "data"
        self.log_file = self.home / "server.log"

    @property
    @abstractmethod
    def url(self) -> str:
        """The same for every start of this data folder."""

    @abstractmethod
    def is_ready(self) -> bool:
        """Whether the server answers requests."""

    @abstractmethod
    def launch(self) -> None:
        """Set the server going, given that none of its processes is alive."""

    @abstractmethod
    def shut_down(self) -> None:
        """Ask the listening server to stop."""

    @contextmanager
    def shared(self) -> Iterator[str]:
        """Keep the server running for the block, and stop it afterwards unless others still use it."""
        with ExitStack() as on_leaving:
            with self.explaining_os_errors():
                self.make_home()
                on_leaving.callback(self._stop_if_unused)
                on_leaving.enter_context(machine.locked(self.home / "users.lock", fcntl.LOCK_SH))
                with machine.locked(self.home / "control.lock"):
                    self.start()
            yield self.url

    def _stop_if_unused(self) -> None:
        with self.explaining_os_errors(), machine.locked(self.home / "control.lock"):
            if not machine.is_locked(self.home / "users.lock"):
                self.stop()

    def make_home(self) -> None:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.home.stat().st_uid != os.geteuid():
            raise EmbeddedError(
                f"{self.home} belongs to another user. Run this as that user, or choose another --data-dir."
            )
        self.home.chmod(0o700)

    def start(self) -> None:
        """Return once the server is ready, whatever state its last user left it in."""
        self._wait_until("start", lambda: self._is_gone() or self.is_ready())
        if self.is_alive():
            return
        self.launch()
        self._wait_until("start", lambda: not self.is_alive() or self.is_ready())
        if not self.is_alive():
            raise self._failure("stopped as it started")
        log.info("Started a private %s in %s", self.title, self.home)

    def stop(self) -> None:
        self._wait_until("stop", lambda: self._is_gone() or self.is_listening())
        if not self.is_alive():
            return
        try:
            self.shut_down()
        except EmbeddedError:
            # A service manager signals all our processes, so the server may have stopped on its own.
            if self.is_listening():
                raise
        self._wait_until("stop", self._is_gone)
        log.info("Stopped the private %s", self.title)

    def is_alive(self) -> bool:
        """Whether any process of the server exists."""
        return self.data.is_dir() and machine.is_locked(self.data)

    def is_listening(self) -> bool:
        if not (self.data / self.socket_name).exists():
            return False
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            # A full backlog raises BlockingIOError, and means that somebody listens.
            try:
                with suppress(BlockingIOError):
                    probe.connect(str(self.socket_path))
            except (ConnectionRefusedError, FileNotFoundError):
                return False
        return True

    @property
    def socket_path(self) -> Path:
        return machine.connectable(self.data / self.socket_name)

    @property
    def tag(self) -> str:
        """Marks the titles of this server's processes: in a container, root can read little else of them."""
        status = self.data.stat()
        return f"quota-ledger-{status.st_dev:08x}{status.st_ino:016x}"

    def _is_gone(self) -> bool:
        """Whether no process is left. Ends those that nobody can reach, such as orphaned backends."""
        if self.is_alive() and not self.is_listening():
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if process.name() in self.process_names and self.tag in " ".join(process.cmdline()):
                        process.kill()
        return not self.is_alive()

    def run(self, command: Sequence[str | Path], folder: Path, *, lock: bool = False) -> None:
        """Run one of the server's programs in `folder`, which it also finds in $PGDATA.

        With `lock`, the folder stays locked until the program and all its descendants have ended.
        """
        with machine.opened(folder) as descriptor, self.log_file.open("a") as output:
            if lock:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            # Root's servers may not enter the folders above theirs, so they go through the descriptor.
            path = f"/proc/self/fd/{descriptor}" if machine.is_root() else str(folder)
            result = machine.run_unprivileged(
                command, env={"PGDATA": path}, cwd=folder, pass_fds=[descriptor], stdout=output, stderr=output
            )
        if result.returncode != 0:
            raise self._failure(f"failed in {Path(command[0]).name}")

    @contextmanager
    def explaining_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise EmbeddedError(
                f"Cannot run a private {self.title} in {self.home.parent}: {error}. "
                "Put that right, or choose another --data-dir."
            ) from error

    def _wait_until(self, verb: str, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise self._failure(f"did not {verb} in {PATIENCE_SECONDS} s; end its processes and retry")
            time.sleep(POLL_SECONDS)

    def _failure(self, what: str) -> EmbeddedError:
        last_lines = "\n".join(self.log_file.read_text(errors="replace").splitlines()[-10:])
        return EmbeddedError(f"The private {self.title} {what}. {self.log_file} ends:\n{last_lines}")
