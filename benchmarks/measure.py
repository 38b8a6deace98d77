"""What one run of the command uses."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Used(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def measure(*arguments) -> Used:
    """A child's peak memory starts from its parent's, so keep the caller small."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, used = os.wait4(subprocess.Popen([sys.executable, "-m", "harness", *arguments], **quiet).pid, 0)
    if status:
        sys.exit(f"harness {' '.join(map(str, arguments))} failed")
    return Used(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
