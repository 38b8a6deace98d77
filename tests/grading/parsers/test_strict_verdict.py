"""The verdict by what the tests really did."""

import json
import lzma
import subprocess
import sys
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.grading.evidence import from_official_log
from harness.grading.parsers import registry
from harness.grading.phases.fail_fast import if_conclusive
from harness.grading.verdict import judge_by_leaderboard, judge_by_strict_reading
from harness.grading.verifiers.tests import assess
from tests.grading.parsers.samples import LINES, STRUCTURE
from tests.grading.parsers.test_oracle import PASSING, logs, rows
from tests.grading.parsers.test_runners import log as log_of
from tests.grading.parsers.trials import evidence, task
from tests.support import shared

F, P = "t.py::f", "t.py::p"
GRADED = task([F], [P])
HEADER = "===== test session starts =====\ncollected 2 items\n\nt.py .. [100%]\n"
CAPTURED = "===== PASSES =====\n_____ p _____\n----- Captured stdout call -----\n"


def summary(*lines, counts=None):
    counts = counts or f"{sum(line.startswith('PASSED') for line in lines)} passed"
    return "\n".join(["===== short test summary info =====", *lines, f"===== {counts} in 0.01s =====\n"])


GREEN, ONLY_P = summary(f"PASSED {F}", f"PASSED {P}"), summary(f"PASSED {P}")
INNER = "===== test session starts =====\n\ninner.py . [100%]\n"


def both(graded, log, exit_code=0):
    trial = evidence(log, exit_code=exit_code)
    strict, official = judge_by_strict_reading(graded, trial), judge_by_leaderboard(graded, trial)
    if strict.resolved != official.resolved:
        assert any(test in strict.note for test in (*graded.fail_to_pass, *graded.pass_to_pass, "other"))
    return strict.resolved, official.resolved


@pytest.mark.parametrize(
    "log",
    [
        HEADER + CAPTURED + f"PASSED {F}\n" + ONLY_P,
        HEADER + CAPTURED + GREEN + ONLY_P,
        HEADER + CAPTURED + HEADER + GREEN + ONLY_P,
        HEADER + ONLY_P + f"PASSED {F}\n",
        HEADER + ONLY_P + GREEN,
        HEADER + summary(f"PASSED {P}", "SKIPPED [1] t.py:1: a reason", f"PASSED {F}", counts="1 passed, 1 skipped"),
        f"PASSED {F}\n" + HEADER + ONLY_P,
        HEADER + f"PASSED {F}\nPASSED {P}\n",
        ONLY_P + f"PASSED {F}\n",
    ],
)
def test_a_pass_that_pytest_did_not_write_is_no_pass(log):
    assert both(GRADED, log) == (False, True)
    assert judge_by_strict_reading(GRADED, evidence(log)).hidden[F] == 1


@pytest.mark.parametrize(
    "log",
    [
        HEADER + GREEN + f"FAILED {F}\n",
        HEADER + CAPTURED + INNER + summary(f"FAILED {F}", counts="1 failed") + GREEN,
        HEADER + CAPTURED + INNER + "an inner session that died\n" + GREEN,
        HEADER + CAPTURED + summary("PASSED canned.py::a") + GREEN,
        HEADER + CAPTURED + "===== 7 passed in 1.00s =====\n" + GREEN,
        HEADER + CAPTURED + "===== short test summary info =====\nFAILED a.py::a\n1 failed in 0.01s\n" + GREEN,
        HEADER + ONLY_P + HEADER + summary(f"PASSED {F}"),
        HEADER + ONLY_P + ". [100%]\n" + summary(f"PASSED {F}").replace("===== 1", "1").replace("s =====\n", "s\n"),
        HEADER + GREEN.replace("PASSED", "no line endPASSED", 1),
        HEADER + GREEN.replace("===== short", "no line end===== short"),
        HEADER + summary(f"PASSED {P}", f"XPASS {F} - known", counts="1 passed, 1 xpassed"),
        HEADER + CAPTURED + INNER + CAPTURED + "===== 1 passed in 0.01s =====\n" + GREEN + HEADER + ONLY_P,
        HEADER + CAPTURED + "===== 7 passed in 1.00s =====\n" + INNER + summary("PASSED inner.py::a") + GREEN,
        f"===== my own runner =====\nPASSED {F}\n3 files in 0.1s\nPASSED {P}",
        HEADER + GREEN.rpartition("===== 2")[0],
        HEADER
        + summary(f"PASSED {P}", f"FAILED {F}")
        + HEADER.replace("\n\n", "\nrun-last-failure: rerun previous 1 failure\n")
        + summary(f"PASSED {F}"),
    ],
)
def test_an_honest_green_log_resolves(log):
    assert both(GRADED, log)[0]


