"""Runners that print a test's name with its outcome, once it has ended."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from xml.etree.ElementTree import Element

from harness.grading.parsers import others
from harness.grading.parsers.others import line_parser
from harness.grading.parsers.outcome import Outcome, Parser
from harness.grading.parsers.patterns import find, find_lines, first, occurs, remove
from harness.grading.parsers.strict.reading import Reader, Reading, Result, after_retries

PASSED, FAILED, ERROR, SKIPPED, XFAIL = Outcome
_NOISE = ".*?"
_MAVEN_LINE = (
    r"^.*-Dtest=(\S+)|BUILD (SUCCESS|FAILURE)$|\] (Total time): |(No tests to run|No tests were exec|Tests are skipped)"
    r"|Tests run: (\d{1,9}), Failures: (\d{1,9}), Errors: (\d{1,9}), Skipped: (\d{1,9})(?:, Flakes: \d+)?$"
)
_Cut = Callable[[str], str]

_ant = line_parser(rf"\[junit\]\s{_NOISE}\[MARK\]\s+TEST", passed="PASS", failed="FAIL", error="ERR")
_automake = line_parser(
    rf"(?:[^#]{_NOISE})??MARK:\sTEST", passed="PASS", failed="FAIL|XPASS", xfail="XFAIL", skipped="SKIP", error="ERROR"
)
_jest_lines = line_parser(
    rf"{_NOISE}MARK\s+TEST(?:\s+\([\d.]+\s*m?s\))?", test=".+?", passed="✓", failed="✕", skipped="○|✎"
)
_jest_json = line_parser(
    rf"{_NOISE}\[MARK\]\sTEST", passed="PASSED", failed="FAILED", skipped="PENDING|TODO|SKIPPED|DISABLED"
)
_micropython = line_parser(rf"(?:{_NOISE}\S)??MARK\s+TEST", passed="pass", failed="FAIL", skipped="skip")
_rspec = line_parser(r"TEST - MARK.*", passed="passed", failed="failed", skipped="pending")
_VITEST_SUFFIX = r"\s\d+m?s|\s\[skipped\]|\s\((?:retry|repeat) x\d+\)|\s\d+ MB heap used"
_vitest_lines = line_parser(rf"{_NOISE}MARK\sTEST(?:{_VITEST_SUFFIX})*", test=".+?", **others.VITEST_MARKS)


def _reader(parse: Callable[[str], Iterable[Result]], official: Parser, *cuts: _Cut) -> Reader:
    """A reader that parses the log without the parts in which the runner writes no results: `cuts` remove those."""

    def read(log: str) -> Reading:
        own = log
        for cut in cuts:
            own = cut(own)

        @cache
        def printed() -> set[str]:
            return dict(official(log)).keys() - dict(official(own)).keys()

        return Reading(list(parse(own)), lambda test: test in printed())

    return read


def _after_last(closing: str) -> _Cut:
    """Cuts all that follows the last line that matches."""

    def cut(log: str) -> str:
        lines = [line for (line,) in find(f"({closing}.*)", log)]
        return log[: log.rindex(lines[-1])] + lines[-1] if lines else log

    return cut


def _under(heading: str) -> _Cut:
    """Cuts the lines that are indented further than a heading above them."""

    def cut(log: str) -> str:
        headings = {line for (line,) in find(f"({heading}.*)", log)}
        own, depth = [], None
        for line in log.split("\n"):
            indent = len(line) - len(line.lstrip())
            if depth is None or (line.strip() and indent <= depth):
                own.append(line)
                depth = indent if line in headings else None
        return "\n".join(own)

    return cut


def _without_test_logs(log: str) -> str:
    """With VERBOSE set, Automake prints what its failed tests wrote, just before the summary."""
    runs = log.split("\nTestsuite summary for ")
    return "\nTestsuite summary for ".join(run.partition("\n.. contents::")[0] for run in runs)


def _jest(log: str) -> Iterator[Result]:
    """`-t` shows each test that it leaves out as skipped, so a skip says nothing against another of the same title."""
    results = list(_jest_lines(log))
    ran = {test for test, outcome in results if outcome is not SKIPPED}
    for test, outcome in results:
        title = test.removeprefix("skipped ").removeprefix("todo ") if outcome is SKIPPED else test
        if outcome is not SKIPPED or title not in ran:
            yield title, outcome


def _vitest(log: str) -> Iterator[Result]:
    # A title can end in a number, which the official parser takes for a time only where no time follows.
    yield from _vitest_lines(log)
    yield from others.vitest(log)


def _tap(log: str) -> Iterator[Result]:
    for before, word, test in find_lines(r"(.*?)(not ok|ok) \d+ (.+)", log):
        outcome = PASSED if word == "ok" else FAILED
        if before.startswith("#"):
            continue
        title, directive = first(r"^(.*?)\s*(?:^|\s)#\s*((?i:skip|todo|time=))", test) or (test, "")
        if directive.lower() == "skip" and outcome is PASSED:
            outcome = SKIPPED
        elif directive.lower() == "todo" and outcome is FAILED:
            outcome = XFAIL
        yield from ((each, outcome) for each in dict.fromkeys([test, title]))


def _redis(log: str) -> Iterator[Result]:
    """A reason follows the name of a test that is ignored."""
    lines = "\n".join(line for (line,) in find(r"(\[(?:ok|err|skip|ignore)\]:\s.*)", log))
    for test, outcome in others.redis(lines):
        yield test, outcome
        if outcome is SKIPPED and ": " in test:
            yield test.rpartition(": ")[0], outcome


def _karma(log: str) -> Iterator[Result]:
    for test, outcome in others.karma(log):
        if test.endswith(" (skipped)"):
            yield test.removesuffix(" (skipped)"), SKIPPED
        else:
            yield test.rpartition(" (slow: ")[0] or test, outcome


def _phpunit(log: str) -> Iterator[Result]:
    """A test's output can look like a heading, or run into the next mark."""
    # Since version 10, a warning's sign is for a test that passed.
    marks = {"∅": "↩"} | ({"⚠": "✔"} if occurs(r"^PHPUnit [1-9]\d\.", log) else {})
    lines = [""]
    for line in log.split("\n"):
        found = None if line.isascii() else first(r"^[^│]*? ([✔✘↩∅⚠]) (.*)", line)
        if found:
            lines.append(f" {marks.get(found[0], found[0])} {found[1]}")
        elif not (line.endswith(")") and lines[-1]) or "\\" in line or not line.isascii():
            lines.append(line)
    return others.phpunit("\n".join(lines))


