import json

import pytest

from benchmarks.harbor_shapes import SHAPES, write_task
from harness import api
from harness.tasks.formats.swebench import row_from_task


@pytest.mark.parametrize("wrong", [{"repeat": 0}, {"workers": 0}, {"predictions": []}])
def test_a_bad_argument_is_an_input_error_that_names_it(tmp_path, wrong):
    with pytest.raises(api.InputError, match=next(iter(wrong))):
        api.evaluate(api.load_set("demo"), **{"predictions": "gold", "out": tmp_path / "run"} | wrong)
    assert not (tmp_path / "run").exists()


def test_a_set_may_be_a_path_and_its_ids_a_single_one(tmp_path):
    rows = [row_from_task(task) | {"image": "local/image"} for task in api.load_set("demo").tasks[:2]]
    (tmp_path / "set.json").write_text(json.dumps(rows))
    assert list(api.load_set(tmp_path / "set.json", ids="demo__plainly-2").by_id) == ["demo__plainly-2"]


def test_an_empty_patch_earns_what_doing_nothing_earns_at_a_harbor_task(tmp_path, base_image):
    write_task(tmp_path / "partial", SHAPES["partial"], base_image, network="no-network")
    (task,) = api.load_set(tmp_path / "partial").tasks
    assert api.grade(task, "").credit == 0.25


def test_grade_refuses_what_it_cannot_grade():
    task = api.load_set("demo").tasks[0]
    with pytest.raises(api.InputError, match="text or bytes, not NoneType"):
        api.grade(task, None)
    with pytest.raises(api.InputError, match="cannot be graded: its script is missing"):
        api.grade(task.model_copy(update={"missing_input": "its script is missing"}), "")


def test_a_name_in_place_of_a_set_or_a_task_is_an_input_error(tmp_path):
    for call in (
        api.Grader,
        lambda name: api.evaluate(name, "gold"),
        lambda name: api.regrade(name, ".", out=tmp_path),
    ):
        with pytest.raises(api.InputError, match="what `load_set` returns, not a str"):
            call("demo")
    with pytest.raises(api.InputError, match="task: give one of a set's"):
        api.grade("demo__plainly-1", "")
