"""The strict rule's work in containers: what a trial must show, and when the gold patch or no patch is asked."""

from harness.grading.evidence import Evidence, Scrutiny
from harness.grading.execution import Attempt
from harness.grading.runner import Runner
from harness.tasks.task import Task


class StrictChecker:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def examine(self, task: Task, image: str, attempt: Attempt, evidence: Evidence) -> Evidence:
        return evidence.with_facts(scrutiny=Scrutiny(undone=evidence.facts.undone))
