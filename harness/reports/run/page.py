"""A run's report as one HTML page that loads nothing else.

It holds each trial's patch, failing tests and log excerpt, read from a run folder that may have come from anywhere.
"""

import base64
import hashlib
import json
import math
import os
import re
import stat
import zlib
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from harness.analysis import wording
from harness.files import printable
from harness.reports.blocks import one_line
from harness.reports.run import sections
from harness.reports.run.figures import Report
from harness.reports.run.rows import ENDINGS, TrialRow, first_failures
from harness.runs.store.records import TrialRecord
from harness.runs.store.run import Run
from harness.tasks.task import END_MARKER, START_MARKER

MAX_PATCH_BYTES = 40_000
MAX_TESTS = 50
_LOG_SEARCHED = 2**20
_MAX_REPORT_BYTES = 2**24
_FAILURE_BYTES, _TAIL_BYTES = 3000, 1200
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_GAP = b"[...]\n"

_TICK_STEPS = {5: 0.2, 10: 0.45, 20: math.inf}
"""The points between ticks, and the widest span of rates that each serves."""
_YES_NO = {True: "yes", False: "no", None: None}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness.reports.run", "assets"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)


def as_html(report: Report, run: Run, rows: Sequence[TrialRow]) -> str:
    script = files("harness.reports.run").joinpath("assets/page.js").read_text(encoding="utf-8")
    return _TEMPLATES.get_template("page.html").render(
        report=report,
        words=sections,
        one_line=one_line,
        wording=wording,
        endings=ENDINGS,
        trend_ticks=_trend_ticks(report),
        grid=_grid(report, run, rows),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def evidence(root: Path, trial: TrialRecord) -> dict[str, Any]:
    """A trial's patch, failing tests and log excerpt. A file that is missing, or outside `root`, gives None.

    `root` is the run's folder, resolved.
    """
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
    """Where the line around `at` starts, but at most 300 bytes back, since one line can be the whole log."""
    if at <= 0:
        return 0
    found = log.rfind(b"\n", max(0, at - 300), at)
    return found + 1 if found >= 0 or at <= 300 else at


def _text(raw: bytes) -> str:
    return printable(raw.decode(errors="backslashreplace"))


def _trend_ticks(report: Report) -> list[int]:
    """Round percentages that span every interval."""
    names = {arm.name for arm in report.arms}
    ends = [end for point in report.trend for name in names & point.arms.keys() for end in point.arms[name].interval]
    if not ends:
        return []
    step = next(step for step, widest in _TICK_STEPS.items() if max(ends) - min(ends) <= widest)
    return list(range(math.floor(min(ends) * 100 / step) * step, math.ceil(max(ends) * 100 / step) * step + 1, step))


def _grid(report: Report, run: Run, rows: Sequence[TrialRow]) -> dict[str, Any]:
    """The data of the grid of trials. A task's cells are digits, one a trial, that index `endings`."""
    digits = {ending: str(index) for index, ending in enumerate(ENDINGS)}
    cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        cells[row.instance_id][row.arm].append(digits[row.ending])
    places = {arm.name: place for place, arm in enumerate(report.arms)}
    trials = run.by_task()
    root, reasons = run.path.resolve(), first_failures(rows)
    serious = {row.instance_id for row in rows if row.serious}
    tasks = [
        {
            "id": printable(task.instance_id),
            "repo": printable(task.repo),
            "difficulty": printable(task.difficulty or ""),
            "cells": ["".join(cells[task.instance_id][name]) for name in places],
            "why": one_line(reasons.get(task.instance_id, ""), 200),
            "serious": task.instance_id in serious,
            "details": _packed(
                {
                    f"{places[trial.arm]}/{trial.trial - 1}": _facts(trial) | evidence(root, trial)
                    for trial in trials[task.instance_id]
                }
            ),
        }
        for task in run.info.set.tasks
    ]
    arms = [printable(sections.label(arm)) for arm in report.arms]
    return {"arms": arms, "endings": list(ENDINGS.items()), "tasks": tasks}


def _facts(trial: TrialRecord) -> dict[str, Any]:
    facts = {
        "status": trial.status.value,
        "proved": f"no: {one_line(trial.no_proof)}" if trial.no_proof else _YES_NO[trial.proved],
        "resolved by the leaderboard's rule": _YES_NO[trial.leaderboard_resolved],
        "absent tests": wording.number(trial.absent_count) if trial.absent_count else None,
        "would have resolved": _YES_NO[trial.would_resolve],
        "partial credit": None if trial.credit is None else wording.percent(trial.credit),
        "tokens": None if trial.tokens is None else wording.number(trial.tokens),
        "cost": None if trial.cost is None else f"${trial.cost:,.3f}",
        "steps": None if trial.steps is None else wording.number(trial.steps),
        "time": f"{sum(trial.seconds.values()):,.1f} s" if trial.seconds else None,
        "network": one_line(", ".join(trial.reached) or "yes") if trial.network else None,
        "hosts refused": one_line("; ".join(trial.refused)) or None,
        "folder": trial.folder and one_line(trial.folder),
    }
    findings = [
        one_line(f"{'Serious: ' * found.serious}{found.kind} {found.path or ''}".strip() + f": {found.detail}")
        for found in trial.findings
    ]
    known = {name: value for name, value in facts.items() if value}
    return {"facts": known, "note": printable(trial.note[:2000]), "findings": findings}


def _packed(value: Any) -> str:
    """Compresses one task's trials, which are much alike. The page unpacks them when one is opened."""
    return base64.b64encode(zlib.compress(json.dumps(value).encode(), 3)).decode()
