import shutil

import pytest

from benchmarks.harbor_shapes import GREETED, Shape, write_task
from harness.errors import InputError
from harness.tasks.sets import load_set
from harness.tasks.verification.reward import filled_in
from tests.support import shared


@pytest.fixture
def folder(tmp_path):
    return write_task(tmp_path / "set/one", Shape(GREETED), "local/image:1")


def load(path):
    (task,) = load_set(path).tasks
    return task


def test_a_task_is_found_from_any_level_and_its_prompt_has_no_canary(folder, tmp_path):
    tasks = [load(path) for path in (folder / "task.toml", folder, folder.parent, tmp_path)]
    assert {(task.instance_id, task.problem_statement) for task in tasks} == {
        ("one", "Write hello to /tmp/greeting.\n")
    }


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cookbook-simple-task", None),
        ("cookbook-multi-step", "several steps"),
        ("cookbook-mcp-tools", "MCP servers"),
        ("cookbook-computer-use-windows", "MCP servers"),
        ("cookbook-skills", "skills_dir"),
        ("pro-v2-vuls-457a3a96", None),
    ],
)
def test_real_configs_load_or_are_refused_by_name(folder, name, cause):
    shutil.copy(shared(f"data/formats/harbor-tasks/{name}.toml"), folder / "task.toml")
    (folder / "environment/Dockerfile").write_text("FROM local/image:1\n")
    if cause:
        with pytest.raises(InputError, match=f"one: it needs .*{cause}"):
            load(folder)
        return
    task = load(folder)
    spec = task.verification
    if name.startswith("pro"):
        assert (task.recipe, task.difficulty, spec.verifier.hosts, len(spec.agent.hosts)) == (None, "medium", ("*",), 2)
    else:
        assert (spec.machine.memory_mb, spec.agent.seconds, spec.agent.hosts) == (2048, 120, ("*",)) and task.recipe


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("task.toml", "[environment]\ngpus = 1", "needs a GPU"),
        ("task.toml", '[verifier.environment]\nos = "Windows"', "needs a container of windows"),
        ("task.toml", 'artifacts = [{source = "/a", service = "db"}]', "needs several containers"),
        ("task.toml", '[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["10.0.0.0/8"]', "takes no addresses"),
        ("task.toml", '[environment]\nmemory = "2G"\nmemory_mb = 64', "memory_mb and memory differ"),
        ("task.toml", 'artifacts = ["/a/../etc"]', "not the path"),
        ("task.toml", "", "no environment/Dockerfile"),
        ("environment/docker-compose.yaml", "services: {main: {}, db: {}}", "needs several containers"),
        ("tests/test.sh", "#!/bin/bash\r\ntrue\r\n", "CRLF"),
        ("tests/test.sh", "", "no tests/test.sh"),
        ("../two/instruction.md", "Do", "two.*task.toml: No such file.*\nThe other 1"),
    ],
)
def test_what_cannot_be_honoured_is_named(folder, file, text, cause):
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_bytes(text.encode())
    with pytest.raises(InputError, match=cause):
        load_set(folder.parent)


def test_older_keys(folder):
    (folder / "task.toml").write_text('[environment]\ndocker_image = "a"\nmemory = "1.5G"\nallow_internet = false')
    task = load(folder)
    assert (task.verification.machine.memory_mb, task.hosts) == (1536, ())


def test_no_link_brings_in_a_file_of_the_host(folder, tmp_path):
    (tmp_path / "private").write_text("private")
    (folder / "tests/data").symlink_to(tmp_path / "private")
    assert load(folder).verification.tests.files()["data"].symlink
    (folder / "instruction.md").unlink()
    (folder / "instruction.md").symlink_to(tmp_path / "private")
    with pytest.raises(InputError, match=r"instruction\.md is a link out of the task"):
        load(folder)


def test_ignored_files_stay_and_a_change_is_noticed(folder):
    (folder / "tests/deep").mkdir()
    for name, text in {".harborignore": "*.env", "a.env": "", "deep/.harborignore": "!b.env", "deep/b.env": ""}.items():
        (folder / "tests" / name).write_text(text)
    before = load(folder)
    assert sorted(before.verification.tests.files()) == ["deep/b.env", "test.sh"]
    (folder / "tests/deep/b.env").write_text("changed")
    assert load(folder).digest != before.digest
    with pytest.raises(InputError, match="has changed"):
        before.verification.tests.files()


def test_a_variable_of_the_host_is_read_only_if_it_is_passed(monkeypatch):
    monkeypatch.setenv("MINE", "mine")
    env = {"A": "${MINE:-other}", "B": "x${MINE}", "C": "$MINE"}
    assert filled_in(env, ()) == {"A": "other", "B": "x${MINE}", "C": "$MINE"}
    assert filled_in(env, ["MINE"])["A"] == "mine"
    with pytest.raises(InputError, match="--pass-env MINE"):
        filled_in({"A": "${MINE}"}, ["A"])
