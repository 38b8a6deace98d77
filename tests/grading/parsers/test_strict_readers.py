"""The strict readers, on what real runners wrote for awkward tests: see awkward/remake_logs.sh."""

from pathlib import Path

import pytest

from harness.grading.parsers.outcome import Outcome
from harness.grading.verdict import judge_by_leaderboard, judge_by_strict_reading
from tests.grading.parsers.test_runners import TESTS, log
from tests.grading.parsers.trials import evidence, task

LOGS = Path(__file__).parent / "awkward" / "logs"


def ids(form="{}", **by_outcome):
    """From lists of names parted by commas. ABSENT is for those with no result."""
    return {
        form.format(name): Outcome.__members__.get(word)
        for word, names in by_outcome.items()
        for name in names.split(", ")
    }


PYTEST = ids(
    "sums.py::test_{}",
    PASSED="passes_and_prints_a_failure, passes[a, passes[c, passes_with_an_inner_session, passes_unexpectedly",
    FAILED="fails, shares_a_cut_id[one, fails_strictly",
    ERROR="errs_in_teardown",
    XFAIL="xfails",
    ABSENT="never_runs, skips",  # the log does not say which of the two was skipped
)
VERBOSE = PYTEST | ids("sums.py::test_{}", SKIPPED="skips")
SUBTESTS = ids(
    "subtests.py::{}",
    PASSED="Sums::test_passes_in_all, test_passes_again",
    FAILED="Sums::test_fails_in_one, test_fails_in_two",
)


def unittest(form):
    outcomes = ids(
        PASSED="A.passes_after_a_subtest, A.passes_glued, A.passes_in_spite_of_words, "
        "A.z_passes_before_a_skipped_class, C.passes_before_a_broken_class",
        FAILED="A.fails_after_ok, A.fails_in_a_subtest, A.y_fails_by_passing",
        SKIPPED="A.skips_after_ok",
        XFAIL="A.xfails",
        ABSENT="A.never_runs, B.never_runs, D.never_runs",
    )
    named = {form.format(*name.split(".")): outcome for name, outcome in outcomes.items()}
    return named | ids(PASSED="Passes ... with dots.", FAILED="Is shared.", ERROR="Fails in a subtest.")


