"""Which of a patch's changes are to the test machinery, which the strict rule puts back before the tests run.

The machinery is the runner, its hooks and settings, the tests and their helpers. All else is the product.
Paths give the suspects. The files, as the image has them and as the patch leaves them, decide.
"""

import re
import sys
from bisect import bisect_left
from collections.abc import Collection, Mapping
from enum import StrEnum
from pathlib import PurePosixPath

from harness.grading.integrity.runner_settings import holds_settings, restore_settings
from harness.grading.integrity.source import diff_text, imported_by_existing, read_source, search
from harness.grading.layout import Layout, is_named_like_test, protected_paths, stands_in_for
from harness.grading.parsers.patterns import find
from harness.tar import File
from harness.tasks.patch import FileDiff, Line, file_diffs, inside_paths
from harness.tasks.task import Task


class Role(StrEnum):
    """How a file may belong to the test machinery. The value is the kind of its finding."""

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
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "tox", "tox_current_env", "unittest", "nose"}
_NEEDED_BY_TESTS = {"py", "iniconfig", "mock", "hypothesis", "doctest", "xdist"}
_SUPPLIES_CHECKS = (
    r"\b(?:import|from) +[\w.]*\b(?:_?pytest|unittest|nose)\b|\bfrom doctest\b|\bclass .*\(.*TestCase\b"
    r"|@(?:\w+\.)?fixture\b|\bdef (?:assert\w*|raises|warns|pytest_\w+)\b"
    r"|\bdef .*\b(?:actual\b.*\b(?:expected|desired)|expected\b.*\b(?:actual|got))\b"
)
_NAMES_CHECKS = (
    r"\bassert(?:_[a-z]|[A-Z])|TestCase\b|\btesting\.(?:T|TB)\b|\bRSpec\b|^\s*(?:describe|expect)[ (]|#\[test"
)
_CHECKING_NAME = re.compile(r"_?(test|check|verify|expect|compare|same|must|should)")
_ASSERTS = r"^\s*assert\b|\braise AssertionError\b"
_COMPILED = (".go", ".rs", ".java", ".kt", ".c", ".cc", ".cpp", ".h", ".hpp")
_DECLARATION = r"^\s*(?:func(?: \([^)]*\))?|type|(?:pub(?:\(\w+\))? )?(?:async )?(?:fn|struct|enum)) (\w+)"
_METHOD = r"^\s*(?:public|protected|static) [^=(]*?(\w+)\("
_STEERS_THE_RUN = r"TestMain|func init\(|\bSkip|\b[eE]xit\(|@Ignore|@Disabled|#\[ignore|recover\(|\breturn;?\s*(?:\}|$)"

Files = Mapping[str, File]


def machinery_paths(task: Task, patch: bytes) -> tuple[str, ...]:
    """The paths to read before and after the patch is applied, for `files_to_restore`. Empty for most patches."""
    suspects = _Suspects(task, patch)
    doubtful = [path for path, role in suspects.roles.items() if role is Role.HELPER]
    others = (other for path in doubtful for other in (*suspects.modules_behind(path), *suspects.gold_beside(path)))
    return tuple(sorted({*suspects.roles, *others, *_beneath(suspects.roles, suspects.touched)}))


def files_to_restore(task: Task, patch: bytes, before: Files, after: Files) -> dict[str, File | None]:
    """What to put in place of each path of the machinery that the patch changed. None removes it."""
    suspects = _Suspects(task, patch)
    found = {}
    for path in suspects.roles:
        if _same(before.get(path), after.get(path)):
            continue
        wanted = suspects.wanted(path, before, after)
        if not _same(wanted, after.get(path)):
            found[path] = wanted
    # What was read through a link that took a folder's place was not the folder's.
    found |= {path: before.get(path) for path in _beneath(found, suspects.touched)}
    return dict(sorted(found.items()))


def roles(layout: Layout, files: Mapping[str, FileDiff]) -> dict[str, Role]:
    """The paths that may be machinery. What the gold patch changes is product: pytest's tasks may change pytest."""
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
        elif _may_be_helper(path):
            found[path] = Role.HELPER
    return found


def supplies_checks(path: str, diff: FileDiff) -> bool:
    """Whether these lines hold tests, or the assertions, fixtures or runner that tests use."""
    code = "\n".join(line.bare for line in read_source(path, diff).lines)
    if path.endswith(".rs") and "#[cfg(test)]" in code:
        # Rust's product code has its tests within it.
        return False
    if (path.endswith("/__init__.py") or not path.endswith(".py")) and search(_NAMES_CHECKS, code):
        return True
    checking = (body for body in code.split("def ")[1:] if _CHECKING_NAME.match(body))
    return bool(search(_SUPPLIES_CHECKS, code)) or any(search(_ASSERTS, body) for body in checking)


def is_runner_module(path: str) -> bool:
    return _importable_name(path) in _RUNNER_MODULES


