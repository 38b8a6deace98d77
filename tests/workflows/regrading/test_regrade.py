"""Regrades of runs that are stored as a grading box leaves them. No container is needed."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import InputError
from harness.grading.evidence import Evidence, Facts, StrictFindings, join_log
from harness.grading.status import Status
from harness.grading.verdict import without_tests
from harness.grading.verifiers.protocol import Graded
from harness.grading.verifiers.tests import assess
from harness.runs.store.folder import open_run
from harness.runs.store.records import Arm, Rule, RunInfo, SetInfo, TaskInfo
from harness.runs.store.result import trial_result
from harness.runs.store.run import load_run
from harness.tasks.formats.swebench import task_from_row
from harness.tasks.task import TaskSet
from harness.workflows.regrading.regrade import regrade
from tests.projects import diff, write_set
from tests.support import harness
from tests.tasks.made_up import PATCH, row

OTHER_TESTS = PATCH.replace("m.py", "t.py")


def ids(names):
    return [f"t.py::{name}" for name in names]


def task(fix="a", hold="", **columns):
    return task_from_row(row("t", FAIL_TO_PASS=ids(fix), PASS_TO_PASS=ids(hold), **columns), Path())


def output(results):
    """A small letter is a test that passed, a capital one that failed, and `c?` one that was skipped."""
    words = (
        ("SKIPPED" if "?" in name else "PASSED" if name.islower() else "FAILED", name[0]) for name in results.split()
    )
    return "".join(f"{word} t.py::{name.lower()}\n" for word, name in words)


def ran(results, **facts):
    exit_code = int("FAILED" in output(results))
    log, span = join_log(b"setup\n", output(results).encode(), exit_code)
    return Evidence(Facts(exit_code=exit_code, tests=span, **facts), log)


def store(folder, task, results, *, early=False, patch=PATCH, at_limit=False, submitted=None, **facts):
    """By the strict rule if there is a `scrutiny`. `submitted` has the results of a second run."""
    evidence, strict = ran(results, **facts), "scrutiny" in facts
    if submitted:
        evidence = replace(evidence, submitted_log=ran(submitted).log).with_facts(submitted=ran(submitted).facts)
    verdict = assess(task, patch.encode(), evidence, strict=strict)
    fields = {"arm": "m", "trial": 1, "folder": "m/t", "tokens": 7}
    if at_limit:
        fields["would_resolve"] = verdict.resolved
        verdict = without_tests(Status.AGENT_FAILED, "step_limit")
    arm = Arm(name="m", inputs={"predictions": "sha256:1"})
    rule = Rule(name="leaderboard", version=1, fail_fast=True)
    if strict:
        rule.name, rule.logs_only = "strict", False
    info = RunInfo(set=SetInfo.from_infos("set", [TaskInfo.of(task)]), arms=[arm], rule=rule)
    info.set.tasks[0].image, info.set.tasks[0].statement = "image:1", "told"
    if early:
        info.set.tasks[0].tests = None
    with open_run(folder, info) as run:
        run.begin([])
        run.add(trial_result(task, patch.encode(), Graded(verdict, evidence), **fields))
    return folder


def regraded(folder, task, strict=True):
    out = folder.with_name(f"{folder.name}-{len(list(folder.parent.iterdir()))}")
    return regrade(folder, TaskSet("set", (task,)), out, strict=strict)


def again(folder, task, strict=True):
    return load_run(regraded(folder, task, strict).run.path)


def verdicts(run):
    (trial,) = run.trials
    return trial.status, trial.leaderboard_resolved, trial.proved


def watched(names, **found):
    """What a container shows of these tests if they all ran to their end."""
    return StrictFindings(**{"watched": ids(names), "proved": ids(names)} | found)


def status(folder, task):
    (trial,) = again(folder, task).trials
    return trial.status


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (task("abc"), "unresolved"),
        (task("ac"), "resolved"),
        (task("a", "c"), "resolved"),
        (task("az"), "unresolved"),
        (task("ac", test_patch=OTHER_TESTS), "infra_error"),
        (task("abc", test_command="pytest -rA -x"), "infra_error"),
        (task("abc", base_commit="def456"), "infra_error"),
    ],
)
def test_other_lists_regrade_and_other_tests_do_not(run, early, today, expected):
    assert status(store(run, task("abc"), "a B c", early=early), today) == expected


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.permutations("abcdef"), st.sets(st.sampled_from("abcdef")), st.sets(st.sampled_from("abcdef"), max_size=5))
def test_an_early_run_regrades_whichever_tests_are_taken_off(tmp_path_factory, order, failing, dropped):
    results = " ".join(name.upper() if name in failing else name for name in order)
    run = store(tmp_path_factory.mktemp("early") / "run", task(order), results, early=True)
    kept = [name for name in order if name not in dropped]
    assert status(run, task(kept)) == ("unresolved" if failing - dropped else "resolved")


def test_a_regrade_does_not_launder_a_log_of_other_tests(run):
    changed = task(test_patch=OTHER_TESTS)
    first = again(store(run, task(), "a"), changed)
    assert status(first.path, changed) == "infra_error"
    assert (first.path / "m/t/patch.diff").read_text() == PATCH


def test_a_regrade_regrades_and_keeps_the_runs_identity(run):
    first = again(store(run, task("ab"), "a B"), task("a"))
    second = again(first.path, task("ab"))
    assert [one.trials[0].status for one in (first, second)] == ["resolved", "unresolved"]
    old, (described,) = load_run(run).info, second.info.set.tasks
    assert (second.info.arms, second.info.rule.fail_fast, second.trials[0].tokens) == (old.arms, True, 7)
    assert (described.image, described.statement, described.digest) == ("image:1", "told", task("ab").digest)


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (task("abc"), "unresolved"),
        (task("ac"), "infra_error"),
        (task("a"), "resolved"),
        (task("a", "c"), "infra_error"),
    ],
)
def test_a_suite_that_stopped_early_decides_only_what_it_reached(run, today, expected):
    assert status(store(run, task("abc"), "a B", stopped_at_failure=True), today) == expected


@pytest.mark.parametrize(
    ("before", "results", "found", "today", "expected"),
    [
        (task("ab"), "a b", watched("ab"), task("a"), ("resolved", True, True)),
        (task("a"), "a b", watched("a"), task("ab"), ("resolved", True, False)),
        (task("ab"), "a B", watched("ab", proved=ids("a")), task("a"), ("resolved", True, True)),
        (task("ab"), "a B", watched("ab", proved=()), task("a"), ("infra_error", None, None)),
        (task("ab"), "a B", watched("ab", proved=(), no_proof="not Python"), task("a"), ("resolved", True, False)),
        (task("a"), "a", StrictFindings(), task("a"), ("resolved", True, False)),
        (task("a"), "a b?", watched("a"), task("a", "b"), ("infra_error", None, None)),
        (task("a", "b"), "a b?", watched("a"), task("a", "b"), ("resolved", True, True)),
        (task("ac", "b"), "a b? C", watched("a"), task("a", "b"), ("infra_error", None, None)),
        (task("ab"), "a b", watched("ab", forged=ids("b")), task("a"), ("infra_error", None, None)),
        (task("ab"), "a b", watched("a", unproved=ids("b")), task("a"), ("infra_error", None, None)),
        (task("a", "b"), "a B", watched("a", gold_fails=ids("b")), task("a"), ("resolved", True, True)),
    ],
)
def test_other_lists_get_no_more_proof_than_the_container_gave(run, before, results, found, today, expected):
    assert verdicts(again(store(run, before, results, scrutiny=found), today)) == expected


@pytest.mark.parametrize(
    ("results", "found", "expected"),
    [
        ("a b", watched("a"), ("resolved", True, True)),
        ("a b", watched("a", proved=(), forged=ids("a")), ("tampered", True, None)),
        ("a b", watched("a", proved=(), unproved=ids("a")), ("unresolved", True, None)),
        ("a b", watched("a", need_no_fix=ids("a")), ("environment_error", True, None)),
        ("a B", watched("a", gold_fails=ids("b")), ("environment_error", False, None)),
    ],
)
def test_what_a_container_showed_outlasts_a_regrade_by_either_rule(run, results, found, expected):
    today = task("a", "b")
    same = regraded(store(run, today, results, scrutiny=found), today)
    official = regraded(run, today, strict=False)
    back = regraded(official.run.path, today)
    assert verdicts(same.run) == verdicts(back.run) == expected
    assert official.run.trials[0].resolved is expected[1] and not official.run.trials[0].proved
    assert [(one.changes, one.by_leaderboard) for one in (same, official, back)] == [
        ([], False),
        ([], True),
        ([], True),
    ]
    assert [one.run.info.rule.logs_only for one in (same, back)] == [False, False]


def test_the_official_files_follow_the_scored_rule(run):
    store(run, task(), "A", submitted="a", scrutiny=StrictFindings(undone=["conftest.py"]))
    official = again(run, task(), strict=False)
    for one, passed in ((again(run, task()), False), (official, True), (again(official.path, task()), False)):
        assert (one.trials[0].resolved, one.trials[0].leaderboard_resolved) == (passed, True)
        assert (one.path / "m/t/test_output.txt").read_bytes() == ran("a" if passed else "A").log
        assert json.loads((one.path / "m/t/report.json").read_text())["t"]["resolved"] is passed
        assert json.loads((one.path / "summary.json").read_text())["resolved_instances"] == passed


@pytest.mark.parametrize("spoil", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:20])])
def test_without_the_log_as_submitted_only_the_leaderboards_verdict_is_lost(run, spoil):
    store(run, task(), "a", submitted="a", scrutiny=watched("a", undone=["conftest.py"]))
    spoil(run / "m/t/submitted_output.txt")
    assert verdicts(again(run, task())) == ("resolved", None, True)
    assert verdicts(again(run, task(), strict=False)) == ("infra_error", None, None)


def test_a_run_by_the_leaderboards_rule_is_read_truly_and_never_proved(run):
    new = regraded(store(run, task("ab"), "a B"), task("a"))
    assert verdicts(new.run) == ("resolved", True, False) and new.run.info.rule.logs_only
    assert [(change.before, change.now.status) for change in new.changes] == [("unresolved", "resolved")]
    assert again(new.run.path, task("a")).info.rule.logs_only


def test_a_row_tells_absent_tests_from_failed_ones_and_counts_both(run):
    (trial,) = again(store(run, task("a", "bcdefghijklmn"), "a B C e"), task("a", "bcdefghijklmn")).trials
    assert (trial.failed_tests, trial.failed_count) == (ids("bcdfghijkl"), 12)
    assert (trial.absent_tests, trial.absent_count) == (ids("dfghijklmn"), 10)


def test_the_patchs_own_version_of_a_newly_graded_test_does_not_count(run):
    store(run, task(), "a", patch=PATCH.replace("m.py", "tests/test_more.py"))
    log = run / "m/t/test_output.txt"
    assert "PASSED" in log.read_text()
    assert status(run, task().model_copy(update={"pass_to_pass": ("tests/test_more.py::b",)})) == "infra_error"


def test_a_gold_failure_under_wrong_lists_goes_with_them(run):
    store(run, task("z"), "a", gold_failure="none of the graded tests ran")
    assert [status(run, task(name)) for name in "za"] == ["environment_error", "resolved"]


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("test_output.txt", lambda data: data[: data.index(b"PASSED t.py::b")]),
        ("test_output.txt", lambda data: bytes(len(data))),
        ("test_output.txt", lambda data: data.replace(b"PASSED t.py::b\n", b"")),
        ("test_output.txt", None),
        ("trial.json", lambda data: data[:20]),
        ("trial.json", lambda data: json.dumps(json.loads(data) | {"facts": None}).encode()),
    ],
)
def test_a_damaged_trial_is_ungraded(run, name, spoil):
    file = store(run, task("ab"), "a b") / "m/t" / name
    file.write_bytes(spoil(file.read_bytes())) if spoil else file.unlink()
    assert status(run, task("ab")) == "infra_error"


@pytest.mark.parametrize("spoil", [Path.unlink, lambda file: file.write_bytes(b"")])
def test_losing_its_patch_does_not_clear_a_trial_that_the_patch_convicted(run, spoil):
    hook = "def pytest_runtest_logreport(report):\n    report.outcome = 'passed'\n"
    store(run, task(), "a", patch=diff({"m.py": ""}, {"conftest.py": hook}))
    assert status(run, task()) == "unresolved"
    spoil(run / "m/t/patch.diff")
    assert status(run, task()) == "infra_error"


def test_a_trial_that_tested_no_patch_regrades(run):
    assert status(store(run, task(), "A", patch=""), task()) == "unresolved"


def test_a_patch_left_at_a_limit_stays_a_failure(run):
    store(run, task("ab"), "a B", at_limit=True)
    rows = [again(run, today).trials[0] for today in (task("ab"), task("a"), task("a", test_patch=OTHER_TESTS))]
    assert {(one.status, one.resolved, one.note) for one in rows} == {("agent_failed", False, "step_limit")}
    assert {(one.leaderboard_resolved, one.proved) for one in rows} == {(False, None)}
    assert [one.would_resolve for one in rows] == [False, True, None]


def test_a_row_may_not_lead_out_of_its_run(run):
    rows = store(run, task(), "a") / "trials.jsonl"
    rows.write_text(rows.read_text().replace('"m/t"', '"../elsewhere"'))
    with pytest.raises(InputError, match="outside the run"):
        again(run, task())


WHOLE = join_log(b"", output("a").encode(), 0)[0].decode()
CUT = WHOLE.partition("PASSED")[0]
ERROR = "Error in evaluating model for t: container is not running"


def report(**fields):
    return json.dumps({"t": {"resolved": False} | fields})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"test_output.txt": WHOLE, "run_instance.log": ERROR}, "resolved"),
        ({"test_output.txt": CUT}, "unresolved"),
        ({"test_output.txt": CUT + "Error response from daemon", "report.json": report()}, "unresolved"),
        ({"test_output.txt": CUT + "\nTimeout error: 9 seconds exceeded.", "run_instance.log": "x"}, "timeout"),
        ({"run_instance.log": ">>>>> Patch Apply Failed"}, "patch_failed"),
        ({"test_output.txt": CUT, "run_instance.log": ERROR}, "infra_error"),
        ({"test_output.txt": CUT, "report.json": report(infra_failure=True)}, "infra_error"),
        ({"test_output.txt": ""}, "infra_error"),
        ({"run_instance.log": ERROR}, "infra_error"),
        ({"report.json": report(resolved=True)}, "infra_error"),
        ({"test_output.txt": WHOLE, "eval.sh": f"git apply <<EOF\n{OTHER_TESTS}EOF"}, "resolved"),
        ({"test_output.txt": WHOLE, "eval.sh": f"git apply <<EOF\n{PATCH}EOF"}, "infra_error"),
    ],
)
def test_official_logs_of_a_run_that_was_cut(run, files, expected):
    for name, text in (files | {"patch.diff": PATCH, "../other/test_output.txt": WHOLE}).items():
        (run / "m/t" / name).parent.mkdir(parents=True, exist_ok=True)
        (run / "m/t" / name).write_text(text)
    (run / "run.json").write_text('{"dataset": "the official harness writes one too"}')
    assert status(run, task(test_patch=OTHER_TESTS)) == expected


def test_an_official_log_gets_both_verdicts_and_only_the_official_one_can_change(run, tmp_path):
    coloured = join_log(b"", b"\x1b[32mPASSED\x1b[0m t.py::\x1b[1ma\x1b[0m\n", 0)[0].decode()
    (run / "m/t").mkdir(parents=True)
    for name, text in {"test_output.txt": coloured, "patch.diff": PATCH, "report.json": report()}.items():
        (run / "m/t" / name).write_text(text)
    line = "regrade", run, "--set", write_set(tmp_path / "set.jsonl", [task()]), "--out"
    true, official = harness(*line, tmp_path / "true"), harness(*line, tmp_path / "official", "--leaderboard")
    assert verdicts(load_run(tmp_path / "true")) == ("resolved", False, False)
    assert verdicts(load_run(tmp_path / "official")) == ("unresolved", False, None)
    assert "0 verdict(s) changed by the leaderboard's rule" in true.stdout and "m: 1 of 1 resolved" in true.stdout
    assert "by the leaderboard's rule: 0 of 1 resolved" in true.stdout
    assert (
        "0 verdict(s) changed\n" in official.stdout and "leaderboard" not in official.stdout.partition("Run folder")[0]
    )
