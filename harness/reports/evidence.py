"""A trial's patch, failing tests and log excerpt, read from a run folder that may have come from anywhere."""

import json
import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.files import printable
from harness.runs.records import Trial
from harness.tasks.task import END_MARKER, START_MARKER

MAX_PATCH_BYTES = 40_000
MAX_TESTS = 50
_LOG_SEARCHED = 2**20
_MAX_REPORT_BYTES = 2**24
_FAILURE_BYTES, _TAIL_BYTES = 3000, 1200
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_GAP = b"[...]\n"


def evidence(root: Path, trial: Trial) -> dict[str, Any]:
    """`root` is the run's folder, resolved. A file that is missing, or lies outside it, gives None."""
    folder = _inside(root, trial.folder)
    tests = [] if trial.resolved else _failing(folder, trial.instance_id)
    tests = tests or [("", name) for name in trial.failed_tests]
    patch = _read(folder, "patch.diff", MAX_PATCH_BYTES + 1)
    log = _read(folder, "test_output.txt", -8 * _TAIL_BYTES if trial.resolved else -_LOG_SEARCHED)
    return {
        "patch": None if patch is None else _text(patch[:MAX_PATCH_BYTES]),
        "patchCut": len(patch or b"") > MAX_PATCH_BYTES,
        "tests": [
            (kind, printable(name[:500]) + " (absent)" * (name in trial.absent_tests))
            for kind, name in tests[:MAX_TESTS]
        ],
        "moreTests": max(0, len(tests) - MAX_TESTS),
        "log": None if log is None else _text(_COLOUR.sub(b"", _excerpt(log, [name for _, name in tests[:3]]))),
    }


def _inside(root: Path, folder: str | None) -> str | None:
    if not folder or "\0" in folder:
        return None
    found = os.path.realpath(f"{root}/{folder}")
    return found if found.startswith(f"{root}/") else None


def _read(folder: str | None, name: str, size: int) -> bytes | None:
    """The first `size` bytes of a plain file, or the last if it is negative."""
    if folder is None:
        return None
    try:
        # A link could lead out of the run, and a pipe would never end.
        with open(f"{folder}/{name}", "rb", opener=lambda p, f: os.open(p, f | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            found = os.fstat(file.fileno())
            if not stat.S_ISREG(found.st_mode):
                return None
            if size < 0:
                file.seek(max(0, found.st_size + size))
            return file.read(min(abs(size), found.st_size))
    except OSError:
        return None


def _failing(folder: str | None, instance_id: str) -> list[tuple[str, str]]:
    try:
        status = json.loads(_read(folder, "report.json", _MAX_REPORT_BYTES) or b"{}")[instance_id]["tests_status"]
        return [(kind, str(name)) for kind in ("FAIL_TO_PASS", "PASS_TO_PASS") for name in status[kind]["failure"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        return []


def _excerpt(log: bytes, tests: Sequence[str]) -> bytes:
    """The first failure's traceback if it can be found, and the end of the tests' output."""
    end = log.rfind(END_MARKER.encode())
    if end > 0:
        log = log[: log.rfind(b"\n", 0, end) + 1]
    if (start := log.find(START_MARKER.encode())) >= 0:
        log = log[log.find(b"\n", start) + 1 :]
    failure = _failure_at(log, tests)
    tail = _line_start(log, len(log) - _TAIL_BYTES - (_FAILURE_BYTES if tests and failure is None else 0))
    if failure is not None and failure + _FAILURE_BYTES < tail:
        stop = _line_start(log, failure + _FAILURE_BYTES)
        return (_GAP if failure else b"") + log[failure:stop].rstrip(b"\n") + b"\n" + _GAP + log[tail:]
    start = tail if failure is None else min(failure, tail)
    return (_GAP if start else b"") + log[start:]


def _failure_at(log: bytes, tests: Sequence[str]) -> int | None:
    for test in tests:
        name = test.encode(errors="replace")
        short = name.split(b"::", 1)[-1].replace(b"::", b".")
        # How unittest heads a traceback, by name or by docstring, and then how pytest and SymPy do.
        for heading in (b"FAIL: " + name, b"ERROR: " + name, name + b"\n-----", short + b" _"):
            if (found := log.find(heading)) >= 0:
                return _line_start(log, found)
    return None


def _line_start(log: bytes, at: int) -> int:
    """At most 300 bytes back, since one line can be the whole log."""
    if at <= 0:
        return 0
    found = log.rfind(b"\n", max(0, at - 300), at)
    return found + 1 if found >= 0 or at <= 300 else at


def _text(raw: bytes) -> str:
    return printable(raw.decode(errors="backslashreplace"))
