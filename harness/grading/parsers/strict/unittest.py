"""The verbose output of unittest and of Django's runner, in which a test's output lies between its name and verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from harness.grading.parsers.outcome import FAILING, MAX_HEADING, Outcome, worst
from harness.grading.parsers.patterns import occurs
from harness.grading.parsers.python import django
from harness.grading.parsers.strict.reading import Reading, Result, named_in

_DOTS = " ... "
_VERDICTS = {
    "ok": Outcome.PASSED,
    "FAIL": Outcome.FAILED,
    "ERROR": Outcome.ERROR,
    "expected failure": Outcome.XFAIL,
    "unexpected success": Outcome.FAILED,
}
_HEADINGS = {"FAIL": Outcome.FAILED, "ERROR": Outcome.ERROR, "UNEXPECTED SUCCESS": Outcome.FAILED}
_SKIPPED = ("skipped '", 'skipped "')
_NOT_RUN = ("setUpClass (", "setUpModule (", "unittest.loader.", "Ran 0 tests")


@dataclass
class _Test:
    name: str
    """`method (module.Class)`. Empty for a test that describes itself in another way."""
    ids: list[str]
    verdicts: list[Outcome] = field(default_factory=list)
    """Each line that is a verdict and no more, though the test may have printed it."""
    inline: Outcome | None = None
    """The last verdict that shares its line with other output."""

    def add_output(self, text: str) -> None:
        if text in _VERDICTS:
            self.verdicts.append(_VERDICTS[text])
        elif text.startswith(_SKIPPED) or text == "skipped":
            self.verdicts.append(Outcome.SKIPPED)
        elif text.endswith(("'", '"')) and any(mark in text for mark in _SKIPPED):
            self.inline = Outcome.SKIPPED
        elif text.endswith(tuple(_VERDICTS)):
            self.inline = next(outcome for word, outcome in _VERDICTS.items() if text.endswith(word))
        elif text.startswith("ok") or text == "OK":
            self.inline = self.inline or Outcome.PASSED


@dataclass
class _Run:
    tests: list[_Test] = field(default_factory=list)
    faults: list[tuple[str, str, Outcome]] = field(default_factory=list)
    """From the report at the end: a name, the line after it, and the outcome."""
    closed: bool = False
    says_ok: bool = False


def read_unittest(log: str) -> Reading:
    runs, foreign = _runs([line.rstrip() for line in log.split("\n")])
    results = [result for run in runs for result in _results(run)]
    was_printed = named_in(django("\n".join(foreign)))
    # Any text can be a docstring. It is taken for one only where some tests never began.
    some_never_began = any(mark in log for mark in _NOT_RUN)
    return Reading(results, lambda test: test == _name(test) or (some_never_began and was_printed(test)))


def _runs(lines: list[str]) -> tuple[list[_Run], list[str]]:
    """The runs, and the lines of their tracebacks and of what follows the last."""
    runs, foreign = [_Run()], []
    since_closing, in_report, named = 0, False, ""
    for place, (line, following) in enumerate(pairwise([*lines, ""])):
        run = runs[-1]
        word, _, rest = line.partition(": ")
        if line.startswith("Ran ") and occurs(r"^Ran \d+ tests? in ", line):
            run.closed, run.says_ok = True, any(each.startswith("OK") for each in lines[place + 1 : place + 3])
            # A run that a test started has ended, and that test may still get its verdict.
            waiting = [test for test in run.tests[-1:] if not (test.verdicts or test.inline or run.faults)]
            del run.tests[len(run.tests) - len(waiting) :]
            runs.append(_Run(waiting))
            since_closing, in_report = place, False
        elif word in _HEADINGS and (name := _name(" ".join(rest.split(" ", 2)[:2]))):
            run.faults.append((name, following, _HEADINGS[word]))
            in_report = in_report or lines[place - 1] == "=" * 70
        elif in_report:
            foreign.append(line)
        else:
            named = _add_line(run.tests, line, named, following)
    if len(runs) > 1:
        del runs[-1]
        foreign += lines[since_closing:]
    return runs, foreign


def _add_line(tests: list[_Test], line: str, named: str, following: str) -> str:
    """Adds a line to the tests. `named`, and what is returned, is a test whose docstring is on the next line."""
    *descriptions, rest = f"{line} ".split(_DOTS)
    for place, description in enumerate(descriptions):
        name = _name(description)
        is_waiting = bool(tests) and not (tests[-1].verdicts or tests[-1].inline)
        if named and place == 0:
            # A docstring can have the dots in it.
            whole = description if any(map(_name, descriptions[1:])) else _DOTS.join(descriptions)
            tests.append(_Test(named, [named, description.strip(), whole.strip()]))
        elif name:
            tests.append(_Test(name, [name]))
        elif place == 0 and not is_waiting and rest.strip().startswith((*_VERDICTS, "skipped")):
            tests.append(_Test("", [_DOTS.join(descriptions).strip()]))
        elif not is_waiting:
            return ""
    rest = rest.strip()
    if _DOTS in f"{following} " and (name := _name(rest if descriptions else line)):
        return name
    if tests:
        tests[-1].add_output(rest)
    return ""


def _name(text: str) -> str:
    """The `method (module.Class)` that ends `text`, or that starts a subtest's line. Empty if there is none."""
    if " (" not in text:
        return ""
    of_subtest = text.split(maxsplit=2)[:2] if text.startswith("  ") else []
    for words in (of_subtest, text.rsplit(maxsplit=2)[-2:]):
        if len(words) < 2 or not (words[1].startswith("(") and words[1].endswith(")")):
            continue
        method, path = words[0], words[1][1:-1]
        if not path.replace(".<locals>", "").replace(".", "_").replace("-", "_").isidentifier():
            continue
        # Output with no line end can be joined to the name. Since Python 3.11 the path ends with the name, too.
        last = path.rpartition(".")[2]
        if last.startswith("test") and method.endswith(last):
            method = last
        elif "test_" in method and not (method.startswith("test") and method.isidentifier()):
            method = method[method.index("test_") :]
        stands_alone = text.lstrip().startswith(method) and "." in path
        if method.isidentifier() and (method.startswith("test") or stands_alone):
            return f"{method} ({path})"[:MAX_HEADING]
    return ""


