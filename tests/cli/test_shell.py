import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.engines import eventually
from tests.projects import containers, sums_patch, write_set
from tests.support import HARNESS, harness

ARM = "it's $(touch odd)"


@pytest.fixture(scope="module")
def run(sums, tmp_path_factory):
    """A run whose set lay somewhere else, and which has been moved since."""
    folder = tmp_path_factory.mktemp("shell")
    write_set(folder / "set.jsonl", [sums])
    patches = {
        "right": sums_patch("# right\n"),
        "wrong": sums_patch("# wrong\n", fixed=False),
        "stale": "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n",
    }
    flags = []
    for name, patch in patches.items():
        row = {"instance_id": sums.instance_id, "model_name_or_path": ARM, "model_patch": patch}
        (folder / f"{name}.jsonl").write_text(json.dumps(row))
        flags += ["--predictions", f"{name}.jsonl"]
    assert harness("eval", "--set", "set.jsonl", *flags, "--out", "run", cwd=folder).returncode == 0
    return Path(shutil.move(folder / "run", tmp_path_factory.mktemp("moved")))


def test_it_opens_the_first_trial_that_failed_with_its_patch_and_tests(run, sums):
    done = harness("shell", run, sums.instance_id, "--command", "tail -1 sums.py; tests")
    assert (
        done.returncode == 1
        and done.stdout.startswith("# wrong\n")
        and "FAILED tests/test_sums.py::test_add" in done.stdout
    )
    assert "trial 2 of" in done.stderr


def test_each_trials_folder_has_the_line_that_replays_it(run, tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    (script,) = run.glob("*/*/replay.sh")
    done = subprocess.run(["sh", script, "-c", "tests"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (0, []), done.stderr


@pytest.mark.parametrize(("flags", "status"), [([], 1), (["--gold"], 0)])
def test_a_set_opens_bare_or_with_the_gold_patch(sums, tmp_path, flags, status):
    write_set(tmp_path / "set.jsonl", [sums])
    assert (
        harness("shell", "--set", tmp_path / "set.jsonl", sums.instance_id, *flags, "-c", "tests").returncode == status
    )


def test_no_command_runs_where_the_patch_did_not_apply(run, sums):
    done = harness("shell", run, sums.instance_id, "--trial", 3, "-c", "echo ran")
    assert (done.returncode, done.stdout) == (1, "") and "did not get to the tests" in done.stderr


def test_a_task_that_has_changed_is_refused(run, sums, tmp_path):
    write_set(tmp_path / "set.jsonl", [sums.model_copy(update={"pass_to_pass": ()})])
    done = harness("shell", run, sums.instance_id, "--set", tmp_path / "set.jsonl", "-c", "true")
    assert done.returncode == 2 and "no longer what the run graded" in done.stderr


def at_a_terminal(*args, env=None):
    """Opens the shell, interrupts a program in it, and exits with 5. Gives the process, and all that it showed."""
    ours, theirs = pty.openpty()
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen([*HARNESS, "shell", *args], env=os.environ | (env or {}), **ends)
    os.close(theirs)
    screen = b""

    def wait_for(text):
        nonlocal screen
        while text not in screen:
            screen += os.read(ours, 4096)

    wait_for(b":/testbed")
    # The program itself says that it runs: a Ctrl-C that comes while bash is starting it can be lost.
    os.write(ours, b"echo $((40 + 2))nd | cat -n - /dev/tty\n")
    wait_for(b"1\t42nd")
    os.write(ours, b"\x03")
    while b":/testbed" not in screen.partition(b"1\t42nd")[2]:
        screen += os.read(ours, 4096)
    os.write(ours, b"tty; tests; false\nexit 5\n")
    with suppress(OSError):
        wait_for(b"its end")
    os.close(ours)
    assert process.wait() == 5 and b"/dev/pts/" in screen
    return process, screen


@pytest.mark.timeout(180, func_only=True)
def test_at_a_terminal_it_is_a_shell_that_leaves_no_container(run, sums, engine):
    process, screen = at_a_terminal(run, sums.instance_id)
    assert b"pytest" in screen.partition(b"`tests` runs:")[2]
    eventually(lambda: not containers(engine, process.pid))


@pytest.mark.timeout(180, func_only=True)
def test_on_apptainer_it_is_the_same_shell(sums_on_apptainer, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    variables = {"HARNESS_ENGINE": "apptainer", "APPTAINER_TMPDIR": str(temporary)}
    tasks = write_set(tmp_path / "set.jsonl", [sums_on_apptainer])
    _, screen = at_a_terminal("--set", tasks, "sums", "--gold", env=variables)
    assert b"PASSED checks.Sums::add" in screen and not list(temporary.iterdir())


def test_a_script_on_standard_input_may_be_any_bytes(sums, tmp_path):
    command = [*HARNESS, "shell", "--set", write_set(tmp_path / "set.jsonl", [sums]), "sums"]
    strict = os.environ | {"PYTHONIOENCODING": "utf-8:strict"}  # as in any locale but C
    done = subprocess.run(command, input=b"echo caf\xe9", env=strict, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"caf\xe9\n"), done.stderr


def test_an_eval_opens_with_its_workspace_and_its_answer(tmp_path, base_image):
    checks = [{"name": "built", "command": "test -s dist/a"}, {"name": "said", "command": "grep Yes $HARNESS_RESPONSE"}]
    (tmp_path / "evals.json").write_text(json.dumps({"evals": [{"id": 1, "prompt": "Build", "expectations": checks}]}))
    agent = {"type": "command", "command": "mkdir dist; echo 1 > dist/a; echo No"}
    config = {"eval_set_path": "evals.json", "image": base_image, "trials_per_eval": 1, "agent": agent}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert harness("bench", tmp_path / "config.json", "--workspace", tmp_path / "nights").returncode == 0
    done = harness("shell", tmp_path / "nights", 1, "-c", "tests")
    assert (done.returncode, done.stdout) == (1, "PASS built\nFAIL said\n")
