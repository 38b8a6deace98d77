"""Grades as the official harness's `run_evaluation` does, and leaves its files where scripts look for them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.files import digest, write_atomic, write_json
from harness.grading.official_rule import official_reading
from harness.grading.settings import STRICT
from harness.grading.status import Status
from harness.leaderboard.submitted import as_submitted, report_of
from harness.runs.batch import ProgressListener
from harness.runs.formats.official_logs import HARNESS_LOG, SCRIPT_FILE, LogFolder
from harness.runs.settings import RunSettings
from harness.runs.store.records import TrialRecord
from harness.runs.store.result import LOG_FILE, PATCH_FILE, REPORT_FILE
from harness.runs.store.run import Run, read_stored, summary_of, trial_path
from harness.tasks.predictions import Submission, load_predictions
from harness.tasks.sets import load_set
from harness.tasks.task import Task, TaskSet
from harness.workflows.evaluate import evaluate
from harness.workflows.results.export import submitted_patch

LOGS = Path("logs", "run_evaluation")
OUR_RUNS = Path("logs", "swe-harness")
_SHORT_NAMES = dict.fromkeys(("swe-bench", "swebench", "swe_bench"), "full") | dict.fromkeys(
    ("swe-bench-lite", "swebench-lite", "swe_bench_lite", "swe-bench_lite"), "lite"
)
_WITH_A_REPORT = (Status.RESOLVED, Status.UNRESOLVED, Status.TAMPERED)
_MAX_NAME_BYTES = 250


@dataclass(frozen=True)
class OfficialRequest:
    """The official flags that say what to grade, and where to write."""

    dataset_name: str
    split: str
    instance_ids: Sequence[str]
    predictions_path: str
    run_id: str
    report_dir: Path
    rewrite_reports: bool = False
    task_repo: str | None = None
    strict: bool = False
    """The files hold the strict rule's verdicts, and not the leaderboard's."""


@dataclass(frozen=True)
class OfficialOutcome:
    report_file: Path
    summary: dict[str, Any]
    ungraded: int
    run: Run | None = None
    untrue: dict[str, str] = field(default_factory=dict)
    """By instance id, the cause for each that the files call resolved, and the strict rule does not."""


def run_officially(request: OfficialRequest, settings: RunSettings, listener: ProgressListener) -> OfficialOutcome:
    whole = _load(request)
    tasks, submission = whole.only(request.instance_ids), _submission(request.predictions_path, whole)
    submission = _without_outages(submission)
    model = _checked(submission.arm.replace("/", "__"), "the model's name")
    _checked(f"{model}.{_checked(request.run_id, '--run_id')}.json", "the report's name")
    logs = LOGS / request.run_id / model
    _record_dataset(request)
    run = None
    if request.rewrite_reports:
        rows = [_rewritten(logs / task.instance_id, task, submission) for task in tasks.tasks]
    else:
        run = _grade(tasks, submission, request.run_id, settings, listener)
        graded = {row.instance_id: row for row in run.trials}
        rows = [
            _place(logs / task.instance_id, run, task, graded.get(task.instance_id), request) for task in tasks.tasks
        ]
    summary = _summary(tasks, submission, rows)
    untrue = {}
    if run and settings.grading.strict:
        summary["strict_resolved_ids"] = sorted(row.instance_id for row in run.trials if row.resolved)
        claimed = set(summary["resolved_ids"])
        untrue = {row.instance_id: row.cause for row in run.trials if row.instance_id in claimed and not row.resolved}
    file = request.report_dir / f"{model}.{request.run_id}.json"
    write_atomic(file, json.dumps(summary, indent=4) + "\n")
    return OfficialOutcome(file, summary, summary["infra_failure_instances"], run, untrue)


def _load(request: OfficialRequest) -> TaskSet:
    name = request.task_repo or request.dataset_name
    if Path(name).is_file() or name.lower() == "demo":
        return load_set(name)
    if not Path(name).is_dir():
        name = _SHORT_NAMES.get(name.lower(), name)
    return load_set(name, split=request.split)


def _submission(path: str, tasks: TaskSet) -> Submission:
    first, *others = load_predictions([path], tasks)
    if not others:
        return first
    every = [first, *others]
    merged = {name: prediction for one in every for name, prediction in one.predictions.items()}
    if len(merged) < sum(len(one.predictions) for one in every):
        raise InputError(f"{path} has several patches for a task. `harness eval` grades them all, as samples or arms")
    return replace(first, predictions=merged, outside=[name for one in every for name in one.outside])


def _without_outages(submission: Submission) -> Submission:
    """Drops each outage that left a patch, since the official harness grades one however its agent ended."""
    given = submission.predictions
    return replace(
        submission,
        predictions={name: replace(one, outage="") if one.patch.strip() else one for name, one in given.items()},
    )


def _checked(name: str, what: str) -> str:
    if not name.strip(". ") or "/" in name or not name.isprintable() or len(name.encode()) > _MAX_NAME_BYTES:
        raise InputError(f"{what} cannot be the name of a file or folder: {name[:100]!r}")
    return name


def _record_dataset(request: OfficialRequest) -> None:
    """Writes the run.json in which the official tools find the run's set."""
    fields = {"dataset": request.dataset_name, "split": request.split, "task_repo": request.task_repo}
    created = datetime.now(UTC).isoformat(timespec="seconds")
    write_json(LOGS / request.run_id / "run.json", fields | {"created_at": created})