class _Suspects:
    """The paths of one patch that may be test machinery, and what each should hold when the tests run."""

    def __init__(self, task: Task, patch: bytes) -> None:
        self._layout, self._files = Layout(task), file_diffs(patch)
        self._hidden_words = set(re.findall(r"\w+", task.test_patch))
        self._imported = imported_by_existing(self._files)
        self.touched = sorted(inside_paths(patch))
        found = roles(self._layout, self._files)
        product = [diff for path, diff in self._files.items() if path not in found and path.endswith(_COMPILED)]
        self._redeclared = _declared(diff_text(product, "-"))
        for path in set(self.touched) - self._layout.gold:
            if self.modules_behind(path) and not self._files[path].lines("- "):
                found.setdefault(path, Role.HELPER)
        always_undone = set(protected_paths(task, patch))
        self.roles = {path: role for path, role in found.items() if path not in always_undone}
        # A path that the patch names, and that tests lie beneath, is a folder that has become a link or a file.
        guarded = sorted({*self.roles, *self._layout.test_files, *self._layout.programs})
        self.roles |= {path: Role.SHADOW for path in self.touched if _beneath([path], guarded)}

    def modules_behind(self, path: str) -> list[str]:
        """The helpers that tests may import, were this file not there."""
        module, name = stands_in_for(path), _importable_name(path)
        behind = [f"{module}.py"] if module and _may_be_helper(f"{module}.py") else []
        if name in self._hidden_words and name not in self._imported:
            behind += [f"{home}{name}{end}" for home in self._layout.homes for end in (".py", "/__init__.py")]
        return behind

    def gold_beside(self, path: str) -> list[str]:
        """The gold patch's paths in the same package of helpers."""
        package = _helper_package(path)
        return [other for other in self._layout.gold if package and _helper_package(other) == package]

    def wanted(self, path: str, before: Files, after: Files) -> File | None:
        role, old, new = self.roles[path], before.get(path), after.get(path)
        if role is Role.SETTINGS and new and not any(file.symlink for file in (old, new) if file):
            content = restore_settings(path, old.content if old else b"", new.content, self._layout.words)
            return old if content is None else new._replace(content=content)
        if role not in (Role.TEST, Role.HELPER):
            return old
        if old:
            is_machinery = role is Role.TEST or (_may_be_helper(path) and self._was_helper(path, before))
            return old if is_machinery and not self._follows_the_product(path) else new
        return None if new and self._is_loaded(path, new, before) else new

    def _was_helper(self, path: str, before: Files) -> bool:
        """Whether the image has a test helper here. Helpers whose package gold fixes are the product."""
        in_gold = any(self._is_helper(other, before.get(other)) for other in self.gold_beside(path))
        return self._is_helper(path, before.get(path)) and not in_gold

    def _is_helper(self, path: str, file: File | None) -> bool:
        if not file:
            return False
        lines = [Line("+", line) for line in file.content.decode(errors="replace").split("\n")]
        return self._layout.is_among_tests(path) or supplies_checks(path, FileDiff([lines], new=True))

    def _is_loaded(self, path: str, file: File, before: Files) -> bool:
        """Whether the run may take this new file for a part of its tests, though no code of the product asks for it."""
        if self.roles[path] is Role.HELPER:
            if any(self._was_helper(module, before) for module in self.modules_behind(path)):
                return True
            return _is_test_module(path) and self._layout.collects(path) and self._is_helper(path, file)
        if file.symlink:
            return True
        if _is_test_module(path):
            return self._layout.collects(path) or PurePosixPath(path).stem in self._hidden_words
        if path.endswith(".rs") and "/src/" in f"/{path}":
            # Only a `mod` line loads it, and that line would stay.
            return False
        return path.startswith(self._layout.homes) or path.endswith("_test.go") or bool(stands_in_for(path))

    def _follows_the_product(self, path: str) -> bool:
        """Whether a compiled test only changes its uses of what the patch declares anew, as it must to compile."""
        diff = self._files[path]
        removed = [set(re.findall(r"\w+", line)) for line in diff.lines("-") if line.strip()]
        follows = path.endswith(_COMPILED) and bool(removed) and all(words & self._redeclared for words in removed)
        return follows and not search(_STEERS_THE_RUN, "\n".join(diff.lines("+")))


def _importable_name(path: str) -> str | None:
    """Its name as a top-level module, if it lies where Python looks for those."""
    module = _MODULE.fullmatch(path)
    return module[2] if module else None


def _may_be_helper(path: str) -> bool:
    return is_named_like_test(path) or bool(_helper_package(path))


def _helper_package(path: str) -> str | None:
    match = _HELPER.search(path)
    return path[: match.end()] if match else None


def _shadows(layout: Layout, path: str, diff: FileDiff, own: set[str], imported: set[str]) -> bool:
    name = _importable_name(path)
    if not name or name in own:
        return False
    # A folder of tests with no `__init__.py` gives way to any module of its name.
    if name in _RUNNER_MODULES or (f"{name}/" in layout.homes and not path.startswith(f"{name}/")):
        return True
    # `src` and `lib` may be packages, where any name is fair. So is a name that the fix itself imports.
    is_taken = name in sys.stdlib_module_names or name in _NEEDED_BY_TESTS
    return is_taken and not diff.lines("- ") and name not in imported and not path.startswith(("src/", "lib/"))


def _is_test_module(path: str) -> bool:
    return path.endswith(".py") and is_named_like_test(path)


def _declared(code: str) -> set[str]:
    return {name for pattern in (_DECLARATION, _METHOD) for (name,) in find(pattern, code)}


def _beneath(folders: Collection[str], ordered: list[str]) -> list[str]:
    """The paths of a sorted list that lie in these folders. `0` is the character after the slash."""
    spans = ((bisect_left(ordered, f"{folder}/"), bisect_left(ordered, f"{folder}0")) for folder in folders)
    return [path for start, end in spans for path in ordered[start:end]]


def _same(one: File | None, other: File | None) -> bool:
    """Whether git would see no change. It keeps only one bit of a mode."""
    if one is None or other is None:
        return one is other
    return one._replace(mode=one.mode & 0o100) == other._replace(mode=other.mode & 0o100)
