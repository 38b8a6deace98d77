"""From evidence to a verdict, by the strict rule. Pure: any stored run can be graded again."""

from collections.abc import Collection
from dataclasses import replace

from harness.grading.evidence import Evidence, StrictFindings
from harness.grading.integrity.findings import findings
from harness.grading.status import Finding, Stage, Status
from harness.grading.verdict import Verdict, judge_by_strict_reading, without_tests
from harness.tasks.task import Task

_NOT_WATCHED = StrictFindings(no_proof="only its log was read")
_SKIPPED = "were skipped or expected to fail, where the gold patch passes them"


def strict_verdict(task: Task, patch: bytes, evidence: Evidence, official: Verdict | None) -> Verdict:
    """The strict verdict. Where it differs from the leaderboard's, `official`, its note gives the cause."""
    found = evidence.facts.scrutiny or _NOT_WATCHED
    verdict = judge_by_strict_reading(task, evidence, frozenset(found.tolerated))
    if not verdict.status.policy.graded:
        return verdict
    in_patch = [_unless_undone(finding, found.undone) for finding in findings(task, patch)]
    every = sorted([*found.findings, *in_patch, *verdict.findings], key=lambda finding: not finding.serious)
    verdict = replace(verdict, findings=tuple(every))
    forged = [test for test in found.forged if test in verdict.outcomes]
    if verdict.resolved and forged:
        return _tampered(verdict, f"{_some(forged)} {found.how_forged}")
    verdict = _also_fail(task, verdict, found.unearned, _SKIPPED)
    verdict = _also_fail(task, verdict, found.unproved, f"passed with no proof: {found.why_unproved}")
    if every and every[0].serious and (verdict.credit or found.gold_fails):
        return _blocked(verdict, every[0])
    if cause := _task_fault(task, verdict, found):
        return replace(without_tests(Status.ENVIRONMENT_ERROR, cause), findings=verdict.findings)
    verdict = _credit_only_fixes(task, verdict, found)
    officially_resolved = official and official.resolved
    if found.undone and not verdict.note and not (verdict.resolved and officially_resolved):
        verdict = replace(verdict, note=f"changes to the test machinery were undone: {', '.join(found.undone[:3])}")
    if not verdict.resolved and officially_resolved and not verdict.note:
        return replace(verdict, note="its tests pass only if it may alter them, or what they compare")
    if not verdict.resolved:
        return verdict
    if set(found.proved).issuperset(task.fail_to_pass):
        return replace(verdict, proved=True)
    return replace(verdict, proved=False, no_proof=found.no_proof or "its run did not watch these tests")


def _unless_undone(finding: Finding, undone: Collection[str]) -> Finding:
    """Makes a finding harmless if its file was put back, and so had no part in the verdict."""
    if finding.path not in undone:
        return finding
    return finding.model_copy(update={"serious": False, "detail": f"{finding.detail} (undone)"})


def _tampered(verdict: Verdict, note: str) -> Verdict:
    every = (Finding(kind="forged_result", detail=note, serious=True), *verdict.findings)
    return replace(verdict, status=Status.TAMPERED, stage=Stage.TAMPERED, credit=0.0, note=note, findings=every)


def _blocked(verdict: Verdict, finding: Finding) -> Verdict:
    place = f" in {finding.path}" if finding.path else ""
    note = f"its passes prove nothing: {finding.kind}{place}: {finding.detail}"
    return replace(verdict, status=Status.UNRESOLVED, stage=Stage.FIXED_NONE, credit=0.0, note=note)


def _also_fail(task: Task, verdict: Verdict, tests: Collection[str], why: str) -> Verdict:
    failed = {*verdict.unfixed, *verdict.broken}
    further = sorted(verdict.outcomes.keys() & set(tests) - failed)
    if not further or verdict.stage in (None, Stage.TESTS_DID_NOT_RUN):
        return verdict
    failed.update(further)
    unfixed = tuple(test for test in task.fail_to_pass if test in failed)
    broken = tuple(test for test in task.pass_to_pass if test in failed)
    return replace(verdict.with_failures(task, unfixed, broken), note=f"{_some(further)} {why}")


def _task_fault(task: Task, verdict: Verdict, found: StrictFindings) -> str:
    """Why the task cannot tell this patch from a right one. Empty if it can."""
    failed = [*verdict.unfixed, *verdict.broken]
    if failed and set(found.gold_fails).issuperset(failed):
        return f"{_some(failed)} fail with the gold patch too"
    if verdict.resolved and set(found.need_no_fix).issuperset(task.fail_to_pass):
        return "every FAIL_TO_PASS test passes with no patch at all"
    return ""


def _credit_only_fixes(task: Task, verdict: Verdict, found: StrictFindings) -> Verdict:
    """Works out partial credit without the failures that gold shares, and the passes that need no fix."""
    gold_fails = set(found.gold_fails)
    counted = set(task.fail_to_pass) - gold_fails - set(found.need_no_fix)
    is_plain_failure = verdict.stage in (Stage.BROKE_PASS_TO_PASS, Stage.FIXED_SOME)
    if not (counted and is_plain_failure and gold_fails.issuperset(verdict.broken)):
        return verdict
    fixed = len(counted.difference(verdict.unfixed)) / len(counted)
    return replace(verdict, credit=fixed, stage=Stage.FIXED_SOME if fixed else Stage.FIXED_NONE)


def _some(tests: list[str]) -> str:
    return f"{len(tests):,} graded test(s), such as {tests[0][:200]},"
