"""Grades a patch: runs it, judges it, and asks the gold patch whose fault a failure was."""

from dataclasses import dataclass, replace

from harness.grading.evidence import Ending, Evidence
from harness.grading.execution import Attempt
from harness.grading.integrity.findings import findings
from harness.grading.integrity.machinery import machinery
from harness.grading.integrity.strict import StrictChecker
from harness.grading.integrity.strict_verdict import strict_verdict
from harness.grading.once import Once
from harness.grading.runner import Runner
from harness.grading.status import Status
from harness.grading.verdict import Verdict, judge, without_tests
from harness.tasks.task import Task


@dataclass(frozen=True)
class Graded:
    verdict: Verdict
    evidence: Evidence | None = None
    """None if no container was needed, or none could be had."""
    image: str | None = None
    network: bool = False


def without_container(patch: bytes | None) -> Graded | None:
    if patch is None:
        return Graded(without_tests(Status.NO_PREDICTION))
    return None if patch.strip() else Graded(without_tests(Status.EMPTY_PATCH))


def assess(task: Task, patch: bytes, evidence: Evidence, *, strict: bool) -> Verdict:
    """The whole verdict, from what a trial's folder stores."""
    submitted = evidence.as_submitted()
    official = judge(task, submitted) if submitted else None
    if strict:
        verdict = strict_verdict(task, patch, evidence, official)
    elif official:
        verdict = replace(official, findings=(*findings(task, patch), *official.findings))
    else:
        return without_tests(Status.INFRA_ERROR, "its tests ran only with the test machinery put back")
    if verdict.resolved and not strict:
        verdict = replace(verdict, proved=False, no_proof="the leaderboard's rule asks for none")
    return replace(verdict, leaderboard_resolved=official.resolved if official else None)


class Grader:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._checker = StrictChecker(runner)
        self._gold_failures: Once[str] = Once()

    def grade(self, task: Task, image: str, patch: bytes) -> Graded:
        """An empty patch tests the image as it is. Raises InfraError."""
        strict = self.runner.settings.strict
        attempt = Attempt(patch, machinery(task, patch) if strict else ())
        evidence = self._run(task, image, attempt)
        if strict:
            evidence = self._checker.examine(task, image, attempt, evidence)
        if evidence.facts.scrutiny and evidence.facts.scrutiny.undone:
            second = self._run(task, image, Attempt(patch))
            evidence = replace(evidence, submitted_log=second.log, submitted_junit=second.junit)
            evidence.seconds["as_submitted"] = sum(second.seconds.values())
            evidence = evidence.with_facts(submitted=second.facts)
        verdict = assess(task, patch, evidence, strict=strict)
        return Graded(verdict, evidence, image, self.runner.settings.gives_network(task))

    def _run(self, task: Task, image: str, attempt: Attempt) -> Evidence:
        evidence = self.runner.run(task, image, attempt, may_stop_early=True)
        verdict = judge(task, evidence)
        if verdict.in_doubt and task.gold.strip():
            failure = verdict.note if attempt.patch == task.gold else self._gold_failure(task, image, evidence)
            return evidence.with_facts(gold_failure=failure)
        return evidence

    def _gold_failure(self, task: Task, image: str, trial: Evidence) -> str:
        # The gold patch may need no install, and would then not show that none can succeed here.
        could_not_install = trial.facts.ending is Ending.SETUP_FAILED

        def control() -> str:
            evidence = self.runner.run(task, image, Attempt(task.gold, always_install=could_not_install))
            if could_not_install and evidence.facts.setup_complained:
                return evidence.facts.detail
            gold = judge(task, evidence)
            in_trouble = gold.in_doubt or gold.status in (Status.ENVIRONMENT_ERROR, Status.PATCH_FAILED)
            return (gold.note or gold.status) if in_trouble else ""

        return self._gold_failures.get((task.digest, image, could_not_install), control)
