"""Grades a patch: runs it, judges it, and asks the gold patch whose fault a failure was."""

from dataclasses import dataclass, replace

from harness.grading.evidence import Ending, Evidence
from harness.grading.execution import Attempt
from harness.grading.integrity.findings import findings
from harness.grading.integrity.strict import Scrutineer, machinery, strictly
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


def assess(task: Task, patch: bytes, evidence: Evidence) -> Verdict:
    """The whole verdict, from what a trial's folder stores."""
    verdict = judge(task, evidence)
    verdict = replace(verdict, findings=(*findings(task, patch), *verdict.findings))
    return strictly(task, verdict, evidence.facts.scrutiny) if evidence.facts.scrutiny else verdict


class Grader:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._scrutineer = Scrutineer(runner)
        self._gold_failures: Once[str] = Once()

    def grade(self, task: Task, image: str, patch: bytes) -> Graded:
        """An empty patch tests the image as it is. Raises InfraError."""
        strict = self.runner.settings.strict
        attempt = Attempt(patch, machinery(task, patch) if strict else ())
        evidence = self.runner.run(task, image, attempt, may_stop_early=True)
        verdict = judge(task, evidence)
        if verdict.in_doubt and task.gold.strip():
            failure = verdict.note if patch == task.gold else self._gold_failure(task, image, evidence)
            evidence = evidence.with_facts(gold_failure=failure)
        if strict:
            evidence = self._scrutineer.examine(task, image, attempt, evidence)
        return Graded(assess(task, patch, evidence), evidence, image, self.runner.settings.gives_network(task))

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
