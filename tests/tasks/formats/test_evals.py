import json

import pytest

from harness.errors import InputError
from harness.tasks.sets import load_any_set, load_set

EVALS = [
    {
        "eval_id": 0,
        "eval_name": "sums",
        "prompt": "Add up the café's takings",
        "input_files": ["files/takings.csv"],
        "assertions": [
            {"name": "total", "command": "grep -x 3 total.txt", "weight": 2},
            {"name": "clear", "check": "The answer is one line", "command": "true"},
        ],
    },
    {"eval_id": "unrelated", "prompt": "Say hello", "should_trigger": False},
]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/takings.csv").write_text("1\n2\n")
    (tmp_path / "evals.json").write_text(json.dumps({"evals": EVALS}))
    return str(tmp_path / "evals.json")


def test_an_eval_keeps_the_digest_that_stored_nights_know_it_by(path):
    assert [task.digest for task in load_any_set(path).tasks] == [
        "610e709a4548896fd68344a07c6effb534a8ae722f8aafbf080fcce2f4897e88",
        "e55bc6a2e1d98110974af6b725e25e57d64c036f6a969038e66e204cc4a98ade",
    ]


def test_a_command_that_grades_patches_says_where_evals_go(path):
    with pytest.raises(InputError, match=r"evals\.json: its tasks have no tests.*`eval_set_path`.*`harness bench`"):
        load_set(path)
