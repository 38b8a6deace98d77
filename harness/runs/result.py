"""A finished trial: its row, and the files of its folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from harness.grading.evidence import Facts
from harness.grading.grader import Graded
from harness.grading.status import Status
from harness.grading.verdict import Verdict
from harness.runs.records import MAX_FAILED_TESTS, Trial
from harness.tasks.task import Task

PATCH_FILE, LOG_FILE, REPORT_FILE, JUNIT_FILE = "patch.diff", "test_output.txt", "report.json", "junit.xml"
SUBMITTED_LOG_FILE, SUBMITTED_JUNIT_FILE = "submitted_output.txt", "submitted_junit.xml"
ASSERTIONS_FILE = "assertions.json"


@dataclass(frozen=True)
class TrialResult:
    row: Trial
    facts: Facts | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)

    def with_row(self, **fields: object) -> "TrialResult":
        return replace(self, row=self.row.model_copy(update=fields))


def trial_result(task: Task, patch: bytes | None, graded: Graded, **row: Any) -> TrialResult:
    """`row` holds what grading does not know: at least the arm and the trial's number."""
    verdict, evidence = graded.verdict, graded.evidence
    files = {
        PATCH_FILE: patch,
        LOG_FILE: evidence.log if evidence else None,
        JUNIT_FILE: evidence.junit if evidence else None,
        SUBMITTED_LOG_FILE: evidence.submitted_log if evidence else None,
        SUBMITTED_JUNIT_FILE: evidence.submitted_junit if evidence else None,
        REPORT_FILE: json.dumps({task.instance_id: _official_report(task, patch, verdict)}, indent=4).encode(),
    }
    known = {
        "instance_id": task.instance_id,
        "status": verdict.status,
        "resolved": verdict.resolved,
        "leaderboard_resolved": verdict.leaderboard_resolved,
        "proved": verdict.proved,
        "no_proof": verdict.no_proof,
        "credit": verdict.credit,
        "stage": verdict.stage,
        "failed_tests": [*verdict.unfixed, *verdict.broken][:MAX_FAILED_TESTS],
        "note": verdict.note,
        "findings": verdict.findings,
        "seconds": {phase: round(taken, 3) for phase, taken in evidence.seconds.items()} if evidence else {},
        "image": graded.image,
        "network": graded.network,
    }
    present = {name: content for name, content in files.items() if content is not None}
    return TrialResult(Trial.model_validate(known | row), evidence.facts if evidence else None, present)


def _official_report(task: Task, patch: bytes | None, verdict: Verdict) -> dict[str, Any]:
    report: dict[str, Any] = {
        "patch_is_None": patch is None,
        "patch_exists": patch is not None and verdict.status is not Status.EMPTY_PATCH,
        # Officially this means that the log held results.
        "patch_successfully_applied": bool(verdict.outcomes),
        "resolved": bool(verdict.resolved),
        "infra_failure": not verdict.status.policy.graded,
    }
    if verdict.outcomes:
        report["tests_status"] = {
            "FAIL_TO_PASS": _split(task.fail_to_pass, set(verdict.unfixed)),
            "PASS_TO_PASS": _split(task.pass_to_pass, set(verdict.broken)),
            "FAIL_TO_FAIL": _split((), set()),
            "PASS_TO_FAIL": _split((), set()),
        }
    return report


def _split(tests: tuple[str, ...], failed: set[str]) -> dict[str, list[str]]:
    return {
        "success": [test for test in tests if test not in failed],
        "failure": [test for test in tests if test in failed],
    }
