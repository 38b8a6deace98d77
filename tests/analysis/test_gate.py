"""A pass needs evidence."""

from xml.etree import ElementTree

import pytest

from harness.analysis.checks import open_check, regression_check, threshold_checks
from harness.analysis.comparison import Comparison, pair_up
from harness.analysis.gate import Gate
from harness.analysis.scores import arm_scores
from harness.errors import Exit
from harness.reports.blocks import as_text
from harness.reports.comparison import comparison_blocks
from harness.reports.gate import gate_blocks, gate_json, gate_junit
from harness.runs.config import Config
from harness.runs.formats.registry import load_results
from harness.runs.store.run import load_run
from harness.workflows.results.aggregate import aggregate
from tests.analysis.made_up import limits, save_json, save_run, save_trial, scored


def gate(candidate, config=None, against=(), shared_tasks=False, **options):
    checks = threshold_checks(candidate, None, config or Config())
    comparison = pair_up(against, candidate, shared_tasks) if against else None
    if comparison:
        checks.append(regression_check(comparison))
    return Gate(candidate, checks, False, comparison, **options)


def junit(decision):
    (suite,) = ElementTree.fromstring(gate_junit(decision))
    return [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def test_a_gate_that_checked_nothing_never_passes(tmp_path):
    run = scored(tmp_path, "P P")
    nothing, skipped = gate(run), gate(run, limits(min_improvement_ratio=1), only_measures=True)
    assert nothing.exit_status == skipped.exit_status == Exit.INCOMPLETE
    assert (junit(nothing), junit(skipped)) == ([1, 0, 1, 0], [2, 0, 1, 1])
    assert "nothing was checked" in nothing.summary
    assert "--against" in nothing.next_steps[0]


def test_a_run_that_only_measures_ends_well_and_approves_nothing(tmp_path):
    measured = gate(scored(tmp_path / "whole", "P F"), only_measures=True)
    found = gate_json(measured)
    assert [found[key] for key in ("verdict", "exit_status", "passed", "approved")] == ["MEASURED", 0, False, False]
    assert "only measured" in found["summary"]
    assert junit(measured) == [1, 0, 0, 1]
    assert gate(scored(tmp_path / "gaps", "P ?"), only_measures=True).exit_status == Exit.INCOMPLETE


def test_no_graded_trial_is_no_pass_however_low_the_bar(tmp_path):
    down = scored(tmp_path / "new", "? -")
    assert gate(down, limits(min_pass_rate=0), [scored(tmp_path / "old", "F F")]).verdict == "INCOMPLETE"


def test_an_open_check_holds_a_pass_but_not_a_failure(tmp_path):
    run, unmade = scored(tmp_path, "P F"), open_check("other", "no reference", "Keep the workspace.")
    met, missed = (threshold_checks(run, None, limits(min_pass_rate=rate)) for rate in (0.5, 0.6))
    run.run.warnings.append("A further line.")
    held = Gate(run, [*met, unmade], False)
    assert (held.verdict, Gate(run, [*missed, unmade], False).verdict) == ("INCOMPLETE", "FAIL")
    assert all(words in as_text(gate_blocks(held)) for words in ("no reference", "Keep the workspace.", "A further"))


@pytest.mark.parametrize("words", ["P " * 6, "F " * 6])
def test_a_shard_decides_nothing_on_either_side(tmp_path, words):
    part, whole = scored(tmp_path / "part", words, shard=(1, 2)), scored(tmp_path / "whole", "P " * 6)
    for decision in (gate(part, limits(min_pass_rate=0.5)), gate(part, against=[whole]), gate(whole, against=[part])):
        assert decision.verdict == "INCOMPLETE"
        assert "harness merge" in decision.next_steps[0]
    assert aggregate(tmp_path / "part", limits(min_pass_rate=0)).benchmark["thresholds_met"] == {"min_pass_rate": False}
    assert gate(scored(tmp_path / "only", words, shard=(1, 1)), limits(min_pass_rate=0)).approved


@pytest.mark.parametrize(
    ("words", "tokens", "stated", "default"),
    [
        ("P P", [1, 1], "PASS", "PASS"),
        ("PPPP PPP?", [1] * 8, "INCOMPLETE", "INCOMPLETE"),
        ("PPPP PPP-", [1] * 7, "INCOMPLETE", "INCOMPLETE"),
        ("PPPP PPP?", [10**6] + [1] * 7, "FAIL", "FAIL"),
        ("P P", [1, None], "INCOMPLETE", "PASS"),
        ("P P", [None, None], "INCOMPLETE", "PASS"),
        ("P P", [150_000, None], "INCOMPLETE", "INCOMPLETE"),
        ("P P", [200_001, None], "FAIL", "FAIL"),
    ],
)
def test_a_ceiling_is_met_only_if_every_trial_is_known(tmp_path, words, tokens, stated, default):
    run = load_run(save_run(tmp_path, {"with_skill": words}))
    for trial, spent in zip(run.trials, tokens, strict=True):
        trial.tokens = spent
    (scores,) = arm_scores(run)
    by_default = gate(scores)
    assert (gate(scores, limits(max_avg_tokens=100_000)).verdict, by_default.verdict) == (stated, default)
    assert (by_default.checks[1].outcome == "met") == (stated == "PASS")


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("P P P P", "F F F F", "INCOMPLETE"),
        ("P P P P", "P P P F", "INCOMPLETE"),
        ("P P P P", "P P P ?", "INCOMPLETE"),
        ("P P P P", "P P P P", "PASS"),
        ("P P P F", "F P P P", "PASS"),
        ("P P P P" + " F" * 50, "F " * 54, "INCOMPLETE"),
        ("P P P P P", "P P P P F", "INCOMPLETE"),
        ("P P P P P", "F F F F F", "FAIL"),
    ],
)
def test_a_fall_in_a_run_too_small_to_test_is_open(tmp_path, old, new, verdict):
    decision = gate(scored(tmp_path / "new", new), against=[scored(tmp_path / "old", old)])
    assert decision.verdict == verdict
    assert as_text(comparison_blocks(decision.comparison)).startswith("No regression found") == (verdict == "PASS")


