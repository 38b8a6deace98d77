"""There is one way to score."""

import csv
import io
import random
import subprocess
import sys
from statistics import fmean

import pytest
from pytest import approx

from harness.analysis.checks import regression_check, threshold_checks
from harness.analysis.comparison import pair_up
from harness.analysis.gate import Gate
from harness.analysis.scores import arm_scores
from harness.reports.closing import closing_lines
from harness.reports.imported import describe_import
from harness.runs.config import Config
from harness.runs.formats.registry import load_results
from harness.runs.store.records import ASSERTIONS, Rule
from harness.runs.store.run import load_run
from harness.workflows.results.aggregate import aggregate
from harness.workflows.results.compare import compare_runs
from harness.workflows.results.report import build_report
from tests.analysis.made_up import limits, save_run, scored


def repeated(words, times):
    return "".join(letter if letter == " " else letter * times for letter in words)


def random_run(luck, path, tasks, weighted):
    """The run, with its lowest and highest rate."""
    repeat = luck.choice([1, 1, 2])
    trials, letters = repeat * luck.randint(1, 3), luck.choice(["PPF", "PFFTC", "PPPFFT?-"])
    words = " ".join("".join(luck.choices(letters, k=trials)) for _ in range(tasks))
    rule = Rule(name=ASSERTIONS if weighted else "strict")
    run = load_run(save_run(path, words, arm={"repeat": repeat}, rule=rule))
    for trial in run.trials:
        trial.credit, trial.tokens = luck.choice([0, 0.25, 1 / 3, 0.9]), luck.choice([None, 10, 500])
    run.save()
    shares = sum(trial.credit for trial in run.trials if weighted and trial.status == "unresolved")
    low = (words.count("P") + shares) / (tasks * trials)
    return run, low, low + (words.count("?") + words.count("-")) / (tasks * trials)


@pytest.mark.parametrize("seed", range(30))
def test_every_output_gives_the_same_figures(tmp_path, seed):
    luck, weighted = random.Random(seed), seed % 2
    tasks = luck.randint(1, 9)
    old, _, _ = random_run(luck, tmp_path / "iteration-1", tasks, weighted)
    run, low, high = random_run(luck, tmp_path / "iteration-2", tasks, weighted)
    report = build_report(run.path).figures.arms[0]
    benchmark = aggregate(run.path, Config()).benchmark
    summary, change = benchmark["summary"]["with_skill"], benchmark["comparison"]
    comparison = compare_runs([old.path], run.path)
    floor, ceiling = threshold_checks(comparison.new, None, limits(min_pass_rate=0.5, max_avg_tokens=100))

    assert (report.score.rate, report.score.highest) == comparison.new_rates == approx((low, high))
    assert (summary["pass_rate"], summary["highest_pass_rate"]) == approx((low, high), abs=1e-4)
    assert floor.value == report.score.rate == approx(fmean(report.trial_rates))
    shown = (floor.value, report.score.highest) if run.ungraded else (floor.value, *report.score.interval)
    assert all(f"{figure:.1%}" in closing_lines(run)[0] for figure in shown)
    assert f"{floor.value:.1%}" in describe_import(run)
    assert ceiling.value == (report.usage["tokens"].mean if "tokens" in report.usage else None)
    assert summary["avg_tokens"] == approx(ceiling.value, abs=1e-4)
    assert report.trial_std is None or summary["pass_rate_std"] == approx(report.trial_std, abs=1e-4)

    check = regression_check(comparison)
    assert (change["p_value"], change["outcome"]) == (check.value, check.outcome)
    assert change["regressed"] == comparison.regressed == check.fails
    assert not comparison.paired or change["pass_rate_delta"] == round(comparison.difference.change, 4)
    assert {entry["eval_id"] for entry in change["new_regressions"]} <= {lost.instance_id for lost in comparison.lost}


