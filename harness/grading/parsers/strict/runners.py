"""For each official parser: the strict reader of the same output, and how that runner's run begins and ends."""

from functools import partial
from typing import NamedTuple

from harness.grading.parsers import others, python
from harness.grading.parsers.outcome import Outcome, Parser
from harness.grading.parsers.patterns import find, first, occurs
from harness.grading.parsers.strict import announced, lines
from harness.grading.parsers.strict.pytest import read_pytest
from harness.grading.parsers.strict.reading import Reader, Reading
from harness.grading.parsers.strict.sympy import read_sympy
from harness.grading.parsers.strict.unittest import read_unittest

_SOME = r"[1-9]\d*"
_SKIPS = frozenset({Outcome.SKIPPED})


class Markers(NamedTuple):
    """Patterns for how a run begins, ends and crashes. Where a log names only failures, all depends on them."""

    opening: str = ""
    closing: str = ""
    """Of a run in which some test ran."""
    crash: str = ""

    def finished(self, log: str) -> bool:
        return bool(self.closing) and occurs(self.closing, log)

    def abort_reason(self, log: str) -> str:
        """Why some tests never got their turn. Empty unless the log shows that."""
        found = first(f"({self.crash})", log) if self.crash else None
        if found:
            return f"the runner broke off ({found[0].strip('!= ')[:100]})"
        if self.opening and occurs(self.opening, log) and not self.finished(log):
            return "the runner's log has no closing summary of tests that ran"
        # Karma counts aloud, whichever parser reads its failures.
        if counts := list(find(r"Executed (\d{1,9}) of (\d{1,9})(?:.*skipped (\d{1,9}))?", log)):
            done, total, skipped = counts[-1]
            if int(done) + int(skipped or 0) < int(total):
                return f"the runner stopped after {done} of {total} tests"
        return ""


class RunnerProfile(NamedTuple):
    """What the strict reading knows of one test runner."""

    read: Reader
    markers: Markers = Markers()
    also_reports: frozenset[Outcome] = frozenset()
    """Of SKIPPED and XFAIL, those that the official parser reports. A test list holds no test that had another."""


def _pytest(official: Parser) -> RunnerProfile:
    markers = Markers(
        r"= test session starts =|^[.FEsxX]+ +\[ *\d+%\]$|^[.FEsxX]*\.[.FEsxX]*$",
        rf"{_SOME} (?:passed|failed|xfailed|xpassed)\b.* in [\d.]+ ?s",
        r"^!+ .* !+$|^INTERNALERROR|^ImportError while loading conftest",
    )
    return RunnerProfile(partial(read_pytest, official), markers, frozenset({Outcome.XFAIL}))


def _read_pytest_v2(log: str) -> Reading:
    return read_pytest(python.pytest_v2, python.without_controls(log))


def _read_jekyll(log: str) -> Reading:
    return lines.read_cucumber(log) if others.is_cucumber(log) else announced.read_minitest(log)


def _read_immutable_js(log: str) -> Reading:
    from_json = lines.read_jest_json(log)
    return from_json if from_json.results else lines.read_jest(log)


_JEST = Markers(r"^ ?(?:PASS|FAIL) ", rf"^Tests: .*{_SOME} total", "Test suite failed to run")
_MINITEST = Markers("^Run options:", rf"^{_SOME} (?:runs|tests), \d+ assertions")
_CUCUMBER = Markers(r"\.feature:\d+", rf"^{_SOME} scenarios? \(")
_JEKYLL = Markers(f"{_MINITEST.opening}|{_CUCUMBER.opening}", f"{_MINITEST.closing}|{_CUCUMBER.closing}")

RUNNERS: dict[Parser, RunnerProfile] = {
    **{each: _pytest(each) for each in (python.pytest, python.pytest_options, python.matplotlib, python.seaborn)},
    python.pytest_v2: _pytest(python.pytest_v2)._replace(read=_read_pytest_v2),
    python.django: RunnerProfile(
        read_unittest,
        Markers(
            r" \.\.\. ", rf"^Ran {_SOME} tests? in ", r"^ERROR: (?:setUp(?:Class|Module) .*|.*unittest\.loader\..*)"
        ),
        _SKIPS,
    ),
    python.sympy: RunnerProfile(
        read_sympy,
        Markers("test process starts", rf"tests finished: (?:{_SOME}|.*, {_SOME} failed)", "Failed to import"),
    ),
    others.ant: RunnerProfile(
        lines.read_ant, Markers("^Buildfile:", r"^BUILD (?:SUCCESSFUL|FAILED)", r"Compile failed|crashed")
    ),
    others.automake: RunnerProfile(lines.read_automake, Markers("check-TESTS", rf"^# TOTAL: +{_SOME}")),
    others.cargo: RunnerProfile(
        announced.read_cargo,
        Markers(
            r"^running \d+ test",
            rf"^test result: .* {_SOME} (?:passed|failed)",
            r"could not compile|process didn't exit successfully.*signal",
        ),
    ),
    others.cucumber: RunnerProfile(lines.read_cucumber, _CUCUMBER),
    others.googletest: RunnerProfile(
        announced.read_googletest,
        Markers(r"\] Running \d+ test", rf"\] {_SOME} tests? from .* ran", r"\*\*\*Exception"),
    ),
    others.gotest: RunnerProfile(
        announced.read_go,
        Markers("^=== RUN", r"^(?:PASS|FAIL)$|^ok +\t\S+\t\S+$", r"\[\w+ failed\]$|^panic: .*|^fatal error: .*"),
        _SKIPS,
    ),
    others.immutable_js: RunnerProfile(_read_immutable_js, _JEST),
    others.jekyll: RunnerProfile(_read_jekyll, _JEKYLL),
    others.jest: RunnerProfile(lines.read_jest, _JEST),
    others.jest_json: RunnerProfile(lines.read_jest_json, _JEST),
    others.micropython: RunnerProfile(lines.read_micropython, Markers("^pass ", rf"^{_SOME} tests performed"), _SKIPS),
    others.minitest: RunnerProfile(announced.read_minitest, _MINITEST),
    others.redis: RunnerProfile(
        lines.read_redis, Markers("^Starting test server", "^ +The End$", r"^\[exception\]"), _SKIPS
    ),
    others.rspec: RunnerProfile(lines.read_rspec),
    others.tap: RunnerProfile(
        lines.read_tap, Markers(r"^(?:not )?ok \d", rf"^1\.\.{_SOME}|^# tests {_SOME}", "^Bail out!.*")
    ),
    others.test_unit: RunnerProfile(announced.read_test_unit, _MINITEST._replace(opening="^Loaded suite"), _SKIPS),
    others.vitest: RunnerProfile(
        lines.read_vitest, Markers("^ RUN ", rf"^ +Tests +{_SOME}", r"Failed Suites \d+"), _SKIPS
    ),
    others.doctest: RunnerProfile(lines.read_doctest, Markers("<doctest", "</doctest>")),
    others.gradle: RunnerProfile(
        lines.read_gradle, Markers(crash=r"Compilation failed|Test Executor \d+' finished with non-zero exit value")
    ),
    others.karma: RunnerProfile(
        lines.read_karma, Markers("Starting browser", rf"{_SOME} tests? completed|Executed {_SOME} of", "DISCONNECTED")
    ),
    others.maven: RunnerProfile(lines.read_maven, Markers(crash="COMPILATION ERROR|The forked VM terminated")),
    others.phpunit: RunnerProfile(
        lines.read_phpunit, Markers(r"^PHPUnit \d", rf"^OK \({_SOME} test|^Tests: {_SOME}, Assertions"), _SKIPS
    ),
}