def _grade(
    tasks: TaskSet, submission: Submission, run_id: str, settings: RunSettings, listener: ProgressListener
) -> Run:
    # Scripts often give one run id to many calls, some at the same time, with a few tasks each.
    work = digest(submission.arm, list(tasks.by_id))[:12]
    return evaluate(tasks, [submission], settings.model_copy(update={"out": OUR_RUNS / run_id / work}), listener)


def _place(folder: Path, run: Run, task: Task, row: TrialRecord | None, request: OfficialRequest) -> TrialRecord:
    """Writes one task's files, and returns its row by the rule that they follow."""
    if row is None:
        return _row(task, Status.INFRA_ERROR, "it never ran to its end")
    patch, _ = submitted_patch(run, row)
    has_nothing_newer = row.status is Status.INFRA_ERROR and patch in (None, read_stored(folder / PATCH_FILE))
    if row.status is Status.NO_PREDICTION or has_nothing_newer:
        return row
    files: dict[str, bytes | None] = dict.fromkeys((REPORT_FILE, PATCH_FILE, LOG_FILE, SCRIPT_FILE, HARNESS_LOG))
    if run.info.rule.name == STRICT and not request.strict:
        trial, row = as_submitted(run, task, row), row.by_leaderboard()
        files |= {PATCH_FILE: trial.patch, LOG_FILE: trial.log}
        if trial.reading:
            report = report_of(task, trial.patch, trial.reading)
            report[task.instance_id]["resolved"] = bool(row.resolved)
            files[REPORT_FILE] = json.dumps(report, indent=4).encode()
    elif row.folder:
        files |= {name: read_stored(trial_path(run, row.folder) / name) for name in (PATCH_FILE, LOG_FILE, REPORT_FILE)}
    files |= {SCRIPT_FILE: task.eval_script.encode(errors="surrogateescape"), HARNESS_LOG: _harness_log(run, row)}
    if row.status not in _WITH_A_REPORT:
        files[REPORT_FILE] = None
    if row.status is Status.PATCH_FAILED:
        # Officially no test_output.txt is written then, and one with no tests in it would read as cut.
        files |= {HARNESS_LOG: _harness_log(run, row) + (files[LOG_FILE] or b""), LOG_FILE: None}
    for name, content in files.items():
        if content is None or row.status is Status.EMPTY_PATCH:
            (folder / name).unlink(missing_ok=True)
        else:
            write_atomic(folder / name, content)
    return row


def _harness_log(run: Run, row: TrialRecord) -> bytes:
    """A task's run_instance.log, with the lines that scripts search the official one for."""
    lines = [f"Graded by swe-harness. Its log of this trial is in {run.path / 'run.log'}"]
    if row.status is Status.PATCH_FAILED:
        lines.append(">>>>> Patch Apply Failed:")
    elif row.status.policy.graded:
        lines.append(">>>>> Applied Patch:")
    if row.status is Status.TIMEOUT:
        lines.append("Test timed out.")
    lines += [row.cause, f"Result for {row.instance_id}: resolved: {row.resolved}"]
    return "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")


def _rewritten(folder: Path, task: Task, submission: Submission) -> TrialRecord:
    """Writes a task's report again from the log that is there."""
    prediction, stored = submission.predictions.get(task.instance_id), LogFolder(folder, submission.arm)
    if prediction is None or not prediction.patch.strip():
        return _row(task, Status.EMPTY_PATCH if prediction else Status.NO_PREDICTION)
    if stored.patch() not in (None, prediction.patch):
        return _row(task, Status.INFRA_ERROR, "its log is of another patch")
    log, ending = stored.log(), stored.verdict_without_report()
    if log is None or ending.status.policy.graded:
        return _row(task, ending.status, ending.note)
    reading = official_reading(task, log)
    write_atomic(folder / REPORT_FILE, json.dumps(report_of(task, prediction.patch, reading), indent=4))
    return _row(task, Status.RESOLVED if reading.resolved else Status.UNRESOLVED)


def _row(task: Task, status: Status, note: str = "") -> TrialRecord:
    resolved = status is Status.RESOLVED
    return TrialRecord(instance_id=task.instance_id, arm="", trial=1, status=status, resolved=resolved, note=note)


def _summary(tasks: TaskSet, submission: Submission, rows: Sequence[TrialRecord]) -> dict[str, Any]:
    summary = summary_of(tasks.by_id, {row.instance_id: row for row in rows})
    # The official count takes in the predictions for tasks that were not asked for.
    submitted = sorted({*submission.predictions, *submission.outside})
    left_over = {"unstopped_instances": 0, "unstopped_containers": [], "unremoved_images": []}
    return summary | {"submitted_instances": len(submitted), "submitted_ids": submitted} | left_over