def test_a_run_is_no_reference_for_itself(tmp_path):
    run = scored(tmp_path, "F " * 8)
    assert gate(run, against=[run]).verdict == "INCOMPLETE"


@pytest.mark.parametrize(
    ("old", "new", "verdict"), [(10, 20, "PASS"), (9, 20, "INCOMPLETE"), (50, 5, "PASS"), (50, 4, "INCOMPLETE")]
)
def test_shared_tasks_must_leave_enough(tmp_path, old, new, verdict):
    reference = [scored(tmp_path / "old", "P " * old)]
    assert gate(scored(tmp_path / "new", "P " * new), against=reference, shared_tasks=True).verdict == verdict


def test_a_stop_decides_only_the_checks_that_it_settled(tmp_path):
    run = scored(tmp_path / "new", "P " * 5 + "- " * 5, each={"a": {"tokens": 1}}, stopped_early=True)
    assert gate(run, limits(min_pass_rate=0.5)).approved
    assert gate(run, limits(min_pass_rate=0.5, max_avg_tokens=5)).verdict == "INCOMPLETE"
    assert gate(run, limits(min_pass_rate=0.5), [scored(tmp_path / "old", "P " * 10)]).verdict == "INCOMPLETE"


def test_each_task_pools_the_runs_that_have_it_unchanged(tmp_path):
    new = scored(tmp_path / "new", "F F P")
    whole, edited = scored(tmp_path / "a", "P P F"), scored(tmp_path / "b", "P P P", digests={"t1": "other"})
    assert Comparison([whole.only(["t0", "t2"]), edited.only(["t0"])], new, ["t0", "t2"]).paired == {
        "t0": ((1, 1), (0,)),
        "t2": ((0,), (1,)),
    }
    comparison = pair_up([whole, edited], new, shared_tasks=True)
    assert [old for old, _ in comparison.paired.values()] == [(1, 1), (1,), (0, 1)]
    assert pair_up([new], whole).p_rise == pair_up([whole], new).p_value == 0.5


