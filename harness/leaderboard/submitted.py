"""A stored trial as the official harness would have left it: the patch as submitted, and the log of just that."""

from dataclasses import dataclass
from typing import Any

from harness.grading.evidence import from_official_log
from harness.grading.official_rule import OfficialReading, official_reading
from harness.grading.settings import STRICT
from harness.grading.status import Status
from harness.grading.verifiers.tests import assess
from harness.runs.store.folder import stored_trial
from harness.runs.store.records import TrialRecord
from harness.runs.store.result import LOG_FILE, SUBMITTED_LOG_FILE, official_report
from harness.runs.store.run import Run, read_stored, trial_path
from harness.runs.store.tests_status import TestsStatus
from harness.tasks.task import Task
from harness.workflows.results.export import submitted_patch


@dataclass(frozen=True)
class SubmittedTrial:
    task: Task
    patch: bytes | None = None
    log: bytes | None = None
    """Valid UTF-8, since the official code reads it as text."""
    reading: OfficialReading | None = None
    gap: str = ""
    """What it lacks through no fault of the arm. The leaderboard would count that as a failure."""

    @property
    def resolved(self) -> bool:
        """By the official rule, on the log's text."""
        return self.reading is not None and self.reading.resolved


def as_submitted(run: Run, task: Task, row: TrialRecord | None) -> SubmittedTrial:
    if row is None:
        return SubmittedTrial(task, gap="it never ran to its end")
    patch, gap = submitted_patch(run, row)
    if gap or not (patch and patch.strip() and row.folder):
        return SubmittedTrial(task, patch, gap=gap)
    log = _log_as_submitted(run, row)
    if log is None:
        cause = "the log of its patch as submitted is not stored" if row.status.policy.graded else row.note
        return SubmittedTrial(task, patch, gap=cause or row.status)
    log = log.decode(errors="replace").encode()
    reading = official_reading(task, log) if task.log_parser else OfficialReading(refusal="the task has no log parser")
    if reading.resolved or row.leaderboard_resolved is False:
        return SubmittedTrial(task, patch, log, reading)
    if row.leaderboard_resolved:
        gap = f"it is resolved, but the official rule will not find that in its log: {reading.why_not}"
    elif not row.status.policy.graded:
        gap = row.note or row.status
    return SubmittedTrial(task, patch, log, reading, gap)


def report_of(task: Task, patch: bytes | None, reading: OfficialReading) -> dict[str, Any]:
    """The content of report.json."""
    tests = None if reading.refusal else TestsStatus.of(task, reading.unfixed, reading.broken)
    return official_report(task, patch, tests, resolved=reading.resolved)


def why_untrue(run: Run, row: TrialRecord, trial: SubmittedTrial) -> str:
    """What speaks against a pass by the official rule. Empty if nothing does."""
    if not row.resolved:
        return row.cause
    return "" if run.info.rule.name == STRICT else doubt_from_log(trial.task, trial.patch or b"", trial.log or b"")


def doubt_from_log(task: Task, patch: bytes, log: bytes) -> str:
    """What a strict reading of a patch and its log holds against a pass, with no container. Empty if nothing."""
    verdict = assess(task, patch, from_official_log(log), strict=True)
    failed = (*verdict.unfixed, *verdict.broken)
    cause = verdict.note or (f"{failed[0]} fails" if failed else "")
    return "" if verdict.resolved else ": ".join(filter(None, (verdict.status.value, cause)))


def _log_as_submitted(run: Run, row: TrialRecord) -> bytes | None:
    folder = trial_path(run, row.folder or "")
    stored = stored_trial(folder)
    if row.status is Status.INFRA_ERROR or not (stored and stored.facts):
        return None
    if stored.facts.submitted:
        return read_stored(folder / (SUBMITTED_LOG_FILE if run.info.rule.name == STRICT else LOG_FILE))
    was_altered = stored.facts.scrutiny is not None and bool(stored.facts.scrutiny.undone)
    return None if was_altered else read_stored(folder / LOG_FILE)