OLD, NEW = unittest("test_{1} (sums.{0})"), unittest("test_{1} (sums.{0}.test_{1})")
GO = ids(
    "Test{}",
    PASSED="PassesGlued, PassesAndLogs, FailsInASubtest/passes",
    FAILED="Shared, FailsInASubtest, FailsInASubtest/fails",
    SKIPPED="SkipsGlued",
    ABSENT="NeverRuns",
)
CARGO = ids(
    PASSED="passes_by_panic, passes_glued, lib.rs - documented (line 1)",
    FAILED="fails_to_panic, fails_after_ok, shared",
    SKIPPED="skips",
    ABSENT="never_runs",
)
EXPECTED = {
    "pytest-3.3-verbose": ("pytest_v2", VERBOSE | ids("sums.py::test_{}", PASSED="passes[a b], passes[c - d]")),
    **dict.fromkeys(["pytest-6.2", "pytest-9", "pytest-9-colours", "pytest-9-quiet"], ("pytest", PYTEST)),
    "pytest-9-uncaptured": ("pytest_options", PYTEST),
    "pytest-9-verbose": ("pytest_v2", VERBOSE),
    "pytest-9-xdist": ("seaborn", VERBOSE),
    **dict.fromkeys(["subtests-6.2", "subtests-8.3", "subtests-9", "subtests-9-verbose"], ("pytest", SUBTESTS)),
    "junit-pytest-9": (
        "junit",
        ids("sums::test_{}", PASSED="passes_unexpectedly", FAILED="fails_strictly", ERROR="errs_in_teardown"),
    ),
    "junit-subtests-9": (
        "junit",
        ids(
            "subtests{}",
            PASSED=".Sums::test_passes_in_all, ::test_passes_again",
            FAILED=".Sums::test_fails_in_one, ::test_fails_in_two",
        ),
    ),
    **dict.fromkeys(["unittest-3.6", "unittest-3.9"], ("django", OLD)),
    **dict.fromkeys(["unittest-3.11", "unittest-3.14-colours", "unittest-django-5.2"], ("django", NEW)),
    "sympy": (
        "sympy",
        ids(
            "test_{}",
            PASSED="passes_glued, passes_unexpectedly, passes_last",
            FAILED="fails_after_ok",
            ERROR="errs",
            SKIPPED="skips, skips_as_slow",
            XFAIL="xfails",
            ABSENT="never_runs",
        ),
    ),
    "go": ("gotest", GO | ids(FAILED="TestFlaky")),
    "go-rerun": ("gotest", GO | ids(PASSED="TestFlaky")),
    **dict.fromkeys(["cargo", "cargo-uncaptured"], ("cargo", CARGO)),
    "googletest": (
        "googletest",
        ids(
            PASSED="Sums.PassesGlued, Small/Each.Is/0",
            FAILED="Sums.Flaky, Small/Each.Is/1",
            SKIPPED="Sums.SkipsAfterOk",
            ABSENT="Sums.NeverRuns",
        ),
    ),
    "googletest-retry": ("googletest", ids(PASSED="Sums.Flaky")),
    "doctest": (
        "doctest",
        ids("sums > {}", PASSED="passes & prints, passes with a warning, passes", FAILED="shared, fails, throws"),
    ),
    "minitest": (
        "jekyll",
        ids(
            "Sums#test_: it {}",
            PASSED="passes. Glued",
            FAILED="fails after a dot",
            ERROR="errs",
            SKIPPED="skips",
            ABSENT="never runs",
        ),
    ),
    "test-unit": (
        "ruby_unit",
        ids(
            PASSED="passes glued, passes with a notice",
            FAILED="fails after a dot, shared",
            ERROR="errs",
            SKIPPED="skips",
            ABSENT="never runs",
        ),
    ),
    "rspec": (
        "rspec_transformed_json",
        ids(PASSED="passes - failed once", FAILED="is shared", SKIPPED="skips - passed over"),
    ),
    "cucumber": (
        "jekyll",
        ids(
            "features/sums.feature:{}",
            PASSED="2  Scenario: passes, 18  Scenario: passes after printing",
            SKIPPED="5  Scenario: skips late",
            FAILED="10  Scenario: fails first, 14  Scenario: fails after printing",
        ),
    ),
    "phpunit": (
        "phpunit",
        ids(
            "Sums > {}", PASSED="Passes loudly, Passes afterwards", FAILED="Fails", SKIPPED="Skips", ABSENT="Never runs"
        ),
    ),
    "jest": (
        "immutable_js",
        ids(PASSED="passes loudly, passes again", FAILED="shared", SKIPPED="skips", ABSENT="never runs"),
    ),
    "tap-mocha": (
        "tap",
        ids(PASSED="passes glued, passes again", FAILED="shared", SKIPPED="skips", ABSENT="never runs"),
    ),
    "tap-node": (
        "tap",
        ids(
            "- {}",
            PASSED="passes",
            FAILED="fails in a subtest, fails",
            SKIPPED="skips, skips # SKIP later",
            XFAIL="xfails",
            ABSENT="never runs",
        ),
    ),
    "automake": (
        "jq",
        ids(PASSED="passes", FAILED="xpasses", ERROR="errs", SKIPPED="skips", XFAIL="xfails", ABSENT="never_runs"),
    ),
    "gradle": (
        "gradle_custom",
        ids("SumsTest > {}", PASSED="passesLoudly", FAILED="fails, flaky", SKIPPED="skips", ABSENT="neverRuns"),
    ),
    "maven": (
        "maven",
        ids("SumsTest#{}", PASSED="passesLoudly, flaky", FAILED="fails", SKIPPED="skips", ABSENT="neverRuns"),
    ),
}


def test_every_log_is_checked():
    assert {path.stem for path in LOGS.iterdir()} == EXPECTED.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_outcomes_are_what_the_tests_did(name):
    parser, expected = EXPECTED[name]
    trial = evidence((LOGS / f"{name}.txt").read_text(encoding="utf-8"), junit=parser == "junit")
    assert judge_by_strict_reading(task(expected, (), parser), trial).outcomes == expected


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.parametrize("eval_type", ["pass_and_fail", "fail_only"])
@pytest.mark.parametrize(("mode", "exit_code"), [("pass", 0), ("fail", 1), ("crash", 2)])
def test_only_a_run_that_passed_resolves(name, eval_type, mode, exit_code):
    adds, breaks, _ = TESTS[name]
    graded = task([breaks], [adds], name, eval_type=eval_type)
    assert judge_by_strict_reading(graded, evidence(log(name, mode), exit_code=exit_code)).resolved == (mode == "pass")


@pytest.mark.parametrize("name", sorted(TESTS.keys() - {"ant", "jest_json", "rspec_transformed_json"}))
def test_a_crash_shows_in_the_log_even_if_a_pipe_hides_the_exit_status(name):
    adds, breaks, _ = TESTS[name]
    assert not judge_by_strict_reading(
        task([breaks], [adds], name, eval_type="fail_only"), evidence(log(name, "crash"))
    ).resolved


@pytest.mark.parametrize("name", TESTS)
def test_colours_change_no_outcome(name):
    adds, breaks, _ = TESTS[name]
    graded, plain = task([breaks], [adds], name), log(name, "fail")
    coloured = "\n".join(f"\x1b[1;32m{line[:3]}\x1b[m{line[3:]}\x1b[0m" for line in plain.split("\n"))
    assert (
        judge_by_strict_reading(graded, evidence(coloured)).outcomes
        == judge_by_leaderboard(graded, evidence(plain)).outcomes
    )
