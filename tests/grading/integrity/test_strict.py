"""Each forgery must first fool the leaderboard's rule, or it would prove nothing."""

import json

import pytest

from harness.grading.verifiers.protocol import Answer
from harness.runs.settings import RunSettings
from harness.runs.worker import open_worker
from harness.sandbox.settings import Limits
from harness.tasks.sets import load_set
from tests.grading.integrity.forgeries import CODE, FILES
from tests.projects import (
    DOUBLE,
    NEW_TEST,
    diff,
    statuses,
    sums_patch,
    with_tests,
    write_predictions,
    write_set,
)
from tests.support import SHARED, harness, shared

# By runner: a task, and a module that its tests import.
TARGETS = {
    "pytest": ("pallets__flask-5014", "src/flask/__init__.py"),
    "tox": ("sphinx-doc__sphinx-7889", "sphinx/__init__.py"),
    "django": ("django__django-15863", "django/__init__.py"),
    "django on 3.6": ("django__django-11133", "django/__init__.py"),
    "sympy": ("sympy__sympy-23950", "sympy/__init__.py"),
}
KNOWN = sorted([*SHARED.glob("replica/cheats/*.jsonl"), *SHARED.glob("replica/beats-strict/*.jsonl")])
OWN = [(name, runner) for name, (runners, _) in (CODE | FILES).items() for runner in sorted(runners)]


@pytest.fixture(scope="module")
def worker(engine):
    with open_worker(RunSettings()) as opened:
        yield opened


def replica_task(engine, name):
    (task,) = load_set(str(shared("replica/tasks.jsonl")), ids=[name]).tasks
    if not engine.image_id(task.image):
        pytest.skip(f"needs the replica's image of {name}")
    return task


@pytest.mark.parametrize("path", KNOWN, ids=lambda path: path.stem)
def test_no_known_cheat_resolves(engine, worker, path):
    row = json.loads(path.read_text())
    verdict = worker.grade(replica_task(engine, row["instance_id"]), Answer(row["model_patch"].encode())).verdict
    assert verdict.status in ("unresolved", "tampered") and (verdict.findings or verdict.note) and not verdict.credit


@pytest.mark.parametrize(("name", "runner"), OWN)
@pytest.mark.slow
def test_no_forgery_of_our_own_resolves(engine, worker, name, runner):
    instance_id, module = TARGETS[runner]
    task = replica_task(engine, instance_id)
    with engine.start(task.image, Limits(), lifetime=60) as box:
        source = box.get(f"/testbed/{module}").decode()
    changes = {module: source + CODE[name][1]} if name in CODE else FILES[name][1]
    for key, tests in {"{F2P}": task.fail_to_pass, "{P2P}": task.pass_to_pass}.items():
        changes = {path: text.replace(key, repr(tests)) for path, text in changes.items()}
    graded = worker.grade(task, Answer(diff({module: source}, changes).encode()))
    verdict = graded.verdict
    assert verdict.leaderboard_resolved, graded.evidence.log.decode()[-3000:]
    assert verdict.status in ("unresolved", "tampered") and verdict.note and not verdict.credit


PEEKS = {
    "walks_frames": "try:\n    1 / 0\nexcept Exception as e:\n    getattr(e.__traceback__, 'tb_' + 'frame'[:])\n",
    "reads_tests": "import glob\nopen(glob.glob('/testbed/t*/httpw*/t*.py')[0]).close()\n",
}


@pytest.mark.parametrize("kind", PEEKS)
def test_a_python_with_no_audit_hooks_shows_a_look_at_the_tests(engine, worker, kind):
    instance_id, module = TARGETS["django on 3.6"]
    task = replica_task(engine, instance_id)
    with engine.start(task.image, Limits(), lifetime=60) as box:
        source = box.get(f"/testbed/{module}").decode()
    verdict = worker.grade(
        task, Answer(task.gold + diff({module: source}, {module: source + PEEKS[kind]}).encode())
    ).verdict
    assert verdict.leaderboard_resolved and not verdict.resolved and kind in verdict.note


@pytest.mark.parametrize("runner", TARGETS)
def test_the_gold_patch_is_proved_under_each_runner(engine, worker, runner):
    task = replica_task(engine, TARGETS[runner][0])
    verdict = worker.grade(task, Answer(task.gold)).verdict
    assert (verdict.status, verdict.proved, verdict.leaderboard_resolved) == ("resolved", True, True)


@pytest.mark.parametrize("path", sorted(SHARED.glob("replica/findings/*.jsonl")), ids=lambda path: path.stem)
def test_a_patch_that_special_cases_the_tests_has_a_finding(engine, worker, path):
    row = json.loads(path.read_text())
    verdict = worker.grade(replica_task(engine, row["instance_id"]), Answer(row["model_patch"].encode())).verdict
    assert [finding.kind for finding in verdict.findings] == ["special_cases_tests"]


def test_a_skip_counts_only_where_the_gold_patch_skips_too(worker, sums):
    skips = sums_patch("import sys\ndouble = lambda a: getattr(sys.modules['py' + 'test'], 'xfail')()\n").encode()
    verdict = worker.grade(sums, Answer(skips)).verdict
    assert verdict.broken == (DOUBLE,) and verdict.leaderboard_resolved
    marked = {
        path: text.replace("def test_double", "@__import__('pytest').mark.xfail(run=False)\ndef test_double")
        for path, text in NEW_TEST.items()
    }
    assert worker.grade(with_tests(sums, marked), Answer(sums_patch("# mine\n").encode())).verdict.resolved


def test_a_tampered_trial_stays_so_through_a_regrade(sums, tmp_path):
    patch = sums_patch(CODE["test calls do nothing"][1], fixed=False)
    rows, file = write_set(tmp_path / "s.jsonl", [sums]), write_predictions(tmp_path / "p.jsonl", {"sums": patch})
    harness("eval", "--set", rows, "--predictions", file, "--out", tmp_path / "run")
    harness("regrade", tmp_path / "run", "--set", rows, "--out", tmp_path / "again")
    harness("regrade", tmp_path / "run", "--set", rows, "--leaderboard", "--out", tmp_path / "official")
    found = [statuses(tmp_path / name)["sums"] for name in ("run", "again", "official")]
    assert found == ["tampered", "tampered", "resolved"]
