"""Runners that print a test's name and outcome on one line.

Each accepts the lines that the official parser of its name does, since the sets' test lists were made with those.
"""

from harness.grading.parsers.outcome import Outcome, Parser, Results
from harness.grading.parsers.patterns import find_lines, occurs


def _format(line: str, *marks: str, test: str = ".+") -> Parser:
    """In the pattern `line`, TEST is the id, and MARK one of `marks`: those of a pass, a failure and perhaps a skip."""
    pattern = line.replace("TEST", f"({test})").replace("MARK", f"(?:({')|('.join(marks)}))")
    place = 0 if line.index("TEST") < line.index("MARK") else -1

    def parse(log: str) -> Results:
        for groups in find_lines(pattern, log):
            name = groups.pop(place)
            passed, failed, *_ = groups
            yield name, Outcome.PASSED if passed else Outcome.FAILED if failed else Outcome.SKIPPED

    return parse


_TIME = r"(?:\s\(\d+\s*m?s\))?"
_WORD_END = r"(?:$|[^\pL\pN_])"

ant = _format(r"\[junit\]\s+\[MARK\]\s+TEST", "PASS", "FAIL|ERR")
automake = _format(r"MARK:\sTEST", "PASS", "FAIL")
cargo = _format(r"test\s+TEST\s+\.{3}\s+MARK", "ok", "FAILED", test=r"\S+")
cucumber = _format(r"TEST \.+MARK.*", r"\.", "F")
googletest = _format(r".*\[\s*MARK\s*\]\sTEST\s\(.*\)", "OK", "FAILED", test=".*")
gotest = _format(r"--- MARK: TEST \(.+\)", "PASS", "FAIL", "SKIP")
jest_json = _format(r"\[MARK\]\sTEST", "PASSED", "FAILED")
micropython = _format(r"MARK\s+TEST", "pass", "FAIL", "skip")
minitest = _format(r"TEST\. .*=.*MARK.*", r"\.", "[FE]")
rspec = _format(r"TEST - MARK.*", "passed", "failed")
tap = _format(r"MARK \d+ TEST", "ok", "not ok")
test_unit = _format(r"(?:test: )?TEST:\s+MARK.*", r"\.", f"[FE]{_WORD_END}", f"O{_WORD_END}")
vitest = _format(r"MARK\sTEST(?:\s\d+\s*m?s?|\s\[skipped\])?", "✓", "\N{MULTIPLICATION SIGN}", "↓", test=".+?")
_jest = _format(rf"MARK\sTEST{_TIME}", "✓", "✕", "○", test=".+?")
_redis = _format(rf"\[MARK\]:\sTEST{_TIME}", "ok", "err", "skip|ignore", test=".+?")


def jest(log: str) -> Results:
    return ((test.strip(), outcome) for test, outcome in _jest(log))


def redis(log: str) -> Results:
    """A failure's line ends with `in FILE`, which is no part of the id."""
    for test, outcome in _redis(log):
        words = test.rsplit(maxsplit=2)
        yield words[0] if outcome is Outcome.FAILED and words[1:-1] == ["in"] else test, outcome


def immutable_js(log: str) -> Results:
    """Some tasks print Jest's JSON report through jq, others its verbose output."""
    yield from list(jest_json(log)) or jest(log)


def jekyll(log: str) -> Results:
    """Some tasks run Cucumber, others minitest."""
    yield from cucumber(log) if is_cucumber(log) else minitest(log)


def is_cucumber(log: str) -> bool:
    return occurs(r"\.feature:\d+ +Scenario", log)
