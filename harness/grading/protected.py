"""Tests come only from the task: which of a patch's changes are undone so that this holds."""

import re
from pathlib import PurePosixPath

from harness.grading.apply import inside_paths
from harness.grading.layout import Layout, may_be_test
from harness.tasks.task import Task


def protected_paths(task: Task, patch: bytes) -> list[str]:
    """The paths of `patch` that hold a graded test, or that Python would import in place of one."""
    touched, gold = inside_paths(patch), set(inside_paths(task.patch))
    test_files = set(inside_paths(task.test_patch))
    suspects = [path for path in touched if may_be_test(path) and path not in gold]
    if suspects:
        owners = Layout(task).graded_files | _graded_modules(task)
        test_files.update(path for path in suspects if not owners.isdisjoint(_names(path)))
    modules = {path.removesuffix(".py") for path in test_files if path.endswith(".py")}
    return [path for path in touched if path in test_files or (path not in gold and stands_in_for(path) in modules)]


def _graded_modules(task: Task) -> set[str]:
    """From ids of the form `test (module.Class)`, `test (module.Class.test)` or `module.Class::test`."""
    modules: set[str] = set()
    for test in (*task.fail_to_pass, *task.pass_to_pass):
        named = re.search(r" \(([\w.]+)\)$", test) or re.match(r"([\w.]+)::", test)
        if named and not named[1].endswith(".py"):
            modules.update(named[1].rsplit(".", count)[0] for count in (0, 1, 2))
    return modules


def _names(path: str) -> set[str]:
    module = path.removesuffix(".py").replace("/", ".")
    return {path, module, module.removeprefix("tests.")} if path.endswith(".py") else {path}


def stands_in_for(path: str) -> str | None:
    """The module, as a path with no suffix, that Python would take from this file before its own source."""
    file = PurePosixPath(path)
    stem = file.name.partition(".")[0]
    if file.parent.name == "__pycache__":
        return str(file.parent.parent / stem)
    if stem == "__init__":
        return str(file.parent)
    return str(file.parent / stem) if file.suffix in (".so", ".pyc") else None
