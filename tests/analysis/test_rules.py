"""A strict score beside the leaderboard's: in every summary, and in comparisons between runs of either rule."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis.rules import BY_LEADERBOARD, both_rules
from harness.bench.gate import gate_run
from harness.grading.status import Status
from harness.reports.blocks import as_markdown, as_text
from harness.reports.closing import closing_lines
from harness.reports.comparison import comparison_blocks, comparison_json
from harness.reports.gate import gate_blocks, gate_json, gate_junit
from harness.reports.skill_forge.benchmark_md import overview_blocks
from harness.runs.config import Config
from harness.runs.store.records import Rule
from harness.runs.store.run import Run, load_run
from harness.workflows.results.aggregate import aggregate
from harness.workflows.results.compare import compare_runs
from harness.workflows.results.importing import Labels, import_run
from harness.workflows.results.report import build_report
from tests.analysis.made_up import limits, save_json, save_run, scored
from tests.support import ROOT

LEADERBOARD = Rule(name="leaderboard")
MIXED = "P P M X X X F G"
"""3 of 8 by the strict rule, 2 of them proved, and 5 of 8 by the leaderboard's."""


def gated(run):
    return gate_run(run, limits(min_pass_rate=0))


def benchmark_page(run):
    aggregate(run, Config())
    return (run / "benchmark.md").read_text()


IN_A_TERMINAL = {
    "closing": lambda run: "\n".join(closing_lines(load_run(run))),
    "report": lambda run: build_report(run).render("terminal"),
    "gate": lambda run: as_text(gate_blocks(gated(run))),
    "aggregate": lambda run: as_text(overview_blocks(aggregate(run, Config()).benchmark, [])),
    "compare": lambda run: as_text(comparison_blocks(compare_runs([run], run))),
}
IN_A_FILE = {
    "report.md": lambda run: build_report(run).render("markdown"),
    "report.html": lambda run: build_report(run).render("html"),
    "report.xml": lambda run: build_report(run).render("junit"),
    "gate.md": lambda run: as_markdown(gate_blocks(gated(run), 20)),
    "gate.xml": lambda run: gate_junit(gated(run)),
    "benchmark.md": benchmark_page,
}
SUMMARIES = IN_A_TERMINAL | IN_A_FILE


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_summary_gives_both_scores_and_each_cause(tmp_path, name):
    text = SUMMARIES[name](save_run(tmp_path / "run", MIXED))
    assert "3 of 8" in text and "5 of 8" in text and "of which proved" in text
    assert all(f"cause of t{number}" in text for number in (2, 3, 4, 5, 7))


@pytest.mark.parametrize("name", SUMMARIES)
def test_where_the_rules_agree_there_is_one_score(tmp_path, name):
    text = SUMMARIES[name](save_run(tmp_path / "run", "P F T"))
    assert "of which proved" in text and "y the leaderboard" not in text


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_long_list_is_cut_only_in_a_terminal(tmp_path, name):
    text = SUMMARIES[name](save_run(tmp_path / "run", "X " * 25))
    assert "cause of t19" in text and ("cause of t24" in text) == (name in IN_A_FILE)
    assert name in IN_A_FILE or "5 more" in text or "20 of 25" in text


def test_programs_get_the_same_figures_from_every_file(tmp_path):
    run = save_run(tmp_path / "run", MIXED)
    rules = json.loads(build_report(run).render("json"))["arms"][0]["rules"]
    assert rules == gate_json(gated(run))["rules"] == aggregate(run, Config()).benchmark["rules"][0]
    assert rules["strict"] == {"resolved": 3, "rate": 3 / 8, "highest": 4 / 8}
    assert rules["leaderboard"] == {"resolved": 5, "rate": 5 / 8, "highest": 5 / 8}
    assert (rules["proved"], rules["no_proof"], len(rules["differing"])) == (2, {"not Python": 1}, 5)
    rows = list(csv.DictReader(io.StringIO(build_report(run).render("csv"))))
    found = [(row["resolved"], row["leaderboard_resolved"], row["proved"]) for row in rows[1:4]]
    assert found == [("true", "true", "true"), ("true", "false", "false"), ("false", "true", "")]


def test_a_pass_that_the_leaderboards_rule_cannot_grade_is_listed(tmp_path):
    run = save_run(tmp_path / "run", "U", each={"a": {"note": "colours"}})
    assert "t0: resolved, and ungraded by the leaderboard's rule: colours" in IN_A_TERMINAL["closing"](run)
    assert not both_rules(scored(tmp_path / "unknown", "U")).differing


def test_a_run_by_the_leaderboards_rule_claims_no_proof(tmp_path):
    run = save_run(tmp_path / "run", "P F", rule=LEADERBOARD)
    assert not any("of which proved" in summary(run) for summary in IN_A_TERMINAL.values())


@given(st.lists(st.text("PFTXMUG?-", min_size=4, max_size=4), min_size=1, max_size=5), st.sampled_from([1, 2, 4]))
def test_the_leaderboards_score_is_that_of_a_run_by_its_rule(tmp_path_factory, words, repeat):
    folder, words = tmp_path_factory.mktemp("rules"), " ".join(words)
    strict = scored(folder / "strict", words, arm={"repeat": repeat})
    own = scored(folder / "own", words.translate(str.maketrans("XMUG", "PF?F")), arm={"repeat": repeat})
    official = strict.by_leaderboard()
    assert [task.attempts for task in official.tasks.values()] == [task.attempts for task in own.tasks.values()]
    assert (official.resolved, official.completed) == (own.resolved, own.completed)
    assert both_rules(official) == both_rules(strict)


