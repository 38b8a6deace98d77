"""What this machine sees of the containers that run on it. Nothing inside one can alter that."""

import os
import re
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.sandbox.host import cgroups, disk

_BLOCK = 512


def engine_root(info: Mapping[str, Any]) -> str | None:
    """The engine's folder. None if the engine is on another machine, or in a virtual one."""
    root = info.get("DockerRootDir", "")
    return root if info.get("Name") == socket.gethostname() and disk.free_space(root) is not None else None


def oom_kills(container: str, pid: int) -> int | None:
    """How many of the container's processes the kernel killed for memory. None if it cannot be read from here."""
    return cgroups.oom_kills(_cgroups(container, pid))


def upper_folder(container: str, pid: int) -> str | None:
    """Where the overlay at the container's root keeps what it writes. None if that cannot be read from here."""
    if not _cgroups(container, pid):
        return None
    with suppress(OSError):
        mounts = Path(f"/proc/{pid}/mountinfo").read_bytes()
        if found := re.search(rb"^(?:\S+ ){4}/ .* - overlay .*,upperdir=([^,\s]+)", mounts, re.MULTILINE):
            # The kernel writes a space or a comma as its octal code.
            return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), found[1]))
    return None


def size_of_files(paths: Iterable[str | None]) -> int:
    size = 0
    for path in filter(None, paths):
        with suppress(OSError):
            size += Path(path).stat().st_blocks * _BLOCK
    return size


def size_of_unlinked(container: str, pid: int) -> int:
    """The room taken by files that the container has deleted but holds open, which no folder shows."""
    sizes = {}
    with suppress(OSError):
        device = Path(f"/proc/{pid}/root").stat().st_dev
        for descriptor in _descriptors(container, pid):
            with suppress(OSError):
                file = descriptor.stat()
                if file.st_dev == device and str(descriptor.readlink()).endswith(" (deleted)"):
                    # FUSE gives no blocks for such a file.
                    sizes[file.st_ino] = max(file.st_size, file.st_blocks * _BLOCK)
    return sum(sizes.values())


def _descriptors(container: str, pid: int) -> Iterator[Path]:
    for group in _cgroups(container, pid):
        for member in (group / "cgroup.procs").read_text().split():
            with suppress(OSError):
                yield from Path(f"/proc/{member}/fd").iterdir()


def _cgroups(container: str, pid: int) -> list[Path]:
    """The container's group for memory. Its id in the path shows that `pid` means the same here as to the engine."""
    try:
        lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    except OSError:
        return []
    paths = {line.split(":")[1]: line.split(":", 2)[2].lstrip("/") for line in lines if container in line}
    if "memory" in paths:
        return [cgroups.ROOT / "memory" / paths["memory"]]
    return [cgroups.ROOT / paths[""]] if "" in paths else []
