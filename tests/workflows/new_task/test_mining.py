"""Listing candidates, the interface section, and taking up a range again."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from harness.cli.main import app
from harness.errors import InputError
from harness.grading.parsers.outcome import Outcome
from harness.tasks.sets import load_set
from harness.workflows.new_task.commits import History
from harness.workflows.new_task.failure import FailureWithoutFix
from harness.workflows.new_task.interface import interface_of
from harness.workflows.new_task.output import Output
from harness.workflows.new_task.project import Project, Rejected, draft_task
from tests.projects import FIX, NEW_TEST, SUMS, commit, git

ENVIRONMENT = {"swe-harness.toml": 'python = "3.11"\npip_packages = ["pytest==8.3.5", "flit_core==3.12.0"]\n'}
HALVE = """

def halve(number, *, exact=True):
    if number % 2:
        raise ValueError(f"{number} is not an even number")
    return _shift(number)


def _shift(number):
    return number >> 1
"""
HALVE_TESTS = """import pytest

from sums import halve


def test_halve():
    assert halve(4, exact=False) == 2
    with pytest.raises(ValueError, match="3 is not an even"):
        halve(3)
"""
INTERFACE = """\
Halving is missing

## Interface

The tests use these new names:

- function `halve`, in `sums.py`: `def halve(number, *, exact=...)`

The tests rely on this exact text, as a key, a value or part of a message:

