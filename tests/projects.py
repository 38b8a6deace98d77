"""Small real repositories, and tasks made of them. Their commits have fixed dates, so their images are built once."""

import json
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

from harness.runs.store.run import load_run
from harness.tasks.formats.demo import load_demo
from harness.tasks.formats.swebench import row_from_task
from harness.tasks.formats.swebench.eval_script import eval_script
from harness.tasks.recipe import Recipe
from harness.tasks.task import Task
from harness.tasks.verification.kinds import ByAssertions, Eval
from harness.tasks.verification.outputs import Entry, Outputs
from tests.support import build_settings

PYTEST = load_demo().tasks[0].recipe.environment.model_copy(update={"install": ()})
SUMS = {
    "sums.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n",
    "tests/test_sums.py": "import sums\n\n\ndef test_double():\n    assert sums.double(2) == 4\n",
}
FIX = {"sums.py": SUMS["sums.py"].replace("a - b", "a + b")}
NEW_TEST = {"tests/test_sums.py": SUMS["tests/test_sums.py"] + "\n\ndef test_add():\n    assert sums.add(1, 2) == 3\n"}
ADD, DOUBLE = "tests/test_sums.py::test_add", "tests/test_sums.py::test_double"
_AUTHOR = {"NAME": "tests", "EMAIL": "tests@example.com", "DATE": "2020-01-01T00:00:00Z"}
_GIT = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _AUTHOR.items()}


def git(folder, *args):
    env = os.environ | _GIT | {"GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.run(["git", *args], cwd=folder, env=env, check=True, capture_output=True).stdout.decode()


def commit(folder, files, message="A change"):
    """None deletes a file."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink() if text is None else (folder / name).write_bytes(text.encode())
    git(folder, "add", "-Af")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD").strip()


def diff(before, changes):
    with tempfile.TemporaryDirectory() as folder:
        return git(folder, "diff", "--binary", commit(Path(folder), before), commit(Path(folder), changes))


def sums_patch(code, fixed=True):
    """A patch that adds `code` to the module."""
    return diff(SUMS, {"sums.py": (FIX if fixed else SUMS)["sums.py"] + code})


def make_task(engine, folder, files=SUMS, fix=FIX, tests=NEW_TEST, environment=PYTEST, setup=(), **fields):
    base = commit(folder, files)
    task = Task(
        instance_id="sums",
        base_commit=base,
        problem_statement="add() subtracts",
        patch=diff(files, fix),
        fail_to_pass=[ADD],
        pass_to_pass=[DOUBLE],
        eval_script="",
        log_parser="parse_log_pytest",
        recipe=Recipe(environment=environment, source=str(folder)),
    )
    image = engine.images.build(task, build_settings())
    return with_tests(task, tests, files, setup=setup, image=image, recipe=None, **fields)


def with_tests(task, tests, files=SUMS, command="python -m pytest -rA tests", setup=(), **fields):
    patch = diff(files, tests)
    script = eval_script(base_commit=task.base_commit, test_patch=patch, test_command=command, setup=setup)
    return task.model_copy(update={"test_patch": patch, "eval_script": script, **fields})


def copies(task, count):
    return [task.model_copy(update={"instance_id": f"{task.instance_id}-{number}"}) for number in range(count)]


def write_set(path, tasks):
    path.write_text("".join(json.dumps(row_from_task(task)) + "\n" for task in tasks))
    return path


def write_predictions(path, patches, model="model"):
    rows = ({"instance_id": name, "model_name_or_path": model, "model_patch": text} for name, text in patches.items())
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def statuses(run):
    return {row.instance_id: str(row.status) for row in load_run(run).trials}


def recorded(run):
    """How many rows a run that is under way has written."""
    return (run / "trials.jsonl").read_text().count("\n") if (run / "trials.jsonl").exists() else 0


def containers(engine, pid):
    return engine.api.containers(all=True, filters={"label": f"swe-harness.pid={pid}"})


QUICK_TESTS = """import sys
sys.path.insert(0, ".")
import sums
results = {"one": sums.add(1, 0) == 1, "add": sums.add(1, 2) == 3, "double": sums.double(2) == 4}
for name, passed in results.items():
    print("PASSED" if passed else "FAILED", "quick::" + name)
cases = (f'<testcase classname="quick" name="{n}">{"" if p else "<failure/>"}</testcase>' for n, p in results.items())
open("report.xml", "w").write("<testsuite>" + "".join(cases) + "</testsuite>")
sys.exit(not all(results.values()))
"""


def quick_task(sums, junit=False, command="python -S tests/quick.py", **fields):
    """The same task with no test runner to start. A patch that fixes nothing gets half the credit."""
    lists = {"fail_to_pass": ("quick::one", "quick::add"), "pass_to_pass": ("quick::double",)}
    report = {"junit_xml": "report.xml"} if junit else {}
    return with_tests(sums, {"tests/quick.py": QUICK_TESTS}, command=command, **lists, **report, **fields)


_WATCHED_TESTS = """import sums


class Sums:
    def one(self):
        assert sums.add(1, 0) == 1

    def add(self):
        assert sums.add(1, 2) == 3

    def double(self):
        assert sums.double(2) == 4
"""
_WATCHED_RUNNER = """import sys
sys.path.insert(0, ".")
from checks import Sums
cases = ""
for name in "one", "add", "double":
    try:
        getattr(Sums(), name)()
        word, child = "PASSED", ""
    except AssertionError:
        word, child = "FAILED", "<failure/>"
    print(word, "checks.Sums::" + name)
    cases += f'<testcase classname="checks.Sums" name="{name}">{child}</testcase>'
open("report.xml", "w").write(f"<testsuite>{cases}</testsuite>")
sys.exit(int("<failure/>" in cases))
"""


def watched_task(sums, junit=False):
    """Like `quick_task`, but a witness can see its tests, so a right patch is proved and takes one container."""
    tests = {"tests/checks.py": _WATCHED_TESTS, "tests/run.py": _WATCHED_RUNNER}
    lists = {"fail_to_pass": ("checks.Sums::one", "checks.Sums::add"), "pass_to_pass": ("checks.Sums::double",)}
    return with_tests(sums, tests, command="python tests/run.py", **lists, junit_xml="report.xml" if junit else None)


def with_assertions(task, *assertions, inputs=None):
    """An eval on the task's image."""
    entry = Eval(eval_id=0, prompt="Do", assertions=list(assertions))
    verified = {"inputs": inputs or {}, "verification": ByAssertions(entry=entry), "workdir": "/workspace"}
    return task.model_copy(update=verified)


def outputs(files, removed=()):
    """An eval's workspace in which the agent wrote these files."""
    folders = sorted({str(folder) for path in files for folder in PurePosixPath(path).parents})
    entries = {folder: Entry(tarfile.DIRTYPE, mode=0o755) for folder in [".", *folders]}
    for path, content in files.items():
        entries[path] = Entry(tarfile.REGTYPE, content.encode() if isinstance(content, str) else content)
    return Outputs(entries, removed)
