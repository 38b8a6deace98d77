"""For each official parser: the true reader of the same output, and how that runner's run begins and ends."""

from functools import partial
from typing import NamedTuple

from harness.grading.parsers import others, python
from harness.grading.parsers.outcome import Outcome, Parser
from harness.grading.parsers.patterns import find, first, occurs
from harness.grading.parsers.true import announced, lines
from harness.grading.parsers.true.pytest import read_pytest
from harness.grading.parsers.true.reading import Reader, Reading
from harness.grading.parsers.true.sympy import read_sympy
from harness.grading.parsers.true.unittest import read_unittest

_SOME = r"[1-9]\d*"
_SKIPS = frozenset({Outcome.SKIPPED})


class Ends(NamedTuple):
    """Patterns for a log that may name only failures, where all depends on whether the run got to its end."""

    opening: str = ""
    closing: str = ""
    """Of a run in which some test ran."""
    breakdown: str = ""

    def came_to_end(self, log: str) -> bool:
        return bool(self.closing) and occurs(self.closing, log)

    def death(self, log: str) -> str:
        """Empty unless the log shows that some tests never got their turn."""
        found = first(f"({self.breakdown})", log) if self.breakdown else None
        if found:
            return f"the runner broke off ({found[0].strip('!= ')[:100]})"
        if self.opening and occurs(self.opening, log) and not self.came_to_end(log):
            return "the runner's log has no closing summary of tests that ran"
        # Karma counts aloud, whichever parser reads its failures.
        for done, total, skipped in list(find(r"Executed (\d{1,9}) of (\d{1,9})(?:.*skipped (\d{1,9}))?", log))[-1:]:
            if int(done) + int(skipped or 0) < int(total):
                return f"the runner stopped after {done} of {total} tests"
        return ""


class RunnerProfile(NamedTuple):
    read: Reader
    ends: Ends = Ends()
    excuses: frozenset[Outcome] = frozenset()
    """Of SKIPPED and XFAIL, those that the official parser reports. A test list holds no test that had another."""


def _pytest(official: Parser) -> RunnerProfile:
    ends = Ends(
        r"= test session starts =|^[.FEsxX]+ +\[ *\d+%\]$|^[.FEsxX]*\.[.FEsxX]*$",
        rf"{_SOME} (?:passed|failed|xfailed|xpassed)\b.* in [\d.]+ ?s",
        r"^!+ .* !+$|^INTERNALERROR|^ImportError while loading conftest",
    )
    return RunnerProfile(partial(read_pytest, official), ends, frozenset({Outcome.XFAIL}))


def _read_pytest_v2(log: str) -> Reading:
    return read_pytest(python.pytest_v2, python.without_controls(log))


def _read_jekyll(log: str) -> Reading:
    return lines.read_cucumber(log) if others.is_cucumber(log) else announced.read_minitest(log)


def _read_immutable_js(log: str) -> Reading:
    from_json = lines.read_jest_json(log)
    return from_json if from_json.results else lines.read_jest(log)


_JEST = Ends(r"^ ?(?:PASS|FAIL) ", rf"^Tests: .*{_SOME} total", "Test suite failed to run")
_MINITEST = Ends("^Run options:", rf"^{_SOME} (?:runs|tests), \d+ assertions")
_CUCUMBER = Ends(r"\.feature:\d+", rf"^{_SOME} scenarios? \(")

RUNNERS: dict[Parser, RunnerProfile] = {
    **{each: _pytest(each) for each in (python.pytest, python.pytest_options, python.matplotlib, python.seaborn)},
    python.pytest_v2: _pytest(python.pytest_v2)._replace(read=_read_pytest_v2),
    python.django: RunnerProfile(
        read_unittest,
        Ends(r" \.\.\. ", rf"^Ran {_SOME} tests? in ", r"^ERROR: (?:setUp(?:Class|Module) .*|.*unittest\.loader\..*)"),
        _SKIPS,
    ),
    python.sympy: RunnerProfile(
        read_sympy, Ends("test process starts", rf"tests finished: (?:{_SOME}|.*, {_SOME} failed)", "Failed to import")
    ),
    others.ant: RunnerProfile(
        lines.read_ant, Ends("^Buildfile:", r"^BUILD (?:SUCCESSFUL|FAILED)", r"Compile failed|crashed")
    ),
    others.automake: RunnerProfile(lines.read_automake, Ends("check-TESTS", rf"^# TOTAL: +{_SOME}")),
    others.cargo: RunnerProfile(
        announced.read_cargo,
        Ends(
            r"^running \d+ test",
            rf"^test result: .* {_SOME} (?:passed|failed)",
            r"could not compile|process didn't exit successfully.*signal",
        ),
    ),
    others.cucumber: RunnerProfile(lines.read_cucumber, _CUCUMBER),
    others.googletest: RunnerProfile(
        announced.read_googletest, Ends(r"\] Running \d+ test", rf"\] {_SOME} tests? from .* ran", r"\*\*\*Exception")
    ),
    others.gotest: RunnerProfile(
        announced.read_go,
        Ends("^=== RUN", r"^(?:PASS|FAIL)$|^ok +\t\S+\t\S+$", r"\[\w+ failed\]$|^panic: .*|^fatal error: .*"),
        _SKIPS,
    ),
    others.immutable_js: RunnerProfile(_read_immutable_js, _JEST),
    others.jekyll: RunnerProfile(_read_jekyll, Ends(*map("|".join, zip(_MINITEST[:2], _CUCUMBER[:2], strict=True)))),
    others.jest: RunnerProfile(lines.read_jest, _JEST),
    others.jest_json: RunnerProfile(lines.read_jest_json, _JEST),
    others.micropython: RunnerProfile(lines.read_micropython, Ends("^pass ", rf"^{_SOME} tests performed"), _SKIPS),
    others.minitest: RunnerProfile(announced.read_minitest, _MINITEST),
    others.redis: RunnerProfile(
        lines.read_redis, Ends("^Starting test server", "^ +The End$", r"^\[exception\]"), _SKIPS
    ),
    others.rspec: RunnerProfile(lines.read_rspec),
    others.tap: RunnerProfile(
        lines.read_tap, Ends(r"^(?:not )?ok \d", rf"^1\.\.{_SOME}|^# tests {_SOME}", "^Bail out!.*")
    ),
    others.test_unit: RunnerProfile(announced.read_test_unit, _MINITEST._replace(opening="^Loaded suite"), _SKIPS),
    others.vitest: RunnerProfile(
        lines.read_vitest, Ends("^ RUN ", rf"^ +Tests +{_SOME}", r"Failed Suites \d+"), _SKIPS
    ),
    others.doctest: RunnerProfile(lines.read_doctest, Ends("<doctest", "</doctest>")),
    others.gradle: RunnerProfile(
        lines.read_gradle, Ends(breakdown=r"Compilation failed|Test Executor \d+' finished with non-zero exit value")
    ),
    others.karma: RunnerProfile(
        lines.read_karma, Ends("Starting browser", rf"{_SOME} tests? completed|Executed {_SOME} of", "DISCONNECTED")
    ),
    others.maven: RunnerProfile(lines.read_maven, Ends(breakdown="COMPILATION ERROR|The forked VM terminated")),
    others.phpunit: RunnerProfile(
        lines.read_phpunit, Ends(r"^PHPUnit \d", rf"^OK \({_SOME} test|^Tests: {_SOME}, Assertions"), _SKIPS
    ),
}
