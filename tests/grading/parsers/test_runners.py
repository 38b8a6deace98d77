"""Logs and reports that real runners wrote: see remake_logs.sh."""

from pathlib import Path
from xml.etree.ElementTree import ParseError

import pytest

from harness.grading.parsers.junit import parse_junit
from tests.grading.parsers.oracle import assert_agree, official, ours

LOGS = Path(__file__).parent / "logs"

# The test that passes, the one that may break, and what the skipped one leaves.
TESTS = {
    "ant": ("adds(SumsTest)", "breaks(SumsTest)", {}),
    "cargo": ("sums::adds", "sums::breaks", {}),
    "cucumber": ("features/sums.feature:2  Scenario: adds", "features/sums.feature:6  Scenario: breaks", {}),
    "doctest": ("sums > adds", "sums > breaks", {}),
    "googletest": ("Sums.Adds", "Sums.Breaks", {}),
    "gotest": ("TestAdds/two_(small)_numbers", "TestBreaks", {"TestWaits": "SKIPPED"}),
    "gradle_custom": ("SumsTest > adds", "SumsTest > breaks", {}),
    "jest": ("adds", "breaks", {"skipped waits": "SKIPPED"}),
    "jest_json": ("sums > adds", "sums > breaks", {}),
    "jq": ("adds", "breaks", {}),
    "maven": ("SumsTest#adds", "SumsTest#breaks", {"SumsTest#waits": "PASSED"}),
    "minitest": ("Sums#test_: it adds", "Sums#test_: it breaks", {"Sums#test_: it waits": "PASSED"}),
    "phpunit": ("Sums > Adds", "Sums > Breaks", {"Sums > Waits": "SKIPPED"}),
    "pytest": ("sums.py::test_adds[very", "sums.py::test_breaks", {}),
    "redis": ("adds", "breaks", {"waits": "SKIPPED"}),
    "rspec_transformed_json": ("adds", "breaks", {}),
    "ruby_unit": ("test_adds", "breaks", {"waits": "SKIPPED"}),
    "tap": ("sums adds", "sums breaks", {"sums waits # SKIP -": "PASSED"}),
}


def log(name, mode):
    return (LOGS / name / f"{mode}.txt").read_text(encoding="utf-8")


def test_every_project_has_its_logs_checked():
    assert {path.name for path in (LOGS.parent / "runners").iterdir()} == TESTS.keys()


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.parametrize(("mode", "outcome"), [("pass", "PASSED"), ("fail", "FAILED")])
def test_a_finished_run(name, mode, outcome):
    adds, breaks, skipped = TESTS[name]
    found, _ = assert_agree(name, log(name, mode))
    assert (found[adds], found[breaks]) == ("PASSED", outcome)
    assert {test: found[test] for test in found if "waits" in test.lower()} == skipped


@pytest.mark.parametrize("name", [name for name in TESTS if name != "doctest"])
def test_a_test_that_kills_the_runner_does_not_pass(name):
    found, _ = assert_agree(name, log(name, "crash"))
    assert found.get(TESTS[name][1]) != "PASSED"


def test_a_doctest_report_cut_short_is_no_results_where_the_reference_raises():
    assert ours("doctest", log("doctest", "crash")) == {}
    with pytest.raises(ParseError):
        official("doctest", log("doctest", "crash"))


@pytest.mark.parametrize("mode", ["pass", "fail", "crash"])
@pytest.mark.parametrize(
    ("name", "instance_id", "runner"),
    [
        ("jekyll", "jekyll__jekyll-8047", "minitest"),
        ("jekyll", "jekyll__jekyll-8761", "cucumber"),
        ("immutable_js", "immutable-js__immutable-js-2005", "jest_json"),
        ("immutable_js", "immutable-js__immutable-js-2006", "jest"),
    ],
)
def test_a_repo_with_two_runners(name, instance_id, runner, mode):
    found, _ = assert_agree(name, log(runner, mode), instance_id)
    assert found == ours(runner, log(runner, mode))


def three(owner, *names):
    return {f"{owner}::{name}": word for name, word in zip(names, ["PASSED", "FAILED", "SKIPPED"], strict=True)}


REPORTS = {
    "googletest": three("Sums", "Adds", "Breaks", "Waits") | {"Sums::DISABLED_Rests": "SKIPPED"},
    "gradle_custom": three("SumsTest", "adds", "breaks", "waits"),
    "maven": three("SumsTest", "adds", "breaks", "waits"),
    "phpunit": three("Sample.SumsTest", "testAdds", "testBreaks", "testWaits"),
    "pytest": three("sums", "test_adds[very large]", "test_breaks", "test_waits")
    | {"sums::test_adds[small]": "PASSED", "sums::test_is_known_to_fail": "XFAIL"},
    "tap": three("sums", "adds", "breaks", "waits"),
}


@pytest.mark.parametrize("name", REPORTS)
def test_junit_reports(name):
    assert dict(parse_junit((LOGS / name / "junit.xml").read_bytes())) == REPORTS[name]
