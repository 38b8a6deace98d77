"""What report.html and the viewer say of one trial."""

import json
from typing import Any

from harness.analysis import wording
from harness.files import printable
from harness.grading.status import Finding
from harness.reports.blocks import one_line
from harness.reports.confined import read_part
from harness.runs.store.records import TrialRecord
from harness.runs.store.result import REPORT_FILE

_MAX_REPORT_BYTES = 2**24
_YES_NO = {True: "yes", False: "no", None: None}


def described(trial: TrialRecord) -> dict[str, Any]:
    """A trial in words: its `facts` by name, its `note` and its `findings`."""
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
    known = {name: value for name, value in facts.items() if value}
    return {"facts": known, "note": printable(trial.note[:2000]), "findings": list(map(_finding, trial.findings))}


def failing_tests(folder: str | None, trial: TrialRecord) -> list[tuple[str, str]]:
    """A trial's failing tests, each with the name of its list. Without a report.json, the few that the row names."""
    listed = [] if trial.resolved else _in_report(folder, trial.instance_id)
    return listed or [("", name) for name in trial.failed_tests]


def _finding(found: Finding) -> str:
    subject = f"{found.kind} {found.path or ''}".strip()
    line = f"{subject}: {found.detail}"
    return one_line(f"Serious: {line}" if found.serious else line)


def _in_report(folder: str | None, instance_id: str) -> list[tuple[str, str]]:
    try:
        status = json.loads(read_part(folder, REPORT_FILE, _MAX_REPORT_BYTES) or b"{}")[instance_id]["tests_status"]
        return [(kind, str(name)) for kind in ("FAIL_TO_PASS", "PASS_TO_PASS") for name in status[kind]["failure"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        return []
