import json

import pytest

from harness.errors import InputError
from harness.workflows.results.export import export
from tests.reports.made_up import make_run
from tests.support import harness


def run_with(folder, letters, patches):
    """`patches` has a task's stored patch, or None."""
    run = make_run(folder, {"a": letters}, lambda trial: {"folder": f"a/{trial.instance_id}", "note": "502"})
    for number, patch in enumerate(patches):
        (folder / f"a/t{number}").mkdir(parents=True)
        if patch is not None:
            (folder / f"a/t{number}/patch.diff").write_text(patch)
    return run


def written(file):
    return {row["instance_id"]: row["model_patch"] for row in map(json.loads, file.read_text().splitlines())}


def test_a_patch_that_was_not_graded_is_no_gap(tmp_path):
    run_with(tmp_path / "run", "P E I", ["one", "", "three"])
    assert harness("export", tmp_path / "run", "--out", tmp_path / "p.jsonl").returncode == 0
    assert written(tmp_path / "p.jsonl") == {"t0": "one", "t1": "", "t2": "three"}


def test_a_missing_patch_that_is_not_the_arms_fault_is_named(tmp_path):
    run_with(tmp_path / "run", "P I I - F", ["one", None, "", None, None])
    done = harness("export", tmp_path / "run", "--out", tmp_path / "p.jsonl")
    assert (done.returncode, written(tmp_path / "p.jsonl")) == (3, {"t0": "one"})
    assert done.stdout.splitlines()[2:] == [
        "  t1: 502",
        "  t2: 502",
        "  t3: it never ran to its end",
        "  t4: its patch is no longer stored",
    ]


def test_only_the_chosen_trial_has_to_be_whole(tmp_path):
    run_with(tmp_path / "run", "P-", ["one"])
    assert [len(export(tmp_path / "run", tmp_path / "p.jsonl", trial=number)[1]) for number in (1, 2)] == [0, 1]


@pytest.mark.parametrize(("field", "value", "cause"), [("shard", (1, 2), "1 of 2"), ("stopped_early", True, "stopped")])
def test_part_of_a_run_is_incomplete(field, value, cause, tmp_path):
    run = run_with(tmp_path / "run", "P", ["one"])
    setattr(run.info, field, value)
    run.save()
    _, (gap,) = export(run.path, tmp_path / "p.jsonl")
    assert cause in gap


def test_a_folder_is_refused_as_the_file_to_write(tmp_path):
    run_with(tmp_path / "run", "P", ["one"])
    with pytest.raises(InputError, match="is a folder, and --out names the file to write"):
        export(tmp_path / "run", tmp_path)
