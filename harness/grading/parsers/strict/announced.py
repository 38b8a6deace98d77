"""Runners that announce a test before it runs. Its output then comes between that and its result."""

from collections import Counter
from collections.abc import Iterable

from harness.grading.parsers.outcome import MAX_HEADING, Outcome
from harness.grading.parsers.patterns import find, first, occurs
from harness.grading.parsers.strict.reading import Reading, Result, after_retries, named_in

_GO_LINE = (
    r"^(?:(.*?)(?:=== (RUN) +(\S+)$|--- (PASS|FAIL|SKIP): (\S+) \(.+\).*)"
    r"|(?:ok|FAIL) *\t(\S+)(?: (\[\w+ failed\])|\s.*)?)$"
)
_CARGO_LINE = r"test (\S+(?: - .*\(line \d+\))?)(?: - [a-z ]+)? +\.{3} *(.*)"
_GOOGLETEST_LINE = r"\[ *(RUN|OK|FAILED|SKIPPED) *\] ([\pL_][^ ,]*\.[^ ,]+)"
_RUBY_FINISHED = r"^Finished (?:tests )?in \d+\.\d{4}"
_WORDS = {
    **dict.fromkeys(["PASS", "OK", "ok", "."], Outcome.PASSED),
    **dict.fromkeys(["FAIL", "FAILED", "F", "Failure"], Outcome.FAILED),
    **dict.fromkeys(["E", "Error"], Outcome.ERROR),
    **dict.fromkeys(["SKIP", "SKIPPED", "ignored", "S", "O", "P", "Omission", "Pending"], Outcome.SKIPPED),
}


def _paired(events: Iterable[tuple[str, str]], *, announces: bool) -> list[Result]:
    """Pairs each test's RUN with its last word. A pass that no RUN announced is only something that was printed."""
    running: Counter[str] = Counter()
    results: list[Result] = []
    for word, test in events:
        if word == "RUN":
            running[test] += 1
        elif running[test] or not announces or _WORDS[word] is not Outcome.PASSED:
            running[test] = max(0, running[test] - 1)
            results.append((test, _WORDS[word]))
    return [*results, *((test, None) for test in +running)]


def read_go(log: str) -> Reading:
    announces = log.startswith("=== RUN") or "\n=== RUN" in log
    packages: dict[str, list[Result]] = {}
    events: list[tuple[str, str]] = []
    printed, nested = set(), set()
    for before, run, started, word, ended, package, broke in find(_GO_LINE, log):
        printed.add(ended)
        if package:
            packages.setdefault(package, []).extend(_paired(events, announces=announces))
            if broke:
                packages[package].append((package, Outcome.ERROR))
            events = []
        elif not (announces and _is_logged(before, ended)):
            events.append((run or word, started or ended))
        elif run:
            nested.add(started)
    groups = [*packages.values(), _paired(events, announces=announces)]
    if occurs(r"^DONE \d+ runs, ", log):  # gotestsum --rerun-fails
        groups = [after_retries(group) for group in groups]
    results = [result for group in groups for result in group]
    return Reading(results, printed.__contains__, frozenset(nested))


def _is_logged(before: str, ended: str) -> bool:
    """Whether `t.Log` wrote the line: it indents them. Of the runner's own, only a subtest's result is indented."""
    if before.isspace() and "/" in ended:
        return False
    return before.startswith(" " * 8) or (before.startswith(" ") and ".go:" in before)


def read_googletest(log: str) -> Reading:
    events = [(word, test) for word, test in find(_GOOGLETEST_LINE, log)]
    results = _paired(events, announces=any(word == "RUN" for word, _ in events))
    if occurs(r"^100% tests passed, 0 tests failed", log):  # ctest --repeat until-pass
        results = after_retries(results)
    return Reading(results, {test for _, test in events}.__contains__)


