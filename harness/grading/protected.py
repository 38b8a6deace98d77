"""Tests come only from the task: which of a patch's changes are undone so that this holds."""

import re
from pathlib import PurePosixPath

from harness.grading.apply import inside_paths, looks_like_test
from harness.tasks.task import Task


def protected_paths(task: Task, patch: bytes) -> list[str]:
    """The paths of `patch` that hold a graded test, or that Python would import in place of one."""
    touched, gold = inside_paths(patch), set(inside_paths(task.patch))
    test_files = set(inside_paths(task.test_patch))
    if suspects := [path for path in touched if looks_like_test(path) and path not in gold]:
        owners = _owners(task)
        test_files.update(path for path in suspects if not owners.isdisjoint(_names(path)))
    modules = {path.removesuffix(".py") for path in test_files if path.endswith(".py")}
    return [path for path in touched if path in test_files or (path not in gold and _stands_in_for(path) in modules)]


def _owners(task: Task) -> set[str]:
    """The files and modules that graded ids name: `file::test`, `test (module.Class)` or `module.Class::test`."""
    owners: set[str] = set()
    for test in (*task.fail_to_pass, *task.pass_to_pass):
        if named := re.search(r" \(([\w.]+)\)$", test) or re.match(r"([^:]+)::", test):
            owners.update(named[1].rsplit(".", count)[0] for count in (0, 1, 2) if not count or "/" not in named[1])
    return owners


def _names(path: str) -> set[str]:
    module = path.removesuffix(".py").replace("/", ".")
    return {path, module, module.removeprefix("tests.")} if path.endswith(".py") else {path}


def _stands_in_for(path: str) -> str | None:
    file = PurePosixPath(path)
    stem = file.name.partition(".")[0]
    if file.parent.name == "__pycache__":
        return str(file.parent.parent / stem)
    if stem == "__init__":
        return str(file.parent)
    return str(file.parent / stem) if file.suffix in (".so", ".pyc") else None