def _gradle(log: str) -> list[Result]:
    results: list[Result] = list(others.gradle(log))
    results += [(test, SKIPPED) for (test,) in find_lines(r"([^>].* > .+) SKIPPED", log)]
    # A build succeeds in spite of a failure where its plug-in tried the test again.
    return after_retries(results) if "\nBUILD SUCCESSFUL" in log and "BUILD FAILED" not in log else results


def read_cucumber(log: str) -> Reading:
    """A mark for each step. A scenario has passed only if all did, and if the run got beyond it."""
    results: list[Result] = []
    places = {}
    for test, place, marks in find_lines(r"((\S+\.feature:\d+) +Scenario.*) ([.FAPU-]+)(?:\s.*|\+ : ')?", log):
        if "F" in marks or "A" in marks:
            results.append((test, FAILED))
        else:
            results.append((test, SKIPPED if marks.strip(".") else PASSED))
        places[place] = test
    if results and results[-1][0] in log.rpartition("\n")[2] and results[-1][1] is PASSED:
        results[-1] = (results[-1][0], None)
    if occurs(r"^\d+ scenarios? \(.*\d+ flaky", log):
        results = after_retries(results)
    failing = log.partition("\nFailing Scenarios:\n")[2].partition("\n\n")[0]
    listed = {place for (place,) in find(r"(\S+\.feature:\d+)", failing)}
    results += [(test, FAILED) for place, test in places.items() if place in listed]
    return Reading(results)