def read_cargo(log: str) -> Reading:
    """Reads cargo's log. A test can run another test binary, whose output then lies inside its own."""
    results: list[Result] = []
    printed, nested, listed = set(), set(), list[str]()
    depth, report_depth, has_ended, is_waiting = 0, None, False, False
    for line in map(str.rstrip, log.split("\n")):
        is_own = report_depth is None and (depth > 0 or not has_ended)
        found = first(_CARGO_LINE, line) if " ..." in line else None
        if "running " in line and occurs(r"running \d+ tests?$", line):
            depth += 1
        elif line.startswith("test result: "):
            if report_depth == depth:
                results += [(test, Outcome.FAILED) for test in listed if "FAILED" in line]
                report_depth, listed = None, []
            depth, has_ended, is_waiting = max(0, depth - 1), True, False
        elif line in ("failures:", "successes:"):
            listed = []
            if is_own:
                report_depth = depth
        elif found and is_own:
            results.append((found[0], _cargo_word(found[1])))
            is_waiting = found[1] not in _WORDS and not found[1].startswith("ignored")
        elif found:
            printed.add(found[0])
            if report_depth is not None and depth > report_depth:
                nested.add(found[0])
        elif is_waiting and is_own and line.endswith(("ok", "FAILED")):
            results[-1] = (results[-1][0], _cargo_word(line))
        elif report_depth == depth and line.startswith("    "):
            listed.append(line.strip())
    return Reading(results, printed.__contains__, frozenset(nested))


def _cargo_word(text: str) -> Outcome | None:
    """The outcome in `text`, where the word may have other output on either side."""
    for has in (text.endswith, text.startswith):
        for word in ("FAILED", "ok"):
            if has(word) and not text.startswith("ignored, "):
                return _WORDS[word]
    return Outcome.SKIPPED if text.startswith("ignored") else None


def _has_finished(line: str) -> bool:
    return line.startswith("Finished ") and occurs(_RUBY_FINISHED, line)


def read_minitest(log: str) -> Reading:
    """`Class#test = 0.01 s = .`, or `Class#test 0.01 = .` from minitest-reporters."""
    results: list[Result] = []
    printed: list[Result] = []
    is_own, is_open = True, False
    for line in log.split("\n"):
        if line.startswith(("Run options:", "# Running")) or _has_finished(line):
            is_own, is_open = not line.startswith("Finished"), False
        if " = " not in line:
            continue
        start = first(r"^\s*(.+?\.) +(?:= |\d+\.\d+ = )", line) or first(r"^(\S+#test_.*?) (?:= |\d+\.\d+ = )", line)
        if start and ("#" in start[0] or not is_open or results[-1][1]):
            # The official id ends at the name's last full stop.
            test = f"{start[0]} ".rpartition(". ")[0] or start[0]
            (results if is_own else printed).append((test, None))
            is_open = is_own
        if is_open and (ending := first(r".*\d\.\d+(?: s)? = ([.FES])", line)):
            results[-1] = (results[-1][0], _WORDS[ending[0]])
    return Reading(results, named_in(printed))


def read_test_unit(log: str) -> Reading:
    """`name:`, tabs, the test's output, its mark, a report of each fault, and the time taken."""
    results: list[Result] = []
    printed: list[Result] = []
    is_own, in_report, test, faults = True, False, "", 0
    for line in log.split("\n"):
        if line.startswith(("Loaded suite ", "Started")) or _has_finished(line):
            is_own, in_report = not line.startswith("Finished"), False
        in_report = line == "=" * 79 or (in_report and ": (" not in line[:4])
        start = first(r"^ +(?:test: )?(.+?):\t+(.*)", line) if ":\t" in line else None
        if start and (in_report or not is_own):
            printed.append((start[0], None))
            continue
        if start:
            if test and not faults:
                results.append((test, None))
            test, faults = start[0][:MAX_HEADING], 0
        if not test:
            continue
        heading = line.partition(": ")[0]
        if heading in ("Failure", "Error", "Omission", "Pending") and test in line:
            results.append((test, _WORDS[heading]))
            faults += 1
        elif line.endswith(")") and (ending := first(r"(?:^|\t([FEOP])|\.): \([\d.e-]+\)$", line)):
            if not faults:
                results.append((test, _WORDS[ending[0] or "."]))
            test, in_report = "", False
        elif start and start[1] in ("F", "E", "O", "P", "."):
            results.append((test, _WORDS[start[1]]))
            test = test if start[1] == "." else ""
    if test and not faults:
        results.append((test, None))
    return Reading(results, named_in(printed))
