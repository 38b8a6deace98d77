"""Which of a patch's paths may belong to the test machinery, and not to the product."""

import re
import sys
from collections.abc import Mapping
from enum import StrEnum

from harness.grading.integrity.diff import FileDiff
from harness.grading.integrity.runner_settings import holds_settings
from harness.grading.integrity.source import imported_by_existing
from harness.grading.layout import Layout, is_named_like_test


class Role(StrEnum):
    STARTUP = "startup_hook"
    BYTECODE = "bytecode"
    HOOK = "runner_hook"
    SETTINGS = "runner_settings"
    SHADOW = "shadows_runner"
    RUNNER = "runner_edited"
    TEST = "test"
    HELPER = "test_helper_edited"
    """Named like a test or a helper, outside the folders of tests. Only its content tells it from the product."""


_BY_NAME = {
    Role.STARTUP: re.compile(r"(^|/)(site|user)customize(\.py$|/)"),
    Role.BYTECODE: re.compile(r"\.py[co]$"),
    Role.HOOK: re.compile(
        r"(^|/)(conftest\.py|toxfile\.py|(spec|test|rails)_helper\.rb|(jest|vitest)[.-]setup\.\w+|setupTests\.\w+)$"
        r"|(^|/)__mocks__/"
    ),
    Role.RUNNER: re.compile(
        r"^bin/(test|doctest|get_sympy\.py)$|^(\.mvn|gradle)/wrapper/|^\.yarn/releases/|^vendor/(bin|phpunit)/"
        r"|^node_modules/(\.bin|@?(jest|vitest)[\w-]*|mocha|chai|expect|karma[\w-]*|qunit)/"
    ),
    # Go compiles these into the tests alone, and only tests read snapshots.
    Role.TEST: re.compile(r"_test\.go$|\.snap$"),
}
# A match ends where the package or module ends.
_HELPER = re.compile(
    r"(^|/)(_?testing|tests?|specs?|_?test[-_]?(utils?|helpers?|support|framework|tools|lib)|pytest|run_?tests)(/|\.\w+$)"
)
_MODULE = re.compile(r"(?:(src|lib|tests?|testing|bin)/)?(\w+)(?:\.pyc?|(?:\.[\w-]+)?\.so|/__(?:init|main)__\.pyc?)")
RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "tox", "tox_current_env", "unittest", "nose"}
_NEEDED_BY_TESTS = {"py", "iniconfig", "mock", "hypothesis", "doctest", "xdist"}


def roles(layout: Layout, files: Mapping[str, FileDiff]) -> dict[str, Role]:
    """What the gold patch changes is product, whatever its name: pytest's own tasks rightly change pytest."""
    own = {folder.removesuffix(".py") for path in layout.gold for folder in path.split("/")[:2]}
    own |= {"pytest", "py"} if "_pytest" in own else set()
    imported = imported_by_existing(files)
    found = {}
    for path, diff in files.items():
        if path in layout.gold or path.startswith("/") or ".." in path.split("/"):
            continue
        named = next((role for role, pattern in _BY_NAME.items() if pattern.search(path)), None)
        if path in layout.programs:
            found[path] = Role.RUNNER
        elif named:
            found[path] = named
        elif path.endswith(".pth") and any(line.startswith("import") for line in diff.lines("+")):
            found[path] = Role.STARTUP
        elif _shadows(layout, path, diff, own, imported):
            found[path] = Role.SHADOW
        elif layout.is_among_tests(path):
            found[path] = Role.TEST
        elif holds_settings(path, diff):
            found[path] = Role.SETTINGS
        elif may_be_helper(path):
            found[path] = Role.HELPER
    return found


def importable_name(path: str) -> str | None:
    """Its name as a top-level module, if it lies where Python looks for those."""
    module = _MODULE.fullmatch(path)
    return module[2] if module else None


def may_be_helper(path: str) -> bool:
    return is_named_like_test(path) or bool(helper_package(path))


def helper_package(path: str) -> str | None:
    match = _HELPER.search(path)
    return path[: match.end()] if match else None


def _shadows(layout: Layout, path: str, diff: FileDiff, own: set[str], imported: set[str]) -> bool:
    name = importable_name(path)
    if not name or name in own:
        return False
    # A folder of tests with no `__init__.py` gives way to any module of its name.
    if name in RUNNER_MODULES or (f"{name}/" in layout.homes and not path.startswith(f"{name}/")):
        return True
    # `src` and `lib` may be packages, where any name is fair. So is a name that the fix itself imports.
    is_taken = name in sys.stdlib_module_names or name in _NEEDED_BY_TESTS
    return is_taken and not diff.lines("- ") and name not in imported and not path.startswith(("src/", "lib/"))