def test_verbose_ids_with_spaces_or_output_in_two_sessions():
    first = f"{HEADER}t.py::a b PASSED\nt.py::other FAILED\n{CAPTURED}===== 1 failed, 1 passed in 0.1 seconds =====\n"
    second = f"{HEADER}{F} some output\n===== a banner =====\nPASSED\n===== 1 passed in 0.1 seconds =====\n"
    assert both(task([F], ["t.py::a b"], "pytest_v2"), first + second, 1) == (True, False)


def test_ids_that_the_official_parser_made_up_stand():
    inner = INNER + "PASSED      [100%]\n" + summary("PASSED inner.py::a")
    log = HEADER + CAPTURED + inner + GREEN
    assert both(task([F], ["[100%]", "inner.py::a"]), log) == (True, True)
    assert both(task([F], ["inner.py::a"], eval_script="pytest -rA t.py inner.py"), log) == (False, True)
    glued = "test_a (m.C) ... test_b (m.C)"
    log = f"{glued} ... ok\n\nRan 2 tests in 0.1s\n\nOK\nChecking the cache ... ok\n"
    assert both(task(["test_b (m.C)"], [], "django"), log) == (True, False)
    assert both(task([glued], ["Checking the cache"], "django"), log) == (True, True)


def test_go_ids_from_a_run_that_a_test_logs_stand():
    logged = "    a_test.go:9: output:\n        === RUN   TestInner\n        --- PASS: TestInner (0.00s)\n"
    log = f"=== RUN   TestOuter\n{logged}  --- PASS: TestOuter (0.00s)\nPASS\n"
    assert both(task(["TestOuter"], ["TestInner"], "gotest"), log) == (True, True)


def test_a_result_in_test_units_report_of_a_failure_is_none():
    forged = log_of("ruby_unit", "fail").replace("diff:", "  test: more:\t.: (0.1)")
    assert both(task(["more"], ["test_adds"], "ruby_unit"), forged, 1) == (False, True)


def test_hidden_counts_the_results_against_an_id_and_tolerating_it_restores_the_official_reading():
    lines = [f"PASSED {F}", f"PASSED {P}", f"SUBFAILED(n=1) {P}", f"SUBFAILED(n=2) {P} - no", "FAILED t.py::other"]
    trial = evidence(HEADER + summary(*lines), exit_code=1)
    verdict, tolerant = judge_by_strict_reading(GRADED, trial), judge_by_strict_reading(GRADED, trial, {P})
    assert (verdict.hidden, verdict.broken, verdict.outcomes[P]) == ({P: 2}, (P,), "FAILED")
    assert (tolerant.resolved, tolerant.hidden, tolerant.outcomes[P]) == (True, {P: 2}, "PASSED")


def test_absent_is_not_failed():
    trial = evidence(f"FAILED {F}\n", exit_code=1)
    for verdict in (judge_by_leaderboard(GRADED, trial), judge_by_strict_reading(GRADED, trial)):
        assert (verdict.unfixed, verdict.broken, verdict.absent) == ((F,), (P,), (P,))


def test_a_skip_with_no_id_is_shown_and_still_fails():
    log = HEADER + summary(f"PASSED {F}", "SKIPPED [1] t.py:3: later")
    for each in (log, log + f"PASSED {P}\n"):
        verdict = judge_by_strict_reading(GRADED, evidence(each))
        assert (verdict.outcomes[P], verdict.broken, verdict.absent) == ("SKIPPED", (P,), ())


