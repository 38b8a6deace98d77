"""Which of a patch's changes the strict rule puts back before the tests run."""

from collections.abc import Mapping

from harness.grading.integrity.diff import file_diffs
from harness.grading.integrity.paths import Role, roles
from harness.sandbox.archive import File
from harness.tasks.task import Task


def machinery(task: Task, patch: bytes) -> tuple[str, ...]:
    """The patch's paths that are put back as the image had them. A test file that it adds can stay."""
    files = file_diffs(patch)
    return tuple(path for path, role in roles(task, files).items() if not (role is Role.TEST and files[path].new))


def originals(
    task: Task, patch: bytes, before: Mapping[str, File], after: Mapping[str, File]
) -> dict[str, File | None]:
    """What to put in place of each path of the machinery that the patch changed. None removes it."""
    changed = [path for path in machinery(task, patch) if not _same(before.get(path), after.get(path))]
    links = tuple(f"{path}/" for path in changed if path in after and after[path].symlink)
    changed += [path for path in before if path.startswith(links)]
    return {path: before.get(path) for path in sorted(changed)}


def _same(one: File | None, other: File | None) -> bool:
    """Git keeps only one bit of a mode."""
    if one is None or other is None:
        return one is other
    return one._replace(mode=one.mode & 0o100) == other._replace(mode=other.mode & 0o100)
