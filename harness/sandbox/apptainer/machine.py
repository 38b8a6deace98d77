"""What this machine gives an ordinary user: cores, memory and processes."""

import os
import platform
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil

from harness.sandbox.host import cgroups

_AMPLE_PROCESSES = 2**16


def cpus() -> int:
    """Under Slurm, those of the job."""
    return len(os.sched_getaffinity(0))


def memory_bytes() -> int:
    """Under Slurm, that of the job."""
    limits = [int(psutil.virtual_memory().total)]
    for group in _memory_groups():
        for folder, name in product((group, *group.parents), ("memory.max", "memory.limit_in_bytes")):
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()))
    return min(limits)


def oom_kills() -> int:
    """How many processes of this job the kernel has killed for memory."""
    return cgroups.oom_kills(_memory_groups()) or 0


def counts_processes() -> bool:
    """Whether RLIMIT_NPROC holds for each sandbox. It never binds root, and before Linux 5.14 it was per user."""
    version = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return os.getuid() != 0 and version >= (5, 14)


def users_processes() -> int | None:
    """The user's `ulimit -u`, which all sandboxes share. None where it is too high to matter."""
    soft = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    return soft if os.getuid() != 0 and 0 <= soft < _AMPLE_PROCESSES else None


def _memory_groups() -> Iterator[Path]:
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("memory", ""):
                yield cgroups.ROOT / controllers / path.lstrip("/")