def test_the_gate_says_what_differs(tmp_path):
    old, new = (
        scored(tmp_path / name, "P", arm={"inputs": {"tools": f"sha256:{name}", "step_limit": limit}})
        for name, limit in (("old", "5"), ("new", "9"))
    )
    assert gate(new, against=[old]).warnings == ["Differs from the reference, in the agent: tools; step_limit 5 → 9."]


@pytest.mark.parametrize(
    ("before", "words", "config", "advice"),
    [
        ("PP PP", "PP PP", limits(min_pass_rate=0.5), "Nothing needs attention."),
        ("PP PP", "PP PP", Config(), "No check was met"),
        ("PP PP", "PP PP", Config(thresholds={"min_pass_rate": 0.5}, fail_on_regression=True), "is still open"),
        ("PP PP", "PP PP", limits(min_pass_rate=0.5, max_avg_tokens=5), "max_avg_tokens is not measured"),
        ("PPP PPP", "PP? PPP", limits(min_pass_rate=0.5), "Grade the 1 ungraded trial"),
        ("PPP " * 9, "PPT " * 9, limits(min_pass_rate=0.5), "significantly worse"),
    ],
)
def test_benchmark_md_is_content_only_with_what_was_shown(tmp_path, before, words, config, advice):
    save_run(tmp_path / "iteration-1", before)
    aggregate(path := save_run(tmp_path / "iteration-2", words), config)
    recommended = (path / "benchmark.md").read_text().partition("## Recommendations")[2]
    assert advice in recommended
    assert ("Nothing needs attention" in recommended) == advice.startswith("Nothing")


def test_a_previous_file_flags_the_same_evals_as_its_trials_untested(tmp_path):
    stored = aggregate(save_run(tmp_path / "old", "PPP FFF PPP ??F PPP"), Config()).benchmark
    file, path = save_json(tmp_path / "benchmark.json", stored), save_run(tmp_path / "new", "FFP PPF PPF PPP F??")
    tested, stated = (
        aggregate(path, Config(previous_benchmark=previous)).benchmark["comparison"]
        for previous in (tmp_path / "old", file)
    )
    for kind, ids in (("new_regressions", ["t0"]), ("new_improvements", ["t1"])):
        assert [entry["eval_id"] for entry in stated[kind]] == ids
        assert stated[kind] == [entry | {"evidence": "not tested"} for entry in tested[kind]]
    assert stated["p_value"] is stated["regressed"] is stated["pass_rate_delta"] is None


@pytest.mark.parametrize(
    ("kind", "advice"), [("eval", "same command again"), ("import", "graded elsewhere"), ("regrade", "`harness eval`")]
)
def test_the_advice_on_ungraded_trials_fits_the_run_that_has_them(tmp_path, kind, advice):
    gaps, whole = scored(tmp_path / "gaps", "P P P P ?", kind=kind), scored(tmp_path / "whole", "F F F F F")
    for decision in (gate(gaps), gate(gaps, limits(min_pass_rate=1)), gate(whole, against=[gaps])):
        assert advice in decision.next_steps[0]
        assert ("same command" in " ".join(decision.next_steps)) == (kind == "eval")


def test_no_command_of_ours_grades_the_rest_of_another_tools_iteration(tmp_path):
    save_trial(tmp_path / "eval-0" / "with_skill", 1.0)
    (scores,) = arm_scores(load_results(tmp_path, trials_per_eval=2))
    assert "graded elsewhere" in gate(scores).next_steps[0]