@pytest.mark.parametrize(("module", "slow"), [("reports.closing", {"pandas", "numpy"}), ("bench.run", {"pandas"})])
def test_no_slow_library_is_imported_without_need(module, slow):
    code = f"import sys, harness.{module}; sys.exit(bool({slow} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_grading_again_adds_no_evidence(tmp_path):
    old, new = "PP PF PP PP FF", "PF FF PP FF FP"
    found = []
    for times in (1, 5):
        paths = [
            save_run(tmp_path / f"{name}-{times}", repeated(words, times), {"a": {"cost": 1}}, {"repeat": times})
            for name, words in (("old", old), ("new", new))
        ]
        comparison, arm = compare_runs(paths[:1], paths[1]), build_report(paths[1]).figures.arms[0]
        evals = aggregate(paths[1], Config()).benchmark["per_eval"]
        found.append(
            [
                *(comparison.p_value, comparison.detectable, comparison.lost, comparison.difference),
                *(arm.score.interval, arm.repeats, arm.rerun_spread, arm.trial_std, arm.usage["cost"].total),
                [(entry["reliability"], entry["with_skill"]["pass_rate_std"]) for entry in evals],
            ]
        )
    assert found[0] == found[1]


def test_a_verdict_that_varies_is_the_graders_noise(tmp_path):
    path = save_run(tmp_path, "PPPF PPPP FFF? P---", arm={"repeat": 4})
    built = build_report(path)
    (arm,) = built.figures.arms
    assert (arm.attempts_regraded, arm.attempts_varied, arm.rerun_spread, arm.score.rate) == (3, 1, None, 0.5)
    assert [(task.instance_id, task.same_patch) for task in arm.flaky] == [("t0", True)]
    assert "1 of 3 regraded attempts varied" in built.render("terminal")
    assert "varied for 1 of 3 attempts" in "\n".join(closing_lines(built.run))
    assert {entry["reliability"] for entry in aggregate(path, Config()).benchmark["per_eval"]} == {"unreliable"}


@pytest.mark.parametrize(("hashes", "p"), [("aaaa", 1 / 4), ("aabb", 1 / 9), ("abcd", 1 / 25)])
def test_pooled_runs_of_the_same_predictions_are_the_same_attempts(tmp_path, hashes, p):
    old = [scored(tmp_path / str(n), "P P", arm={"inputs": {"predictions": own}}) for n, own in enumerate(hashes)]
    assert pair_up(old, scored(tmp_path / "new", "F F")).p_value == approx(p)


def test_an_ungraded_trial_is_never_a_loss(tmp_path):
    comparison = pair_up([scored(tmp_path / "a", "PPF P?F PPP")], scored(tmp_path / "b", "P?F PPF F??"))
    assert ([change.instance_id for change in comparison.lost], comparison.gained) == (["t2"], [])
    comparison = pair_up([scored(tmp_path / "c", "P " * 5 + "F " * 5)], scored(tmp_path / "d", "F " * 5 + "? " * 5))
    assert comparison.p_value <= 0.05
    assert not comparison.regressed


def test_every_output_says_how_many_would_have_resolved(tmp_path):
    run = load_run(save_run(tmp_path, "C C C P ?"))
    run.trials[0].would_resolve, run.trials[1].would_resolve = True, False
    run.save()
    built, (scores,) = build_report(tmp_path), arm_scores(load_results(tmp_path))
    summary = aggregate(tmp_path, Config()).benchmark["summary"]["with_skill"]
    for text in (
        *(built.render(form) for form in ("terminal", "markdown", "html", "junit")),
        "\n".join(closing_lines(run)),
        "\n".join(Gate(scores, [], False).warnings),
        (tmp_path / "benchmark.md").read_text(),
    ):
        assert "1 of 2 trials that hit a limit" in text
        assert "count_at_limit" in text
    assert (summary["pass_rate"], summary["would_resolve"], built.figures.arms[0].would_resolve) == (0.2, 1, 1)
    rows = list(csv.DictReader(io.StringIO(built.render("csv"))))
    assert [row["would_resolve"] for row in rows] == ["true", "false", "", "", ""]
    assert [row["resolved"] for row in rows] == ["false", "false", "false", "true", ""]
