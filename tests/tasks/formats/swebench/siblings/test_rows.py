"""What the sibling sets' rows become: real ones, and made-up ones for what those lack."""

import json
import lzma
import re
from pathlib import Path

import pytest

from harness import api
from harness.errors import InputError
from harness.grading.phases.script import read_phases
from harness.runs.identity import conditions, describe_run, differences, graded_alike
from harness.runs.settings import RunSettings
from harness.runs.store.records import Arm, TaskInfo
from harness.tasks.formats.swebench import row_from_task, task_from_row
from harness.tasks.formats.swebench.columns import Row
from harness.tasks.formats.swebench.siblings.pro import image_tag
from harness.tasks.predictions import load_predictions
from harness.tasks.sets import load_set
from harness.tasks.task import TaskSet
from tests.support import shared
from tests.tasks.formats.swebench.siblings.stand_ins import pro_checkout
from tests.tasks.made_up import PATCH, command_of, jsonl, row

FILES = {
    "siblings/swe-bench-pro.jsonl": ("pro", 5),
    "siblings/swe-smith.jsonl": ("smith", 1),
    "siblings/swe-gym.jsonl": ("gym", 5),
    "siblings/swe-rebench.jsonl": ("rebench", 3),
    "siblings/swe-rebench-v2.jsonl": ("rebench-v2", 1),
    "siblings/swe-bench-live.jsonl": ("live", 3),
    "formats/gym-rows.jsonl.xz": ("gym", 5),
}
BARE = {"test_command": None, "log_parser": None, "image": None}
TEST_PATCH = PATCH.replace("m.py", "t.py")


@pytest.fixture(autouse=True)
def no_checkout(monkeypatch):
    monkeypatch.delenv("HARNESS_PRO_SCRIPTS", raising=False)


def real_rows(name):
    data = shared(f"data/{name}").read_bytes()
    return [json.loads(line) for line in (lzma.decompress(data) if name.endswith(".xz") else data).splitlines()]


def real_tasks(name):
    return load_set(shared(f"data/{name}")).tasks


def pro_row(**columns):
    return row("sums", **BARE, selected_test_files_to_run=["t.py", "u.py"], test_patch=TEST_PATCH) | columns


def smith(repo="mewwts__addict.75284f95", **columns):
    return task_from_row(row(**BARE, repo=f"swesmith/{repo}", base_commit=None) | columns, Path())


def described(*tasks):
    return describe_run("eval", TaskSet("set", tasks), [Arm(name="a")], RunSettings())


@pytest.mark.parametrize("name", FILES)
def test_real_rows_load_with_their_rule_and_can_be_written_back(name):
    rule, count = FILES[name]
    tasks = real_tasks(name)
    assert [task.leaderboard_rule for task in tasks] == [rule] * count
    for task in tasks:
        assert read_phases(task)
        assert task_from_row(json.loads(json.dumps(row_from_task(task))), Path()) == task


def test_gym_has_its_own_commands_and_images():
    tasks = {task.repo: task for task in real_tasks("formats/gym-rows.jsonl.xz")}
    mypy, dask = tasks["python/mypy"], tasks["dask/dask"]
    assert mypy.image == "xingyaoww/sweb.eval.x86_64.python_s_mypy-17071:latest"
    cases = re.fullmatch(r"pytest -n0 -rA -k '(.*)'", command_of(mypy.eval_script))[1].split(" or ")
    assert {test.rpartition("::")[2] for test in (*mypy.fail_to_pass, *mypy.pass_to_pass)} == set(cases)
    assert command_of(dask.eval_script) == f"pytest -n0 -rA --color=no {dask.fail_to_pass[0].partition('::')[0]}"
    assert "export PYTHONPATH=" in tasks["conan-io/conan"].eval_script


def test_rebench_installs_and_runs_the_files_of_the_test_patch():
    name = "siblings/swe-rebench.jsonl"
    tasks = real_tasks(name)
    assert [task.image for task in tasks] == [given["docker_image"] for given in real_rows(name)]
    assert "conda activate testbed\npip install -e .[dev]\n" in tasks[0].eval_script
    assert command_of(tasks[0].eval_script).endswith("-W ignore::DeprecationWarning tests/test_setup_profile.py")