def test_two_strict_runs_are_compared_on_resolved(tmp_path):
    old, new = save_run(tmp_path / "old", "P " * 10), save_run(tmp_path / "new", "X " * 10)
    gate = gate_run(new, against=[old])
    assert gate.verdict == "FAIL" and gate.comparison.as_json()["compared_on"] == "resolved"
    assert BY_LEADERBOARD not in gate.warnings


@pytest.mark.parametrize("strict_is_new", [True, False])
def test_against_the_leaderboards_rule_a_strict_run_gives_that_verdict(tmp_path, strict_is_new):
    runs = [save_run(tmp_path / "official", "P " * 9 + "F", rule=LEADERBOARD), save_run(tmp_path / "s", "X " * 9 + "M")]
    old, new = runs if strict_is_new else reversed(runs)
    found = compare_runs([old], new)
    assert (found.difference.change, found.lost, found.gained) == (0, [], [])
    assert comparison_json(found)["compared_on"] == "leaderboard_resolved"
    text = as_text(comparison_blocks(found))
    assert BY_LEADERBOARD in text and "cause of t9" in text
    gate = gate_run(new, against=[old])
    assert gate.verdict == "PASS" and BY_LEADERBOARD in gate.warnings


def test_thresholds_hold_the_strict_score_whatever_the_reference(tmp_path):
    old, new = save_run(tmp_path / "old", "P " * 10, rule=LEADERBOARD), save_run(tmp_path / "new", "X " * 10)
    assert [check.outcome for check in gate_run(new, limits(min_pass_rate=0.5), [old]).checks] == ["missed", "met"]


def test_an_unknown_official_verdict_leaves_the_gate_open(tmp_path):
    old, new = save_run(tmp_path / "old", "P " * 10, rule=LEADERBOARD), save_run(tmp_path / "new", "U " * 10)
    gate = gate_run(new, against=[old])
    assert gate.verdict == "INCOMPLETE" and "leaderboard's rule is unknown" in gate.checks[0].responsible[0].note


def test_a_published_score_is_reproduced_by_the_leaderboards_verdicts(tmp_path):
    ours = load_run(ROOT / "tests/fixtures/v1/eval")
    ids = [row.instance_id for row in ours.trials]
    ours.info.rule.name = "strict"
    ours.trials[0].status, ours.trials[0].resolved = Status.TAMPERED, False
    Run(tmp_path / "ours", ours.info, ours.trials).save()
    theirs = import_run([save_json(tmp_path / "ids.json", ids)], "demo", tmp_path / "theirs", Labels(), ids=ids)
    assert {(row.leaderboard_resolved, row.proved) for row in theirs.trials} == {(True, False)}
    found = compare_runs([theirs.path], tmp_path / "ours")
    text = as_text(comparison_blocks(found, same_system=True))
    assert "the imported verdicts give 100.0%, and our grading gives 100.0% by the leaderboard's" in text
    assert "reproduced" not in text


def test_a_run_regraded_from_logs_does_not_pass_against_one_that_was_asked_for_proof(tmp_path):
    asked = save_run(tmp_path / "asked", "P " * 10, rule=Rule(name="strict", logs_only=False))
    read = save_run(tmp_path / "read", "P " * 10, rule=Rule(name="strict", logs_only=True))
    gates = [gate_run(read, against=[asked]), gate_run(asked, against=[read])]
    assert [gate.verdict for gate in gates] == ["INCOMPLETE", "PASS"]
    assert all("from logs alone" in " ".join(gate.warnings) for gate in gates)


@pytest.mark.parametrize("previous", [None, "iteration-1/benchmark.json", "copy.json"])
def test_a_benchmark_and_a_trend_set_like_against_like(tmp_path, previous):
    old = save_run(tmp_path / "iteration-1", "P P P F", rule=LEADERBOARD)
    save_json(tmp_path / "copy.json", aggregate(old, Config()).benchmark)
    new = save_run(tmp_path / "iteration-2", "P X X F")
    benchmark = aggregate(new, Config(previous_benchmark=previous and tmp_path / previous)).benchmark
    found = benchmark["comparison"]
    assert benchmark["summary"]["with_skill"]["pass_rate"] == 0.25
    assert (found["compared_on"], found["pass_rate_delta"], found["new_regressions"]) == ("leaderboard_resolved", 0, [])
    assert "| Pass rate, by the leaderboard's rule | 75.0% | 75.0% |" in (new / "benchmark.md").read_text()
    report = build_report(new).figures
    assert report.trend_by_leaderboard and [point.arms["a"].rate for point in report.trend] == [0.75, 0.75]


def test_a_strict_benchmark_file_gives_its_official_rate_to_a_run_by_that_rule(tmp_path):
    copy = save_json(tmp_path / "copy.json", aggregate(save_run(tmp_path / "old", "P X X F"), Config()).benchmark)
    new = save_run(tmp_path / "new", "P P P F", rule=LEADERBOARD)
    found = aggregate(new, Config(previous_benchmark=copy)).benchmark["comparison"]
    assert (found["previous"]["pass_rate"], found["pass_rate_delta"], found["new_improvements"]) == (0.75, 0, [])