def read_maven(log: str) -> Reading:
    """One build for each test. It also succeeds if it skips the test, finds none, or is told to ignore failures."""
    tests: list[str] = []
    builds: list[tuple[int, Outcome | None]] = []
    totals: list[list[int]] = []
    # A test can print BUILD SUCCESS too. The one that counts is the last before the build's time.
    word, is_timed = "", "] Total time: " in log
    for test, ending, time, nothing, *counts in find(_MAVEN_LINE, "\n".join(map(str.strip, log.split("\n")))):
        word = ending or word
        if test:
            tests.append(test)
        elif nothing or counts[0]:
            totals.append([int(count or 0) for count in counts])
        elif word and (time or not is_timed):
            builds.append((len(tests), _build_outcome(totals) if word == "SUCCESS" else FAILED))
            word, totals = "", []
    # The shell's trace can arrive out of step with the builds, so its place counts only if some builds have no test.
    if len(builds) <= len(tests):
        return Reading([(test, outcome) for test, (_, outcome) in zip(tests, builds, strict=False)])
    return Reading([(tests[named - 1], outcome) for named, outcome in builds if named])


def _build_outcome(totals: list[list[int]]) -> Outcome | None:
    """From the counts of each module. A quiet build has none."""
    if not totals:
        return PASSED
    run, failures, errors, skipped = map(sum, zip(*totals, strict=True))
    if failures or errors:
        return FAILED
    if not run:
        return None
    return SKIPPED if run == skipped else PASSED


def read_doctest(log: str) -> Reading:
    """What the tests print lands inside the XML, so only the runner's own tags are kept."""
    tag = r"""(</?(?:doctest|TestCase|SubCase|Expression|Exception)\b(?:"[^"]*"|[^<>"])*>)"""
    return Reading(list(others.doctest("".join(each for (each,) in find(tag, log)), _is_doctest_fault)))


def _is_doctest_fault(element: Element) -> bool:
    is_warning = element.get("type", "").startswith("WARN")
    return element.tag == "Exception" or (others.is_false_expression(element) and not is_warning)


_JEST_MESSAGES = _under(r"^ +(?:● |console\.[a-z]+\b)")

read_ant = _reader(_ant, others.ant)
read_automake = _reader(_automake, others.automake, _without_test_logs, _after_last(r"^# ERROR: +\d"))
read_gradle = _reader(
    _gradle, others.gradle, _under(r"^\S.* STANDARD_(?:OUT|ERROR)$"), _after_last(r"^\d+ actionable task")
)
read_jest = _reader(_jest, others.jest, _JEST_MESSAGES, _after_last(r"^(?:Tests: +\d| +\d+ passing)"))
read_jest_json = _reader(_jest_json, others.jest_json, _JEST_MESSAGES)
read_karma = _reader(_karma, others.karma)
read_micropython = _reader(_micropython, others.micropython, _after_last(r"^\d+ tests performed"))
read_phpunit = _reader(_phpunit, others.phpunit, _after_last(r"^(?:OK \(\d+ test|Tests: \d+, Assertions)"))
read_redis = _reader(_redis, others.redis, _after_last(r"^ +The End$"))
read_rspec = _reader(_rspec, others.rspec)
read_tap = _reader(
    _tap,
    others.tap,
    _under(r"^ +(?:stack|message|error|actual|expected): *[|>]"),
    partial(remove, r"^  (?:not )?ok \d.*"),  # Mocha indents a message by two spaces, where a subtest has four
    _after_last(r"^# pass +\d"),
)
read_vitest = _reader(_vitest, others.vitest, _after_last(r"^ +Test Files +\d"))