def test_rebench_v2_works_in_a_folder_named_after_the_repository_and_tells_the_interface():
    name = "siblings/swe-rebench-v2.jsonl"
    (task,), (given,) = real_tasks(name), real_rows(name)
    assert (task.workdir, task.log_parser, command_of(task.eval_script)) == ("/netcdf-c", "parse_log_jq", "make check")
    assert task.image == "docker.io/swerebenchv2/unidata-netcdf-c:1925-ad6bff3"
    assert "conda" not in task.eval_script
    assert "apt-get install -y -qq" not in task.eval_script
    assert task.problem_statement == f"{given['problem_statement']}\n\nInterface:\n{given['interface'].strip()}"


def test_rebench_v2_stops_at_a_failed_command_and_has_no_durations_in_its_lists():
    config = {"base_image_name": "php", "test_cmd": ["make", "phpunit"], "log_parser": "phpunit"}
    lists = {"FAIL_TO_PASS": ["Adds [1.34 ms]"], "PASS_TO_PASS": ["a (2s)", "b in 3 msec ok", "c [ms]"]}
    task = task_from_row(row(test_command=None, install_config=config, **lists), Path())
    assert (task.fail_to_pass, task.pass_to_pass) == (("Adds",), ("a", "b ok", "c [ms]"))
    assert command_of(task.eval_script).split("\n") == ["set -e +o pipefail", "make", "phpunit"]


def test_live_rows_keep_their_own_command_even_for_a_repository_that_we_know():
    tasks = real_tasks("siblings/swe-bench-live.jsonl")
    assert {(command_of(task.eval_script), task.log_parser) for task in tasks} == {("pytest -rA tests/", "pytest")}
    assert tasks[0].image == "starryzhang/sweb.eval.x86_64.pylint-dev_1776_astroid-1616:latest"
    assert "conda" not in tasks[0].eval_script


def test_a_real_smith_row_runs_what_its_recorded_log_shows():
    (task,), (given,) = real_tasks("siblings/swe-smith.jsonl"), real_rows("siblings/swe-smith.jsonl")
    (log,) = (one["log"] for one in real_rows("formats/smith-logs.jsonl.xz") if one["instance_id"] == task.instance_id)
    assert f"\n+ {command_of(task.eval_script)}\n" in log
    assert task.image == "swebench/swesmith.x86_64.pandas-dev_1776_pandas.95280573:latest"
    assert task.planted_bug.patch == given["patch"]
    assert task.planted_bug.hidden_files == ("pandas/tests/indexing/test_datetime.py",)
    assert '\n-        if keyarr.dtype.kind in "mM":\n+        if lib.is_np_dtype(' in task.patch


@pytest.mark.parametrize(
    ("repo", "tests", "files", "functions"),
    [
        ("mewwts__addict.75284f95", ["tests/a.py::test", "pkg/latest.py::latest.f", "m.py::f"], ("tests/a.py",), ()),
        ("mewwts__addict.75284f95", ["pkg/testing.py::pkg.testing.helper"], (), ()),
        ("mido__mido.a0158ff9", ["../dev/tests/test_a.py::test"], ("tests/test_a.py",), ()),
        ("tornadoweb__tornado.d5ac65c1", ["test_a (tornado.test.a_test.ATest)"], ("tornado/test/a_test.py",), ()),
        ("un33k__python-slugify.872b3750", ["A docstring"], ("test.py",), ()),
        ("gin-gonic__gin.3c12d2a8", ["TestA/case", "TestA", "ExampleB"], (), ("ExampleB", "TestA")),
    ],
)
def test_smith_hides_the_files_of_the_failing_tests_but_no_product(repo, tests, files, functions):
    bug = smith(repo, FAIL_TO_PASS=tests).planted_bug
    assert (bug.hidden_files, bug.hidden_go_tests) == (files, functions)


def test_a_smith_repository_that_is_not_known_needs_a_command():
    with pytest.raises(InputError, match=r"a__b\.12345678: .*Add `test_command`"):
        smith("a__b.12345678")
    task = smith("a__b.12345678", test_command="cargo test", log_parser="cargo")
    assert (command_of(task.eval_script), task.leaderboard_rule) == ("cargo test", "smith")
    assert task.planted_bug.patch == PATCH


def test_another_bug_is_another_task():
    one, other = smith(), smith(patch=PATCH.replace("x = 2", "x = 3"))
    assert one.grading_digest != other.grading_digest
    assert TaskInfo.of(one).tests != TaskInfo.of(other).tests


