import json

import pytest

from tests.projects import PYTEST, SUMS, make_task, write_set
from tests.support import harness, shared


@pytest.mark.slow
def test_the_replica_leaks_its_history_and_its_boxes_do_not(replica):
    done = harness("audit", "--set", shared("replica/smoke.jsonl"), "--json")
    tasks = json.loads(done.stdout)["tasks"]
    assert done.returncode == 0 and len(tasks) == len(replica)
    assert all("history" in {leak["route"] for leak in task["image"]} for task in tasks)


def test_a_statement_that_holds_the_fix_is_reported_and_a_box_that_leaks_fails(engine, demo, tmp_path):
    telling = demo.tasks[6].model_copy(update={"problem_statement": f"Try this:\n{demo.tasks[6].patch}"})
    answer = "sum([a, b], start=0)"
    fix = {"sums.py": SUMS["sums.py"].replace("a - b", answer)}
    environment = PYTEST.model_copy(update={"install": (f"sed -i 's/a - b/{answer}/' sums.py",)})
    fixed = make_task(engine, tmp_path / "repository", fix=fix, environment=environment)
    done = harness("audit", "--set", write_set(tmp_path / "s.jsonl", [telling, fixed]))
    assert done.returncode == 1 and "sums: LEAKS" in done.stdout and "flagged (statement)" in done.stdout, done.stdout


def test_a_box_is_not_called_closed_with_no_gold_patch_to_look_for(sums, tmp_path):
    done = harness("audit", "--set", write_set(tmp_path / "s.jsonl", [sums.model_copy(update={"patch": ""})]))
    assert done.returncode == 3 and "sums: not checked" in done.stdout and "no gold patch" in done.stdout, done.stdout
    assert "0 of 0 prepared boxes leak; 1 could not be checked" in done.stdout
