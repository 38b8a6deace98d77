import json
import subprocess
import sys

import pytest

from harness import api
from tests.projects import ADD, DOUBLE, FIX, NEW_TEST, SUMS, commit
from tests.support import harness

PYTHON = 'python = "3.11"\npip_packages = ["pytest==8.3.5", "flit_core==3.12.0"]\n'
COMMAND = "python -m pytest -rA {files}"
RUST = {
    "Cargo.toml": '[package]\nname = "sums"\nversion = "0.1.0"\n',
    ".gitignore": "target\nCargo.lock\n",
    "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n",
    "tests/sums.rs": "extern crate sums;\n#[test]\nfn zero() {\n    assert_eq!(sums::add(1, 0), 1);\n}\n",
    "swe-harness.toml": 'system_packages = ["cargo"]\ninstall = "cargo test --no-run"\n',
}
GO = {
    "go.mod": "module sums\n\ngo 1.19\n",
    "sums.go": "package sums\n\nfunc Add(a, b int) int {\n\treturn a - b\n}\n",
    "sums_test.go": 'package sums\n\nimport "testing"\n\nfunc TestZero(t *testing.T) {\n\tif Add(1, 0) != 1 {\n\t\tt.Fail()\n\t}\n}\n',  # noqa: E501
    "swe-harness.toml": 'system_packages = ["golang-go"]\ninstall = "go test ./..."\n',
}


@pytest.mark.slow
def test_commits_become_tasks_that_the_official_harness_resolves_too(base_image, engine, tmp_path):
    root = commit(repository := tmp_path / "sums", SUMS | {"swe-harness.toml": PYTHON})
    tests = NEW_TEST["tests/test_sums.py"]
    # Its name differs from run to run, which is flaky every time.
    tests += (
        "\n\n@__import__('pytest').mark.parametrize('n', [__import__('time').time_ns()])\ndef test_odd(n):\n    pass\n"
    )
    commit(repository, FIX | {"tests/test_sums.py": tests}, "Make add() add\n\nIt is `return a + b` now.")
    commit(repository, {"README": "Sums\n"})
    commit(repository, {"tests/test_more.py": "def test_more():\n    pass\n"})
    commit(repository, {"README": "Sums!\n", "tests/test_more.py": "def test_most():\n    pass\n"})
    line = "task", "new", "sums", f"{root}..HEAD", root, "--test-command", COMMAND, "--repeat", 2
    done = harness(*line, cwd=tmp_path)
    assert done.returncode == 0 and "1 of 5 commit(s)" in done.stdout and "dropped as flaky" in done.stdout
    for cause in ("no test file", "only tests", "no test fails before", "no parent", "quotes the fix"):
        assert cause in done.stdout
    (task,) = api.load_set(str(tmp_path / "tasks.jsonl")).tasks
    assert (task.fail_to_pass, task.pass_to_pass, task.problem_statement) == ((ADD,), (DOUBLE,), "Make add() add")
    assert "already in" in harness("task", "new", "sums", "HEAD~3", cwd=tmp_path).stdout
    if engine.name.startswith("Docker"):
        official = [sys.executable, "-m", "swebench.harness.run_evaluation", "-d", "tasks.jsonl", "-p", "gold"]
        done = subprocess.run([*official, "-id", tmp_path.name], cwd=tmp_path, check=False, capture_output=True)
        # Its closing summary inspects every container, and fails if another test removes one meanwhile.
        reports = [json.loads(path.read_text()) for path in tmp_path.rglob("report.json")]
        assert [report[task.instance_id]["resolved"] for report in reports] == [True], done.stderr.decode()


@pytest.mark.parametrize(
    ("files", "code", "tests", "flags"),
    [
        (RUST, "src/lib.rs", "tests/sums.rs", ["--test-command", "cargo test --offline"]),
        (GO, "sums.go", "sums_test.go", ["--test-command", "go test -v ./..."]),
    ],
    ids=["rust", "go"],
)
@pytest.mark.slow
def test_a_task_in_another_language_runs_end_to_end(base_image, tmp_path, files, code, tests, flags):
    commit(repository := tmp_path / "sums", files)
    first = files[tests][files[tests].index("#[test]" if files is RUST else "func Test") :]
    second = first.replace("zero", "two").replace("Zero", "Two").replace("(1, 0)", "(0, 1)")
    commit(repository, {code: files[code].replace("a - b", "a + b"), tests: files[tests] + second})
    done = harness("task", "new", "sums", "HEAD", "--repeat", 1, *flags, cwd=tmp_path)
    assert "1 FAIL_TO_PASS, 1 PASS_TO_PASS" in done.stdout, done.stdout + done.stderr
    checked = harness("validate", "--set", "tasks.jsonl", "--repeat", 1, "--out", "v", cwd=tmp_path)
    gold, nothing = api.load_run(tmp_path / "v").trials
    assert (checked.returncode, gold.status, gold.note, nothing.status) == (0, "resolved", "", "unresolved")


def test_a_test_that_the_leaderboards_rule_misreads_is_left_out(base_image, tmp_path):
    commit(repository := tmp_path / "sums", SUMS | {"swe-harness.toml": PYTHON})
    # Both cases have one id, which is cut at the space. The official parser keeps the later result.
    twins = "\n\n@__import__('pytest').mark.parametrize('n', ['a 1', 'a 2'])\ndef test_twins(n):\n"
    twins += "    assert n == 'a 2' or sums.add(1, 2) == 3\n"
    commit(repository, FIX | {"tests/test_sums.py": NEW_TEST["tests/test_sums.py"] + twins})
    done = harness(
        "task", "new", "sums", "HEAD", "--test-command", "python -m pytest -rfp", "--repeat", 1, cwd=tmp_path
    )
    assert "misreads them: tests/test_sums.py::test_twins[a" in done.stdout, done.stdout + done.stderr
    (task,) = api.load_set(str(tmp_path / "tasks.jsonl")).tasks
    assert (task.fail_to_pass, task.pass_to_pass) == ((ADD,), (DOUBLE,))


def test_any_runner_can_report_in_junit_xml(base_image, tmp_path):
    commit(repository := tmp_path / "sums", SUMS | {"swe-harness.toml": PYTHON})
    commit(repository, FIX | NEW_TEST)
    flags = "--test-command", "python -m pytest --junitxml=out.xml > /dev/null", "--junit-xml", "out.xml"
    flags += "--environment", repository / "swe-harness.toml", "--repeat", 1
    assert harness("task", "new", f"file://{repository}", "HEAD", *flags, cwd=tmp_path).returncode == 0
    (task,) = api.load_set(str(tmp_path / "tasks.jsonl")).tasks
    verdict = api.grade(task, task.patch, api.GradingSettings(strict=True))
    assert (verdict.status, verdict.note) == ("resolved", "")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (["missing", "HEAD"], "no such repository"),
        (["sums", "nowhere"], "cannot read nowhere"),
        (["sums", "HEAD", "--test-command", "make check"], "--parser"),
    ],
)
def test_bad_input_is_named(engine, tmp_path, line, cause):
    commit(tmp_path / "sums", SUMS)
    commit(tmp_path / "sums", FIX | NEW_TEST)
    done = harness("task", "new", *line, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr
