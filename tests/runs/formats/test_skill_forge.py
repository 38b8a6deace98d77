import json

import pytest

from harness.bench.gate import gate_run
from harness.errors import InputError
from harness.runs.config import Config
from harness.runs.formats.registry import load_results, read_results
from harness.workflows.results.compare import Arms
from tests.analysis.made_up import save_json, save_trial
from tests.runs.made_up import ruled

FAILED = json.dumps({"pass_rate": 0})


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"error.txt": "timed out"}, "agent_failed"),
        ({"error.txt": "Segmentation fault"}, "agent_failed"),
        ({"error.txt": "API Error: 529 Overloaded"}, "infra_error"),
        ({"error.txt": "Credit balance is too low", "grading.json": FAILED}, "infra_error"),
        ({"timing.json": '{"status": "rate_limited"}', "grading.json": FAILED}, "infra_error"),
        ({"timing.json": '{"error": "Connection refused", "timed_out": true}'}, "infra_error"),
        ({"timing.json": '{"status": "failed"}', "grading.json": FAILED}, "unresolved"),
        ({}, "infra_error"),
        ({"answer.md": "done, and never graded"}, "infra_error"),
    ],
)
def test_a_trial_of_another_tool_fails_only_by_its_own_fault(files, status, tmp_path):
    folder = tmp_path / "eval-0/with_skill"
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    assert [trial.status for trial in load_results(tmp_path).trials] == [status]


def test_official_logs_are_not_taken_for_an_iteration_by_their_name(tmp_path):
    (folder := tmp_path / "eval-1/model/t0").mkdir(parents=True)
    (folder / "report.json").write_text('{"t0": {"resolved": true}}')
    assert list(read_results(tmp_path).trials[0].verdicts) == ["t0"]
    (tmp_path / "eval-1/with_skill").mkdir()
    with pytest.raises(InputError, match="eval-1/model: not an arm"):
        read_results(tmp_path)


def test_official_logs_of_a_model_called_baseline_are_no_iteration(tmp_path):
    save_json(tmp_path / "nightly/baseline/t0/report.json", {"t0": {"resolved": True}})
    assert list(read_results(tmp_path).trials[0].verdicts) == ["t0"]


def rates(path, baseline=None):
    return tuple(side and side.low for side in Arms(baseline=baseline).of(path, Config()))


@pytest.mark.parametrize("top", ["eval-0", "eval-0-refund", "refund", "runs/eval-0", "inputs"])
@pytest.mark.parametrize(
    ("skill", "baseline"),
    [("with_skill", "without_skill"), ("new_skill/run-1", "old_skill/run-1"), ("With-Skill_1", "baseline_1")],
)
def test_each_way_to_name_the_folders(tmp_path, top, skill, baseline):
    save_json(tmp_path / top / skill / "grading.json", ruled(a=True, b=True))
    save_json(tmp_path / top / baseline / "grading.json", ruled(a=True, b=False))
    for aside in ("versions/with_skill", "confirm/eval-0", ".git", "skill-snapshot", f"{top}/inputs"):
        (tmp_path / aside).mkdir(parents=True)
    for own in ("outputs/run-1", "project"):
        (tmp_path / top / skill / own).mkdir(parents=True)
    assert rates(tmp_path) == (1, 0.5)


@pytest.mark.parametrize(
    "stray",
    ["notes", "eval-0/with_skil", "eval-0/snapshot", "eval-0/with_skill/run-final", "eval-0/with_skill/run-1/again"],
)
def test_a_folder_that_cannot_be_placed_is_refused_by_name(tmp_path, stray):
    save_trial(tmp_path / "eval-0/with_skill/run-1", 1)
    save_trial(tmp_path / stray, 0)
    with pytest.raises(InputError, match=f"{stray}: not a"):
        load_results(tmp_path)


def test_an_arms_own_grading_beside_its_runs_must_be_a_copy(tmp_path):
    save_json(tmp_path / "eval-0/with_skill/run-1/grading.json", {"pass_rate": 1})
    save_trial(tmp_path / "eval-0/with_skill", 1, total_tokens=9)
    assert [trial.tokens for trial in load_results(tmp_path).trials] == [9]
    save_trial(tmp_path / "eval-0/with_skill", 0)
    with pytest.raises(InputError, match="of its own"):
        load_results(tmp_path)


def test_of_two_baselines_one_must_be_chosen(tmp_path):
    for arm, rate in (("with_skill", 0.8), ("without_skill", 0.5), ("old_skill", 1)):
        save_trial(tmp_path / "eval-0" / arm, rate)
    with pytest.raises(InputError, match="--baseline-arm one of: without_skill, old_skill"):
        rates(tmp_path)
    assert rates(tmp_path, "old_skill") == (0.8, 1)


def test_a_baseline_that_beats_the_skill_fails_the_gate(tmp_path):
    save_trial(tmp_path / "eval-0/with_skill", 0.8)
    save_trial(tmp_path / "eval-0/without_skill", 1)
    assert [check.name for check in gate_run(tmp_path).checks if check.fails] == ["min_improvement_ratio"]


def test_evals_that_claim_one_id_are_all_counted(tmp_path):
    for folder, rate in (("eval-1", 1), ("eval-1-again", 1), ("refund", 0)):
        save_json(tmp_path / folder / "eval_metadata.json", {"eval_id": 1})
        save_trial(tmp_path / folder / "with_skill", rate)
    assert rates(tmp_path) == (pytest.approx(2 / 3), None)


LONG = "The file does not name any of the 4 old prices"


@pytest.mark.parametrize(
    ("declared", "grading", "credit"),
    [
        ([], {"summary": {"pass_rate": 0.5}}, 0.5),
        ([], {"summary": {"passed": 1, "total": 4}}, 0.25),
        ([], ruled(a=True, b=False) | {"pass_rate": 1}, 0.5),
        ([], ruled(a=True) | {"pass_rate": "all", "summary": "Fine", "timing": 3, "eval_id": [], "assertions": 1}, 1),
        ([], ruled(a=True, b=None) | {"pass_rate": 1}, None),
        ([], {"expectations": {"a": False}, "pass_rate": 1}, None),
        ([], {"assertions": [{"passed": True}, {"passed": True}, {"passed": False}, {"passed": False}]}, 0.5),
        (["a", "b"], {"pass_rate": 1}, None),
        (["a", "b"], ruled(a=True) | {"pass_rate": 1}, None),
        (["a", "b"], ruled(a=True, c=True), None),
        (["a", "b"], {"expectations": ruled(a=True)["expectations"] * 2}, None),
        (["a", "a"], ruled(a=True), None),
        (["a", "b"], ruled(b=False, a=True, c=True), 0.5),
        (["a"], ruled(a=True, c=False), 0.5),
        (["a"], {"expectations": ruled(a=False)["expectations"] + ruled(a=True)["expectations"]}, 0),
        ([{"id": "x", "text": "A."}, {"name": "b", "description": "c", "weight": 3}], ruled(a=False, c=True), 0.75),
        ([LONG], ruled(**{"File does not name the 4 old prices": True}), 1),
        ([LONG], ruled(**{LONG.replace("not ", ""): True}), None),
        ([LONG], ruled(**{LONG.replace("4 ", ""): True}), None),
        ([LONG], ruled(**{LONG.replace("old", "new"): True}), None),
        (["caf\u00e9"], ruled(**{"cafe\u0301": True}), 1),
        ("a", ruled(a=True), None),
        ([{"weight": 1}], ruled(a=True), None),
    ],
)
def test_the_rulings_decide_and_what_nobody_checked_has_no_grade(tmp_path, declared, grading, credit):
    save_json(tmp_path / "eval-0/eval_metadata.json", {"assertions": declared})
    save_json(tmp_path / "eval-0/with_skill/grading.json", grading)
    (trial,) = load_results(tmp_path).trials
    assert (trial.credit, trial.resolved) == (credit, None if credit is None else credit == 1)


def test_broken_metadata_leaves_its_trials_ungraded(tmp_path):
    save_trial(tmp_path / "eval-0/with_skill", 1)
    (tmp_path / "eval-0/eval_metadata.json").write_text('{"assertions": ["a", ')
    assert "eval_metadata.json is unreadable" in load_results(tmp_path).trials[0].note
    assert gate_run(tmp_path).verdict == "INCOMPLETE"


def test_timing_inside_the_grading_leaves_out_the_graders_time(tmp_path):
    timing = {"executor_duration_seconds": 165, "total_duration_seconds": 191}
    save_json(tmp_path / "eval-0/with_skill/grading.json", ruled(a=True, b=False) | {"timing": timing})
    (trial,) = load_results(tmp_path).trials
    assert (trial.seconds, trial.tokens, trial.assertions) == ({"agent": 165}, None, {"a": True, "b": False})


@pytest.mark.parametrize("grading", [ruled(a=True), {"pass_rate": 1}])
def test_the_other_trials_show_what_was_not_checked(tmp_path, grading):
    save_json(tmp_path / "eval-0/with_skill/grading.json", grading)
    save_json(tmp_path / "eval-0/baseline/grading.json", ruled(a=True, b=False))
    assert [trial.credit for trial in load_results(tmp_path).trials] == [None, 0.5]


@pytest.mark.parametrize("dropped", ["none of ", "nothing but ", "only "])
def test_a_ruling_that_drops_a_negation_is_on_something_else(tmp_path, dropped):
    save_json(
        tmp_path / "eval-0/eval_metadata.json", {"assertions": [f"The report shows {dropped}the customer emails"]}
    )
    save_json(tmp_path / "eval-0/with_skill/grading.json", ruled(**{"The report shows the customer emails": True}))
    assert load_results(tmp_path).ungraded == 1


def test_results_are_not_passed_over_for_their_folders_name(tmp_path):
    save_json(tmp_path / "eval-0/with_skill/grading.json", ruled(a=True))
    (tmp_path / "db-snapshot/with_skill/outputs").mkdir(parents=True)
    assert load_results(tmp_path).ungraded == 1
    save_json(tmp_path / "outputs/eval-1/with_skill/grading.json", ruled(a=False))
    with pytest.raises(InputError, match="outputs: not an eval"):
        load_results(tmp_path)
