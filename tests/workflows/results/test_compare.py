import json
from itertools import permutations

import pytest

from harness.errors import Exit, InputError
from harness.reports.blocks import as_text
from harness.reports.comparison import comparison_blocks, comparison_json
from harness.runs.store.records import EnvironmentInfo, Rule
from harness.sandbox.settings import Limits
from harness.workflows.results.compare import compare_runs
from harness.workflows.results.importing import Labels, import_run
from tests.analysis.made_up import save_json, save_run, save_trial
from tests.support import harness, shared

OLD = "PPP PPP PPF PPP FFF PFF PPP PPF PPP FFF"
NEW = "PPP PFF PPF FFF FFF PPF PPF FFF PPP FFF"


def compare(old, new, **options):
    return comparison_json(compare_runs([old], new, **options))


def test_the_test_vector_through_the_command(tmp_path):
    runs = save_run(tmp_path / "old", OLD), save_run(tmp_path / "new", NEW)
    done = harness("compare", *runs, "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, round(found["p_value"], 5), found["regressed"]) == (0, 0.02278, True)
    assert (found["lost"], found["gained"]) == (["t3", "t1", "t7", "t6"], ["t5"])
    assert found["interval"][0] < found["difference"] == pytest.approx(-7 / 30)
    assert compare(*reversed(runs))["p_better"] == 0.09375
    row = "| t3 | 3/3 | 0/3 | within noise, suspect | test_t3 fails |"
    assert row in harness("compare", *runs, "--format", "markdown").stdout


def test_no_regression_comes_with_the_smallest_detectable_drop(tmp_path):
    old, new = (save_run(tmp_path / name, "P " * 100) for name in ("old", "new"))
    text = as_text(comparison_blocks(compare_runs([old], new)))
    assert text.startswith("No regression found")
    assert "could detect: about 6.6 points (80% power)" in text


def test_a_pooled_reference_confirms_a_task(tmp_path):
    old = [save_run(tmp_path / str(night), "PPP " * 20) for night in range(10)]
    new = save_run(tmp_path / "new", "FFF PPF " + "PPP " * 18)
    assert [(c.instance_id, c.old_trials, c.confirmed) for c in compare_runs(old, new).lost] == [
        ("t0", 30, True),
        ("t1", 30, False),
    ]
    assert not any(change.confirmed for change in compare_runs(old[:1], new).lost)
    with pytest.raises(InputError, match="twice"):
        compare_runs([old[0], old[0]], new)


def test_different_sets_are_refused_unless_asked(tmp_path):
    old = save_run(tmp_path / "old", "P P P")
    for new in (save_run(tmp_path / "fewer", "P F"), save_run(tmp_path / "edited", "P F F", digests={"t2": "other"})):
        with pytest.raises(InputError, match="--shared-tasks"):
            compare(old, new)
        found = compare(old, new, shared_tasks=True)
        assert (found["tasks"], found["tasks_left_out"], found["lost"]) == (2, 1, ["t1"])


def test_a_stopped_run_is_no_reference(tmp_path):
    with pytest.raises(InputError, match="stopped early"):
        compare(save_run(tmp_path / "old", "P -", stopped_early=True), save_run(tmp_path / "new", "P P"))


def test_our_own_faults_are_no_lost_tasks(tmp_path):
    runs = save_run(tmp_path / "old", "P " * 10), save_run(tmp_path / "new", "? - " * 4 + "P P")
    done = harness("compare", *runs, "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["regressed"], found["lost"]) == (Exit.INCOMPLETE, False, [])
    assert (found["new"]["rate"], found["new"]["highest_rate"]) == (0.2, 1)
    nothing = compare_runs(runs[:1], save_run(tmp_path / "none", "? " * 10))
    assert as_text(comparison_blocks(nothing)).startswith("Incomplete")


def test_it_says_which_parts_differ(tmp_path):
    def run(name, model, image, memory):
        environment = EnvironmentInfo(images={"t0": image}, limits=Limits(memory_mb=memory))
        return save_run(tmp_path / name, "P", arm={"model": model}, environment=environment, rule=Rule(name="r"))

    parts = compare(run("old", "m1", "a", 100), run("new", "m2", "b", 200))["parts"]
    assert [part["differs"] for part in parts.values()] == [True, None, True, False]
    assert parts["environment"]["detail"] == "the image of 1 task, t0; memory_mb 100 → 200"


def test_choosing_arms(tmp_path):
    two = save_run(tmp_path / "two", {"with_skill": "P F", "baseline": "F P"})
    three = save_run(tmp_path / "three", {"x": "P P", "y": "F P", "z": "P F"})
    assert compare_runs([], two).as_json()["lost"] == ["t1"]
    assert compare_runs([], two, arm="baseline").as_json()["lost"] == ["t0"]
    assert compare_runs([], three, arm="y", old_arm="x").as_json()["lost"] == ["t0"]
    assert compare(three, three, arm="z")["lost"] == []
    assert compare(three, two, old_arm="x")["lost"] == ["t1"]
    for old, arms, message in (([two], {}, "give --arm one of: x, y, z"), ([], {"arm": "x", "old_arm": "x"}, "both")):
        with pytest.raises(InputError, match=message):
            compare_runs(old, three, **arms)


def test_a_fall_in_weighted_shares_is_tested_too(tmp_path):
    for name, share in (("old", 0.9), ("new", 0.4)):
        for trial in range(3):
            for task in range(2):
                save_trial(tmp_path / name / f"eval-{task}/with_skill_{trial}", share)
    assert compare(tmp_path / "old", tmp_path / "new")["p_value"] == 1 / 400


@pytest.mark.parametrize(
    ("ours", "reproduced", "differing"),
    [
        ("P P F", True, {}),
        ("P F P", True, {"t1": "test_t1 fails", "t2": "passes here; published as test_t2 fails"}),
        ("P T F", False, {"t1": "timeout"}),
        ("P ? F", None, {"t1": "infra_error"}),
        ("P P", None, {}),
    ],
)
def test_reproducing_a_published_figure(tmp_path, ours, reproduced, differing):
    theirs = save_run(tmp_path / "theirs", "P P F", arm={"published_percent": 66.7}, kind="import")
    comparison = compare_runs([theirs], save_run(tmp_path / "ours", ours), shared_tasks=True)
    found = comparison_json(comparison)["reproduction"]
    assert found["reproduced"] is reproduced
    assert {task["instance_id"]: task["why"] for task in found["differing"]} == differing
    assert ("66.7% is reproduced" in as_text(comparison_blocks(comparison))) == bool(reproduced)


def test_no_rerun_of_an_unchanged_agent_is_a_regression(tmp_path):
    agents, found = json.loads(shared("data/verdicts/repeated-runs.json").read_text()), []
    lite = str(shared("data/sets/lite.parquet"))
    for agent, reruns in agents.items():
        files = [save_json(tmp_path / f"{agent}{n}.json", {"resolved_ids": ids}) for n, ids in enumerate(reruns)]
        runs = [import_run([file], lite, file.with_suffix(""), Labels()).path for file in files]
        found += [compare(old, new) for old, new in permutations(runs, 2)]
    assert [pair["regressed"] for pair in found] == [False] * 12
    assert all(pair["lost"] for pair in found)


def test_a_real_fall_on_the_leaderboard_is_a_regression(tmp_path):
    board, verified = shared("data/verdicts/leaderboard.json"), str(shared("data/sets/verified.parquet"))
    arms = {arm.published_percent: arm.name for arm in import_run([board], verified, tmp_path, Labels()).info.arms}
    found = compare(tmp_path, tmp_path, old_arm=arms[74.4], arm=arms[65.0])
    assert (found["regressed"], round(found["difference"], 3)) == (True, -0.094)
    assert not compare(tmp_path, tmp_path, old_arm=arms[74.4], arm=arms[74.2])["regressed"]
