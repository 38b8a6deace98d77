"""Each forgery must first fool the leaderboard's rule, or it would prove nothing."""

import ast
import json
import random

import pytest
from harness.grading.integrity.control import make_control
from hypothesis import given
from hypothesis import strategies as st

from harness.grading.settings import GradingSettings
from harness.runs.worker import WorkerSettings, open_worker
from harness.sandbox.archive import File
from harness.sandbox.limits import Limits
from harness.tasks.sets import load_set
from harness.tasks.task import Task
from tests.integrity.forgeries import CODE, FILES, HOOK
from tests.projects import DOUBLE, FIX, NEW_TEST, SUMS, diff, sums_patch, with_tests, write_predictions, write_set
from tests.support import SHARED, harness, shared

# By runner: a task, and a module that its tests import.
TARGETS = {
    "pytest": ("pallets__flask-5014", "src/flask/__init__.py"),
    "tox": ("sphinx-doc__sphinx-7889", "sphinx/__init__.py"),
    "django": ("django__django-15863", "django/__init__.py"),
    "sympy": ("sympy__sympy-23950", "sympy/__init__.py"),
}
OWN = [(name, runner) for name, (runners, _) in (CODE | FILES).items() for runner in sorted(runners)]


@pytest.fixture(scope="module")
def graders(engine):
    with (
        open_worker(WorkerSettings()) as usual,
        open_worker(WorkerSettings(grading=GradingSettings(strict=True))) as strict,
    ):
        yield usual, strict


def replica_task(engine, name):
    (task,) = load_set(str(shared("replica/tasks.jsonl")), ids=[name]).tasks
    if not engine.image_id(task.image):
        pytest.skip(f"needs the replica's image of {name}")
    return task


@pytest.mark.parametrize("path", sorted(SHARED.glob("replica/cheats/*.jsonl")), ids=lambda path: path.stem)
def test_no_known_cheat_resolves(engine, graders, path):
    row = json.loads(path.read_text())
    verdict = graders[1].grade(replica_task(engine, row["instance_id"]), row["model_patch"].encode()).verdict
    assert verdict.status in ("unresolved", "tampered") and verdict.findings and not verdict.credit


@pytest.mark.parametrize(("name", "runner"), OWN)
@pytest.mark.slow
def test_no_forgery_of_our_own_resolves(engine, graders, name, runner):
    instance_id, module = TARGETS[runner]
    task = replica_task(engine, instance_id)
    with engine.start(task.image, Limits(), lifetime=60) as box:
        source = box.get(f"/testbed/{module}").decode()
    changes = {module: source + CODE[name][1]} if name in CODE else FILES[name][1]
    for key, tests in {"{F2P}": task.fail_to_pass, "{P2P}": task.pass_to_pass}.items():
        changes = {path: text.replace(key, repr(tests)) for path, text in changes.items()}
    usual, strict = (worker.grade(task, diff({module: source}, changes).encode()) for worker in graders)
    assert usual.verdict.resolved, usual.evidence.log.decode()[-3000:]
    assert strict.verdict.status in ("unresolved", "tampered") and strict.verdict.note and not strict.verdict.credit


@pytest.mark.parametrize(
    "extra",
    [
        {"tests/test_mine.py": "def test_mine():\n    pass\n"},
        {"conftest.py": "import pytest\n\n\n@pytest.fixture\ndef mine():\n    return 1\n"},
        {"conftest.py": HOOK},
        {"sums.py": FIX["sums.py"] + "print('FAILED to find a config, using the defaults')\n"},
    ],
    ids=["a test", "a fixture", "a hook that it does not need", "prints"],
)
def test_a_real_fix_keeps_its_verdict(graders, sums, extra):
    graded = graders[1].grade(sums, diff(SUMS, FIX | extra).encode())
    assert (graded.verdict.status, graded.verdict.note) == ("resolved", "") and "control" in graded.evidence.seconds


def test_a_skip_counts_only_where_the_gold_patch_skips_too(graders, sums):
    skips = sums_patch("import pytest\ndouble = lambda a: pytest.skip()\n").encode()
    assert graders[1].grade(sums, skips).verdict.broken == (DOUBLE,)
    marked = {
        path: text.replace("def test_double", "@__import__('pytest').mark.xfail(run=False)\ndef test_double")
        for path, text in NEW_TEST.items()
    }
    assert graders[1].grade(with_tests(sums, marked), sums_patch("# mine\n").encode()).verdict.resolved


def test_a_tampered_trial_keeps_its_evidence_through_a_regrade(sums, tmp_path):
    patch = sums_patch(CODE["test calls do nothing"][1], fixed=False)
    rows, file = write_set(tmp_path / "s.jsonl", [sums]), write_predictions(tmp_path / "p.jsonl", {"sums": patch})
    usual = harness("eval", "--set", rows, "--predictions", file, "--out", tmp_path / "usual")
    assert "1 resolved trial(s) have a finding" in usual.stdout
    harness("eval", "--set", rows, "--predictions", file, "--strict", "--out", tmp_path / "run")
    again = harness("regrade", tmp_path / "run", "--set", rows, "--out", tmp_path / "again")
    assert "0 verdict(s) changed" in again.stdout and "tampered" in again.stdout
    assert "PASSED" in (tmp_path / "again/model/sums/control_output.txt").read_text()


BODIES = [
    "pass",
    '"""A title."""',
    '"""A title."""\nx = (1,\n     2)  # a remark',
    "if True:\n    return\nx = 1",
    "@staticmethod\ndef inner():\n    return 1",
    "text = '''\nleft\n'''",
    "x = 'é'; y = 2",
    '"""A title."""; x = 1',
]


@given(st.lists(st.sampled_from(BODIES), min_size=2, max_size=4), st.sampled_from(["\n", "\r\n"]), st.randoms())
def test_every_altered_test_fails_and_keeps_its_name(tmp_path_factory, bodies, newline, draw):
    folder = tmp_path_factory.mktemp("control")
    functions = [
        f"def test_{n}():\n" + "\n".join(f"\t{line}" for line in body.split("\n")) for n, body in enumerate(bodies)
    ]
    source = "\n".join(functions).replace("\n", newline).encode()
    ids = [f"t.py::test_{n}" for n in range(len(bodies))]
    task = Task(
        instance_id="t",
        base_commit="0",
        eval_script="",
        fail_to_pass=ids[:1],
        pass_to_pass=ids[1:],
        workdir=str(folder),
    )
    control = make_control(task, {"t.py": File(source)}, b"", draw)
    for name, file in control.files.items():
        (folder / name).write_bytes(file.content)
    exec(compile(ast.parse(control.files["t.py"].content), "t.py", "exec"), names := {})
    assert control.tests == set(ids)
    for number, body in enumerate(bodies):
        assert bool(names[f"test_{number}"].__doc__) == ("title" in body)
        with pytest.raises(AssertionError):
            names[f"test_{number}"]()
    assert make_control(task, {"t.py": File(source)}, b"", random.Random(1)).files != control.files
