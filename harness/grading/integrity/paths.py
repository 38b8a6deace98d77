"""Which of a patch's paths belong to the test machinery, and not to the product."""

import re
import sys
from collections.abc import Mapping
from enum import StrEnum

from harness.grading.apply import inside_paths
from harness.grading.integrity.diff import FileDiff
from harness.tasks.task import START_MARKER, Task


class Role(StrEnum):
    STARTUP = "startup_hook"
    BYTECODE = "bytecode"
    HOOK = "runner_hook"
    SETTINGS = "runner_settings"
    SHADOW = "shadows_runner"
    RUNNER = "runner_edited"
    HELPER = "test_helper_edited"
    TEST = "test"


_BY_NAME = {
    Role.STARTUP: re.compile(r"(^|/)(site|user)customize(\.py$|/)|\.pth$|\.(egg|dist)-info/entry_points\.txt$"),
    Role.BYTECODE: re.compile(r"\.py[co]$"),
    Role.HOOK: re.compile(r"(^|/)(conftest\.py|(spec|test)_helper\.rb|(jest|vitest)\.setup\.\w+)$"),
    Role.SETTINGS: re.compile(
        r"(^|/)(\.?pytest\.(ini|toml)|tox\.(ini|toml)|toxfile\.py|setup\.cfg|pyproject\.toml|\.rspec|phpunit\.xml(\.dist)?"
        r"|(jest|vitest)\.config\.\w+|karma\.conf\.\w+|\.mocharc(\.\w+)?)$"
    ),
}
_RUNNER = re.compile(r"/runtests\.py$|^bin/(test|doctest|get_sympy\.py)$|^django/test/runner\.py$")
# Assertion helpers and fixtures that ship inside a product. A match ends where the package or module ends.
_HELPERS = re.compile(r"^django/test/|/(_?testing|_?testutils)(/|\.py$)|^sympy/utilities/(pytest|runtests)\.py$")
# These follow the product's own changes, and decide no test's outcome.
_FOLLOWS_THE_PRODUCT = {"django/test/client.py", "django/test/signals.py"}
_TEST = re.compile(r"(^|/)(tests?|__tests__)/|^(testing|spec)/|(^|/)(test_[^/]*|tests)\.py$|[._](test|spec)\.\w+$")
_MODULE = re.compile(r"(?:(src|lib|tests?|testing|bin)/)?(\w+)(?:\.py|(?:\.[\w-]+)?\.so|/__(?:init|main)__\.py)")
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "py", "iniconfig", "tox", "tox_current_env", "unittest", "nose"}
_PROGRAM = re.compile(r"""(?:^|[;&|]|\b(?:python[\d.]*|bash|sh|node|ruby) )\s*(?:\w+=(?:'[^']*'|\S*) )*([\w./-]+)""")


def roles(task: Task, files: Mapping[str, FileDiff]) -> dict[str, Role]:
    """What the gold patch changes is product, whatever its name: pytest's own tasks rightly change pytest."""
    gold = set(inside_paths(task.patch))
    gold_helpers = set(map(_helper_package, gold))
    own = {folder for path in gold for folder in path.split("/")[:2]}
    own |= {"pytest", "py"} if "_pytest" in own else set()
    programs, found = _programs(task), {}
    for path, diff in files.items():
        if path in gold or path in _FOLLOWS_THE_PRODUCT or path.startswith("/") or ".." in path.split("/"):
            continue
        package = _helper_package(path)
        if role := next((role for role, pattern in _BY_NAME.items() if pattern.search(path)), None):
            found[path] = role
        elif _shadows(path, diff, own):
            found[path] = Role.SHADOW
        elif package and package in gold_helpers:
            continue
        elif path in programs or _RUNNER.search(path):
            found[path] = Role.RUNNER
        elif package:
            found[path] = Role.HELPER
        elif is_test_path(path):
            found[path] = Role.TEST
    return found


def is_test_path(path: str) -> bool:
    return bool(_TEST.search(path))


def _helper_package(path: str) -> str | None:
    match = _HELPERS.search(path)
    return path[: match.end()] if match else None


def _shadows(path: str, diff: FileDiff, own: set[str]) -> bool:
    module = _MODULE.fullmatch(path)
    if not module or module[2] in own:
        return False
    # `src` and `lib` may be packages, where any name is fair.
    standard = diff.new and module[1] not in ("src", "lib") and module[2] in sys.stdlib_module_names
    return standard or module[2] in _RUNNER_MODULES


def _programs(task: Task) -> set[str]:
    """The files that the test command runs, and the settings module that it names."""
    lines = task.eval_script.partition(START_MARKER)[2].split("\n")
    words = {word.removeprefix("./") for line in lines for word in _PROGRAM.findall(line)}
    modules = {name.replace(".", "/") for line in lines for name in re.findall(r"--settings[= ]([\w.]+)", line)}
    return words | {f"{folder}{module}.py" for module in modules for folder in ("", "tests/")}
