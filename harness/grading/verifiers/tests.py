"""Grades a patch: runs it, judges it, and asks the gold patch whose fault a failure was."""

from dataclasses import replace

from harness.grading.evidence import Ending, Evidence
from harness.grading.integrity.findings import findings
from harness.grading.integrity.machinery import machinery
from harness.grading.integrity.proof import read_proof
from harness.grading.integrity.strict import Controls, StrictChecker
from harness.grading.integrity.strict_verdict import strict_verdict
from harness.grading.phases.execution import Attempt
from harness.grading.phases.runner import AttemptRunner
from harness.grading.status import Status
from harness.grading.verdict import Verdict, judge_by_leaderboard, judge_by_tests, without_tests
from harness.grading.verifiers.protocol import Answer, Graded
from harness.tasks.task import Task


def without_container(patch: bytes | None) -> Graded | None:
    if patch is None:
        return Graded(without_tests(Status.NO_PREDICTION))
    return None if patch.strip() else Graded(without_tests(Status.EMPTY_PATCH))


def assess(task: Task, patch: bytes, evidence: Evidence, *, strict: bool) -> Verdict:
    """The whole verdict, from what a trial's folder stores."""
    submitted = evidence.as_submitted()
    official = judge_by_leaderboard(task, submitted) if submitted else None
    if strict:
        verdict = strict_verdict(task, patch, evidence, official)
    elif official:
        verdict = replace(official, findings=(*findings(task, patch), *official.findings))
    else:
        return without_tests(Status.INFRA_ERROR, "its tests ran only with the test machinery put back")
    if verdict.resolved and not strict:
        verdict = replace(verdict, proved=False, no_proof="the leaderboard's rule asks for none")
    return replace(verdict, leaderboard_resolved=official.resolved if official else None)


class TestsVerifier:
    def __init__(self, runner: AttemptRunner) -> None:
        self.runner = runner
        self._controls = Controls(runner)

    def grade(self, task: Task, image: str, answer: Answer) -> Graded:
        """An empty patch tests the image as it is."""
        patch = answer.patch
        strict = self.runner.settings.strict
        evidence = self._run_strictly(task, image, patch) if strict else self._run(task, image, Attempt(patch))
        verdict = assess(task, patch, evidence, strict=strict)
        return Graded(verdict, evidence, image, self.runner.settings.gives_network(task))

    def _run_strictly(self, task: Task, image: str, patch: bytes) -> Evidence:
        attempt = Attempt(patch, machinery(task, patch), watched=True)
        evidence = self._examined(task, image, attempt)
        if self._witness_is_in_the_way(task, image, attempt, evidence):
            evidence = self._examined(task, image, replace(attempt, watched=False))
        disturbed = (
            read_proof(task, evidence.testimony).is_disturbed and not judge_by_leaderboard(task, evidence).resolved
        )
        if not (evidence.facts.undone or disturbed):
            return evidence
        second = self._run(task, image, Attempt(patch))
        seconds = evidence.seconds | {"as_submitted": sum(second.seconds.values())}
        evidence = replace(evidence, seconds=seconds, submitted_log=second.log, submitted_junit=second.junit)
        return evidence.with_facts(submitted=second.facts)

    def _examined(self, task: Task, image: str, attempt: Attempt, *, in_full: bool = False) -> Evidence:
        evidence = self._run(task, image, attempt, in_full=in_full)
        found = StrictChecker(self._controls, task, image, attempt, evidence).examine()
        if evidence.facts.stopped_at_failure and (found.gold_fails or found.tolerated):
            return self._examined(task, image, attempt, in_full=True)
        return evidence.with_facts(scrutiny=found)

    def _witness_is_in_the_way(self, task: Task, image: str, attempt: Attempt, evidence: Evidence) -> bool:
        """Whether the gold patch fails beside it, and resolves alone."""
        if not (evidence.testimony and not evidence.testimony.obstacle and task.gold.strip()):
            return False
        facts = evidence.facts
        if attempt.patch == task.gold or read_proof(task, evidence.testimony).is_noticeable:
            has_cause = not judge_by_leaderboard(task, evidence).resolved
        else:
            has_cause = bool(facts.gold_failure or (facts.scrutiny and facts.scrutiny.gold_fails))
        if facts.ending is not Ending.FINISHED or not has_cause:
            return False

        def gold_resolves(watched: bool) -> bool:
            return bool(self._controls.run(task, image, task.gold, watched=watched).official.resolved)

        return gold_resolves(watched=False) and not gold_resolves(watched=True)

    def _run(self, task: Task, image: str, attempt: Attempt, *, in_full: bool = False) -> Evidence:
        evidence = self.runner.run(task, image, attempt, may_stop_early=not in_full)
        verdicts = [
            judge_by_leaderboard(task, evidence),
            *([judge_by_tests(task, evidence)] if attempt.watched else []),
        ]
        doubt = next((verdict for verdict in verdicts if verdict.in_doubt), None)
        if not (doubt and task.gold.strip()):
            return evidence
        if attempt.patch == task.gold:
            return evidence.with_facts(gold_failure=doubt.note)
        return evidence.with_facts(gold_failure=self._gold_failure(task, image, attempt, evidence))

    def _gold_failure(self, task: Task, image: str, attempt: Attempt, trial: Evidence) -> str:
        # The gold patch may need no install, and would then not show that none can succeed here.
        could_not_install = trial.facts.ending is Ending.SETUP_FAILED
        gold = self._controls.run(task, image, task.gold, watched=attempt.watched, install=could_not_install)
        if could_not_install and gold.facts.setup_complained:
            return gold.facts.detail
        verdict = gold.true if self.runner.settings.strict else gold.official
        in_trouble = verdict.in_doubt or verdict.status in (Status.ENVIRONMENT_ERROR, Status.PATCH_FAILED)
        return (verdict.note or verdict.status) if in_trouble else ""
