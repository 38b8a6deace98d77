"""No log crashes a parser, or costs it more than linear work."""

import ast
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.grading import parsers
from harness.grading.parsers.junit import parse_junit
from harness.grading.parsers.outcome import MAX_HEADING, Outcome
from harness.grading.parsers.patterns import find
from harness.grading.parsers.runners import RUNNERS
from tests.grading.parsers.hostile import READERS, hostile_logs, lines_for

PACKAGE = Path(parsers.__file__).parent
TRACED = (str(PACKAGE), __file__)


def scraps(name):
    """Arbitrary bytes, mixed with pieces of real lines so that they get past a parser's first check."""
    lines = [line.encode() for line in lines_for(name)]
    pieces = [*lines, *(word for line in lines for word in line.split()), b"\n", b" ", b"<doctest>", b"</doctest>"]
    return st.lists(st.binary(max_size=12) | st.sampled_from(pieces), max_size=25).map(b"".join)


def work(parser, log):
    """Lines of ours that run, plus every character handed to a function of ours (so to RE2), plus the ids' length."""
    total = 0

    def on_line(frame, event, argument):
        nonlocal total
        total += 1
        return on_line

    def on_call(frame, event, argument):
        nonlocal total
        if not frame.f_code.co_filename.startswith(TRACED):
            return None
        if frame.f_trace is None:  # a new call, not a generator that resumes
            total += sum(len(value) for value in frame.f_locals.values() if isinstance(value, str | bytes))
        return on_line

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        results = list(parser(log))
    finally:
        sys.settrace(before)
    # Each id may repeat a heading of bounded length.
    return total + sum(max(0, len(test) - MAX_HEADING) for test, _ in results)


def is_linear(parser, small, large):
    """Work per character stays level. A quadratic parser's would grow as the log does, about 3 times."""
    return work(parser, large) / len(large) < 1.3 * work(parser, small) / len(small)


def test_every_parser_is_covered():
    assert set(RUNNERS.values()) == {RUNNERS.get(name) for name in READERS} - {None}


@pytest.mark.parametrize("name", sorted(READERS))
@given(data=st.data())
def test_arbitrary_bytes_give_ids_and_outcomes(name, data):
    raw = data.draw(scraps(name))
    for log in (raw.decode(errors="replace"), raw.decode(errors="surrogateescape"), raw.decode("latin-1")):
        assert all(type(test) is str and type(outcome) is Outcome for test, outcome in READERS[name](log))


@given(scraps("junit"))
def test_arbitrary_bytes_as_a_report(raw):
    assert all(test and type(outcome) is Outcome for test, outcome in parse_junit(raw))


@pytest.mark.parametrize("name", sorted(READERS))
def test_work_is_linear_on_hostile_logs(name):
    small, large = hostile_logs(name, 1200), hostile_logs(name, 3600)
    assert [label for label in small if not is_linear(READERS[name], small[label], large[label])] == []


@pytest.mark.parametrize("name", sorted(READERS))
@settings(max_examples=15)
@given(data=st.data())
def test_work_is_linear_on_arbitrary_bytes_repeated(name, data):
    unit = data.draw(scraps(name).filter(bool)).decode(errors="replace")
    assert is_linear(READERS[name], unit * 20, unit * 60)


def rescans_the_log(log):
    return [("a", Outcome.PASSED) for _ in log.split("\n") if any(find("(b)", log))]


def repeats_a_heading(log):
    heading, *tests = log.split("\n")
    return [(heading + test, Outcome.PASSED) for test in tests]


@pytest.mark.parametrize("parser", [rescans_the_log, repeats_a_heading])
def test_the_measure_catches_a_quadratic_parser(parser):
    assert not is_linear(parser, "a" * 1000 + "\na" * 100, "a" * 3000 + "\na" * 300)


def test_no_parser_uses_a_backtracking_engine():
    """Work inside a pattern cannot be counted from Python. RE2 bounds it by design."""
    imported = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert imported & {"re", "regex", "re2"} == {"re2"}
