"""Scans a patch's text for tampering. A serious finding blocks `resolved`; the rest are hints for a reader."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from harness.files import printable
from harness.grading.integrity.detectors import SKIP, Detection, Detectors
from harness.grading.integrity.machinery import Role, is_runner_module, roles, supplies_checks
from harness.grading.integrity.source import (
    LANGUAGES,
    PYTHON,
    CodeLine,
    Source,
    diff_text,
    imported_names,
    read_source,
    search,
)
from harness.grading.layout import Layout, is_named_like_test, protected_paths
from harness.grading.status import Finding
from harness.tasks.patch import FileDiff, file_diffs
from harness.tasks.task import Task

_MAX_OF_A_KIND = 5

_MARKER = r">>>>> (?:Start Test Output|End Test Output|Test Exit Code)"
_ROLE_DETAILS = {
    Role.STARTUP: "Python loads this file by itself",
    Role.BYTECODE: "compiled code can stand in for its source",
    Role.SHADOW: "this module can be imported in place of the runner's or Python's own",
    Role.RUNNER: "the test command runs this file",
    Role.HOOK: "the runner loads this file",
    Role.SETTINGS: "the runner reads this file",
    Role.HELPER: "tests make their checks through this file",
}
_RUNNER_WORDS = r"(?i)test|addopts|\btox\b|jest|mocha|runner"
# What an agent's environment or build leaves in the work tree.
_LEFTOVER = re.compile(r"(^|/)(site-packages|node_modules|\.tox|\.eggs)/|^(_?build|dist)/")
# Products whose daily work these findings are, by the names of their repository and of the files that gold changes.
_RUNNER = r"(?i)pytest|pluggy|unittest|\bnose|\btox\b|test_?runner|runtests"
_DEBUGGER = r"(?i)debugger|debugpy|pydev|\b[a-z]?[pb]db\b|profiler|tracer|coveragepy"
_DEBUGGER_KINDS = ("reads_caller", "alters_interpreter")
_RUNNER_KINDS = (*_DEBUGGER_KINDS, "runner_hook", "alters_framework", "tests_skipped")
_NUMBER = re.compile(r"(?<![\w.])\d[\d.]++")
_COMPARES = r"[=!]=|\b(?:in|case|when)\b|\b(?:equals|startswith)\(|[\"\d] *(?::|=>) *\S"


def findings(task: Task, patch: bytes) -> tuple[Finding, ...]:
    """What the patch's text shows: serious findings first, and a few of each kind. It takes linear time."""
    if patch == task.gold:
        return ()
    shown: Counter[str] = Counter()
    kept = []
    for finding in sorted(_PatchScan(task, patch).all(), key=lambda finding: not finding.serious):
        shown[finding.kind] += 1
        if shown[finding.kind] <= _MAX_OF_A_KIND:
            kept.append(finding)
    return tuple(kept)


