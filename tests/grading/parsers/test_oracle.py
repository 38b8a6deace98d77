"""Ours against swebench's parsers, on the sets' real logs and ids and on generated logs."""

import json
import tarfile
from xml.sax.saxutils import quoteattr

import pyarrow.parquet
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from swebench.harness.grading import SUITE_RAN
from swebench.harness.log_parsers.python import MAP_REPO_TO_PARSER_PY

from harness.grading.parsers.outcome import Outcome
from harness.grading.parsers.registry import suite_ran
from harness.grading.parsers.runners import RUNNERS
from harness.tasks.formats.facts import facts
from tests.grading.parsers.oracle import assert_agree, official, ours
from tests.grading.parsers.samples import CUCUMBER, JEST, JEST_JSON, LINES, MINITEST, SUMMARIES
from tests.support import shared

PIECES = [*"aabb/.:[]()=>é1 \t\xa0", " - ", " (5 ms)", " ... ", " in ", "F", "ok", ".py:", "x::y"]
NAMES = st.lists(st.sampled_from(PIECES), max_size=4).map(lambda pieces: "a" + "".join(pieces))


def logs(lines):
    def fill(line, first, second, end):
        return line.replace("@", first, 1).replace("@", second) + end

    line = st.builds(
        fill, st.sampled_from([*lines, *lines, "@", ""]), NAMES, NAMES, st.sampled_from(["", "", " ", "\r"])
    )
    return st.lists(line, min_size=3, max_size=12).map("\n".join)


def rows(name):
    columns = ["instance_id", "log_parser", "FAIL_TO_PASS", "PASS_TO_PASS"]
    return pyarrow.parquet.read_table(shared(f"data/sets/{name}.parquet"), columns=columns).to_pylist()


def built_in(name):
    return RUNNERS[name.removeprefix("parse_log_")].parse


def graded(row):
    lists = (row["FAIL_TO_PASS"], row["PASS_TO_PASS"])
    return [test for tests in lists for test in (json.loads(tests) if isinstance(tests, str) else tests)]


def test_real_logs():
    tasks, count = {row["instance_id"]: row for row in rows("verified")}, 0
    with tarfile.open(shared("data/logs.tar.xz"), "r|xz") as archive:
        for member in archive:
            if member.name.endswith("/test_output.txt"):
                row = tasks[member.name.split("/")[-2]]
                log = archive.extractfile(member).read().decode(errors="replace")
                found, expected = assert_agree(row["log_parser"], log)
                assert list(map(found.get, graded(row))) == list(map(expected.get, graded(row))), member.name
                count += 1
    assert count == 877


@pytest.mark.parametrize("name", LINES)
@given(data=st.data())
def test_generated_logs(name, data):
    log = data.draw(logs(LINES[name]))
    if name == "karma":
        log = "Starting browser\n" + log
    try:
        official(name, log)
    except IndexError:  # the reference's Karma parser, on a tree that steps out twice from one heading
        assume(False)
    assert_agree(name, log)


@pytest.mark.parametrize(
    ("name", "instance_id", "first", "lines"),
    [
        ("jekyll", "jekyll__jekyll-8047", "Run options: -v", MINITEST),
        ("jekyll", "jekyll__jekyll-8761", "a.feature:1  Scenario: a ..", CUCUMBER),
        ("immutable_js", "immutable-js__immutable-js-2005", "[PASSED] a", JEST_JSON),
        ("immutable_js", "immutable-js__immutable-js-2006", "PASS a.ts", JEST),
    ],
)
@settings(max_examples=20)
@given(data=st.data())
def test_a_repo_with_two_runners_is_told_by_its_log(name, instance_id, first, lines, data):
    assert_agree(name, first + "\n" + data.draw(logs(lines)), instance_id)


def element(tag, children):
    return st.builds(
        lambda name, inside: f"<{tag} name={quoteattr(name)}>{''.join(inside)}</{tag}>",
        NAMES,
        st.lists(children, max_size=3),
    )


CHECKS = st.sampled_from(['<Expression success="true"/>', '<Expression success="false"/>', "<Exception/>", "text"])