def _results(run: _Run) -> Iterator[Result]:
    """Each test's result. Where the run has a closing report, that alone says which failed: it has subtests too."""
    has_report = run.closed and (run.says_ok or bool(run.faults))
    ids = {test.name: test.ids for test in run.tests}
    failed = {name for name, _, _ in run.faults}
    for name, following, outcome in run.faults:
        docstring = [following] if following.strip("-=") else []
        yield from ((test[:MAX_HEADING], outcome) for test in dict.fromkeys(ids.get(name) or [name, *docstring]))
    for test, after in pairwise([*run.tests, _Test("", [])]):
        if test.name not in failed:
            found = _outcome(test, after, has_report=has_report, went_on=run.closed or bool(after.ids))
            yield from ((each, found) for each in dict.fromkeys(test.ids))


def _outcome(test: _Test, after: _Test, *, has_report: bool, went_on: bool) -> Outcome | None:
    verdicts = test.verdicts
    if not verdicts:
        return test.inline if went_on else None
    method, _, path = test.name.partition(" ")
    # Before Python 3.11, a class that is skipped as a whole adds a bare verdict to the test before it.
    if verdicts[0] is Outcome.PASSED and not path.endswith(f".{method})") and not after.name.endswith(f" {path}"):
        verdicts = [verdict for verdict in verdicts if verdict is not Outcome.SKIPPED]
    if has_report and test.name:
        verdicts = [verdict for verdict in verdicts if verdict not in FAILING] or verdicts
    return worst(verdicts)
