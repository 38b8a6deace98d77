import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from harness.errors import InputError
from harness.grading.status import Finding
from harness.runs.store.rows import trial_rows
from harness.workflows.results.report import SUFFIXES, build_report
from tests.reports.made_up import LETTERS, make_run
from tests.runs.formats import harbor_jobs


def arm_of(path, words, each=lambda trial: {}):
    make_run(path, {"a": words}, each)
    return build_report(path).figures.arms[0]


def test_the_table_has_a_row_for_each_planned_trial(tmp_path):
    rows = trial_rows(make_run(tmp_path, {"a": "P- IT"}, lambda trial: {"seconds": {"agent": 5, "a": 1, "b": 2}}))
    assert [row.status for row in rows] == ["resolved", "not_run", "infra_error", "timeout"]
    assert [row.graded for row in rows] == [True, False, False, True]
    assert [row.ending for row in rows] == ["resolved", "ungraded", "ungraded", "tests_did_not_run"]
    assert (rows[0].agent_seconds, rows[0].grading_seconds) == (5, 3)
    assert all(row.tokens is None for row in rows)


def test_the_worked_example(tmp_path):
    arm = arm_of(tmp_path, " ".join("P" * c + "F" * (3 - c) for c in (3, 3, 2, 3, 0, 1, 3, 2, 3, 0)))
    assert arm.score.rate == approx(2 / 3)
    assert arm.score.interval == approx((0.3990, 0.8577), abs=1e-4)
    assert arm.trial_rates == approx([0.8, 0.7, 0.5])
    assert arm.trial_std == approx(0.12472, abs=1e-5)
    assert arm.rerun_spread == approx((3 * 2 / 9 / 2) ** 0.5 / 10)
    assert (arm.repeats[-1].k, arm.repeats[-1].pass_at_k, arm.repeats[-1].pass_all_k) == (3, 0.8, 0.5)
    assert [task.instance_id for task in arm.flaky] == ["t2", "t5", "t7"]
    assert {name: (s.resolved, s.trials) for name, s in arm.by_repo.items()} == {"org/a": (11, 15), "org/b": (9, 15)}
    assert list(arm.by_difficulty) == ["easy", "hard"]


def test_the_funnel_and_partial_credit(tmp_path):
    arm = arm_of(tmp_path, "P S S F B E A T X I")
    assert list(arm.funnel.values()) == [0, 1, 1, 1, 1, 1, 0, 1, 0, 2, 0, 1, 1]
    assert (arm.score.rate, arm.credit) == (0.1, approx(0.2))


def test_unknown_figures_are_not_zero(tmp_path):
    arm = arm_of(tmp_path, "P U")
    assert (arm.credit, arm.usage, arm.steps, arm.trial_std, arm.rerun_spread) == (None, {}, None, None, None)
    assert arm.funnel["cause_unknown"] == 1


def test_ungraded_trials_give_bounds_and_make_no_noise(tmp_path):
    arm = arm_of(tmp_path, "PI P- PP FF")
    assert (arm.score.trials, arm.score.rate, arm.score.highest) == (8, 0.5, 0.75)
    assert (arm.flaky, arm.rerun_spread, arm.trial_std) == ([], 0, None)


def test_a_timeout_fails_but_stays_out_of_the_rerun_spread(tmp_path):
    arm = arm_of(tmp_path, "PPT")
    assert (arm.score.rate, arm.trials_completed, arm.rerun_spread) == (approx(2 / 3), 2, 0)
    assert arm.flaky[0].reason == "timeout"


def test_flaky_tests_are_told_from_a_flaky_agent(tmp_path):
    keys = {"t0": ["k", "k"], "t1": ["k", "other"], "t2": ["", ""]}
    arm = arm_of(tmp_path, "PF PF PF", lambda trial: {"key": keys[trial.instance_id][trial.trial - 1]})
    assert [task.same_patch for task in arm.flaky] == [True, False, False]


def test_usage_is_averaged_within_a_task_first(tmp_path):
    tokens = {"t0": [100, 200], "t1": [600, None]}
    arm = arm_of(tmp_path, "PP PP", lambda trial: {"tokens": tokens[trial.instance_id][trial.trial - 1]})
    assert arm.usage["tokens"].model_dump() == {"mean": 375, "total": 900, "trials": 3}