def test_all_of_pros_tasks_load_and_their_published_verdicts_import(tmp_path):
    tasks = load_set(shared("data/formats/pro-tasks.jsonl.xz"))
    assert len(tasks.tasks) == 731
    for task in tasks.tasks:
        bare = Row.model_construct(instance_id=task.instance_id, repo=task.repo)
        assert task.image == f"jefzda/sweap-images:{image_tag(bare)}"
        assert "neither test_patch nor before_repo_set_cmd" in task.missing_input
    resolved = []
    for number, published in enumerate(real_rows("formats/pro-verdicts.jsonl.xz")):
        (tmp_path / "eval_results.json").write_text(json.dumps(published["resolved"]))
        run = api.import_results(tasks, tmp_path / "eval_results.json", out=tmp_path / str(number))
        resolved.append(sum(bool(trial.resolved) for trial in run.trials))
    assert sorted(resolved) == [202, 240, 265, 319]


def test_pros_prompt_has_the_requirements_and_the_interface():
    name = "siblings/swe-bench-pro.jsonl"
    for task, given in zip(real_tasks(name), real_rows(name), strict=True):
        prompt = "{problem_statement}\n\nRequirements:\n{requirements}\n\nNew interfaces introduced:\n{interface}"
        assert (task.problem_statement, task.workdir) == (prompt.format(**given), "/app")


def test_pro_asks_for_its_scripts_only_when_it_is_graded(tmp_path, monkeypatch):
    tasks = load_set(jsonl(tmp_path / "set.jsonl", pro_row()))
    assert TaskInfo.of(tasks.tasks[0]).digest == ""
    with pytest.raises(InputError, match=r"sums cannot be graded: .*set HARNESS_PRO_SCRIPTS"):
        api.evaluate(tasks, "gold", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    monkeypatch.setenv("HARNESS_PRO_SCRIPTS", str(tmp_path))
    with pytest.raises(InputError, match=r"run_scripts/sums/run_script\.sh: No such file"):
        described(task_from_row(pro_row(), Path()))


def test_pros_scripts_are_part_of_the_task_however_they_were_saved(tmp_path, monkeypatch):
    def task(**scripts):
        monkeypatch.setenv("HARNESS_PRO_SCRIPTS", pro_checkout(tmp_path, **{"run_script": "a\nb\n"} | scripts))
        return task_from_row(pro_row(), Path())

    assert task().digest == task(run_script="\ufeffa\r\nb\r\n").digest
    assert len({task().digest, task(run_script="c\n").digest, task(parser="raise SystemExit").digest}) == 3
    assert "bash /workspace/run_script.sh t.py,u.py >" in task().eval_script
    assert (task(run_script="# npm install").hosts, task(run_script="  npm install x").hosts) == ((), ("*",))


def test_pros_own_checkout_runs_only_for_tests_that_the_test_patch_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_PRO_SCRIPTS", pro_checkout(tmp_path))
    stub = "diff --git a/a.png b/a.png\nindex 1..2 100644\nBinary files a/a.png and b/a.png differ\n"
    for files, is_needed in (("t.py", False), ("t.py a.png", True)):
        checkout = f"git checkout 123 -- {files}"
        task = task_from_row(pro_row(before_repo_set_cmd=f"git x\n{checkout}", test_patch=stub + TEST_PATCH), Path())
        assert (checkout in read_phases(task).build, task.test_patch) == (is_needed, TEST_PATCH)


def test_pros_predictions_are_read_and_a_set_is_never_taken_for_them(tmp_path):
    tasks = load_set(jsonl(tmp_path / "set.jsonl", pro_row()))
    (tmp_path / "patches.json").write_text(json.dumps([{"instance_id": "sums", "patch": PATCH, "prefix": "mine"}]))
    (submission,) = load_predictions([str(tmp_path / "patches.json")], tasks)
    assert (submission.arm, submission.predictions["sums"].patch) == ("mine", PATCH.encode())
    with pytest.raises(InputError, match="no model_patch"):
        load_predictions([str(tmp_path / "set.jsonl")], tasks)


def test_a_verdict_of_another_rule_is_neither_reused_nor_compared_unnoticed():
    plain, live = (task_from_row(row(leaderboard_rule=rule), Path()) for rule in (None, "live"))
    assert plain.digest == live.digest
    old, new = described(plain), described(live)
    assert conditions(old) != conditions(new)
    assert not graded_alike(old, new)
    assert [found.detail for found in differences(old, new)] == ["the leaderboard's rule of 1 task, a__b-1"]
