"""A run's report as one HTML page that loads nothing else.

It holds each trial's patch, failing tests and log excerpt, read from a run folder that may have come from anywhere.
"""

import base64
import hashlib
import json
import math
import string
import zlib
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from harness.files import printable
from harness.reports.blocks import one_line
from harness.reports.briefing.summary import Briefing
from harness.reports.confined import as_shown, inside, read_part
from harness.reports.run import sections
from harness.reports.run.endings import ending_labels
from harness.reports.run.excerpts import TAIL_BYTES, excerpt, without_colour
from harness.reports.run.figures import Report
from harness.reports.run.trial import described, failing_tests
from harness.reports.templates import templates
from harness.runs.store.records import REWARD, TrialRecord
from harness.runs.store.result import LOG_FILE, PATCH_FILE
from harness.runs.store.rows import ENDINGS, TrialRow, first_failures
from harness.runs.store.run import Run

MAX_PATCH_BYTES = 40_000
MAX_TESTS = 50
_LOG_SEARCHED = 2**20

_TICK_STEPS = {5: 0.2, 10: 0.45, 20: math.inf}
"""The points between ticks, and the widest span of rates that each serves."""
_TEMPLATES = templates()


def as_html(report: Report, run: Run, rows: Sequence[TrialRow], briefing: Briefing) -> str:
    script = files("harness.reports.run").joinpath("assets/page.js").read_text(encoding="utf-8")
    return _TEMPLATES.get_template("page.html").render(
        report=report,
        words=sections,
        briefing=briefing,
        endings=ending_labels(report.rule),
        trend_ticks=_trend_ticks(report),
        grid=_grid(report, run, rows),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def evidence(root: Path, trial: TrialRecord) -> dict[str, Any]:
    """A trial's patch, failing tests and log excerpt. A file that is missing, or outside `root`, gives None.

    `root` is the run's folder, resolved.
    """
    folder = inside(root, trial.folder)
    tests = failing_tests(folder, trial)
    patch = read_part(folder, PATCH_FILE, MAX_PATCH_BYTES + 1)
    log = read_part(folder, LOG_FILE, -8 * TAIL_BYTES if trial.resolved else -_LOG_SEARCHED)
    return {
        "patch": None if patch is None else as_shown(patch[:MAX_PATCH_BYTES]),
        "patchCut": len(patch or b"") > MAX_PATCH_BYTES,
        "tests": [
            (kind, printable(name[:500]) + (" (absent)" if name in trial.absent_tests else ""))
            for kind, name in tests[:MAX_TESTS]
        ],
        "moreTests": max(0, len(tests) - MAX_TESTS),
        "log": None if log is None else as_shown(excerpt(without_colour(log), [name for _, name in tests[:3]])),
    }


def _trend_ticks(report: Report) -> list[int]:
    """Round percentages that span every interval."""
    names = {arm.name for arm in report.arms}
    ends = [end for point in report.trend for name in names & point.arms.keys() for end in point.arms[name].interval]
    if not ends:
        return []
    step = next(step for step, widest in _TICK_STEPS.items() if max(ends) - min(ends) <= widest)
    return list(range(math.floor(min(ends) * 100 / step) * step, math.ceil(max(ends) * 100 / step) * step + 1, step))


def _grid(report: Report, run: Run, rows: Sequence[TrialRow]) -> dict[str, Any]:
    """The data of the grid of trials. A task's cells are digits in base 36, one a trial, that index `endings`."""
    digits = dict(zip(ENDINGS, string.digits + string.ascii_lowercase, strict=False))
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
                    f"{places[trial.arm]}/{trial.trial - 1}": described(trial) | evidence(root, trial)
                    for trial in trials[task.instance_id]
                }
            ),
        }
        for task in run.info.set.tasks
    ]
    arms = [printable(sections.label(arm)) for arm in report.arms]
    endings = list(ending_labels(report.rule).items())
    return {"arms": arms, "endings": endings, "tasks": tasks, "needsPatch": report.rule.name != REWARD}


def _packed(value: Any) -> str:
    """Compresses one task's trials, which are much alike. The page unpacks them when one is opened."""
    return base64.b64encode(zlib.compress(json.dumps(value).encode(), 3)).decode()