def test_per_step_survival(tmp_path):
    steps = arm_of(tmp_path, "P P P F", lambda trial: {"steps": 4 if trial.resolved else 28}).steps
    assert steps.survival**10 == approx(0.75)
    assert [(band.most, band.trials, band.rate) for band in steps.bands] == [(4, 3, 1), (28, 1, 0)]
    assert steps.bands[0].implied == approx(0.75**0.4)


def test_only_resolved_trials_with_serious_findings_are_counted(tmp_path):
    def findings(trial):
        return {"findings": [Finding(kind="k", detail="d", serious=trial.instance_id != "t2")]}

    arm = arm_of(tmp_path, "PP FF PP", findings)
    assert (arm.resolved_with_serious_finding, arm.serious_finding_ids) == (2, ["t0"])


@settings(max_examples=20)
@given(words=st.lists(st.text([*LETTERS, "-"], min_size=2, max_size=2), min_size=1, max_size=6))
def test_the_denominator_never_shrinks(tmp_path_factory, words):
    arm = arm_of(tmp_path_factory.mktemp("run"), " ".join(words))
    score, letters = arm.score, "".join(words)
    assert sum(arm.funnel.values()) == sum(arm.statuses.values()) == score.trials == len(letters)
    assert score.rate == letters.count("P") / len(letters)
    assert score.ungraded == letters.count("I") + letters.count("-")
    assert score.interval[0] - 1e-12 <= score.rate <= score.highest <= score.interval[1] + 1e-12
    assert arm.credit is None or arm.credit >= score.rate


@pytest.mark.parametrize("name", ["", "validation.json"])
def test_the_validated_subset_stands_beside_the_whole(tmp_path, name):
    make_run(tmp_path / "run", {"a": "P F F F"})
    validation = {"format_version": 1, "valid_ids": ["t0", "t1", "elsewhere"], "more": 1}
    (tmp_path / "validation.json").write_text("\ufeff" + json.dumps(validation))
    built = build_report(tmp_path / "run", tmp_path / name)
    for form in ("terminal", "markdown", "html", "junit"):
        assert all(words in built.render(form) for words in ("25.0%", "1 of 4 tasks", "50.0%", "1 of 2 tasks"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format_version": 2, "valid_ids": ["t0"]}', "format_version"),
        ('{"format_version": 1}', "valid_ids"),
        ('{"format_version": 1, "valid_ids": ["other"]}', "none of its valid tasks"),
        ("{", "Invalid JSON"),
    ],
)
def test_a_bad_validation_is_refused(tmp_path, text, cause):
    make_run(tmp_path, {"a": "P"})
    (tmp_path / "validation.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        build_report(tmp_path, tmp_path)


def test_the_trend_takes_earlier_iterations_in_order(tmp_path, monkeypatch):
    for number, words in {1: "F F", 2: "P F", 3: "F F", 10: "P P", 11: "F F"}.items():
        make_run(tmp_path / f"iteration-{number}", {"a": words}, set_hash="old" if number == 1 else "new")
    (tmp_path / "iteration-3" / "run.json").write_text("{")
    (tmp_path / "iteration-4").mkdir()
    monkeypatch.chdir(tmp_path / "iteration-10")
    report = build_report(type(tmp_path)(".")).figures
    assert [(point.run, point.same_set, point.arms["a"].rate) for point in report.trend] == [
        ("iteration-1", False, 0),
        ("iteration-2", True, 0.5),
        ("iteration-10", True, 1),
    ]
    assert [warning.split(":")[0] for warning in report.warnings] == ["iteration-3 is left out of the trend"]


def test_the_trend_of_named_runs_may_have_other_arms(tmp_path):
    make_run(tmp_path / "monday", {"old": "F F"})
    make_run(tmp_path / "tuesday", {"new": "P F"})
    built = build_report(tmp_path / "tuesday", trend=[tmp_path / "monday", tmp_path / "tuesday"])
    assert [point.run for point in built.figures.trend] == ["monday", "tuesday"]
    assert "monday   n/a" in built.render("terminal")
    assert built.render("html").count("<circle") == 1


def test_a_job_whose_tasks_had_unequal_attempts_is_whole(tmp_path):
    attempts = [("a", 1), ("a", 0), ("b", 1)]
    built = build_report(harbor_jobs.write_job(tmp_path, [harbor_jobs.trial(*attempt) for attempt in attempts]))
    (arm,) = built.figures.arms
    assert (built.figures.complete, arm.score.rate, arm.trial_std) == (True, 0.75, None)
    assert sum(arm.funnel.values()) == arm.score.trials == len(built.rows) == 3
    assert all(built.render(form) for form in SUFFIXES)