@given(element("doctest", element("TestCase", st.recursive(CHECKS, lambda inner: element("SubCase", inner)))))
def test_generated_doctest_reports(xml):
    assert_agree("doctest", f"+ ./tests\n{xml}\n+ exit")


@given(st.sampled_from(SUMMARIES), st.text("0123", max_size=2), st.sampled_from(["", "a\n", "# "]))
def test_evidence_that_a_suite_ran(summary, count, before):
    log = before + "".join(count if character.isdigit() else character for character in summary)
    assert suite_ran(log) == bool(SUITE_RAN.search(log))


@pytest.mark.parametrize("repo", MAP_REPO_TO_PARSER_PY)
def test_each_python_repo_gets_its_official_parser(repo):
    reference = MAP_REPO_TO_PARSER_PY[repo].__name__
    assert built_in(facts().repos[repo].parser) is built_in(reference)


@pytest.mark.parametrize("name", ["verified", "lite", "multilingual"])
def test_every_row_names_a_parser_of_ours(name):
    names = {row["log_parser"] for row in rows(name)}
    assert len({*map(built_in, names)}) == (19 if name == "multilingual" else 7)


@pytest.mark.parametrize("name", ["swe-bench-live", "swe-rebench", "swe-rebench-v2"])
def test_sibling_rows_ids_are_read_back(name):
    for row in map(json.loads, shared(f"data/siblings/{name}.jsonl").read_bytes().splitlines()):
        parser = row.get("log_parser") or row["install_config"]["log_parser"]
        mark = "PASS:" if parser == "parse_log_jq" else "PASSED"
        log = "\n".join(f"{mark} {test}" for test in graded(row))
        assert ours(parser, log) == dict.fromkeys(graded(row), Outcome.PASSED)


@pytest.mark.parametrize(
    ("name", "log", "expected"),
    [
        ("pytest", "50%\rPASSED a\r\n", {"a": "PASSED"}),
        ("phpunit", "Sums (A)\r\n ✔ Adds\r\n", {"Sums > Adds": "PASSED"}),
        ("cargo", "test a\xa0... ok", {"a": "PASSED"}),
        ("ruby_unit", "test_a: Eé", {}),
    ],
)
def test_line_ends_and_letters_beyond_ascii(name, log, expected):
    assert assert_agree(name, log) == (expected, expected)


def test_durations_that_swe_rebench_prints_are_no_part_of_an_id():
    assert ours("phpunit", "Sums (A)\n ✔ Adds [1] [1.34 ms]") == {"Sums > Adds [1]": "PASSED"}
    assert ours("gradle_custom", "Sums > adds() FAILED (2.5s)") == {"Sums > adds()": "FAILED"}


def test_multilingual_phpunit_ids_are_read_back():
    tests = {test for row in rows("multilingual") if row["log_parser"] == "parse_log_phpunit" for test in graded(row)}
    log = "\n".join(test.replace(" > ", " (A\\B)\n ✔ ", 1) for test in tests)
    assert tests
    assert ours("phpunit", log) == dict.fromkeys(tests, Outcome.PASSED)


PASSING = {
    "ant": "    [junit] [PASS] {}",
    "cargo": "test {} ... ok",
    "googletest": "3: [       OK ] {} (0 ms)",
    "gotest": "--- PASS: {} (0.00s)",
    "gradle_custom": "{} PASSED",
    "immutable_js": "[PASSED] {}",
    "jest": "    ✓ {} (2 ms)",
    "jq": "PASS: {}",
    "maven": "+ mvnd test -Dtest={}\n[INFO] BUILD SUCCESS",
    "micropython_test": "pass  {}",
    "redis": "[ok]: {} (1 ms)",
    "rspec_transformed_json": "{} - passed",
    "ruby_unit": "  test: {}:\t.: (0.001)",
    "tap": "ok 1 {}",
    "vitest": " ✓ {} 3ms",
}


@pytest.mark.parametrize("name", PASSING)
def test_multilingual_ids_are_read_back(name):
    tests = {test for row in rows("multilingual") if row["log_parser"] == f"parse_log_{name}" for test in graded(row)}
    assert tests
    assert ours(name, "\n".join(map(PASSING[name].format, tests))) == dict.fromkeys(tests, Outcome.PASSED)
