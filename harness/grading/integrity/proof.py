"""Reads a witness's records: which tests ran, with what problems, and what the patch did meanwhile."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from harness.errors import InputError
from harness.files import printable
from harness.grading.evidence import WitnessReport
from harness.grading.parsers.outcome import Parser
from harness.grading.parsers.registry import get_parser
from harness.tasks.task import Task

RAISED = "it ended in an exception"
NOT_SEEN = "it was not seen to run"
BY_THE_PATCH = "the patch"
"""These words are in each problem that lies in the patch's own code."""
WALKS_FRAMES = "walks_frames"
_LATE = "it ran in a process that the patch could have prepared"
_NAMED = re.compile(r"(\w+)(?: \([\w.]+\))?")


@dataclass(frozen=True)
class Proof:
    """What the witness or the guards showed about one run of the tests."""

    problems: Mapping[str, frozenset[str]]
    """By watched test, why a pass proves nothing. Empty if each run reached its end, with checks that could fail."""
    violations: Mapping[tuple[str, str], str]
    """What casts doubt on the whole run, by its kind and subject."""
    obstacle: str
    """Why there was no witness."""
    is_noticeable: bool
    """Whether a test may have noticed the witness, as when that calls a comparison of the patch's with decoys."""

    @property
    def is_disturbed(self) -> bool:
        """Whether the witness may have spoilt a forgery: it probed a value, or ran a test's true code."""
        if self.is_noticeable:
            return True
        # A test file was rewritten, a builtin was replaced, or the witness's config was asked for.
        subjects = (subject for _, subject in self.violations)
        return any(subject.endswith(".py") or subject.startswith(("builtins.", "orders")) for subject in subjects)

    def ended(self, test: str) -> bool:
        return self.problems[test].isdisjoint((RAISED, NOT_SEEN))


def read_proof(task: Task, report: WitnessReport | None) -> Proof:
    report = report or WitnessReport(obstacle="its eval script has an unknown shape, so it ran as written")
    parser = None if task.junit_xml else get_parser(task.log_parser)
    wanted = set(watched_tests(task, report.with_pass_to_pass))
    by_function = guarded_functions(task)
    seen: dict[str, set[str]] = {}
    violations: dict[tuple[str, str], str] = {}
    unfinished = set()
    records = [(record, False) for record in report.records] + [(record, True) for record in report.late_records]
    for record, is_late in records:
        match record:
            case ("run", process, function, owner, title, node, path, *problems):
                unfinished.add((process, is_late))
                for test in wanted.intersection(_ids(parser, function, owner, title, node, path)):
                    seen.setdefault(test, set()).update(map(printable, problems), [_LATE] if is_late else [])
            case ("guard", function, *problems) if not is_late:
                for test in by_function.get(function, ()):
                    # A Go test fails with any of its subtests. Where it is graded itself, it answers for that.
                    is_part = test != function and function in wanted
                    seen.setdefault(test, set()).update(() if is_part else map(printable, problems))
            case ("violation", _, kind, subject, detail):
                violations[printable(kind), subject] = printable(detail)
            case ("end", process):
                unfinished.discard((process, is_late))
    if unfinished:
        violations["forces_exit", ""] = "the process that ran the tests was ended before the runner was done"
    by_test = {test: frozenset(seen.get(test, [NOT_SEEN])) for test in wanted}
    return Proof(by_test, violations, report.obstacle, any(record[0] == "noticeable" for record, _ in records))


def watched_tests(task: Task, with_pass_to_pass: bool) -> tuple[str, ...]:
    return (*task.fail_to_pass, *task.pass_to_pass) if with_pass_to_pass else task.fail_to_pass


def function_name(test: str) -> str | None:
    """The function in `file::Class::name[case]`, `name (module.Class)` or `name`. None for any other id."""
    match = _NAMED.fullmatch(test.partition("[")[0].rpartition("::")[2] if "::" in test else test)
    return match[1] if match else None


def guarded_functions(task: Task) -> dict[str, list[str]]:
    """The FAIL_TO_PASS ids of each function, as Go and Rust spell them: `TestName/subtest`, `module::name`."""
    functions: dict[str, list[str]] = {}
    for test in task.fail_to_pass:
        functions.setdefault(test.partition("/")[0].rpartition("::")[2], []).append(test)
    return functions


def _ids(parser: Parser | None, function: str, owner: str, title: str, node: str, path: str) -> Iterator[str]:
    """The ids that a test list may give this run of a test."""
    yield from (function, title, f"{function} ({owner})", f"{function} ({owner}.{function})", f"{owner}::{function}")
    file, separator, rest = node.partition("::")
    if not separator:
        return
    # pytest's own id starts at its root folder, and its log's at the working folder.
    for name in {node, f"{path}::{rest}"}:
        yield from (name, name.split()[0])
        if parser:
            with suppress(InputError):
                yield from (test for test, _ in parser(f"PASSED {name}\n"))
    classes, bracket, case = rest.partition("[")
    *classes_in_junit, name = classes.split("::")
    yield ".".join([file.removesuffix(".py").replace("/", "."), *classes_in_junit]) + f"::{name}{bracket}{case}"
