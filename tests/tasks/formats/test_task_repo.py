import json

import pytest
import yaml

from harness.errors import InputError
from harness.tasks.sets import load_set
from tests.tasks.made_up import PATCH


@pytest.fixture
def task_repo(tmp_path):
    (tmp_path / "sweb.yaml").write_text("datasets: [org/set]\nsplits: [test]\n")
    for name, split in [("a-1", "test"), ("a-2", "deprecated")]:
        folder = tmp_path / "tasks" / name
        folder.mkdir(parents=True)
        about = {"instance_id": name, "repo": "a/b", "split": split, "datasets": ["org/set"], "log_parser": "pytest"}
        files = {
            "task.yaml": yaml.safe_dump(about) + "version: 3.10\nbase_commit: 0123456\nimage: org/a:1\n",
            "tests.json": json.dumps({"FAIL_TO_PASS": ["no"], "PASS_TO_PASS": []}),
            "gold.patch": PATCH.replace("x = 2", "x = 2\r"),
            "test.patch": PATCH,
            "eval.sh": "#!/bin/bash\npytest\n",
            "problem_statement.md": "Fix it\n",
            "Dockerfile": "FROM scratch\n",
        }
        for file, text in files.items():
            (folder / file).write_bytes(text.encode())
    return tmp_path


def test_a_task_repo_reads_as_the_official_harness_reads_it(task_repo):
    (official,) = pytest.importorskip("swebench.task.repo").select_tasks(task_repo)
    (task,) = load_set(str(task_repo)).tasks
    for column in ("instance_id", "patch", "test_patch", "eval_script", "problem_statement", "image", "log_parser"):
        assert getattr(task, column) == official[column]
    assert (task.version, task.base_commit, task.fail_to_pass) == ("3.10", "0123456", ("no",))
    assert task.recipe.dockerfile == task_repo / "tasks/a-1/Dockerfile"


def test_an_unpublished_task_is_reached_by_split_or_id(task_repo):
    assert list(load_set(f"{task_repo}:deprecated").by_id) == ["a-2"]
    assert list(load_set(str(task_repo), ids=["a-2"]).by_id) == ["a-2"]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("tests.json", "{", "tests.json: not valid JSON"),
        ("task.yaml", "a: [", "task.yaml: not valid YAML"),
        ("task.yaml", "instance_id: other", "differs from the folder's name"),
        ("test_assets/a.png", "x", "binary files"),
    ],
)
def test_a_bad_task_repo(task_repo, file, text, message):
    path = task_repo / "tasks/a-1" / file
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        load_set(str(task_repo))
