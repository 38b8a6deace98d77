"""A report as one HTML page that loads nothing else."""

import base64
import hashlib
import json
import math
import zlib
from collections import defaultdict
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd

from harness.analysis import wording
from harness.files import printable
from harness.reports import sections, text
from harness.reports.evidence import evidence
from harness.reports.figures import ENDINGS, Report
from harness.reports.summarize import first_failures
from harness.runs.records import Trial
from harness.runs.run import Run

_YES_NO = {True: "yes", False: "no", None: None}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness.reports", "assets"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)


def as_html(report: Report, run: Run, table: pd.DataFrame) -> str:
    script = files("harness.reports").joinpath("assets/page.js").read_text(encoding="utf-8")
    return _TEMPLATES.get_template("page.html").render(
        report=report,
        words=sections,
        text=text,
        wording=wording,
        endings=ENDINGS,
        trend_ticks=_trend_ticks(report),
        grid=_grid(report, run, table),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _trend_ticks(report: Report) -> list[int]:
    """Round percentages that span every interval."""
    names = {arm.name for arm in report.arms}
    ends = [end for point in report.trend for name in names & point.arms.keys() for end in point.arms[name].interval]
    if not ends:
        return []
    step = 20 if max(ends) - min(ends) > 0.45 else 10 if max(ends) - min(ends) > 0.2 else 5
    return list(range(math.floor(min(ends) * 100 / step) * step, math.ceil(max(ends) * 100 / step) * step + 1, step))


def _grid(report: Report, run: Run, table: pd.DataFrame) -> dict[str, Any]:
    """A task's cells are digits, one a trial, that index `endings`."""
    digits = {ending: str(index) for index, ending in enumerate(ENDINGS)}
    cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for task, arm, ending in table[["instance_id", "arm", "ending"]].to_numpy():
        cells[task][arm].append(digits[ending])
    places = {arm.name: place for place, arm in enumerate(report.arms)}
    trials = defaultdict(list)
    for trial in run.trials:
        trials[trial.instance_id].append(trial)
    root, serious = run.path.resolve(), set(table.loc[table["serious"], "instance_id"])
    reasons = first_failures(table)
    tasks = [
        {
            "id": printable(task.instance_id),
            "repo": printable(task.repo),
            "difficulty": printable(task.difficulty or ""),
            "cells": ["".join(cells[task.instance_id][name]) for name in places],
            "why": text.one_line(reasons.get(task.instance_id, ""), 200),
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


def _facts(trial: Trial) -> dict[str, Any]:
    facts = {
        "status": trial.status.value,
        "proved": f"no: {text.one_line(trial.no_proof)}" if trial.no_proof else _YES_NO[trial.proved],
        "resolved by the leaderboard's rule": _YES_NO[trial.leaderboard_resolved],
        "absent tests": wording.number(trial.absent_count) if trial.absent_count else None,
        "would have resolved": _YES_NO[trial.would_resolve],
        "partial credit": None if trial.credit is None else wording.percent(trial.credit),
        "tokens": None if trial.tokens is None else wording.number(trial.tokens),
        "cost": None if trial.cost is None else f"${trial.cost:,.3f}",
        "steps": None if trial.steps is None else wording.number(trial.steps),
        "time": f"{sum(trial.seconds.values()):,.1f} s" if trial.seconds else None,
        "network": text.one_line(", ".join(trial.reached) or "yes") if trial.network else None,
        "hosts refused": text.one_line("; ".join(trial.refused)) or None,
        "folder": trial.folder and text.one_line(trial.folder),
    }
    findings = [
        text.one_line(f"{'Serious: ' * found.serious}{found.kind} {found.path or ''}".strip() + f": {found.detail}")
        for found in trial.findings
    ]
    known = {name: value for name, value in facts.items() if value}
    return {"facts": known, "note": printable(trial.note[:2000]), "findings": findings}


def _packed(value: Any) -> str:
    """One task's trials are much alike, so they shrink well together. The page unpacks them when one is opened."""
    return base64.b64encode(zlib.compress(json.dumps(value).encode(), 3)).decode()
