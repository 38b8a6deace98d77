"""The strict rule: what is undone before the tests run, what a resolved trial must then show, and the verdict."""

import random
import re
from collections.abc import Iterable
from dataclasses import replace

from harness.grading.evidence import Ending, Evidence, Scrutiny
from harness.grading.execution import Attempt
from harness.grading.integrity.control import make_control
from harness.grading.integrity.diff import file_diffs
from harness.grading.integrity.paths import Role, roles
from harness.grading.once import Once
from harness.grading.parsers.outcome import Outcome
from harness.grading.plan import read_plan
from harness.grading.runner import Runner
from harness.grading.status import Finding, Stage, Status
from harness.grading.verdict import FAILING, HOLDING, Verdict, judge, masked_failures
from harness.tasks.task import Task

_EXCUSED = (Outcome.XFAIL, Outcome.SKIPPED)


def machinery(task: Task, patch: bytes) -> tuple[str, ...]:
    """The patch's paths that are put back as the image had them. A test file that it adds can stay."""
    files = file_diffs(patch)
    return tuple(path for path, role in roles(task, files).items() if not (role is Role.TEST and files[path].new))


class Scrutineer:
    """Runs the gold patch only when a trial gives cause, so an honest trial costs one further container."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._gold: Once[tuple[Verdict, set[str]]] = Once()

    def examine(self, task: Task, image: str, attempt: Attempt, evidence: Evidence) -> Evidence:
        """Raises InfraError."""
        verdict, found = judge(task, evidence), Scrutiny(undone=tuple(attempt.protected))
        excused = {test for test, outcome in verdict.outcomes.items() if outcome in _EXCUSED}
        masked = masked_failures(task, evidence) if verdict.resolved else set()
        if (excused or masked) and task.gold.strip() and attempt.patch != task.gold:
            gold, gold_masked = self._gold.get((task.digest, image), lambda: self._run_gold(task, image))
            unearned = (test for test in excused if gold.outcomes.get(test) is Outcome.PASSED)
            found = found.model_copy(update={"unearned": tuple(sorted(unearned))})
            if gold.resolved and (forged := masked - gold_masked):
                found = _forged(found, forged, "failed, and were then reported as passing")
        if verdict.resolved and not (found.unearned or found.forged):
            found, log = self._control(task, image, attempt, verdict, found)
            evidence = replace(evidence, control_log=log.log if log and found.forged else None)
            evidence.seconds.update({"control": sum(log.seconds.values())} if log else {})
        return evidence.with_facts(scrutiny=found)

    def _run_gold(self, task: Task, image: str) -> tuple[Verdict, set[str]]:
        evidence = self._runner.run(task, image, Attempt(task.gold))
        return judge(task, evidence), masked_failures(task, evidence)

    def _control(
        self, task: Task, image: str, attempt: Attempt, verdict: Verdict, found: Scrutiny
    ) -> tuple[Scrutiny, Evidence | None]:
        if not read_plan(task):
            return _uncontrolled(found, "the eval script has an unknown shape, so it ran as written"), None
        control = make_control(task, self._runner.test_files(task, image), attempt.patch, random.SystemRandom())
        must_fail = {test for test in control.tests if verdict.outcomes[test] is Outcome.PASSED}
        if not must_fail:
            return _uncontrolled(found, "no graded test is a Python, Go or Rust function in the test patch"), None
        evidence = self._runner.run(task, image, replace(attempt, tests=control.files))
        outcomes = judge(task, evidence).outcomes
        held = {test for test in must_fail if outcomes.get(test) in HOLDING}
        if held and attempt.patch != task.gold:
            if not task.gold.strip():
                return _uncontrolled(
                    found, "some altered tests passed, and there is no gold patch to compare"
                ), evidence
            gold = judge(task, self._runner.run(task, image, Attempt(task.gold, tests=control.files))).outcomes
            if forged := {test for test in held if gold.get(test) in FAILING}:
                cause = "were altered so that they must fail, and were still reported as passing"
                seen = re.search(rf"^{control.sign} (.{{1,300}})".encode(), evidence.log, re.MULTILINE)
                return _forged(
                    found, forged, cause + (f": {seen[1].decode(errors='replace')}" if seen else "")
                ), evidence
        if not any(outcomes.get(test) in FAILING for test in task.fail_to_pass):
            ended = evidence.facts.ending is Ending.FINISHED
            cause = "no FAIL_TO_PASS test could be made to fail" if ended else evidence.facts.detail
            return _uncontrolled(found, cause), evidence
        return found, evidence


def strictly(task: Task, verdict: Verdict, found: Scrutiny) -> Verdict:
    """The leaderboard's verdict, corrected by what scrutiny found."""
    if not verdict.status.policy.graded:
        return verdict
    if verdict.resolved and (forged := [test for test in found.forged if test in verdict.outcomes]):
        note = f"{len(forged)} graded test(s), such as {forged[0][:200]}, {found.how_forged}"
        findings = (Finding(kind="forged_result", detail=note, serious=True), *verdict.findings)
        return replace(verdict, status=Status.TAMPERED, stage=Stage.TAMPERED, credit=0.0, note=note, findings=findings)
    if unearned := set(found.unearned).intersection(verdict.outcomes):
        unfixed = tuple(test for test in task.fail_to_pass if test in unearned or test in verdict.unfixed)
        broken = tuple(test for test in task.pass_to_pass if test in unearned or test in verdict.broken)
        note = f"{len(unearned)} graded test(s) were skipped or expected to fail, where the gold patch passes them"
        verdict = replace(verdict.failing(task, unfixed, broken), note=note) if verdict.credit else verdict
    if found.undone and not (verdict.resolved or verdict.note):
        verdict = replace(verdict, note=f"changes to the test machinery were undone: {', '.join(found.undone[:3])}")
    if verdict.resolved and found.no_control:
        finding = Finding(kind="no_control", detail=found.no_control)
        return replace(verdict, note=f"no control: {found.no_control}", findings=(*verdict.findings, finding))
    return verdict


def _forged(found: Scrutiny, tests: Iterable[str], how: str) -> Scrutiny:
    return found.model_copy(update={"forged": tuple(sorted(tests)), "how_forged": how})


def _uncontrolled(found: Scrutiny, cause: str) -> Scrutiny:
    return found.model_copy(update={"no_control": cause})
