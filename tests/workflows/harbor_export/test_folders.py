import tomllib

import pytest

from harness.cli.tasks import export
from harness.errors import Exit, InputError
from harness.grading.parsers.runners import RUNNERS, RunnerProfile
from harness.images.settings import ImageSettings
from harness.tasks.bug import PlantedBug
from harness.tasks.formats.demo import load_demo
from harness.tasks.task import TaskSet
from harness.tasks.verification.kinds import ByAssertions, Eval
from harness.tasks.verification.reward import ByReward
from harness.workflows.harbor_export.export import export_set
from tests.projects import write_set
from tests.support import ROOT

PULLED = load_demo().tasks[0].model_copy(update={"recipe": None, "image": "acme/plainly:1"})


def texts(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


def test_an_agent_is_given_neither_the_fix_nor_the_tests_and_no_file_names_this_machine(demo, tmp_path):
    done = export_set(demo, tmp_path, ImageSettings())
    assert sorted(folder.name for folder in tmp_path.iterdir()) == sorted(demo.by_id) and not done.refused
    for task in demo.tasks:
        files = texts(tmp_path / task.instance_id)
        assert files["environment/Dockerfile"].startswith(f"FROM {task.image}\n")
        assert task.problem_statement.strip() in files["instruction.md"]
        assert [name for name, text in files.items() if task.patch in text] == ["solution/gold.patch"]
        assert [name for name, text in files.items() if task.test_patch in text] == ["tests/test.patch"]
        assert not [name for name, text in files.items() if str(ROOT) in text or str(tmp_path) in text]


def test_odd_text_still_makes_a_task_file_and_images_follow_the_settings(tmp_path):
    task = PULLED.model_copy(update={"repo": 'a "b"\n\x7f\\ é 😀'})
    export_set(TaskSet("set", (task,)), tmp_path, ImageSettings(template="mirror.example/{instance_id}:2"))
    files = texts(tmp_path / task.instance_id)
    assert tomllib.loads(files["task.toml"])["metadata"]["repo"] == 'a "b"\n\\x7f\\ é 😀'
    assert files["environment/Dockerfile"].startswith(f"FROM mirror.example/{task.instance_id}:2\n")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"verification": ByAssertions(entry=Eval(eval_id=1))}, "it is an eval"),
        ({"verification": ByReward()}, "a Harbor task already"),
        ({"planted_bug": PlantedBug(patch="")}, "holds the working code"),
        ({"leaderboard_rule": "pro"}, "rule, pro, is not"),
        ({"leaderboard_rule": "rebench-v2"}, "rule, rebench-v2, is not"),
        ({"problem_statement": " "}, "no problem_statement"),
        ({"log_parser": "own"}, "'own' is not built in"),
        ({"log_parser": "nobodys"}, "'nobodys' is unknown"),
        ({"workdir": "/a\nRUN b"}, "cannot name its workdir"),
        ({"image": ""}, "has no image"),
        ({"patch": "+9fK2mQ7xLp4Zr8Tb"}, "would hold the value of SHOP_TOKEN"),
    ],
)
def test_a_task_that_harbor_would_grade_otherwise_is_refused_by_name(change, reason, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "9fK2mQ7xLp4Zr8Tb")
    monkeypatch.setitem(RUNNERS, "own", RunnerProfile(lambda log: []))
    odd = PULLED.model_copy(update={"instance_id": "odd", **change})
    with pytest.raises(InputError, match=f"odd: .*{reason}"):
        export_set(TaskSet("set", (odd,)), tmp_path, ImageSettings())
    assert not list(tmp_path.iterdir())


def test_the_command_says_what_it_left_out_and_overwrites_nothing(tmp_path, capfd):
    mute = PULLED.model_copy(update={"instance_id": "mute", "problem_statement": ""})
    spec, out = str(write_set(tmp_path / "set.jsonl", [PULLED, mute])), tmp_path / "out"
    assert export(spec, out, images=ImageSettings()) == Exit.INCOMPLETE
    assert "mute: it has no problem_statement" in capfd.readouterr().out
    assert [folder.name for folder in out.iterdir()] == [PULLED.instance_id]
    with pytest.raises(InputError, match="not an empty folder"):
        export(spec, out, images=ImageSettings())