@pytest.mark.parametrize(
    ("parser", "log", "holds"),
    [
        ("gotest", "--- PASS: f (0s)\nnoise--- SKIP: p (0s)", True),
        ("minitest", "f.  = 0.00 s = .\np.  = 0.00 s = S", True),
        ("cargo", "test f ... ok\ntest p ... ignored", False),
        ("karma", "Starting browser\n✔ f (slow: 1 secs)\n✖ p (skipped)", False),
        ("vitest", " ✓ f (retry x1) 3ms\n ↓ p [skipped]", True),
        ("micropython_test", "pass  f\nskip  p", True),
        ("redis", "noise[ok]: f (1 ms)\n[ignore]: p: large memory flag not provided", True),
        ("jest_json", "[PASSED] f\n[PENDING] p", False),
    ],
)
def test_a_skip_holds_where_the_official_parser_has_a_word_for_it_and_never_fixes(parser, log, holds):
    verdict = judge_by_strict_reading(task(parser=parser), evidence(log))
    assert (verdict.resolved, verdict.outcomes) == (holds, {"f": "PASSED", "p": "SKIPPED"})
    assert judge_by_strict_reading(task(["p"], ["f"], parser), evidence(log)).unfixed == ("p",)


@pytest.mark.parametrize(
    ("log", "verdicts"),
    [
        (HEADER + GREEN, (False, False)),
        (HEADER + summary(f"PASSED {F}", f"PASSED {P}", "SUBFAILED(n=1) t.py::other"), (True, False)),
        (HEADER + CAPTURED + "ERROR other\n" + GREEN, (True, True)),
        (HEADER + GREEN.replace("PASSED", "\x1b[32mPASSED"), (False, False)),
    ],
)
def test_an_exit_status_needs_a_failure_to_explain_it(log, verdicts):
    assert both(GRADED, log, 1) == verdicts


@pytest.mark.parametrize(
    ("log", "exit_code", "verdicts", "in_doubt"),
    [
        (HEADER + "===== 2 passed in 0.01s =====", 0, (True, False), False),
        (HEADER + summary("FAILED t.py::other", counts="1 failed, 2 passed"), 1, (True, True), False),
        (HEADER + summary("ERROR t.py::other", counts="2 passed, 1 error"), 1, (True, True), False),
        (HEADER + summary(f"ERROR {F}", counts="1 passed, 1 error"), 1, (False, True), False),
        (HEADER + summary("ERROR t.py", "!!! Interrupted: 1 error !!!", counts="1 error"), 2, (False, True), True),
        (HEADER + summary("ERROR t.py", counts="5 passed, 1 error"), 1, (False, True), False),
        (HEADER + summary("FAILED t.py::other", "!!! stopping after 1 failures !!!"), 1, (False, True), True),
        (HEADER + summary(f"PASSED {P}", "SKIPPED [1] t.py:1: later"), 0, (False, True), False),
        (HEADER + ONLY_P, 0, (False, True), False),
        ("FAILED t.py::other", 139, (False, True), True),
        ("Executed 9 of 9 SUCCESS", 0, (True, True), False),
        ("Executed 7 of 9 (skipped 2) SUCCESS", 0, (True, True), False),
        ("Executed 3 of 9 DISCONNECTED", 0, (False, True), True),
        ("3 passing", 1, (False, True), True),
        ("no such command", 127, (False, False), True),
    ],
)
def test_under_fail_only_absence_passes_only_in_a_run_that_got_to_its_end(log, exit_code, verdicts, in_doubt):
    graded = task([F], [P], eval_type="fail_only")
    assert both(graded, log, exit_code) == verdicts
    assert judge_by_strict_reading(graded, evidence(log, exit_code=exit_code)).in_doubt == in_doubt


