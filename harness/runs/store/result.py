"""A finished trial: its row, and the files of its folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness.grading.evidence import Facts
from harness.grading.verifiers.protocol import Graded
from harness.redaction import mask
from harness.runs.store.records import MAX_FAILED_TESTS, TrialRecord
from harness.runs.store.tests_status import ListResults, TestsStatus
from harness.tasks.patch import lines_of
from harness.tasks.task import Task

PATCH_FILE, LOG_FILE, REPORT_FILE, JUNIT_FILE = "patch.diff", "test_output.txt", "report.json", "junit.xml"
SUBMITTED_LOG_FILE, SUBMITTED_JUNIT_FILE = "submitted_output.txt", "submitted_junit.xml"
RESTORED_LOG_FILE, RESTORED_JUNIT_FILE = "restored_output.txt", "restored_junit.xml"
EVIDENCE_FILES = (
    LOG_FILE,
    JUNIT_FILE,
    SUBMITTED_LOG_FILE,
    SUBMITTED_JUNIT_FILE,
    RESTORED_LOG_FILE,
    RESTORED_JUNIT_FILE,
)
ASSERTIONS_FILE, TRIAL_FILE = "assertions.json", "trial.json"
ABSENT_FILE = "absent_tests.json"
"""Written only where a row has no room for them all."""
GRADING_FILES = (PATCH_FILE, REPORT_FILE, ASSERTIONS_FILE, ABSENT_FILE, *EVIDENCE_FILES)
_FROM_THE_VERDICT = (
    "status", "resolved", "leaderboard_resolved", "proved", "no_proof", "credit", "stage", "note", "findings",
)  # fmt: skip


@dataclass(frozen=True)
class TrialResult:
    row: TrialRecord
    facts: Facts | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)

    def with_row(self, **fields: object) -> "TrialResult":
        return replace(self, row=self.row.model_copy(update=fields))


def evidence_names(facts: Facts, *, strict: bool) -> tuple[str, str, str, str]:
    """The files of the log and the JUnit report, then of the second run's. The scored run has the official names."""
    if facts.submitted and not strict:
        return RESTORED_LOG_FILE, RESTORED_JUNIT_FILE, LOG_FILE, JUNIT_FILE
    return LOG_FILE, JUNIT_FILE, SUBMITTED_LOG_FILE, SUBMITTED_JUNIT_FILE


def failures(failed: Sequence[str], absent: Sequence[str] | None = None) -> dict[str, Any]:
    """A row's fields for the tests that count against it. `absent` is None where the source does not tell."""
    return {
        "failed_tests": list(failed[:MAX_FAILED_TESTS]),
        "failed_count": len(failed),
        "absent_tests": list((absent or ())[:MAX_FAILED_TESTS]),
        "absent_count": None if absent is None else len(absent),
    }


def trial_result(task: Task, patch: bytes | None, graded: Graded, *, strict: bool = True, **row: Any) -> TrialResult:
    """The row and the files of a graded patch. `row` holds what grading does not know: at least `arm` and `trial`.

    `strict` matters only to a trial that ran twice, and is scored by its second run.
    """
    verdict, evidence = graded.verdict, graded.evidence
    tests = TestsStatus.of(task, verdict.unfixed, verdict.broken) if verdict.outcomes else None
    files = {PATCH_FILE: patch}
    if graded.assertions:
        files[ASSERTIONS_FILE] = json.dumps([result.model_dump() for result in graded.assertions]).encode()
    else:
        report = official_report(
            task, patch, tests, resolved=bool(verdict.resolved), is_our_fault=verdict.resolved is None
        )
        files[REPORT_FILE] = json.dumps(report, indent=4).encode()
    known = {name: getattr(verdict, name) for name in _FROM_THE_VERDICT}
    known |= {
        "instance_id": task.instance_id,
        "image": graded.image,
        "network": graded.network,
        "rewards": graded.rewards,
        "assertions": {result.name: result.passed for result in graded.assertions},
        "judging": graded.judging,
    }
    failed = (*verdict.unfixed, *verdict.broken)
    if tests:
        known |= failures(failed, verdict.absent) | tests.counts
        if len(verdict.absent) > MAX_FAILED_TESTS:
            files[ABSENT_FILE] = json.dumps(verdict.absent).encode()
    elif failed:  # assertions can fail, but have no outcomes
        known |= failures(failed)
    if evidence:
        contents = evidence.log, evidence.junit, evidence.submitted_log, evidence.submitted_junit
        files.update(zip(evidence_names(evidence.facts, strict=strict), contents, strict=True))
        known |= evidence.facts.model_dump(include={"reached", "refused"})
        known["seconds"] = {phase: round(taken, 3) for phase, taken in evidence.seconds.items()}
    present = {name: without_secrets(content, task, patch) for name, content in files.items() if content is not None}
    known["patch_masked"] = present.get(PATCH_FILE) != patch
    return TrialResult(TrialRecord.model_validate(known | row), evidence.facts if evidence else None, present)


def without_secrets(content: bytes, task: Task, patch: bytes | None) -> bytes:
    """A trial's file as it is stored. What the task or its repository holds stays: a regrade may look for it."""

    def is_public(value: bytes) -> bool:
        texts = (task.patch, task.test_patch, *task.fail_to_pass, *task.pass_to_pass)
        old_lines = (line for line, is_content in lines_of(patch or b"") if is_content and not line.startswith(b"+"))
        return any(value.decode() in text for text in texts) or any(value in line for line in old_lines)

    return mask(content, is_public)


def official_report(
    task: Task, patch: bytes | None, tests: TestsStatus | None, *, resolved: bool, is_our_fault: bool = False
) -> dict[str, Any]:
    """The content of report.json. `tests` is None if the log held no results."""
    report: dict[str, Any] = {
        "patch_is_None": patch is None,
        "patch_exists": bool(patch and patch.strip()),
        "patch_successfully_applied": tests is not None,
        "resolved": resolved,
        "infra_failure": is_our_fault,
    }
    if tests:
        empty = ListResults().model_dump()
        report["tests_status"] = tests.model_dump() | {"FAIL_TO_FAIL": empty, "PASS_TO_FAIL": empty}
    return {task.instance_id: report}
