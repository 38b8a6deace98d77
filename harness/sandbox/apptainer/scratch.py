"""Folders for work in progress, which the next run removes if their owner was killed."""

import fcntl
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.files import digest
from harness.sandbox.host.locks import try_lock

_PREFIX = "swe-harness-scratch-"
_CLAIMED = "claimed"
_STALE_SECONDS = 7 * 24 * 3600
REMOVE = 'rm -rf -- "$1" 2> /dev/null || { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }'
"""A script that removes its first argument. A sandbox may have left folders that nobody may enter."""


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A private folder, locked for as long as this process wants it."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=_own_prefix(), dir=parent))
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try_lock(descriptor, fcntl.LOCK_SH)
        (folder / _CLAIMED).touch()
        yield folder
    finally:
        remove(folder)
        os.close(descriptor)


def sweep(parent: Path) -> None:
    """Another machine's folder is left until it is stale: a shared file system may not show its lock."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            status = folder.lstat()
            is_stale = time.time() - status.st_mtime > _STALE_SECONDS
            is_local = folder.name.startswith(_own_prefix()) and (folder / _CLAIMED).exists()
            if status.st_uid == os.getuid() and (is_local or is_stale) and _is_abandoned(folder):
                remove(folder)


def remove(folder: Path) -> None:
    subprocess.run(["sh", "-c", REMOVE, "sh", folder], capture_output=True, check=False)


def _is_abandoned(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False  # it is held, or there is no telling
    finally:
        os.close(descriptor)
    return True


def _own_prefix() -> str:
    return f"{_PREFIX}{digest(socket.gethostname())[:8]}-"
