import json
from pathlib import Path

import pyarrow.parquet
import pytest

from harness.errors import InputError
from harness.tasks.formats.facts import facts
from harness.tasks.formats.swebench import row_from_task, task_from_row
from harness.tasks.sets import load_set
from tests.support import shared
from tests.tasks.made_up import command_of, row

CURRENT_COLUMNS = {"eval_script", "log_parser", "image", "eval_type"}
# Lines that only print, and the restore of the test files, which we write so that it cannot fail.
NOT_COMPARED = ("git status", "git show", "git -c ", "git config ", "git checkout ", "rm -f ")
TEST_SPLIT = [
    "astropy/astropy", "django/django", "matplotlib/matplotlib", "mwaskom/seaborn", "pallets/flask", "psf/requests",
    "pydata/xarray", "pylint-dev/pylint", "pytest-dev/pytest", "scikit-learn/scikit-learn", "sphinx-doc/sphinx",
    "sympy/sympy",
]  # fmt: skip
DEV_SPLIT = [
    "marshmallow-code/marshmallow", "pvlib/pvlib-python", "pydicom/pydicom", "pylint-dev/astroid", "pyvista/pyvista",
    "sqlfluff/sqlfluff",
]  # fmt: skip


def sibling_rows(name):
    return [json.loads(line) for line in shared(f"data/siblings/{name}.jsonl").read_text().splitlines()]


def sibling_tasks(name):
    return load_set(str(shared(f"data/siblings/{name}.jsonl"))).tasks


def steps(script):
    return {line for line in script.split("\n") if not line.startswith(NOT_COMPARED)}


@pytest.mark.parametrize(("name", "count"), [("verified", 500), ("lite", 300)])
def test_classic_columns_give_the_official_script_parser_and_image(name, count):
    rows = pyarrow.parquet.read_table(shared(f"data/sets/{name}.parquet")).to_pylist()
    assert len(rows) == count
    for current in rows:
        task = task_from_row({key: current[key] for key in current.keys() - CURRENT_COLUMNS}, Path())
        assert command_of(task.eval_script) == command_of(current["eval_script"])
        assert steps(task.eval_script) == steps(current["eval_script"])
        assert all(getattr(task, key) == current[key] for key in ("log_parser", "image", "eval_type"))


def test_the_classic_file_differs_only_in_two_corrected_lists():
    classic = load_set(str(shared("data/sets/verified-classic.jsonl.xz"))).by_id
    current = load_set(str(shared("data/sets/verified.parquet"))).by_id
    assert classic.keys() == current.keys()
    differing = {key for key in classic if classic[key].pass_to_pass != current[key].pass_to_pass}
    assert differing == {"astropy__astropy-7606", "django__django-10097"}
    assert all(task.needs_network for task in current.values() if task.repo == "psf/requests")
    assert sum(task.needs_network for task in current.values() if task.repo != "psf/requests") == 7


@pytest.mark.parametrize("repo", TEST_SPLIT + DEV_SPLIT)
def test_every_repository_of_the_full_set_has_commands_and_the_official_parser(repo):
    official = pytest.importorskip("swebench.harness.log_parsers.python")
    known = facts().repos[repo]
    versions = [version for entry in (known, *known.exceptions) for version in entry.versions]
    assert len(versions) == len(set(versions))
    for version in versions:
        classic = row(repo=repo, version=version, test_command=None, log_parser=None, image=None)
        task = task_from_row(classic, Path())
        assert command_of(task.eval_script).strip()
        assert "install" in task.eval_script
        assert callable(getattr(official, task.log_parser))


def test_multilingual_loads_as_written_and_survives_a_round_trip():
    path = shared("data/sets/multilingual.parquet")
    tasks = load_set(str(path))
    assert len(tasks.tasks) == 300
    assert len({task.log_parser for task in tasks.tasks}) == 19
    for task, given in zip(tasks.tasks, pyarrow.parquet.read_table(path).to_pylist(), strict=True):
        assert (task.eval_script, task.image, task.patch) == (given["eval_script"], given["image"], given["patch"])
        assert sorted(task.fail_to_pass + task.pass_to_pass) == sorted(given["FAIL_TO_PASS"] + given["PASS_TO_PASS"])
        assert task_from_row(json.loads(json.dumps(row_from_task(task))), Path()) == task
    assert len(tasks.by_id["tokio-rs__axum-1730"].fail_to_pass) == 7


def test_rebench_installs_and_runs_the_files_of_the_test_patch():
    tasks = sibling_tasks("swe-rebench")
    assert [task.image for task in tasks] == [given["docker_image"] for given in sibling_rows("swe-rebench")]
    assert {task.log_parser for task in tasks} == {"parse_log_pytest"}
    assert "conda activate testbed\npip install -e .[dev]\n" in tasks[0].eval_script
    assert command_of(tasks[0].eval_script).endswith("-W ignore::DeprecationWarning tests/test_setup_profile.py")


def test_rebench_v2_works_in_a_folder_named_after_the_repository():
    (task,) = sibling_tasks("swe-rebench-v2")
    assert (task.workdir, task.log_parser, command_of(task.eval_script)) == ("/netcdf-c", "parse_log_jq", "make check")
    assert task.image == "docker.io/swerebenchv2/unidata-netcdf-c:1925-ad6bff3"
    assert "conda" not in task.eval_script
    assert "apt-get install -y -qq" not in task.eval_script


def test_live_rows_keep_their_own_command_even_for_a_repository_that_we_know():
    tasks = sibling_tasks("swe-bench-live")
    assert {(command_of(task.eval_script), task.log_parser) for task in tasks} == {("pytest -rA tests/", "pytest")}
    assert tasks[0].image == "starryzhang/sweb.eval.x86_64.pylint-dev_1776_astroid-1616:latest"
    assert "conda" not in tasks[0].eval_script


@pytest.mark.parametrize(("name", "word"), [("swe-gym", "SWE-Gym"), ("swe-smith", "smith"), ("swe-bench-pro", "Pro")])
def test_rows_without_their_command_are_refused_with_the_remedy(name, word):
    with pytest.raises(InputError, match=rf"{name}\.jsonl:1: "):
        sibling_tasks(name)
    for given in sibling_rows(name):
        with pytest.raises(InputError, match=f"{word}.*Add `test_command`"):
            task_from_row(given, Path())


@pytest.mark.parametrize("name", ["swe-gym", "swe-bench-pro"])
def test_the_remedy_works(name):
    for given in sibling_rows(name):
        task = task_from_row(given | {"test_command": "run", "log_parser": "mine", "image": "mine:1"}, Path())
        assert command_of(task.eval_script) == "run"
        assert all(len(test) > 5 for test in task.fail_to_pass)


def test_a_command_alone_does_not_make_a_swe_smith_row_a_task():
    (given,) = sibling_rows("swe-smith")
    with pytest.raises(InputError, match="its patch adds the bug"):
        task_from_row(given | {"test_command": "pytest", "log_parser": "pytest"}, Path())
