import json

import pytest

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
