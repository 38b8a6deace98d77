import json
import re
import subprocess
import sys
import tarfile

import pytest

from harness.bench.gate import gate_run
from harness.documents import read_document
from harness.errors import Exit, InputError
from harness.runs.config import Config
from harness.runs.formats.skill_forge import write_eval, write_trial
from harness.runs.store.run import load_run
from harness.tasks.formats.evals import EvalSet
from harness.tasks.verification.kinds import Eval
from harness.workflows.results.aggregate import aggregate
from tests.analysis.made_up import limits, save_json, save_run, save_trial
from tests.support import ROOT, harness, shared

SKILL = Config(skill_name="tidy")


def benchmark(path, config=SKILL):
    aggregate(path, config)
    return json.loads((path / "benchmark.json").read_text())


@pytest.fixture
def samples(tmp_path):
    with tarfile.open(shared("data/skill-workspaces.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "skill-workspaces"


@pytest.fixture
def edge(samples):
    def read(name):
        path = samples / "edge-cases" / name / "iteration-1"
        found = benchmark(path)
        return found, found["summary"], gate_run(path, SKILL).exit_status

    return read


def test_the_worked_ratios(tmp_path):
    save_trial(tmp_path / "eval-0/with_skill", 0.87, total_tokens=45_000, total_duration_seconds=34.2)
    save_trial(tmp_path / "eval-0/baseline", 0.60, total_tokens=62_000, duration_ms=52_100)
    found = benchmark(tmp_path)
    ratios = [found["summary"][f"{name}_ratio"] for name in ("improvement", "token_savings", "time_savings")]
    assert ratios == [1.45, 0.73, 0.66]
    assert list(found["thresholds_met"].values()) == [True] * 4
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", found["timestamp"])


def test_spread_is_the_population_figure_and_the_summarys_is_between_trials(tmp_path):
    found = benchmark(save_run(tmp_path, "PPF PFP FPP"))
    assert round(found["per_eval"][0]["with_skill"]["pass_rate_std"], 2) == 0.47
    assert found["summary"]["with_skill"]["pass_rate_std"] == 0
    assert benchmark(save_run(tmp_path, "PF PF PP FF"))["summary"]["with_skill"]["pass_rate_std"] == 0.25


def test_a_timeout_or_crash_is_a_failure_but_no_variance(tmp_path):
    found = benchmark(save_run(tmp_path, "PPT PCT"))
    figures = [(e["with_skill"]["pass_rate"], e["trials_completed"], e["reliability"]) for e in found["per_eval"]]
    assert figures == [(0.6667, 2, "high"), (0.3333, 1, "unreliable")]
    assert found["per_eval"][0]["trials_requested"] == 3
    assert found["per_eval"][0]["with_skill"]["pass_rate_std"] == found["summary"]["with_skill"]["pass_rate_std"] == 0


def test_a_graded_pass_that_timed_out_is_still_a_failure(tmp_path):
    save_trial(tmp_path / "eval-0/with_skill", 1.0, timed_out=True)
    assert benchmark(tmp_path)["summary"]["with_skill"]["pass_rate"] == 0


def test_a_baseline_that_failed_entirely_is_skipped(tmp_path):
    found = benchmark(save_run(tmp_path, {"with_skill": "PP", "baseline": "CT"}))
    assert found["summary"]["baseline"] is found["summary"]["improvement_ratio"] is None
    assert "min_improvement_ratio" not in found["thresholds_met"]
    assert "The baseline failed entirely" in (tmp_path / "benchmark.md").read_text()


def test_unknown_tokens_are_null_and_never_met(tmp_path):
    save_trial(tmp_path / "eval-0/with_skill", 1.0, total_tokens=0)
    found = benchmark(tmp_path)
    assert found["summary"]["with_skill"]["avg_tokens"] is None
    assert found["thresholds_met"]["max_avg_tokens"] is False
    assert "| ≤ 100,000 | not measured |" in (tmp_path / "benchmark.md").read_text()


def test_tokens_are_averaged_within_a_task_first(tmp_path):
    for folder, tokens in (("eval-0/with_skill_0", 100), ("eval-0/With_Skill_1", 100), ("eval-1/with_skill", 400)):
        save_trial(tmp_path / folder, 1, total_tokens=tokens)
    assert benchmark(tmp_path)["summary"]["with_skill"]["avg_tokens"] == 250
    assert benchmark(tmp_path, Config(trials_per_eval=4))["summary"]["with_skill"]["pass_rate"] == 0.375


def test_weights_and_triggers(tmp_path):
    weights = [{"name": "a", "weight": 3}, {"name": "b", "weight": 1}]
    verdicts = [{"name": "a", "passed": True}, {"name": "b", "passed": False}]
    for number, used in enumerate((True, False, None)):
        write_eval(tmp_path, Eval(eval_id=number, assertions=weights, should_trigger=True))
        grading = {"assertions": verdicts, "pass_rate": 0.5, "skill_used": used}
        save_json(tmp_path / f"eval-{number}/with_skill/grading.json", grading)
    found = benchmark(tmp_path)
    assert found["summary"]["with_skill"]["pass_rate"] == 0.75
    assert "weights give 0.75" in found["notes"][0]
    assert [entry["trigger"] for entry in found["per_eval"]] == ["as expected", "not as expected", "not measured"]


def test_partial_credit_on_a_swe_task_is_no_pass(tmp_path):
    assert benchmark(save_run(tmp_path, "F", {"a": {"credit": 0.5}}))["summary"]["with_skill"]["pass_rate"] == 0


def test_the_workspace_that_we_write_reads_as_its_run_does(tmp_path):
    spent = {"with_skill": {"tokens": 7, "seconds": {"agent": 2.5, "test": 99}}}
    run = load_run(save_run(tmp_path, {"with_skill": "PFT PC?", "baseline": "PFF FFF"}, spent))
    for trial in run.trials:
        folder = tmp_path / f"eval-{trial.instance_id}" / f"{trial.arm}_{trial.trial}"
        write_trial(folder, Eval(eval_id=trial.instance_id), trial)
    as_run = benchmark(tmp_path)
    assert harness("aggregate", tmp_path).returncode == Exit.INCOMPLETE
    (tmp_path / "run.json").unlink()
    assert benchmark(tmp_path)["summary"] == as_run["summary"]
    assert as_run["summary"]["with_skill"]["avg_duration_seconds"] == 2.5


def test_the_previous_iteration_is_found_and_a_stopped_one_passed_over(tmp_path):
    save_run(tmp_path / "iteration-8", "PPP FFF PPP PPP")
    save_run(tmp_path / "iteration-9", "F-- F-- --- ---", stopped_early=True)
    found = benchmark(save_run(tmp_path / "iteration-10", "FFP PPF PPF ???"))["comparison"]
    assert (found["previous_iteration"], found["token_delta"]) == (8, None)
    assert [(e["eval_id"], e["note"]) for e in found["new_regressions"]] == [("t0", "test_t0 fails")]
    assert [e["eval_id"] for e in found["new_improvements"]] == ["t1"]
    with pytest.raises(InputError, match="stopped early"):
        aggregate(tmp_path / "iteration-10", Config(previous_benchmark=tmp_path / "iteration-9"))


def test_a_broken_previous_benchmark_is_refused_only_if_it_was_asked_for(tmp_path):
    broken = save_json(tmp_path / "iteration-1/benchmark.json", {"summary": 3})
    path = save_run(tmp_path / "iteration-2", "P")
    assert "No comparison with iteration 1" in benchmark(path)["notes"][-1]
    with pytest.raises(InputError, match="summary"):
        aggregate(path, Config(previous_benchmark=broken))
    with pytest.raises(InputError, match="give one iteration"):
        aggregate(tmp_path, SKILL)


def test_names_stay_text_in_the_report(tmp_path):
    write_eval(tmp_path, Eval(eval_id=0, eval_name="<script>|\n# [x](y)\x1b"))
    save_trial(tmp_path / "eval-0/with_skill", 0)
    aggregate(tmp_path, Config(skill_name="<b>"))
    assert not re.search(r"(?<!\\)[<\[]|\x1b|\n# ", (tmp_path / "benchmark.md").read_text())


def test_the_sample_workspace_by_the_specifications_own_command(samples):
    path = samples / "workspace/iteration-2"
    script = [sys.executable, ROOT / "scripts/aggregate_benchmark.py"]
    subprocess.run([*script, path, "--skill-name", "sample"], check=True, capture_output=True)
    found, report = json.loads((path / "benchmark.json").read_text()), (path / "benchmark.md").read_text()
    assert (found["skill_name"], found["iteration"], found["summary"]["improvement_ratio"]) == ("sample", 2, 2.67)
    change = found["comparison"]
    assert [change[f"{name}_delta"] for name in ("pass_rate", "token", "duration")] == [0, -2000, -1]
    assert [e["eval_name"] for e in change["new_regressions"] + change["new_improvements"]] == ["regresses", "improves"]
    sections = ["Overview", "Regressions", "Improvements", "Evals in detail", "Variance", "Recommendations"]
    assert re.findall("^## (.*)", report, re.MULTILINE) == sections
    assert "Iteration 2 vs 1" in report
    assert "| flaky | 66.7% | 0.47 | 3 of 3 | low, investigate |" in report
    assert len(read_document(samples / "evals/evals.json", EvalSet).evals) == 4


def test_skill_forges_made_up_figures_are_not_compared_with(samples):
    theirs = samples / "edge-cases/zero-baseline/iteration-1/benchmark.json"
    found = benchmark(samples / "workspace/iteration-2", Config(previous_benchmark=theirs))["comparison"]
    assert found["previous"]["improvement_ratio"] is found["p_value"] is None
    assert (found["pass_rate_delta"], found["evals_not_in_both"]) == (-0.3333, 3)


def test_both_zero(edge, samples):
    found, summary, status = edge("both-zero")
    assert summary["improvement_ratio"] is None
    assert (found["thresholds_met"]["min_improvement_ratio"], status) == (True, Exit.FAILED)
    path = samples / "edge-cases/both-zero/iteration-1"
    assert gate_run(path, limits(min_improvement_ratio=1.1)).exit_status == Exit.FAILED


def test_zero_baseline(edge):
    found, summary, status = edge("zero-baseline")
    assert (summary["improvement_ratio"], summary["baseline"]["pass_rate"]) == (None, 0)
    assert (found["thresholds_met"]["min_improvement_ratio"], status) == (True, Exit.DONE)


def test_no_baseline(edge):
    found, summary, status = edge("no-baseline")
    assert summary["baseline"] is summary["improvement_ratio"] is summary["token_savings_ratio"] is None
    assert "min_improvement_ratio" not in found["thresholds_met"]
    assert status == Exit.DONE


def test_graded_timeout(edge):
    found, summary, status = edge("graded-timeout")
    (entry,) = found["per_eval"]
    assert (entry["trials_completed"], entry["trials_requested"], entry["reliability"]) == (1, 2, "unreliable")
    assert [summary["with_skill"][name] for name in ("pass_rate", "pass_rate_std")] == [0.5, 0]
    assert (summary["with_skill"]["avg_duration_seconds"], status) == (155, Exit.FAILED)


def test_missing_runs(edge):
    found, summary, _ = edge("missing-runs")
    counts = [(e["trials"], e["trials_completed"], e["trials_requested"]) for e in found["per_eval"]]
    assert counts == [(3, 1, 3), (0, 0, 3)]
    assert (summary["with_skill"]["pass_rate"], summary["with_skill"]["highest_pass_rate"]) == (0.1667, 0.8333)
    assert "with_skill_2/grading.json: not valid JSON" in found["notes"][0]


def test_null_pass_rate(edge):
    found, summary, status = edge("null-pass-rate")
    assert (summary["with_skill"]["pass_rate"], summary["with_skill"]["trials_ungraded"]) == (0, 1)
    assert (found["thresholds_met"]["min_pass_rate"], status) == (False, Exit.INCOMPLETE)


def test_partial_and_uneven(edge):
    found, summary, _ = edge("partial-and-uneven")
    rates = [(e["eval_id"], e["trials"], e["with_skill"]["pass_rate"]) for e in found["per_eval"]]
    assert rates == [(2, 1, 0.5), (10, 4, 0.75), ("named", 1, 0)]
    assert summary["with_skill"]["pass_rate"] == 0.4167
