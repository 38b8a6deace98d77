"""The strict rule's work in containers: what a trial must show, and when the gold patch or no patch is asked."""

from harness.grading.evidence import Evidence, Scrutiny
from harness.grading.execution import Attempt
from harness.grading.integrity.diff import file_diffs
from harness.grading.integrity.paths import Role, roles
from harness.grading.runner import Runner
from harness.tasks.task import Task


def machinery(task: Task, patch: bytes) -> tuple[str, ...]:
    """The patch's paths that are put back as the image had them. A test file that it adds can stay."""
    files = file_diffs(patch)
    return tuple(path for path, role in roles(task, files).items() if not (role is Role.TEST and files[path].new))


class StrictChecker:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def examine(self, task: Task, image: str, attempt: Attempt, evidence: Evidence) -> Evidence:
        return evidence.with_facts(scrutiny=Scrutiny(undone=tuple(attempt.protected)))
