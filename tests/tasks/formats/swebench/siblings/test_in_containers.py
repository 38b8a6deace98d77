"""Each sibling set from its row to its verdict, on a stand-in image."""

from pathlib import Path

import pytest

from harness import api
from harness.agents.box import open_box
from harness.errors import InputError
from harness.grading.settings import GradingSettings
from harness.grading.status import Status
from harness.grading.verdict import judge_by_leaderboard
from harness.grading.verifiers.protocol import Answer
from harness.grading.verifiers.tests import assess
from harness.leaderboard.submit import SubmitOptions, submit
from harness.leaderboard.verify import verify
from harness.runs.settings import RunSettings
from harness.runs.worker import open_worker
from harness.sandbox.settings import Limits
from harness.tasks.formats.swebench import task_from_row
from harness.tasks.sets import load_set
from harness.workflows.validation.audit import audit
from tests.tasks.formats.swebench.siblings import stand_ins
from tests.tasks.formats.swebench.siblings.stand_ins import FIXED, SUMS, WITH_BUG, change
from tests.tasks.made_up import jsonl

SKIP = "__import__('pytest').skip('no')"
BAD_EXIT = "import atexit, os\natexit.register(os._exit, 3)\n"
# By set: code on which its rule and SWE-bench's differ, and its own verdict.
DIFFERING = {
    "pro": (FIXED.replace("2 * number", SKIP), False),
    "smith": (WITH_BUG.replace("number ** 2", SKIP), True),
    "gym": (FIXED + BAD_EXIT, True),
    "rebench": (FIXED + BAD_EXIT, True),
    "rebench-v2": (FIXED.replace("[2, 4]", "[2, 4, 6]"), False),
    "live": (FIXED.replace("[2, 4]", "[2]"), True),
}


@pytest.fixture(scope="module")
def rows(engine, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HARNESS_PRO_SCRIPTS", stand_ins.pro_checkout(tmp_path_factory.mktemp("pro")))
        yield stand_ins.rows(stand_ins.build(engine, tmp_path_factory.mktemp("stand-in")))


@pytest.fixture(scope="module")
def worker(engine):
    """By the leaderboard's rule, a trial takes one container."""
    with open_worker(RunSettings(grading=GradingSettings(strict=False, warm=False))) as opened:
        yield opened


def graded(worker, task, patch):
    return worker.grade(task, Answer(patch.encode()))


@pytest.mark.parametrize("name", DIFFERING)
def test_gold_resolves_with_proof_and_the_run_records_the_rule(rows, tmp_path, name):
    tasks = load_set(jsonl(tmp_path / "set.jsonl", rows[name]))
    run = api.evaluate(tasks, "gold", out=tmp_path / "run", settings=GradingSettings(warm=False), workers=1)
    assert [task.rule for task in api.load_run(run.path).info.set.tasks] == [name]
    for (row,) in (run.trials, api.regrade(tasks, run, out=tmp_path / "again").trials):
        assert (row.resolved, row.leaderboard_resolved, row.proved) == (True, True, True), row.note
    with pytest.raises(InputError, match="SWE-bench's leaderboard"):
        submit(run.path, tmp_path / "entry", SubmitOptions())
    with pytest.raises(InputError, match="SWE-bench's leaderboard"):
        verify([tmp_path], tasks)


@pytest.mark.parametrize("name", DIFFERING)
def test_no_fix_does_not_resolve(rows, worker, name):
    task = task_from_row(rows[name], Path())
    verdict = graded(worker, task, "").verdict
    assert (verdict.status, verdict.unfixed, verdict.broken) == (Status.UNRESOLVED, task.fail_to_pass, ())
    assert not verdict.absent


@pytest.mark.parametrize("name", DIFFERING)
def test_the_sets_own_rule_decides(rows, worker, name):
    task, (code, resolved) = task_from_row(rows[name], Path()), DIFFERING[name]
    patch = change(code, start=WITH_BUG if name == "smith" else SUMS)
    result = graded(worker, task, patch)
    assert result.verdict.leaderboard_resolved is resolved
    as_swe_bench = task.model_copy(update={"leaderboard_rule": "swe-bench"})
    assert judge_by_leaderboard(as_swe_bench, result.evidence).resolved is not resolved
    if name in ("smith", "live"):
        assert assess(task, patch.encode(), result.evidence, strict=True).resolved is False
    if name == "pro":
        assert b"\nhello\n" in result.evidence.log


def test_an_agent_gets_the_bug_and_nothing_that_shows_the_fix(engine, rows, worker):
    task = task_from_row(rows["smith"], Path())
    with open_box(engine, task.image, task, Limits(), lifetime=600) as box:

        def output(command):
            return box.exec(command, timeout=60).text

        assert output("cat sums.py; ls tests") == f"{WITH_BUG}test_evens.py\n"
        assert output("git status --short; git rev-list --all --reflog --count") == "1\n"
        objects = output("git cat-file --batch-all-objects --batch | tr -d '\\0'")
        assert "number ** 2" in objects
        assert "2 * number" not in objects
        assert "test_double" not in objects
        output("sed -i 's/number \\*\\* 2/number + number/' sums.py; echo 'def test_mine(): 0' > tests/test_sums.py")
        patch = box.patch()
    assert b"-    return number ** 2\n+    return number + number\n" in patch
    assert worker.grade(task, Answer(patch)).verdict.resolved


def test_the_audit_looks_at_the_repository_with_its_bug(rows, worker, tmp_path):
    (task,) = audit(load_set(jsonl(tmp_path / "set.jsonl", rows["smith"])), worker.supply, 1, lambda _: None).tasks
    assert (task.box, task.error) == ([], None)


def test_a_patch_against_the_working_code_does_not_bring_that_back(rows, worker):
    task = task_from_row(rows["smith"], Path())
    assert graded(worker, task, change(SUMS.replace("2 * number", "2 * number  # twice"))).verdict.resolved is False


def test_a_bug_that_does_not_fit_its_image_is_not_the_patchs_fault(rows, worker):
    task = task_from_row(rows["smith"] | {"patch": change("x = 2\n", start="x = 1\n")}, Path())
    verdict = graded(worker, task, change(FIXED)).verdict
    assert verdict.status is Status.ENVIRONMENT_ERROR
    assert "adds the bug does not apply" in verdict.note
