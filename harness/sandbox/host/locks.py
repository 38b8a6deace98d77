"""Locks between runs, which may be on other machines. They spare work: nothing is damaged where they do not hold."""

import errno
import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import InfraError
from harness.files import digest

# As Lustre answers without its option `flock`, and NFS without its lock daemon.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_POLL_SECONDS = 0.05


def machine_locks() -> Path:
    """A folder for this machine's locks. Not the cache: runs with caches of their own still share an engine."""
    return Path(tempfile.gettempdir(), f"swe-harness-{os.getuid()}")


@contextmanager
def making(folder: Path, name: str, check: Callable[[], None]) -> Iterator[None]:
    """Holds the lock on making the thing of that name. `check` is called while it waits, and raises to give up."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder / f"{digest(name)[:20]}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        check()
        while not try_lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB):
            time.sleep(_POLL_SECONDS)
            check()
        yield
    finally:
        os.close(descriptor)


@contextmanager
def using(path: Path) -> Iterator[None]:
    """Keeps other runs from `removing` what the file stands for. Raises FileNotFoundError if it is gone."""
    with path.open("rb") as file:
        try_lock(file.fileno(), fcntl.LOCK_SH)
        yield


@contextmanager
def removing(path: Path, what: str) -> Iterator[None]:
    """Raises InfraError while any run is `using` the file, and FileNotFoundError if it is gone."""
    # NFS gives this lock only on a file that is open for writing.
    with path.open("r+b") as file:
        if not try_lock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB):
            raise InfraError(f"another run is using {what}")
        yield


def try_lock(descriptor: int, mode: int) -> bool:
    """False if it is held by another."""
    try:
        fcntl.flock(descriptor, mode)
    except (BlockingIOError, PermissionError):  # some file systems answer with the second
        return False
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    return True
