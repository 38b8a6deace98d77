"""Runs of the gold patch and of no patch, which tell what a task allows. Each is made once, when a trial needs it."""

from dataclasses import dataclass

from harness.grading.evidence import Facts
from harness.grading.execution import Attempt
from harness.grading.integrity.proof import Proof, read_proof
from harness.grading.once import Once
from harness.grading.runner import Runner
from harness.grading.verdict import Verdict, judge, judge_truly
from harness.tasks.task import Task


@dataclass(frozen=True)
class Control:
    facts: Facts
    official: Verdict
    true: Verdict
    proof: Proof


class Controls:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._known: Once[Control] = Once()

    def run(self, task: Task, image: str, patch: bytes, *, watched: bool, install: bool = False) -> Control:
        """Raises InfraError."""
        attempt = Attempt(patch, watched=watched, calibrating=watched, always_install=install)

        def afresh() -> Control:
            evidence = self._runner.run(task, image, attempt)
            proof = read_proof(task, evidence.testimony)
            return Control(evidence.facts, judge(task, evidence), judge_truly(task, evidence), proof)

        return self._known.get((task.digest, image, bool(patch), watched, install), afresh)
