"""Reads this machine's cgroups, of either version."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


def oom_kills(groups: Iterable[Path]) -> int | None:
    """How many processes the kernel has killed for memory, in the first of the groups that tells."""
    for group in groups:
        for name in ("memory.events", "memory.oom_control"):
            with suppress(OSError):
                if found := re.search(r"^oom_kill (\d+)$", (group / name).read_text(), re.MULTILINE):
                    return int(found[1])
    return None