- `is not an even`"""


@pytest.fixture
def history(tmp_path):
    """The arguments for a range of four commits: no task, a fix, a new function, and one with no tests."""
    root = commit(folder := tmp_path / "sums", SUMS | ENVIRONMENT)
    commit(folder, {"README": "Sums\n", "tests/test_more.py": "def test_more():\n    pass\n"}, "Say more")
    commit(folder, FIX | NEW_TEST, "Make add() add")
    commit(folder, {"sums.py": FIX["sums.py"] + HALVE, "tests/test_halve.py": HALVE_TESTS}, "Halve\n\nFixes #7")
    commit(folder, {"README": "Sums!\n"}, "Shout")
    (issues := tmp_path / "issues.json").write_text('[{"number": 7, "title": "Halving is missing", "body": null}]')
    flags = "--issues", issues, "--out", tmp_path / "tasks.jsonl", "--test-command", "python -m pytest -rA {files}"
    return ["task", "new", str(folder), f"{root}..HEAD", *map(str, flags), "--repeat", "1"]


def run(*line):
    return CliRunner().invoke(app, line, catch_exceptions=False)


def test_a_dry_run_gives_reasons_with_no_engine_and_writes_nothing(history, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_ENGINE", "none")
    before = sorted(tmp_path.iterdir())
    done = run(*history, "--dry-run")
    assert [line.strip() for line in done.stdout.splitlines()[1::2]] == [
        "candidate: 1 file(s) of fix, 1 of tests; statement from its subject alone",
        "candidate: 1 file(s) of fix, 1 of tests; statement from its subject alone",
        "candidate: 1 file(s) of fix, 1 of tests; statement from issue #7",
        "rejected: it changes no test file",
    ]
    assert done.stdout.endswith("3 of 4 commit(s) are candidates\n")
    assert (done.exit_code, sorted(tmp_path.iterdir())) == (0, before)


def test_a_killed_run_is_taken_up_with_no_row_lost_or_doubled(base_image, history, started, tmp_path, monkeypatch):
    process = started(*history, "--workers", 1)
    assert any("no test fails before" in line for line in process.stdout)
    process.kill()
    process.wait()
    done = run(*history, "--workers", "2")
    assert "an earlier run found so" in done.stdout and "2 of 4 commit(s) are tasks" in done.stdout, done.output
    added, halved = load_set(str(out := tmp_path / "tasks.jsonl")).tasks
    assert added.problem_statement == "Make add() add"
    assert added.columns == {"statement_from": "commit message", "fails_only_on_import": False}
    assert halved.problem_statement == INTERFACE
    assert halved.columns == {"statement_from": "issue", "fails_only_on_import": True}

    rows = out.read_bytes()
    monkeypatch.setenv("HARNESS_ENGINE", "none")
    assert (run(*history).exit_code, out.read_bytes()) == (0, rows)
    for flags in ["--retry-rejected"], ["--timeout", "99"]:
        assert "1 of 4 commit(s) are candidates, and 2 are tasks" in run(*history, "--dry-run", *flags).stdout


def draft_of(folder, revision="HEAD"):
    history, project = History(str(folder), str(folder)), Project(str(folder), "local/sums")
    return history, draft_task(project, history.commit(history.listed([revision])[0], project.is_test))


def test_rows_keep_the_order_of_commits_and_the_users_edits(history, tmp_path):
    first, second = (draft_of(tmp_path / "sums", revision)[1] for revision in ("HEAD~2", "HEAD~1"))
    output = Output(path := tmp_path / "tasks.jsonl")
    with output.locked():
        output.add(second, "b", 2)
        path.write_text('{"instance_id": "mine"}\n' + path.read_text())
        output.add(first, "a", 1)
        with pytest.raises(InputError, match="another command"), Output(path).locked():
            pass
    ids = [json.loads(line)["instance_id"] for line in path.read_text().splitlines()]
    assert ids == ["mine", first.instance_id, second.instance_id]


def test_a_commit_whose_row_would_keep_the_set_from_loading_is_rejected(tmp_path):
    commit(tmp_path, SUMS)
    commit(tmp_path, FIX | NEW_TEST | {"tests/data/two\nlines": "a fixture\n"})
    with pytest.raises(Rejected, match="holds a line break"):
        draft_of(tmp_path)


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--name", "@acme/shop"), ("--name", ".shop"), ("--junit-xml", "../out.xml"), ("--junit-xml", "out.xml\r")],
)
def test_a_flag_that_no_row_could_hold_is_refused(history, flag, value):
    with pytest.raises(InputError, match=flag):
        run(*history, "--dry-run", flag, value)


def test_a_merge_is_one_change_with_its_branchs_messages(tmp_path):
    root = commit(tmp_path, SUMS)
    tip = commit(tmp_path, FIX | NEW_TEST, "Fixes #12")
    merge = git(tmp_path, "commit-tree", f"{tip}^{{tree}}", "-p", root, "-p", tip, "-m", "Merge").strip()
    found = History(str(tmp_path), "").commit(merge, lambda path: "test" in path)
    assert (found.parent, found.fix_paths, found.merged_messages.strip()) == (root, ["sums.py"], "Fixes #12")


@pytest.mark.parametrize(
    ("output", "told"), [("E   assert 1 == 2", []), ("E   AttributeError: 'Cart' has no attribute 'size'", ["size"])]
)
def test_a_name_that_the_repository_has_is_told_only_if_the_tests_miss_it(tmp_path, output, told):
    cart = "class Cart(Bag):\n    limit = 3\n"
    commit(tmp_path, {"bag.py": "class Box:\n    def size(self):\n        return 1\n", "cart.py": cart})
    tests = {"test_cart.py": "def test_size():\n    assert Cart().size() == 2\n"}
    commit(tmp_path, {"cart.py": f"{cart}\n    def size(self):\n        return 2\n"} | tests)
    history, task = draft_of(tmp_path)
    assert [need.name for need in interface_of(task, "", history, FailureWithoutFix(output, [Outcome.FAILED]))] == told


def test_any_string_can_be_looked_for_in_the_repository(tmp_path):
    known = r"costs $5 [net] (a+b)* or ^c|d? \\ {"
    commit(tmp_path, {"cart.py": "x = 1\n", "README": f"It {known}\n"})
    strings = f"r'{known}', 'a new header\\0\\ud800'"
    commit(tmp_path, {"cart.py": f"x = {strings}\n", "test_cart.py": f"assert cart.x == ({strings})\n"})
    history, task = draft_of(tmp_path)
    found = interface_of(task, "", history, FailureWithoutFix("", [None]))
    assert [need.name for need in found] == ["a new header"]


@pytest.mark.parametrize(
    ("body", "outcome", "flagged"),
    [
        ("from os import halve", Outcome.FAILED, True),
        ("import os; os.halve(1)", Outcome.FAILED, True),
        ("[].halve()", Outcome.FAILED, True),
        ("None.halve()", Outcome.FAILED, False),
        ("assert 'ImportError' == 1", Outcome.FAILED, False),
        ("assert 0\ndef test_other():\n    import no_such_module", Outcome.FAILED, False),
        ("pass\nraise KeyError('at collection')", None, False),
    ],
)
def test_failing_only_on_import_is_read_from_pytests_own_output(tmp_path, body, outcome, flagged):
    (tmp_path / "test_it.py").write_text(f"def test_it():\n    {body}\n")
    command = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-rA"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert FailureWithoutFix(output, [outcome]).only_on_import is flagged
