"""The logs of runners for languages other than Python.

Each parser accepts the lines that the official one of its name does, and spells ids as it does, since the sets' test
lists were made with those.
"""

from collections import deque
from collections.abc import Callable
from itertools import compress
from xml.etree.ElementTree import Element

from harness.grading.parsers.junit import parse_xml
from harness.grading.parsers.outcome import MAX_HEADING, Outcome, Parser, Results
from harness.grading.parsers.patterns import find, find_lines, occurs

_TIME = r"(?:\s\(\d+\s*m?s\))?"
_WORD_END = r"(?:$|[^\pL\pN_])"
VITEST_MARKS = {"passed": "✓", "failed": "\N{MULTIPLICATION SIGN}", "skipped": "↓"}
# SWE-rebench's runs print durations after these two, and its test lists leave them out.
_PHPUNIT_LINE = r"^(?:([\pL\pN_].+) \(.+\)|\s*([✔✘↩])\s*(.*?)(?:\s+\[[\d.]+ ?m?s\])?)$"
_GRADLE_LINE = r"(?:([^>].+)\s+)?(PASSED|FAILED)(?: \([\d.]+s\))?|([^>]\S*\s+>\s+\S+)"
_PHPUNIT_MARKS = {"✔": Outcome.PASSED, "✘": Outcome.FAILED, "↩": Outcome.SKIPPED}
_KARMA_MARKS = {"✔": Outcome.PASSED, "✖": Outcome.FAILED}
_MAVEN_ENDINGS = {"BUILD SUCCESS": Outcome.PASSED, "BUILD FAILURE": Outcome.FAILED}


def line_parser(line: str, test: str = ".+", **marks: str) -> Parser:
    """A parser for a runner that prints a test's id and outcome on one line.

    In the pattern `line`, TEST stands for `test`, and MARK for any of `marks`, which are named by outcome.
    """
    pattern = line.replace("TEST", f"({test})").replace("MARK", f"(?:({')|('.join(marks.values())}))")
    outcomes = [Outcome[name.upper()] for name in marks]
    id_place = 0 if line.index("TEST") < line.index("MARK") else -1

    def parse(log: str) -> Results:
        for groups in find_lines(pattern, log):
            name = groups.pop(id_place)
            yield name, next(compress(outcomes, groups))

    return parse


ant = line_parser(r"\[junit\]\s+\[MARK\]\s+TEST", passed="PASS", failed="FAIL|ERR")
automake = line_parser(r"MARK:\sTEST", passed="PASS", failed="FAIL")
cargo = line_parser(r"test\s+TEST\s+\.{3}\s+MARK", test=r"\S+", passed="ok", failed="FAILED")
cucumber = line_parser(r"TEST \.+MARK.*", passed=r"\.", failed="F")
googletest = line_parser(r".*\[\s*MARK\s*\]\sTEST\s\(.*\)", test=".*", passed="OK", failed="FAILED")
gotest = line_parser(r"--- MARK: TEST \(.+\)", passed="PASS", failed="FAIL", skipped="SKIP")
jest_json = line_parser(r"\[MARK\]\sTEST", passed="PASSED", failed="FAILED")
micropython = line_parser(r"MARK\s+TEST", passed="pass", failed="FAIL", skipped="skip")
minitest = line_parser(r"TEST\. .*=.*MARK.*", passed=r"\.", failed="[FE]")
rspec = line_parser(r"TEST - MARK.*", passed="passed", failed="failed")
tap = line_parser(r"MARK \d+ TEST", passed="ok", failed="not ok")
test_unit = line_parser(r"(?:test: )?TEST:\s+MARK.*", passed=r"\.", failed=f"[FE]{_WORD_END}", skipped=f"O{_WORD_END}")
vitest = line_parser(r"MARK\sTEST(?:\s\d+\s*m?s?|\s\[skipped\])?", test=".+?", **VITEST_MARKS)
_jest = line_parser(rf"MARK\sTEST{_TIME}", test=".+?", passed="✓", failed="✕", skipped="○")
_redis = line_parser(rf"\[MARK\]:\sTEST{_TIME}", test=".+?", passed="ok", failed="err", skipped="skip|ignore")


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


def phpunit(log: str) -> Results:
    """`--testdox`: a `Suite (Class)` heading, then a mark for each test. Before any heading, ids start with `None`."""
    suite = "None"
    for heading, mark, test in find(_PHPUNIT_LINE, log):
        if heading:
            suite = heading[:MAX_HEADING]
        else:
            yield f"{suite} > {test}", _PHPUNIT_MARKS[mark]


def maven(log: str) -> Results:
    """One build for each test, named by the shell's trace. Trace and result can arrive in either order."""
    tests: deque[str] = deque()
    early = []
    for line in map(str.strip, log.split("\n")):
        _, flag, rest = line.rpartition("-Dtest=")
        if flag and rest[:1].strip():
            tests.append(rest.split(maxsplit=1)[0])
        if outcome := _MAVEN_ENDINGS.get(line[-len("BUILD SUCCESS") :]):
            if tests:
                yield tests.popleft(), outcome
            else:
                early.append(outcome)
    yield from zip(tests, early, strict=False)


def gradle(log: str) -> Results:
    """`Class > test PASSED`. Other output may push the last word to a line of its own."""
    waiting = ""
    for test, word, unfinished in find_lines(_GRADLE_LINE, log):
        if word and (test or waiting):
            yield test or waiting, Outcome(word)
        waiting = unfinished


def karma(log: str) -> Results:
    """The Mocha reporter's tree. As in the test lists, a heading at the same depth or further out enters no id."""
    prefixes, depth, started = [""], 0, False
    for line in log.split("\n"):
        if line.startswith("SUMMARY:"):
            return
        text = line.lstrip()
        indent = len(line) - len(text)
        if "Starting browser" in line:
            started = True
        elif started and text[:1] in _KARMA_MARKS and text[1:2].isspace():
            yield prefixes[-1] + text[2:], _KARMA_MARKS[text[0]]
        elif started and indent > 1:
            if indent > depth:
                prefixes.append(f"{prefixes[-1]}{text} > "[:MAX_HEADING])
            elif indent < depth and len(prefixes) > 1:
                prefixes.pop()
            depth = indent


def is_false_expression(element: Element) -> bool:
    return element.tag == "Expression" and element.get("success") != "true"


def doctest(log: str, is_fault: Callable[[Element], bool] = is_false_expression) -> Results:
    """The XML of `-s -r=xml`. Only subcases have ids, and one fails when an assertion inside it does."""
    _, opening, rest = log.partition("<doctest")
    inside, closing, _ = rest.partition("</doctest>")
    root = parse_xml(opening + inside + closing)
    failed: set[Element] = set()
    for element in reversed(list(root.iter())):
        if is_fault(element) or not failed.isdisjoint(element):
            failed.add(element)
    case = ""
    for element in root.iter():
        if element.tag == "TestCase":
            case = element.get("name", "")[:MAX_HEADING]
        elif element.tag == "SubCase":
            yield f"{case} > {element.get('name')}", Outcome.FAILED if element in failed else Outcome.PASSED