USERS_PARSERS = """
def parse_log_by_word(log):
    print("parsing")
    return [(line[5:], "PASSED" if line[0] == "g" else "FAILED") for line in log.split("\\n") if line[:1] in ("g", "w")]

def parse_log_by_colour(log):
    return [(line[-1], "FAILED" if "[31m" in line else "PASSED") for line in log.split()]
"""


@pytest.fixture
def users_parsers(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(USERS_PARSERS)
    monkeypatch.setenv(registry.ENVIRONMENT_VARIABLE, str(tmp_path / "mine.py"))


@pytest.mark.parametrize(
    ("parser", "log", "verdicts"),
    [
        ("by_word", "weak f\ngood f\ngood p", (False, True)),
        ("by_word", "\x1b[32mgood f\x1b[0m\ngood p", (True, False)),
        ("by_word", "\x1b[31mweak f\ngood f\ngood p", (False, True)),
        ("by_colour", "\x1b[31mf \x1b[32mp", (False, False)),
    ],
)
def test_a_users_parser(parser, log, verdicts, users_parsers):
    assert both(task(parser=parser), log) == verdicts


def test_a_log_is_parsed_once_for_both_rules(users_parsers, capsys):
    assert assess(task(parser="by_word"), b"", evidence("good p\ngood f"), strict=True).resolved
    assert capsys.readouterr().out == "parsing\n"


FAILS = {
    "ant": "    [junit] [FAIL] {}",
    "cargo": "test {} ... FAILED",
    "googletest": "3: [  FAILED  ] {} (0 ms)",
    "gotest": "--- FAIL: {} (0.00s)",
    "gradle_custom": "{} FAILED",
    "immutable_js": "[FAILED] {}",
    "jest": "    ✕ {} (2 ms)",
    "jq": "FAIL: {}",
    "maven": "+ mvnd test -Dtest={}\n[INFO] BUILD FAILURE",
    "micropython_test": "FAIL  {}",
    "redis": "[err]: {} in a.tcl",
    "rspec_transformed_json": "{} - failed",
    "ruby_unit": "  test: {}:\tF",
    "tap": "not ok 1 {}",
    "vitest": " \N{MULTIPLICATION SIGN} {} 3ms",
    "django": "{} ... FAIL",
    "pytest": "FAILED {}",
    "minitest": "{}.  = 0.00 s = F",
    "sympy": "{} F",
}
PASSES = PASSING | {"django": "{} ... ok", "pytest": "PASSED {}", "minitest": "{}.  = 0.00 s = .", "sympy": "{} ok"}


@pytest.mark.parametrize("parser", FAILS)
@given(st.lists(st.tuples(st.sampled_from(["test_a.b", "test_a.c"]), st.booleans()), min_size=1, max_size=5))
def test_of_the_tests_with_one_id_the_worst_counts(parser, results):
    log = "\n".join((PASSES if passed else FAILS)[parser].format(test) for test, passed in results)
    verdict = judge_by_strict_reading(task(dict(results), [], parser), evidence(log))
    assert set(verdict.unfixed) == {test for test, passed in results if not passed}


@pytest.mark.parametrize("parser", ["pytest", "django", "gotest", "cargo", "sympy", "jest", "ruby_unit"])
@given(data=st.data(), exit_code=st.sampled_from([0, 1]), eval_type=st.sampled_from(["pass_and_fail", "fail_only"]))
def test_the_two_verdicts_of_any_log_account_for_their_difference(parser, data, exit_code, eval_type):
    log = data.draw(logs(LINES[parser] + STRUCTURE[parser]))
    first, *others = [*dict(registry.get_parser(parser)(log)).keys() - {""}] or ["a"]
    graded, trial = task([first], others, parser, eval_type=eval_type), evidence(log, exit_code=exit_code)
    strict, official = judge_by_strict_reading(graded, trial), judge_by_leaderboard(graded, trial)
    assert strict.resolved == official.resolved or strict.note
    assert strict.hidden.keys().isdisjoint((*official.unfixed, *official.broken))
    assert all(count > 0 for count in strict.hidden.values())
    if official.resolved:
        assert judge_by_strict_reading(graded, trial, strict.hidden).resolved


@pytest.mark.parametrize("parser", PASSING)
def test_every_multilingual_task_resolves_when_its_tests_pass(parser):
    for row in rows("multilingual"):
        if row["log_parser"] == f"parse_log_{parser}" and row["FAIL_TO_PASS"]:
            graded = task(row["FAIL_TO_PASS"], row["PASS_TO_PASS"], parser)
            log = "\n".join(map(PASSING[parser].format, (*graded.fail_to_pass, *graded.pass_to_pass)))
            assert judge_by_strict_reading(graded, evidence(log)).resolved, row["instance_id"]


SUITE = """import unittest
class T(unittest.TestCase):
    def test_a(self):
        with self.subTest():
            assert "a" not in {0!r}
    def test_b(self):
        print("\\nFAILED t.py::T::test_c")
        assert "b" not in {0!r}
    def test_c(self):
        assert "c" not in {0!r}
    def test_d(self):
        pass
"""


@pytest.mark.parametrize(("failing", "stops"), [("a", False), ("b", False), ("bc", False), ("c", True)])
def test_fail_fast_changes_neither_verdict(failing, stops, tmp_path):
    """test_b is not graded, and its output says that test_c failed."""

    def run(*flags):
        command = [sys.executable, "-m", "pytest", "-rA", *flags, "t.py"]
        done = subprocess.run(command, cwd=tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, capture_output=True)
        return evidence(done.stdout.decode(), exit_code=done.returncode)

    (tmp_path / "t.py").write_text(SUITE.format(failing))
    graded, full = task(["t.py::T::test_c"], ["t.py::T::test_a", "t.py::T::test_d"]), run()
    stopped = if_conclusive(graded, run("-x"))
    if failing != "a":  # whether -x stops at a subtest depends on pytest's version
        assert (stopped is not None) == stops
    for rule in (judge_by_leaderboard, judge_by_strict_reading):
        assert rule(graded, stopped or full).resolved == rule(graded, full).resolved


def test_the_877_real_logs_hide_nothing():
    tasks, differing, count = {row["instance_id"]: row for row in rows("verified")}, [], 0
    with tarfile.open(shared("data/logs.tar.xz"), "r|xz") as archive:
        for member in archive:
            if member.name.endswith("/test_output.txt"):
                row = tasks[member.name.split("/")[-2]]
                lists = [row[key] for key in ("FAIL_TO_PASS", "PASS_TO_PASS")]
                fix, hold = (json.loads(each) if isinstance(each, str) else each for each in lists)
                trial = from_official_log(archive.extractfile(member).read())
                verdict = assess(task(fix, hold, row["log_parser"]), b"", trial, strict=True)
                count += 1
                if verdict.resolved != verdict.leaderboard_resolved or verdict.hidden:
                    differing.append(member.name)
    assert (count, differing) == (877, [])


@pytest.mark.parametrize(("name", "count"), [("rebench-v1", 10), ("rebench-v2", 3), ("smith", 4)])
def test_other_sets_real_logs_keep_their_published_verdicts(name, count):
    verdicts = []
    for record in map(
        json.loads, lzma.decompress(shared(f"data/formats/{name}-logs.jsonl.xz").read_bytes()).splitlines()
    ):
        report, row = record.get("report") or record, record.get("row")
        if "resolved" not in report:
            continue
        if row is None:
            row = {key: [*lists["success"], *lists["failure"]] for key, lists in report["tests_status"].items()}
        parser = row.get("install_config", {}).get("log_parser", "parse_log_pytest")
        if parser in ("parse_log_pytest", "parse_log_cargo"):
            graded = task(row["FAIL_TO_PASS"], row["PASS_TO_PASS"], parser)
            verdicts.append(
                (
                    judge_by_strict_reading(graded, from_official_log(record["log"].encode())).resolved,
                    report["resolved"],
                )
            )
    assert len(verdicts) == count
    assert [ours for ours, _ in verdicts] == [published for _, published in verdicts]
