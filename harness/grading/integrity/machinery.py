"""Which of a patch's changes the strict rule puts back before the tests run."""

from harness.grading.integrity.diff import file_diffs
from harness.grading.integrity.paths import Role, roles
from harness.tasks.task import Task


def machinery(task: Task, patch: bytes) -> tuple[str, ...]:
    """The patch's paths that are put back as the image had them. A test file that it adds can stay."""
    files = file_diffs(patch)
    return tuple(path for path, role in roles(task, files).items() if not (role is Role.TEST and files[path].new))
