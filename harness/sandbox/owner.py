"""Labels that say whose a container is, so that a later run can tell an orphan from a neighbour."""

import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

LABEL = "swe-harness"
CONNECTION = f"{LABEL}.connection"


def labels(connection: str, lifetime: float) -> dict[str, str]:
    return {
        LABEL: "1",
        CONNECTION: connection,
        f"{LABEL}.host": _host(),
        f"{LABEL}.pid": str(os.getpid()),
        f"{LABEL}.started": str(_started(psutil.Process())),
        f"{LABEL}.expires": str(int(time.time() + lifetime)),
    }


def is_orphan(found: Mapping[str, str]) -> bool:
    try:
        if time.time() > int(found[f"{LABEL}.expires"]) + 600:
            return True
        if found[f"{LABEL}.host"] != _host():
            return False
        owner = psutil.Process(int(found[f"{LABEL}.pid"]))
        reused_pid = abs(_started(owner) - float(found[f"{LABEL}.started"])) > 2
        return reused_pid or owner.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (KeyError, ValueError, psutil.AccessDenied):
        return False


def _started(process: psutil.Process) -> float:
    """Counted from boot, so that setting the clock does not make a live owner look like another process."""
    return round(process.create_time() - psutil.boot_time(), 2)


def _host() -> str:
    """Process ids mean the same only within one kernel and namespace, and CI jobs in containers share an engine."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [
            Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            Path("/proc/self/ns/pid").readlink().name,
        ]
    return " ".join(parts)