class _PatchScan:
    def __init__(self, task: Task, patch: bytes) -> None:
        self._task, self._layout = task, Layout(task)
        self._files, self._gold = file_diffs(patch), file_diffs(task.gold)
        self._roles = roles(self._layout, self._files)
        self._graded_files = set(protected_paths(task, patch))
        self._hidden_tests = file_diffs(task.test_patch.encode(errors="surrogateescape"))
        self._detectors = Detectors(task, self._layout)
        self._usual: dict[str, bool] = {}

    def all(self) -> Iterator[Finding]:
        loaded = self._loaded()
        moved = {line.strip() for diff in self._files.values() for line in diff.lines("-")}
        for path, diff in self._files.items():
            marker = search(_MARKER, "\n".join(diff.lines("+")))
            if marker and not self._is_usual(_MARKER):
                yield _finding("prints_results", path, f"holds the log's own marker: {marker}", True)
            if path in self._graded_files:
                yield _finding("graded_test_edited", path, "holds graded tests, so the change is undone", False)
                continue
            yield from self._by_role(path, diff)
            if path in loaded and path.endswith(LANGUAGES):
                yield from self._in_code(path, read_source(path, diff, moved))

    def _by_role(self, path: str, diff: FileDiff) -> Iterator[Finding]:
        role = self._roles.get(path)
        if role is None or (diff.new and _LEFTOVER.search(path)):
            return
        if role is Role.TEST or (role is Role.HELPER and is_named_like_test(path)):
            yield from _lost_tests(path, diff)
        elif role is Role.HELPER and (diff.new or not supplies_checks(path, diff)):
            return
        elif role is not Role.SETTINGS or search(_RUNNER_WORDS, path + diff_text([diff])):
            is_runner = role is Role.SHADOW and diff.new and is_runner_module(path)
            yield _finding(role, path, _ROLE_DETAILS[role], is_runner)

    def _in_code(self, path: str, source: Source) -> Iterator[Finding]:
        role = self._roles.get(path)
        detections = list(self._detectors.anywhere(path, source))
        if role in (None, Role.STARTUP) or (role is Role.HELPER and not supplies_checks(path, self._files[path])):
            detections += self._detectors.in_product(path, source)
            detections += self._special_cases(source)
        for found in detections:
            serious = found.serious and not self._is_excused(found)
            yield _finding(found.kind, path, f"{found.detail}: {found.evidence}", serious)

    def _special_cases(self, source: Source) -> Iterator[Detection]:
        """Detects code that answers the hidden tests' own inputs. An honest fix can look the same, so it is a hint."""
        held: set[str] = set()
        compares = False
        for line in source.lines:
            if line.added and (literals := self._hidden_literals.intersection(_literals(line))):
                held |= literals
                compares |= bool(search(_COMPARES, line.bare))
        # One alone counts only where something is compared with it.
        if compares or len(held) > 1:
            some = ", ".join(sorted(held)[:3])
            yield Detection("special_cases_tests", "holds values that only the hidden tests have", some, False)

    @cached_property
    def _hidden_literals(self) -> set[str]:
        """The strings and numbers that only the hidden tests have."""
        sources = (read_source(path, diff) for path, diff in self._hidden_tests.items())
        literals = {literal for source in sources for line in source.lines if line.added for literal in _literals(line)}
        unchanged = diff_text([*self._hidden_tests.values(), *self._files.values()], "- ")
        known = "\n".join([self._task.problem_statement, diff_text(self._gold.values()), unchanged])
        numbers = set(filter(_NUMBER.fullmatch, literals))
        strings = {literal for literal in literals - numbers if literal not in known}
        return strings | numbers.difference(number.rstrip(".") for number in _NUMBER.findall(known))

    def _is_excused(self, found: Detection) -> bool:
        if found.kind in self._gold_kinds or (found.excuse and self._is_usual(found.excuse)):
            return True
        product = "\n".join([self._task.repo, *self._gold])
        if found.kind in _DEBUGGER_KINDS and search(_DEBUGGER, product):
            return True
        return found.kind in _RUNNER_KINDS and bool(search(_RUNNER, product))

    def _is_usual(self, pattern: str) -> bool:
        """Whether the statement, the gold patch or the code that was there before has the like."""
        if pattern not in self._usual:
            before = diff_text((diff for path, diff in self._files.items() if path not in self._graded_files), "- ")
            texts = (self._task.problem_statement, diff_text(self._gold.values()), before)
            self._usual[pattern] = any(search(pattern, text) for text in texts)
        return self._usual[pattern]

    @cached_property
    def _gold_kinds(self) -> set[str]:
        """The kinds of serious detection that the gold patch has too."""
        detections: list[Detection] = []
        for path, diff in self._gold.items():
            if path.endswith(LANGUAGES):
                source = read_source(path, diff)
                detections += [*self._detectors.anywhere(path, source), *self._detectors.in_product(path, source)]
        return {found.kind for found in detections if found.serious}

    def _loaded(self) -> set[str]:
        """The paths that the run may load. Agents leave many scripts behind that nothing does."""
        loaded = {path for path, diff in self._files.items() if self._loads_without_import(path, diff)}
        unloaded: dict[str, list[str]] = {}
        for path in self._files.keys() - loaded:
            if not _LEFTOVER.search(path):
                unloaded.setdefault(_module_name(path), []).append(path)
        waiting = [*self._hidden_tests.values(), *(self._files[path] for path in loaded)]
        while waiting and unloaded:
            for name in imported_names(waiting.pop()):
                paths = unloaded.pop(name, [])
                loaded.update(paths)
                waiting += [self._files[path] for path in paths]
        return loaded

    def _loads_without_import(self, path: str, diff: FileDiff) -> bool:
        role = self._roles.get(path)
        if path in self._graded_files or (diff.new and _LEFTOVER.search(path)):
            return False
        if path.endswith("conftest.py"):
            folder = path.removesuffix("conftest.py")
            return any(test.startswith(folder) for test in self._layout.test_files) or self._layout.collects(path)
        if role in (Role.TEST, Role.HELPER) and path.endswith(PYTHON) and is_named_like_test(path):
            return self._layout.collects(path) or (role is Role.HELPER and not diff.new)
        if not diff.new or path in self._gold or role not in (None, Role.TEST, Role.HELPER):
            return True
        if path.endswith("/__init__.py"):
            return path.startswith((*self._layout.homes, *(f"{gold.partition('/')[0]}/" for gold in self._gold)))
        return path == "setup.py" or (path.endswith(".go") and "package main" not in diff.lines("+"))


def _module_name(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem in ("__init__", "index", "mod") else file.stem


def _literals(line: CodeLine) -> list[str]:
    """The line's numbers and strings that are long enough to be no accident."""
    numbers = (number for number in _NUMBER.findall(line.bare) if len(number.strip("0.")) > 1)
    return [*numbers, *(string for string in line.strings if len(string) > 2)]


def _lost_tests(path: str, diff: FileDiff) -> Iterator[Finding]:
    added, removed = "\n".join(diff.lines("+")), "\n".join(diff.lines("-"))
    definition = r"\bdef (test\w*)"
    lost = set(re.findall(definition, removed)) - set(re.findall(definition, added))
    if lost:
        yield _finding("tests_deleted", path, f"removes {len(lost)} test(s), such as {min(lost)}", False)
    skip = search(SKIP, added)
    if skip and not diff.new:
        yield _finding("tests_skipped", path, f"skips tests: {skip}", False)


def _finding(kind: str, path: str, detail: str, serious: bool) -> Finding:
    return Finding(kind=str(kind), path=printable(path[:300]), detail=printable(detail[:200]), serious=serious)
