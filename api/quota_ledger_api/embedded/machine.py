"""What the servers need from the operating system: a place, a user to run as, locks and short paths."""

import fcntl
import hashlib
import os
import pwd
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from quota_ledger_api.embedded.errors import EmbeddedError

UNPRIVILEGED_USERS = ("quota-ledger", "postgres", "nobody")
SOCKET_PATH_MAX_BYTES = 103  # macOS's limit; Linux allows 107.
SOCKET_LINKS_PARENT = Path("/tmp")  # Not $TMPDIR, which may be long itself.


def is_root() -> bool:
    return os.geteuid() == 0


def default_data_dir() -> Path:
    """The user's data folder, or for root a place that the servers' unprivileged user can enter."""
    return Path("/var/lib/quota-ledger") if is_root() else platformdirs.user_data_path("quota-ledger")


def unprivileged_user() -> pwd.struct_passwd:
    """Who runs the servers for root, which PostgreSQL refuses to run as."""
    if sys.platform == "linux":
        for name in UNPRIVILEGED_USERS:
            with suppress(KeyError):
                return pwd.getpwnam(name)
    raise EmbeddedError(
        "As root, the private servers need Linux and one of the users "
        f"{', '.join(UNPRIVILEGED_USERS)}. Run this as an ordinary user."
    )


def run_unprivileged(
    command: Sequence[str | Path], *, env: dict[str, str] | None = None, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Run a server's program out of reach of the terminal's Ctrl-C, and without our secrets."""
    if is_root():
        user = unprivileged_user()
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    inherited = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return subprocess.run(
        command,
        env=inherited | {"LC_ALL": "C"} | (env or {}),
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        text=True,
        **options,
    )


def hand_over(folder: Path) -> None:
    """As root, give a folder of ours to the servers' user, as after a restore from a backup."""
    if is_root() and folder.stat().st_uid != (user := unprivileged_user()).pw_uid:
        # The folder itself goes last, so that an interrupted hand-over is done again.
        for path in [*folder.rglob("*"), folder]:
            os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)


@contextmanager
def opened(path: Path) -> Iterator[int]:
    """A descriptor to lock: of a folder, or of a file that is made if it is missing."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Wait for a lock that the kernel takes back however its holder dies."""
    with opened(path) as descriptor:
        fcntl.flock(descriptor, mode)
        try:
            yield
        finally:
            # Closing is not enough while a forked child has a copy of the descriptor.
            fcntl.flock(descriptor, fcntl.LOCK_UN)


def is_locked(path: Path) -> bool:
    try:
        with locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


def connectable(socket_path: Path) -> Path:
    """The socket's path, or a link to it if it is too long or would not survive as a host in a URL."""
    path_bytes = os.fsencode(socket_path)
    if len(path_bytes) <= SOCKET_PATH_MAX_BYTES and re.fullmatch(rb"[\w./-]+", path_bytes):
        return socket_path

    links = SOCKET_LINKS_PARENT / f"quota-ledger-{os.geteuid()}"
    links.mkdir(mode=0o700, exist_ok=True)
    status = links.lstat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise EmbeddedError(f"{links} is open to other users. Remove it, or use a shorter --data-dir.")
    link = links / hashlib.sha256(path_bytes).hexdigest()[:16]
    with suppress(FileExistsError):
        link.symlink_to(socket_path.parent)
    return link / socket_path.name
