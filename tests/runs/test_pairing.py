"""An eval is the same eval when its content is, wherever two results are paired."""

import shutil

import pytest

from harness.bench.gate import gate_run
from harness.errors import InputError
from harness.runs.config import Config
from harness.runs.pairing import Traits, same_evals
from harness.workflows.results.aggregate import aggregate
from harness.workflows.results.compare import compare_runs
from tests.runs.made_up import LAYOUTS, as_first_release, as_ours, as_skill_creator, as_skill_forge, steady

REFUND, EXPORT, BROKEN = steady("refund", a=True), steady("export", b=False), steady("refund", a=False)
WATCHED = Config(fail_on_regression=True, thresholds={"min_pass_rate": None})
PAIRS = [*zip(LAYOUTS, LAYOUTS, strict=True), (as_first_release, as_ours), (as_skill_creator, as_ours)]


def moved(path, config=WATCHED):
    comparison = aggregate(path, config).benchmark["comparison"]
    return [[row["eval_name"] for row in comparison[f"new_{kind}"]] for kind in ("regressions", "improvements")]


@pytest.mark.parametrize(("earlier", "later"), PAIRS)
@pytest.mark.parametrize(("refund", "lost", "verdict"), [(REFUND, [], "PASS"), (BROKEN, ["1"], "FAIL")])
def test_renumbering_neither_makes_a_change_nor_hides_one(tmp_path, earlier, later, refund, lost, verdict):
    old, new = earlier(tmp_path / "iteration-1", [REFUND, EXPORT]), later(tmp_path / "iteration-2", [EXPORT, refund])
    comparison = compare_runs([old], new)
    assert ([change.instance_id for change in comparison.lost], comparison.gained) == (lost, [])
    assert gate_run(new, WATCHED).verdict == gate_run(new, WATCHED, against=[old]).verdict == verdict
    expected = [["refund"] * len(lost), []]
    assert moved(new) == expected
    aggregate(old, Config())
    copy = shutil.copy(old / "benchmark.json", tmp_path / "kept.json")
    assert moved(new, Config(previous_benchmark=copy)) == expected


@pytest.mark.parametrize("write", LAYOUTS)
def test_the_same_number_with_other_content_is_another_eval(tmp_path, write):
    old = write(tmp_path / "iteration-1", [REFUND, EXPORT])
    new = write(tmp_path / "iteration-2", [steady("refund", "Refund twice", a=False), EXPORT])
    assert moved(new) == [[], []]
    with pytest.raises(InputError, match="same id but other content"):
        compare_runs([old], new)
    assert gate_run(new, WATCHED).verdict == "INCOMPLETE"


@pytest.mark.parametrize("write", LAYOUTS)
def test_equal_evals_are_told_apart_by_name_and_a_dropped_one_gives_up_its_number(tmp_path, write):
    twins = [steady("one", "Same", a=True), steady("two", "Same", a=False)]
    old, new = write(tmp_path / "iteration-1", [REFUND, *twins]), write(tmp_path / "iteration-2", twins[::-1])
    comparison = compare_runs([old], new, shared_tasks=True)
    assert (comparison.ids, comparison.left_out, moved(new)) == (["0", "1"], 1, [[], []])


def test_with_no_metadata_the_rulings_tell(tmp_path):
    as_skill_forge(tmp_path / "iteration-1", [REFUND, EXPORT, steady("old", c=True)])
    new = as_skill_forge(tmp_path / "iteration-2", [EXPORT, BROKEN, steady("new", d=False)])
    for file in tmp_path.glob("*/*/eval_metadata.json"):
        file.unlink()
    assert moved(new) == [["eval-1"], []]


def test_an_input_file_edited_since_the_first_release_makes_another_eval():
    old = Traits("0", content={"prompt": "p"}, digest="before")
    assert same_evals([old], [Traits("0", content={"prompt": "p", "whole": "w"}, digest="after")]) == {}
    assert same_evals([old], [Traits("0", content={"prompt": "p", "whole": "w"}, digest="before")]) == {"0": "0"}
