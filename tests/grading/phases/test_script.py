import pytest

from harness.grading.parsers.registry import get_parser
from harness.grading.phases.script import read_phases
from harness.tasks.sets import load_set
from tests.support import shared


@pytest.mark.parametrize(("name", "rows"), [("verified", 500), ("lite", 300), ("multilingual", 300)])
def test_every_official_row_has_a_plan_and_a_parser(name, rows):
    tasks = load_set(str(shared(f"data/sets/{name}.parquet"))).tasks
    assert len(tasks) == rows
    assert [task.instance_id for task in tasks if not (read_phases(task) and get_parser(task.log_parser))] == []


def test_conda_is_activated_once_unless_something_came_between():
    task = load_set(str(shared("replica/smoke.jsonl"))).tasks[0]
    line = "conda activate testbed"
    assert (task.eval_script.count(line), read_phases(task).activate.count(line)) == (2, 1)
    changed = task.model_copy(update={"eval_script": task.eval_script.replace(line, f"{line}\nexport PATH=/x", 1)})
    assert read_phases(changed).activate.count(line) == 2
