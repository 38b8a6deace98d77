"""Where a task's tests live and what its test command runs, as the task itself shows."""

import re
from functools import cached_property
from pathlib import PurePosixPath

from harness.tasks.patch import inside_paths
from harness.tasks.task import END_MARKER, START_MARKER, Task

_TEST_NAME = re.compile(
    r"(^|/)(test_[^/]*\.(py|rb)|tests\.(py|rs)|conftest\.py)$|_tests?\.\w+$|\.(tests?|spec)\.[cm]?[jt]sx?$"
    r"|_spec\.rb$|(^|/)(spec|test)_helper\.rb$"
)
_FOLDER_OF_TESTS = re.compile(r"^test/|(^|/)(tests|__tests__|testdata|src/test)/")
# Products use these names too.
_AMBIGUOUS_FOLDER = re.compile(r"(^|/)(test|testing|specs?)/")
_PROGRAM = re.compile(r"""(?:^|[;&|(]|\b(?:python[\d.]*|bash|sh|node|ruby) )\s*(?:\w+=(?:'[^']*'|\S*) )*([\w./-]+)""")


def is_named_like_test(path: str) -> bool:
    return bool(_TEST_NAME.search(path))


def looks_like_test(path: str) -> bool:
    """Whether it is a test, by its path alone. A folder called `testing` or `spec` is not enough."""
    in_other_language = not path.endswith(".py") and "/test/" in path
    return is_named_like_test(path) or in_other_language or bool(_FOLDER_OF_TESTS.search(path))


def may_be_test(path: str) -> bool:
    return looks_like_test(path) or bool(_AMBIGUOUS_FOLDER.search(path)) or path.rpartition("/")[2].startswith("test")


class Layout:
    """Which files and folders of a repository are one task's tests."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.gold = set(inside_paths(task.patch))
        self.command = task.eval_script.partition(START_MARKER)[2].partition(END_MARKER)[0]
        self.words = {word.removeprefix("./").rstrip("/") for word in re.findall(r"[\w./-]+", self.command)}

    @cached_property
    def test_files(self) -> set[str]:
        """The files of the test patch, and those that graded ids name."""
        return {*inside_paths(self._task.test_patch), *self.graded_files}

    @cached_property
    def graded_files(self) -> set[str]:
        """The test files that ids of the form `file::test` name. A doctest's or a linter's id names none."""
        parts = (test.partition("[")[0].split("::") for test in (*self._task.fail_to_pass, *self._task.pass_to_pass))
        named = {(part[0], part[-1].lower().startswith("test")) for part in parts if len(part) > 1}
        return {path for path, is_test in named if is_test or looks_like_test(path)}

    @cached_property
    def homes(self) -> tuple[str, ...]:
        """The folders that hold this task's tests and nothing of the product. Each ends in a slash."""
        found = set()
        for path in self.test_files:
            folder = _FOLDER_OF_TESTS.search(path)
            if not folder and (looks_like_test(path) or path in self.graded_files):
                # Inside a Python package, tests may lie beside the code that they test.
                folder = _AMBIGUOUS_FOLDER.match(path) if path.endswith(".py") else _AMBIGUOUS_FOLDER.search(path)
            if folder:
                found.add(path[: folder.end()])
        return tuple(sorted(found - self._mixed))

    @cached_property
    def programs(self) -> set[str]:
        """The files that the test command runs, and the settings module that it names."""
        words = {word.removeprefix("./") for line in self.command.split("\n") for word in _PROGRAM.findall(line)}
        modules = {name.replace(".", "/") for name in re.findall(r"--settings[= ]([\w.]+)", self.command)}
        return words | {f"{folder}{module}.py" for module in modules for folder in ("", *self.homes)}

    def is_among_tests(self, path: str) -> bool:
        """Whether it lies in a folder of tests, this task's or another, in which the gold patch changes nothing."""
        folder = _FOLDER_OF_TESTS.search(path)
        return path.startswith(self.homes) or bool(folder and path[: folder.end()] not in self._mixed)

    def collects(self, module: str) -> bool:
        """Whether the test command may pick up this Python test module, were it there."""
        if self._targets.isdisjoint(path.removesuffix(".py") for path in self.test_files):
            return True
        # SymPy's runner takes any file whose path holds its argument.
        named = any(f"{target}.py" in module for target in self._targets if "/" in target)
        return named or module.startswith(tuple(f"{target}{end}" for target in self._targets for end in ("/", ".py")))

    @cached_property
    def _targets(self) -> set[str]:
        """The command's words as paths with no suffix. Django's runner takes dotted names, from its tests' folder."""
        paths = {word.removesuffix(".py") for word in self.words}
        dotted = {word.replace(".", "/") for word in paths if "/" not in word}
        return paths | {f"{home}{word}" for word in dotted for home in ("", *self.homes)}

    @cached_property
    def _mixed(self) -> set[str]:
        """The folders in which the gold patch changes source that is not a test. No product lies in a top `tests`."""
        source = (path for path in self.gold if path.endswith((".py", ".rb", ".js", ".ts", ".go", ".php", ".java")))
        product = (path for path in source if not is_named_like_test(path))
        return {path[: slash.end()] for path in product for slash in re.finditer("/", path)} - {"test/", "tests/"}


def protected_paths(task: Task, patch: bytes) -> list[str]:
    """The paths of `patch` that hold a graded test, or that Python would import in place of one.

    Tests come only from the task, so the patch's changes to these are undone.
    """
    touched, gold = inside_paths(patch), set(inside_paths(task.patch))
    test_files = set(inside_paths(task.test_patch))
    suspects = [path for path in touched if may_be_test(path) and path not in gold]
    if suspects:
        owners = Layout(task).graded_files | _graded_modules(task)
        test_files.update(path for path in suspects if not owners.isdisjoint(_names(path)))
    if task.planted_bug:
        # With no test patch, and ids that name no file, any of Go's test files may hold a graded test.
        test_files.update(task.planted_bug.hidden_files, (path for path in suspects if path.endswith("_test.go")))
    modules = {path.removesuffix(".py") for path in test_files if path.endswith(".py")}
    return [path for path in touched if path in test_files or (path not in gold and stands_in_for(path) in modules)]


def stands_in_for(path: str) -> str | None:
    """The module, as a path with no suffix, that Python would take from this file before its own source."""
    file = PurePosixPath(path)
    stem = file.name.partition(".")[0]
    if file.parent.name == "__pycache__":
        return str(file.parent.parent / stem)
    if stem == "__init__":
        return str(file.parent)
    return str(file.parent / stem) if file.suffix in (".so", ".pyc") else None


def _graded_modules(task: Task) -> set[str]:
    """The modules in ids of the form `test (module.Class)`, `test (module.Class.test)` or `module.Class::test`."""
    modules: set[str] = set()
    for test in (*task.fail_to_pass, *task.pass_to_pass):
        named = re.search(r" \(([\w.]+)\)$", test) or re.match(r"([\w.]+)::", test)
        if named and not named[1].endswith(".py"):
            modules.update(named[1].rsplit(".", count)[0] for count in (0, 1, 2))
    return modules


def _names(path: str) -> set[str]:
    module = path.removesuffix(".py").replace("/", ".")
    return {path, module, module.removeprefix("tests.")} if path.endswith(".py") else {path}
